"""A layer on torch's own kernels, for a GPU and for float64."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..tables.chunks import Chunk
from ..tables.cost import Work
from ..tables.levels import Levels
from ..tables.rows import spread_both
from ..tables.workspace import Workspace
from .base import Kernel, Run, union
from .convolution import Convolution
from .parts import LayerParts
from .pointwise import row_picker
from .pooling import TwoPasses
from .winograd import product_kinds

_ALL_ROWS = slice(None)


@dataclass
class Gathered(Kernel):
    """Lays each output row's inputs side by side and multiplies once. It serves every convolution."""

    conv: Convolution
    masks: np.ndarray
    out_masks: np.ndarray

    def work(self, levels: Levels) -> Work:
        conv = self.conv
        rows = levels.rows(self.out_masks)
        n_weights = conv.weight.numel()
        gathered_rows = 0 if conv.in_place else rows * conv.taps
        gathered_floats = gathered_rows * max(conv.in_channels, 16)  # a short row costs as much as a cache line
        passes = 1 if conv.groups == 1 else 4
        return Work(
            multiplies=rows * n_weights * 1.15,  # blocks this small fall short of the peak rate
            moved=gathered_floats * passes + rows * conv.out_channels,
            weights=n_weights,
            prepared=n_weights,
            calls=3,
            indices=gathered_rows,
            floats=levels.rows(self.masks) * conv.in_channels + rows * conv.out_channels,
        )

    def build(self, chunk: Chunk, workspace: Workspace) -> Run:
        conv = self.conv
        filters = conv.filters_by_tap()
        if conv.in_place:
            return lambda inputs, out: self._multiply(inputs[0][:, None], filters, out)
        rows = workspace.upload(chunk.gather(conv.sources, self.out_masks, self.masks))
        is_padding = (rows < 0)[..., None] if conv.sources.min() < 0 else None
        rows = rows.clamp(min=0)

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            for block in workspace.blocks(len(out), conv.taps * conv.in_channels, least=512):
                gathered = workspace.table("between", rows[block].numel(), conv.in_channels)
                torch.index_select(inputs[0], 0, rows[block].flatten(), out=gathered)
                patches = gathered.unflatten(0, (-1, conv.taps))
                if is_padding is not None:
                    patches.masked_fill_(is_padding[block], 0)
                self._multiply(patches, filters, out[block])

        return run

    def _multiply(self, patches: Tensor, filters: Tensor, out: Tensor) -> None:
        """Multiply (rows, taps, inputs) patches, which may be overwritten, by the filters."""
        groups = self.conv.groups
        if groups == 1:
            torch.mm(patches.flatten(1), filters.flatten(0, 1), out=out)
        elif self.conv.depthwise:
            torch.sum(patches.mul_(filters[:, 0]), dim=1, out=out)
        else:
            patches_by_group = patches.unflatten(2, (groups, -1))
            filters_by_group = filters.unflatten(2, (groups, -1))
            out.copy_(torch.einsum("rtgi,tigo->rgo", patches_by_group, filters_by_group).flatten(1))


