"""The operation that most calls become: an opening, a core and an ending, which compiled kernels do in one pass."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .base import Kernel, Operation, union
from .compiled.fused import Fused
from .compiled.joined import Joined, in_groups
from .compiled.mixed import Mixed
from .compiled.sparse import Sparse, can_skip_zeros
from .parts import LayerParts
from .unfused import Gathered, Unfused, Winograd

_FEWEST_FOR_TILES = (
    4  # input channels. A tile's rows are padded to whole vectors, which is wasteful on an image's three
)


@dataclass(eq=False)
class Layer(LayerParts, Operation):
    """A layer as an operation on tables. Its inputs are those of the opening, and then the skip connection."""

    def __post_init__(self) -> None:
        self.multiplies = self.conv.weight.numel() if self.conv else 0

    def reach(self, masks: Sequence[np.ndarray]) -> np.ndarray:
        opened = union(masks[: self.opening.n_inputs])
        results = self.conv.reach(opened) if self.conv else opened
        skips = masks[self.opening.n_inputs :]
        return union([results, *skips])

    def kernels(self, masks: Sequence[np.ndarray], out_masks: np.ndarray, compiled: bool) -> list[Kernel]:
        if compiled:
            return self._compiled_kernels(masks, out_masks)
        return self._torch_kernels(masks, out_masks)

    def _compiled_kernels(self, masks: Sequence[np.ndarray], out_masks: np.ndarray) -> list[Kernel]:
        conv = self.conv
        if conv is None:
            return [Joined(self, masks, out_masks)]
        if conv.depthwise:
            weights = conv.weight.flatten(1).T[None].numpy()
            return [Mixed(conv.sources, masks, out_masks, conv.out_channels, weights, ending=self.ending)]
        kernels: list[Kernel] = []
        for kind in (Joined, Sparse) if can_skip_zeros(self) else (Joined,):
            kernels += [kind(self, masks, out_masks), *in_groups(self, masks, kind)]
        if conv.in_channels >= _FEWEST_FOR_TILES:
            kernels += [Fused(self, conv, tile, masks, out_masks) for tile in conv.tiles if tile > 1]
        return kernels

    def _torch_kernels(self, masks: Sequence[np.ndarray], out_masks: np.ndarray) -> list[Kernel]:
        conv = self.conv
        if conv is None:
            return [Unfused(self, None, masks, out_masks)]
        opened = union(masks[: self.opening.n_inputs])
        results = conv.reach(opened)
        cores: list[Kernel] = [Gathered(conv, opened, results)]
        cores += [Winograd(conv, tile, opened, results) for tile in conv.tiles]
        return [Unfused(self, core, masks, out_masks) for core in cores]
