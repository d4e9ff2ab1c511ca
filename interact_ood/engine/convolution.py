"""Convolution on tables: a gather and one product, or Winograd's transforms around many smaller ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from .cost import Levels, Work
from .kernels import Kernel, Run, Sliding, TwoPasses, Workspace
from .tables import gather_rows, row_counts, spread
from .winograd import Algorithm, algorithm

TILES = (1, 2, 4)


@dataclass(eq=False)
class Convolution(Sliding):
    weight: Tensor  # as the model holds it
    groups: int
    scale: Tensor  # float64 per output channel, like `bias`: BatchNorm folds into the two
    bias: Tensor
    _prepared: dict[int, Tensor] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.out_channels, self.in_channels = len(self.weight), self.weight.shape[1] * self.groups
        self.multiplies = self.weight.numel()

    def kernels(self, masks: Sequence[np.ndarray], out_masks: np.ndarray) -> list[Kernel]:
        found: list[Kernel] = [Gathered(self, masks[0], out_masks)]
        if self.groups == 1 and self.taps > 1 and all(window.reads().any() for window in self.windows):
            found += [Winograd(self, tile, masks[0], out_masks) for tile in TILES]
        return found

    def algorithms(self, tile: int) -> tuple[Algorithm, Algorithm]:
        return algorithm(self.windows[0], tile), algorithm(self.windows[1], tile)

    def filters(self, tile: int) -> Tensor:
        """(kinds, inputs per group, outputs): the weights for this tile size, or for tile 0 tap by tap."""
        if tile not in self._prepared:
            mix = np.kron(*(axis.filters for axis in self.algorithms(tile))) if tile else np.eye(self.taps)
            matrix = torch.from_numpy(mix).to(self.weight.device)
            taps = self.weight.flatten(2).permute(2, 1, 0)
            prepared = taps.new_empty(len(mix), *taps.shape[1:])
            # In float64 for accuracy, and a few channels at a time to stay in cache.
            for part, out in zip(taps.split(16, dim=1), prepared.split(16, dim=1), strict=True):
                out.copy_((matrix @ (part * self.scale).flatten(1)).view_as(out))
            self._prepared[tile] = prepared
        return self._prepared[tile]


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
        filters, bias = conv.filters(0), conv.bias.to(conv.weight.dtype)

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            for block, index, zeros in blocks:
                patches = workspace.table("between", len(index), conv.in_channels)
                torch.index_select(inputs[0], 0, index, out=patches).index_fill_(0, zeros, 0)
                self._multiply(patches.view(-1, conv.taps, conv.in_channels), filters, out[block])
                out[block].add_(bias)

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
        reached = spread(spread(masks, down.inputs, 0), along.inputs, 1)
        self.products = reached & spread(spread(out_masks, down.outputs.T, 0), along.outputs.T, 1)
        self.kinds = (down.kinds[:, None] * len(along.filters) + along.kinds).ravel()
        self.n_kinds = len(down.filters) * len(along.filters)
        self.forth = TwoPasses((down.inputs, along.inputs), conv.in_channels, masks, self.products)
        self.back = TwoPasses((down.outputs, along.outputs), conv.out_channels, self.products, out_masks)

    def work(self, levels: Levels) -> Work:
        filter_size = self.conv.in_channels * self.conv.out_channels
        products = Work(
            multiplies=levels.rows(self.products) * filter_size,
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
        filters, bias = conv.filters(self.tile), conv.bias.to(conv.weight.dtype)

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
            out.add_(bias)

        return run