class Winograd(Kernel):
    """Transforms the inputs, multiplies each kind of product by its filter, and transforms back.

    Products are tables too: each depends only on players that both reach its inputs and matter to an output.
    """

    def __init__(self, conv: Convolution, tile: int, masks: np.ndarray, out_masks: np.ndarray) -> None:
        self.conv = conv
        self.tile = tile
        down, along = conv.algorithms(tile)
        height, width = masks.shape
        forth_down = down.inputs @ np.eye(height)[down.picks]
        forth_along = along.inputs @ np.eye(width)[along.picks]
        reaching = spread_both(masks, forth_down, forth_along)
        mattering = spread_both(out_masks, down.outputs.T, along.outputs.T)
        self.products = reaching & mattering
        self.kinds = product_kinds(down, along)
        self.n_kinds = len(down.filters) * len(along.filters)
        self.forth = TwoPasses((forth_down, forth_along), conv.in_channels, masks, self.products)
        self.back = TwoPasses((down.outputs, along.outputs), conv.out_channels, self.products, out_masks)

    def work(self, levels: Levels) -> Work:
        filter_size = self.conv.in_channels * self.conv.out_channels
        rows = levels.rows(self.products)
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
        by_kind = np.argsort(self.kinds, kind="stable")
        sizes = np.bincount(self.kinds, chunk.counts(self.products)).astype(int).tolist()  # the rows of each kind
        forth = self.forth.build(chunk, workspace, out_order=by_kind)
        back = self.back.build(chunk, workspace, in_order=by_kind)
        filters = conv.winograd_filters(self.tile, workspace)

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
    """A layer in torch, with the opening and the ending as passes of their own. `core` runs its convolution."""

    def __init__(
        self, layer: LayerParts, core: Kernel | None, masks: Sequence[np.ndarray], out_masks: np.ndarray
    ) -> None:
        self.layer = layer
        self.core = core
        self.masks = masks
        self.out_masks = out_masks
        self.opened_masks = union(masks[: layer.opening.n_inputs])
        self.result_masks = layer.conv.reach(self.opened_masks) if layer.conv else self.opened_masks

    def work(self, levels: Levels) -> Work:
        opening = self.layer.opening
        rows = levels.rows(self.out_masks)
        out_floats = rows * self.layer.ending.channels
        opened_floats = 0 if opening.plain else levels.rows(self.opened_masks) * opening.channels
        skip_floats = out_floats if self.layer.ending.has_skip else 0
        extra_floats = 2 * opened_floats + 2 * skip_floats
        ends = Work(
            moved=4 * opened_floats + 6 * skip_floats + 2 * out_floats,
            floats=extra_floats,
            scratch=extra_floats,
            indices=rows * len(self.masks),
            calls=2 + len(self.masks),
        )
        if self.core is None:
            return ends + Work(moved=2 * out_floats, floats=2 * out_floats, scratch=out_floats)
        return ends + self.core.work(levels)

    def build(self, chunk: Chunk, workspace: Workspace) -> Run:
        layer = self.layer
        run_opening = self._build_opening(chunk, workspace)
        run_core = self.core.build(chunk, workspace) if self.core else None
        run_ending = self._build_ending(chunk, workspace)
        n_opened = chunk.rows(self.opened_masks)
        n_results = chunk.rows(self.result_masks)

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            opened = inputs[0]
            if not layer.opening.plain:
                opened = workspace.table("opened", n_opened, layer.opening.channels)
                run_opening(inputs, opened)
            if run_core is not None:
                results = out if n_results == len(out) else workspace.table("bare", n_results, layer.ending.channels)
                run_core([opened], results)
            elif layer.epsilon is not None:
                results = F.layer_norm(opened, opened.shape[1:], eps=layer.epsilon)
            else:
                results = opened
            run_ending([results, inputs[-1]], out)

        return run

    def _build_opening(self, chunk: Chunk, workspace: Workspace) -> Run:
        opening = self.layer.opening
        pickers = [row_picker(chunk, self.opened_masks, masks, workspace) for masks in self.masks[: opening.n_inputs]]
        factors = [factor.to(workspace.like.dtype) for factor in opening.factors or ()]

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            for pick, table, columns in zip(pickers, inputs, out.split(opening.widths, dim=1), strict=False):
                columns.copy_(pick(table, _ALL_ROWS))
            if factors:
                gain, shift = factors
                torch.addcmul(shift, out, gain, out=out)
            if opening.relu:
                out.relu_()
            if opening.gated:
                gate = inputs[opening.n_inputs - 1]
                out.mul_(pickers[-1](gate, _ALL_ROWS))

        return run

    def _build_ending(self, chunk: Chunk, workspace: Workspace) -> Run:
        """Return a run whose inputs are the core's results and the layer's last input."""
        ending = self.layer.ending
        dtype = workspace.like.dtype
        scale = ending.scale.to(dtype)
        bias = ending.bias.to(dtype)
        pick_results = row_picker(chunk, self.out_masks, self.result_masks, workspace)
        if ending.skip_gain is not None:
            skip_gain = ending.skip_gain.to(dtype)
            pick_skip = row_picker(chunk, self.out_masks, self.masks[-1], workspace)

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            results, skip = inputs
            torch.addcmul(bias, pick_results(results, _ALL_ROWS), scale, out=out)
            if ending.has_skip:
                out.addcmul_(pick_skip(skip, _ALL_ROWS), skip_gain)
            ending.activation.apply(out)

        return run
