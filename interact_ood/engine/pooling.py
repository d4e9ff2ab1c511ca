"""Operations that mix positions and treat each channel alone and alike."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .chunks import Chunk
from .compiled.mixed import Mixed
from .cost import Levels, Work
from .kernels import Chain, Kernel, Operation, Run
from .tables import NOWHERE, along_axis, banded, spread, starts
from .windows import Window, crossed, window_reach, window_sources
from .workspace import Workspace

_FEW_TAPS = 9  # up to here, one pass over a window beats one for each axis


@dataclass(eq=False)
class Resample(Operation):
    """A linear map along each axis: average pooling, padding, slicing, resizing."""

    matrices: tuple[np.ndarray, np.ndarray]
    channels: int

    def reach(self, masks: Sequence[np.ndarray]) -> np.ndarray:
        return spread(spread(masks[0], self.matrices[0], 0), self.matrices[1], 1)

    def _pass(self, down: np.ndarray, along: np.ndarray, masks: np.ndarray, out_masks: np.ndarray) -> Kernel:
        (rows, row_factors), (columns, column_factors) = banded(down), banded(along)
        (first, row_kinds), (second, column_kinds) = (
            np.unique(factors, axis=0, return_inverse=True) for factors in (row_factors, column_factors)
        )
        kinds = (row_kinds.reshape(-1, 1) * len(second) + column_kinds.ravel()).ravel()
        weights = np.kron(first, second)[..., None]
        return Mixed(crossed(rows, columns, masks.shape[1]), [masks], out_masks, self.channels, weights, kinds)

    def kernels(self, masks: Sequence[np.ndarray], out_masks: np.ndarray, compiled: bool) -> list[Kernel]:
        (down, along), between = self.matrices, spread(masks[0], self.matrices[0], 0)
        if not compiled:
            return [TwoPasses(self.matrices, self.channels, masks[0], out_masks)]
        if banded(down)[0].shape[1] * banded(along)[0].shape[1] <= _FEW_TAPS:
            return [self._pass(down, along, masks[0], out_masks)]
        first = self._pass(down, np.eye(along.shape[1]), masks[0], between)
        second = self._pass(np.eye(len(down)), along, between, out_masks)
        return [Chain([(first, slice(1)), (second, slice(0))], [between], self.channels)]


def _row_matrix(rows: np.ndarray, factors: np.ndarray, n_inputs: int, workspace: Workspace) -> Tensor:
    """The sparse matrix that sums these (outputs, taps) rows of a table with these factors."""
    used = rows >= 0
    parts = starts(used.sum(axis=1)).astype(np.int32), rows[used], factors[used]
    bounds, columns, values = map(workspace.upload, parts)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support")
        size = len(rows), n_inputs
        return torch.sparse_csr_tensor(bounds, columns, values.to(workspace.like.dtype), size, check_invariants=False)


class TwoPasses(Kernel):
    """A linear map down the columns, then one along the rows, as sparse products.

    `out_masks` may leave out players that cancel in the sums, and the pass between then drops them too.
    """

    def __init__(
        self, matrices: tuple[np.ndarray, np.ndarray], channels: int, masks: np.ndarray, out_masks: np.ndarray
    ) -> None:
        self.matrices, self.channels, self.masks, self.out_masks = matrices, channels, masks, out_masks
        self.between = spread(masks, matrices[0], 0) & spread(out_masks, matrices[1].T, 1)

    def work(self, levels: Levels) -> Work:
        down, along = (np.count_nonzero(matrix, axis=1) + 1 for matrix in self.matrices)  # reads and a write
        terms = levels.rows(self.between, down[:, None]) + levels.rows(self.out_masks, along)
        between, tables = levels.rows(self.between), levels.rows(self.masks) + levels.rows(self.out_masks)
        floats, scratch = (tables + between) * self.channels, between * self.channels
        return Work(combined=terms * self.channels, indices=terms, floats=floats, scratch=scratch, calls=4)

    def _matrix(self, axis: int, chunk: Chunk, workspace: Workspace, order: np.ndarray | None) -> Tensor:
        masks, out_masks = (self.between, self.out_masks) if axis else (self.masks, self.between)
        places, factors = banded(self.matrices[axis])
        sources, outputs = along_axis(places, axis, masks.shape).reshape(out_masks.size, -1), np.arange(out_masks.size)
        factors = factors[np.divmod(outputs, out_masks.shape[1])[axis]]
        if order is not None and axis:
            sources, factors, out_masks = sources[order], factors[order], out_masks.ravel()[order]
        elif order is not None:
            sources, masks = np.where(sources < 0, NOWHERE, order.argsort()[sources]), masks.ravel()[order]
            ascending = sources.argsort(axis=1)  # as a sparse matrix must hold its columns
            sources, factors = (np.take_along_axis(one, ascending, 1) for one in (sources, factors))
        rows, counts = chunk.gather(sources, out_masks, masks), chunk.counts(out_masks)
        return _row_matrix(rows, np.repeat(factors, counts, axis=0), chunk.rows(masks), workspace)

    def build(
        self,
        chunk: Chunk,
        workspace: Workspace,
        in_order: np.ndarray | None = None,
        out_order: np.ndarray | None = None,
    ) -> Run:
        """The orders list the positions as the tables hold them, where that is not row by row."""
        first, second = self._matrix(0, chunk, workspace, in_order), self._matrix(1, chunk, workspace, out_order)

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            between = workspace.table("between", len(first), self.channels)
            torch.addmm(between, first, inputs[0], beta=0, out=between)
            torch.addmm(out, second, between, beta=0, out=out)

        return run


@dataclass(eq=False)
class MaxPool(Operation):
    windows: tuple[Window, Window]
    channels: int

    def reach(self, masks: Sequence[np.ndarray]) -> np.ndarray:
        return window_reach(masks[0], self.windows)

    def kernels(self, masks: Sequence[np.ndarray], out_masks: np.ndarray, compiled: bool) -> list[Kernel]:
        sources = window_sources(self.windows)
        # Reading a real input twice leaves the maximum as it is, so that stands in for padding.
        sources = np.where(sources < 0, sources.max(axis=1, keepdims=True), sources)
        return [(Mixed if compiled else _Largest)(sources, masks, out_masks, self.channels)]


@dataclass
class _Largest(Kernel):
    sources: np.ndarray
    masks: Sequence[np.ndarray]
    out_masks: np.ndarray
    channels: int

    def work(self, levels: Levels) -> Work:
        rows, taps = levels.rows(self.out_masks), self.sources.shape[1]
        return Work(
            moved=2 * rows * taps * self.channels,
            indices=rows * taps,
            floats=(levels.rows(self.masks[0]) + 2 * rows) * self.channels,
            scratch=rows * self.channels,
            calls=2 * taps,
        )

    def build(self, chunk: Chunk, workspace: Workspace) -> Run:
        first, *others = workspace.upload(chunk.gather(self.sources, self.out_masks, self.masks[0]).T)

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            tap = workspace.table("between", *out.shape)
            torch.index_select(inputs[0], 0, first, out=out)
            for rows in others:
                torch.maximum(out, torch.index_select(inputs[0], 0, rows, out=tap), out=out)

        return run
