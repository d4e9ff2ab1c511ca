"""The operation that most calls become: an opening, a core and an ending, which compiled kernels do in one pass."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .compiled.fused import Fused
from .compiled.joined import Joined, in_groups
from .compiled.mixed import Mixed
from .convolution import Convolution
from .kernels import Kernel, Operation, union
from .parts import Ending, Opening
from .unfused import Gathered, Unfused, Winograd


@dataclass(eq=False)
class Layer(Operation):
    """The core is a convolution, LayerNorm over the channels with this `epsilon`, or neither."""

    opening: Opening
    ending: Ending
    conv: Convolution | None = None
    epsilon: float | None = None

    def __post_init__(self) -> None:
        self.multiplies = self.conv.weight.numel() if self.conv else 0

    @property
    def has_core(self) -> bool:
        return self.conv is not None or self.epsilon is not None

    def reach(self, masks: Sequence[np.ndarray]) -> np.ndarray:
        opened = union(masks[: self.opening.n_inputs])
        return union([self.conv.reach(opened) if self.conv else opened, *masks[self.opening.n_inputs :]])

    def kernels(self, masks: Sequence[np.ndarray], out_masks: np.ndarray, compiled: bool) -> list[Kernel]:
        conv = self.conv
        if compiled and conv is None:
            return [Joined(self, masks, out_masks)]
        if compiled and conv and conv.depthwise:
            weights = conv.weight.flatten(1).T[None].numpy()
            return [Mixed(conv.sources, masks, out_masks, conv.out_channels, weights, ending=self.ending)]
        if compiled and conv:
            # The rows of a tile are padded to whole vectors, which is wasteful on an image's three channels.
            tiles = [
                Fused(self, conv, tile, masks, out_masks) for tile in conv.tiles if tile > 1 < conv.in_channels // 2
            ]
            return [Joined(self, masks, out_masks), *in_groups(self, masks), *tiles]
        opened = union(masks[: self.opening.n_inputs])
        if conv is None:
            return [Unfused(self, None, masks, out_masks)]
        cores = [Winograd(conv, tile, opened, conv.reach(opened)) for tile in conv.tiles]
        return [Unfused(self, core, masks, out_masks) for core in (Gathered(conv, opened, conv.reach(opened)), *cores)]
