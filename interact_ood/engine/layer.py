"""The operation that most calls become: an opening, a core and an ending, which compiled kernels do in one pass."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .chunks import Chunk
from .compiled.kernel import Fused
from .compiled.row_kernels import Joined, Mixed, in_groups
from .convolution import Convolution, Gathered, Winograd
from .cost import Levels, Work
from .kernels import Kernel, Operation, Run, union
from .parts import Ending, Opening
from .pointwise import row_picker
from .workspace import Workspace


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
        if compiled and conv and conv.groups == 1:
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


class Unfused(Kernel):
    """In torch, with the opening and the ending as passes of their own."""

    def __init__(self, layer: Layer, core: Kernel | None, masks: Sequence[np.ndarray], out_masks: np.ndarray) -> None:
        self.layer, self.core, self.masks, self.out_masks = layer, core, masks, out_masks
        self.opened = union(masks[: layer.opening.n_inputs])
        self.results = layer.conv.reach(self.opened) if layer.conv else self.opened

    def work(self, levels: Levels) -> Work:
        opening, ending, rows = self.layer.opening, self.layer.ending, levels.rows(self.out_masks)
        opened, out = levels.rows(self.opened) * opening.channels * (not opening.plain), rows * len(ending.bias)
        added = out * (ending.skip_gain is not None)
        moved, extra = 4 * opened + 6 * added + 2 * out, 2 * opened + 2 * added
        own = Work(moved=moved, floats=extra, scratch=extra, indices=rows * len(self.masks), calls=2 + len(self.masks))
        return own + (self.core.work(levels) if self.core else Work(moved=2 * out, floats=2 * out, scratch=out))

    def _opener(self, chunk: Chunk, workspace: Workspace) -> Run:
        opening, masks, whole = self.layer.opening, self.masks[: self.layer.opening.n_inputs], slice(None)
        pickers = [row_picker(chunk, self.opened, one, workspace) for one in masks]
        factors = [factor.to(workspace.like.dtype) for factor in opening.factors or ()]

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            for pick, table, columns in zip(pickers, inputs, out.split(opening.widths, dim=1), strict=False):
                columns.copy_(pick(table, whole))
            if factors:
                torch.addcmul(factors[1], out, factors[0], out=out)
            if opening.relu:
                out.relu_()
            if opening.gated:
                out.mul_(pickers[-1](inputs[len(masks) - 1], whole))

        return run

    def build(self, chunk: Chunk, workspace: Workspace) -> Run:
        layer, ending, dtype, whole = self.layer, self.layer.ending, workspace.like.dtype, slice(None)
        opener, core = self._opener(chunk, workspace), self.core and self.core.build(chunk, workspace)
        scale, bias, n_opened, n_results = (
            ending.scale.to(dtype),
            ending.bias.to(dtype),
            *map(chunk.rows, (self.opened, self.results)),
        )
        pick_result, pick_skip = (
            row_picker(chunk, self.out_masks, masks, workspace)
            for masks in (self.results, self.results if ending.skip_gain is None else self.masks[-1])
        )
        skip_gain = None if ending.skip_gain is None else ending.skip_gain.to(dtype)

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            table = inputs[0]
            if not layer.opening.plain:
                opener(inputs, table := workspace.table("opened", n_opened, layer.opening.channels))
            if core:
                core([table], table := out if n_results == len(out) else workspace.table("bare", n_results, len(bias)))
            elif layer.epsilon is not None:
                table = F.layer_norm(table, table.shape[1:], eps=layer.epsilon)
            torch.addcmul(bias, pick_result(table, whole), scale, out=out)
            if skip_gain is not None:
                out.addcmul_(pick_skip(inputs[-1], whole), skip_gain)
            ending.activation.apply(out)

        return run
