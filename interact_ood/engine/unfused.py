"""A layer on torch's own kernels, for a GPU and for float64."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .chunks import Chunk
from .convolution import Convolution
from .cost import Levels, Work
from .kernels import Kernel, Run, union
from .pointwise import row_picker
from .pooling import TwoPasses
from .tables import spread
from .workspace import Workspace

if TYPE_CHECKING:
    from .layer import Layer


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


class Unfused(Kernel):
    """In torch, with the opening and the ending as passes of their own."""

    def __init__(self, layer: "Layer", core: Kernel | None, masks: Sequence[np.ndarray], out_masks: np.ndarray) -> None:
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
