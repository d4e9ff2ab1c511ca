"""Convolution on tables, and the kernels that run it on any device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .compiled.kernel import Fused
from .cost import Levels, Work
from .kernels import Kernel, Run, Sliding, TwoPasses
from .tables import gather_rows, matching_rows, row_counts, spread
from .winograd import Algorithm, algorithm
from .workspace import Workspace, suits_compiled_code

TILES = (1, 2, 4)


@dataclass(eq=False)
class Convolution(Sliding):
    """relu(scale * convolution(relu(gain * x + shift)) + skip_gain * skip + bias), of which parts may be absent.

    The factors are float64, one per channel. The skip connection is the step's second input.
    """

    weight: Tensor  # as the model holds it
    groups: int
    scale: Tensor
    bias: Tensor
    activation: tuple[Tensor, Tensor] | None = None  # gain and shift
    skip_gain: Tensor | None = None
    relu: bool = False
    _prepared: tuple[object, Any] = field(default=(None, None), init=False)

    def __post_init__(self) -> None:
        self.out_channels, self.in_channels = len(self.weight), self.weight.shape[1] * self.groups
        self.multiplies = self.weight.numel()

    def reach(self, masks: Sequence[np.ndarray]) -> np.ndarray:
        return super().reach(masks) | (masks[1] if len(masks) > 1 else 0)

    def kernels(self, masks: Sequence[np.ndarray], out_masks: np.ndarray) -> list[Kernel]:
        results = self.reach(masks[:1])
        cores: list[Kernel] = [Gathered(self, masks[0], results)]
        if self.groups == 1 and all(window.reads().any() for window in self.windows):
            if suits_compiled_code(self.weight):
                tiles = TILES if self.taps > 1 else TILES[-1:]
                fused: list[Kernel] = [Fused(self, tile, masks, out_masks) for tile in tiles]
                # Its rows are padded to 16 channels, which is wasteful on an image's three.
                return fused + [Unfused(self, core, masks, out_masks) for core in cores if self.in_channels < 16]
            cores += [Winograd(self, tile, masks[0], results) for tile in TILES if self.taps > 1]
        return [Unfused(self, core, masks, out_masks) for core in cores]

    def algorithms(self, tile: int) -> tuple[Algorithm, Algorithm]:
        return algorithm(self.windows[0], tile), algorithm(self.windows[1], tile)

    def prepared(self, form: object, prepare: Callable[[], Any]) -> Any:
        """The weights in some form. The last form is kept, since the next image is likely to want it too."""
        if self._prepared[0] != form:
            self._prepared = (None, None)
            self._prepared = (form, prepare())
        return self._prepared[1]

    def filters(self, tile: int) -> Tensor:
        """(kinds, inputs per group, outputs): the weights for this tile size, or for tile 0 tap by tap."""

        def prepare() -> Tensor:
            mix = np.kron(*(axis.filters for axis in self.algorithms(tile))) if tile else np.eye(self.taps)
            matrix = torch.from_numpy(mix).to(self.weight.device)
            taps = self.weight.flatten(2).permute(2, 1, 0)
            prepared = taps.new_empty(len(mix), *taps.shape[1:])
            # In float64 for accuracy, and a few channels at a time to stay in cache.
            for part, out in zip(taps.split(16, dim=1), prepared.split(16, dim=1), strict=True):
                out.copy_((matrix @ (part * self.scale).flatten(1)).view_as(out))
            return prepared

        return self.prepared(tile, prepare)


@dataclass
class Unfused(Kernel):
    """A kernel for the bare convolution, with what comes before and after it as passes of their own."""

    conv: Convolution
    core: Kernel
    masks: Sequence[np.ndarray]
    out_masks: np.ndarray

    def work(self, levels: Levels) -> Work:
        conv, rows = self.conv, levels.rows(self.out_masks)
        activated = levels.rows(self.masks[0]) * conv.in_channels * (conv.activation is not None)
        added = rows * conv.out_channels * (conv.skip_gain is not None)
        moved = 3 * activated + 6 * added + rows * conv.out_channels * (1 + conv.relu)
        extra = activated + 2 * added
        return self.core.work(levels) + Work(moved=moved, floats=extra, scratch=extra, indices=rows, calls=2)

    def build(self, free: int, workspace: Workspace) -> Run:
        conv, core, dtype = self.conv, self.core.build(free, workspace), self.conv.weight.dtype
        bias, activation = conv.bias.to(dtype), [factor.to(dtype) for factor in conv.activation or ()]
        if conv.skip_gain is not None:
            skip_gain, results = conv.skip_gain.to(dtype), conv.reach(self.masks[:1]) & free
            result_rows, skip_rows = (
                workspace.index(matching_rows(self.out_masks & free, masks))
                for masks in (results, self.masks[1] & free)
            )
            n_results = int(row_counts(results).sum())

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            table = inputs[0]
            if activation:
                gain, shift = activation
                table = torch.addcmul(shift, table, gain, out=workspace.table("activated", *table.shape)).relu_()
            if conv.skip_gain is None:
                core([table], out)
            else:
                core([table], bare := workspace.table("bare", n_results, conv.out_channels))
                torch.index_select(bare, 0, result_rows, out=out)
                skip = torch.index_select(inputs[1], 0, skip_rows, out=workspace.table("bare", *out.shape))
                out.addcmul_(skip, skip_gain)
            out.add_(bias)
            if conv.relu:
                out.relu_()

        return run


@dataclass
class Gathered(Kernel):
    """Lay each output row's inputs side by side and multiply once. Serves every convolution."""

    conv: Convolution
    masks: np.ndarray
    out_masks: np.ndarray

    def work(self, levels: Levels) -> Work:
        conv, rows = self.conv, levels.rows(self.out_masks)
        gathered = rows * conv.taps * max(conv.in_channels, 16)  # a short row costs as much as a cache line
        return Work(
            multiplies=rows * conv.multiplies * 1.15,  # blocks this small fall short of the peak rate
            moved=gathered * (1 if conv.groups == 1 else 4) + rows * conv.out_channels,
            weights=conv.multiplies,
            prepared=conv.multiplies,
            calls=3,
            indices=rows * conv.taps,
            floats=levels.rows(self.masks) * conv.in_channels + rows * conv.out_channels,
        )

    def build(self, free: int, workspace: Workspace) -> Run:
        conv, sources, out_masks = self.conv, self.conv.sources(), self.out_masks & free
        rows = gather_rows(np.maximum(sources, 0), out_masks, self.masks & free)
        padding = np.repeat(sources < 0, row_counts(out_masks), axis=0)
        step = max(512, workspace.machine.block_floats // (conv.taps * conv.in_channels))
        blocks = [
            (block, workspace.index(rows[block].ravel()), workspace.index(np.flatnonzero(padding[block])))
            for block in (slice(start, start + step) for start in range(0, len(rows), step))
        ]
        filters = conv.filters(0)

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            for block, index, zeros in blocks:
                patches = workspace.table("between", len(index), conv.in_channels)
                torch.index_select(inputs[0], 0, index, out=patches).index_fill_(0, zeros, 0)
                self._multiply(patches.view(-1, conv.taps, conv.in_channels), filters, out[block])

        return run

    def _multiply(self, patches: Tensor, filters: Tensor, out: Tensor) -> None:
        groups = self.conv.groups
        if groups == 1:
            torch.mm(patches.flatten(1), filters.flatten(0, 1), out=out)
        elif groups == self.conv.in_channels == self.conv.out_channels:
            torch.sum(patches.mul_(filters[:, 0]), dim=1, out=out)
        else:
            by_group = patches.unflatten(2, (groups, -1)), filters.unflatten(2, (groups, -1))
            out.copy_(torch.einsum("rtgi,tigo->rgo", *by_group).flatten(1))


class Winograd(Kernel):
    """Transform the inputs, multiply each kind of product by its filter, and transform back.

    Products are tables too: each depends only on players that both reach its inputs and matter to an output.
    """

    def __init__(self, conv: Convolution, tile: int, masks: np.ndarray, out_masks: np.ndarray) -> None:
        self.conv, self.tile = conv, tile
        down, along = conv.algorithms(tile)
        first, second = (
            axis.inputs @ np.eye(length)[axis.picks] for axis, length in zip((down, along), masks.shape, strict=True)
        )
        reached = spread(spread(masks, first, 0), second, 1)
        self.products = reached & spread(spread(out_masks, down.outputs.T, 0), along.outputs.T, 1)
        self.kinds = (down.kinds[:, None] * len(along.filters) + along.kinds).ravel()
        self.n_kinds = len(down.filters) * len(along.filters)
        self.forth = TwoPasses((first, second), conv.in_channels, masks, self.products)
        self.back = TwoPasses((down.outputs, along.outputs), conv.out_channels, self.products, out_masks)

    def work(self, levels: Levels) -> Work:
        filter_size, rows = self.conv.in_channels * self.conv.out_channels, levels.rows(self.products)
        products = Work(
            multiplies=rows * filter_size,
            prepared=self.n_kinds * filter_size,
            scratch=rows * (self.conv.in_channels + self.conv.out_channels),
            weights=self.n_kinds * filter_size,
            calls=self.n_kinds / 2,
        )
        return self.forth.work(levels) + products + self.back.work(levels)

    def build(self, free: int, workspace: Workspace) -> Run:
        conv = self.conv
        order = np.argsort(self.kinds, kind="stable")
        sizes = np.bincount(self.kinds, row_counts(self.products & free)).astype(int).tolist()
        forth = self.forth.build(free, workspace, out_order=order)
        back = self.back.build(free, workspace, in_order=order)
        filters = conv.filters(self.tile)

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            factors = workspace.table("factors", sum(sizes), conv.in_channels)
            products = workspace.table("products", sum(sizes), conv.out_channels)
            forth(inputs, factors)
            if len(set(sizes)) == 1:
                # One batched call gives each thread whole products, which beats sharing every one.
                batches = (len(sizes), -1)
                torch.bmm(factors.unflatten(0, batches), filters, out=products.unflatten(0, batches))
            else:
                for factor, weight, product in zip(factors.split(sizes), filters, products.split(sizes), strict=True):
                    torch.mm(factor, weight, out=product)
            back([products], out)

        return run
