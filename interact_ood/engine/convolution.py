"""A bare convolution, and the kernels that run it on any device."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .chunks import Chunk
from .cost import Levels, Work
from .kernels import Kernel, Run
from .pooling import TwoPasses, window_reach, window_sources
from .tables import spread
from .winograd import Algorithm, Window, algorithm
from .workspace import Workspace

TILES = (1, 2, 4)


@dataclass(eq=False)
class Convolution:
    windows: tuple[Window, Window]
    weight: Tensor  # as the model holds it
    groups: int
    _prepared: tuple[Hashable, Any] = field(default=(None, None), init=False)

    def __post_init__(self) -> None:
        self.out_channels, self.in_channels = len(self.weight), self.weight.shape[1] * self.groups
        self.taps = self.weight.shape[2:].numel()
        self.depthwise = 1 < self.groups == self.in_channels == self.out_channels
        still = all(np.array_equal(window.sources().ravel(), np.arange(window.length)) for window in self.windows)
        self.in_place = still and self.taps == self.groups == 1  # each position is a linear map of itself

    def reach(self, masks: np.ndarray) -> np.ndarray:
        return masks if self.in_place else window_reach(masks, self.windows)

    @cached_property
    def sources(self) -> np.ndarray:
        """(output positions, taps): the input position under each tap."""
        return window_sources(self.windows)

    @property
    def tiles(self) -> tuple[int, ...]:
        """The sizes that Winograd's algorithm can have."""
        suits = self.groups == 1 and self.taps > 1 and all(window.reads().any() for window in self.windows)
        return TILES if suits else ()

    def algorithms(self, tile: int) -> tuple[Algorithm, Algorithm]:
        return algorithm(self.windows[0], tile), algorithm(self.windows[1], tile)

    def prepared(self, form: Hashable, prepare: Callable[[], Any]) -> Any:
        """The weights in some form. The last form is kept, since the next image is likely to want it too."""
        if self._prepared[0] != form:
            self._prepared = (None, None)
            self._prepared = (form, prepare())
        return self._prepared[1]

    def filters(self, tile: int, workspace: Workspace) -> Tensor:
        """(kinds, inputs per group, outputs): the weights for this tile size, or for tile 0 tap by tap."""

        def prepare() -> Tensor:
            taps = self.weight.flatten(2).permute(2, 1, 0)
            if not tile:
                return taps.contiguous()
            mix = workspace.upload(np.kron(*(axis.filters for axis in self.algorithms(tile))))
            prepared = taps.new_empty(len(mix), *taps.shape[1:])
            for block in workspace.blocks(self.in_channels, len(mix) * self.out_channels):  # in float64, for accuracy
                prepared[:, block] = torch.tensordot(mix, taps[:, block].double(), 1)
            return prepared

        return self.prepared(tile, prepare)


@dataclass
class Gathered(Kernel):
    """Lay each output row's inputs side by side and multiply once. Serves every convolution."""

    conv: Convolution
    masks: np.ndarray
    out_masks: np.ndarray

    def work(self, levels: Levels) -> Work:
        conv, rows, size = self.conv, levels.rows(self.out_masks), self.conv.weight.numel()
        gathered = rows * conv.taps * max(conv.in_channels, 16)  # a short row costs as much as a cache line
        return Work(
            multiplies=rows * size * 1.15,  # blocks this small fall short of the peak rate
            moved=gathered * (0 if conv.in_place else 1 if conv.groups == 1 else 4) + rows * conv.out_channels,
            weights=size,
            prepared=size,
            calls=3,
            indices=rows * conv.taps * (not conv.in_place),
            floats=levels.rows(self.masks) * conv.in_channels + rows * conv.out_channels,
        )

    def build(self, chunk: Chunk, workspace: Workspace) -> Run:
        conv, filters = self.conv, self.conv.filters(0, workspace)
        if conv.in_place:
            return lambda inputs, out: self._multiply(inputs[0][:, None], filters, out)
        rows = workspace.upload(chunk.gather(conv.sources, self.out_masks, self.masks))
        rows, padding = rows.clamp(min=0), (rows < 0)[..., None] if conv.sources.min() < 0 else None

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            for block in workspace.blocks(len(out), conv.taps * conv.in_channels, least=512):
                patches = workspace.table("between", rows[block].numel(), conv.in_channels)
                patches = torch.index_select(inputs[0], 0, rows[block].flatten(), out=patches).unflatten(
                    0, (-1, conv.taps)
                )
                self._multiply(
                    patches if padding is None else patches.masked_fill_(padding[block], 0), filters, out[block]
                )

        return run

    def _multiply(self, patches: Tensor, filters: Tensor, out: Tensor) -> None:
        groups = self.conv.groups
        if groups == 1:
            torch.mm(patches.flatten(1), filters.flatten(0, 1), out=out)
        elif self.conv.depthwise:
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

    def build(self, chunk: Chunk, workspace: Workspace) -> Run:
        conv = self.conv
        order = np.argsort(self.kinds, kind="stable")
        sizes = np.bincount(self.kinds, chunk.counts(self.products)).astype(int).tolist()
        forth = self.forth.build(chunk, workspace, out_order=order)
        back = self.back.build(chunk, workspace, in_order=order)
        filters = conv.filters(self.tile, workspace)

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
