"""Operations that mix positions and treat each channel alone and alike."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..tables.chunks import Chunk
from ..tables.cost import Work
from ..tables.levels import Levels
from ..tables.rows import NOWHERE, along_axis, banded, spread, spread_both, starts
from ..tables.workspace import Workspace
from .base import Chain, Kernel, Link, Operation, Run
from .compiled.mixed import Mixed
from .windows import Window, crossed, window_reach, window_sources

_FEW_TAPS = 9  # up to here, one pass over a window beats one for each axis


def _taps(matrix: np.ndarray) -> int:
    places, _ = banded(matrix)
    return places.shape[1]


@dataclass(eq=False)
class Resample(Operation):
    """A linear map along each axis: average pooling, padding, slicing, resizing."""

    matrices: tuple[np.ndarray, np.ndarray]  # down the columns and along the rows
    channels: int

    def reach(self, masks: Sequence[np.ndarray]) -> np.ndarray:
        return spread_both(masks[0], *self.matrices)

    def kernels(self, masks: Sequence[np.ndarray], out_masks: np.ndarray, compiled: bool) -> list[Kernel]:
        if not compiled:
            return [TwoPasses(self.matrices, self.channels, masks[0], out_masks)]
        down, along = self.matrices
        if _taps(down) * _taps(along) <= _FEW_TAPS:
            return [self._one_pass(down, along, masks[0], out_masks)]
        between = spread(masks[0], down, 0)
        first = self._one_pass(down, np.eye(along.shape[1]), masks[0], between)
        second = self._one_pass(np.eye(len(down)), along, between, out_masks)
        return [Chain([Link(first, slice(1)), Link(second, slice(0))], [between], self.channels)]

    def _one_pass(self, down: np.ndarray, along: np.ndarray, masks: np.ndarray, out_masks: np.ndarray) -> Kernel:
        rows, row_factors = banded(down)
        columns, column_factors = banded(along)
        row_weights, row_kinds = np.unique(row_factors, axis=0, return_inverse=True)
        column_weights, column_kinds = np.unique(column_factors, axis=0, return_inverse=True)
        kinds = (row_kinds.reshape(-1, 1) * len(column_weights) + column_kinds.ravel()).ravel()
        weights = np.kron(row_weights, column_weights)[..., None]
        sources = crossed(rows, columns, masks.shape[1])
        return Mixed(sources, [masks], out_masks, self.channels, weights, kinds)


def _row_matrix(rows: np.ndarray, factors: np.ndarray, n_inputs: int, workspace: Workspace) -> Tensor:
    """Return the sparse matrix that sums these (outputs, taps) rows of a table with these factors."""
    used = rows >= 0
    bounds = workspace.upload(starts(used.sum(axis=1)).astype(np.int32))
    columns = workspace.upload(rows[used])
    values = workspace.upload(factors[used]).to(workspace.like.dtype)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support")
        return torch.sparse_csr_tensor(bounds, columns, values, (len(rows), n_inputs), check_invariants=False)


class TwoPasses(Kernel):
    """A linear map down the columns, then one along the rows, as sparse products.

    `out_masks` may leave out players that cancel in the sums, and the pass between then drops them too.
    """

    def __init__(
        self, matrices: tuple[np.ndarray, np.ndarray], channels: int, masks: np.ndarray, out_masks: np.ndarray
    ) -> None:
        self.down, self.along = matrices
        self.channels = channels
        self.masks = masks
        self.out_masks = out_masks
        self.between = spread(masks, self.down, 0) & spread(out_masks, self.along.T, 1)

    def work(self, levels: Levels) -> Work:
        # Each row is some reads and a write.
        terms_down = np.count_nonzero(self.down, axis=1) + 1
        terms_along = np.count_nonzero(self.along, axis=1) + 1
        terms = levels.rows(self.between, terms_down[:, None]) + levels.rows(self.out_masks, terms_along)
        between_rows = levels.rows(self.between)
        table_rows = levels.rows(self.masks) + levels.rows(self.out_masks)
        return Work(
            combined=terms * self.channels,
            indices=terms,
            floats=(table_rows + between_rows) * self.channels,
            scratch=between_rows * self.channels,
            calls=4,
        )

    def build(
        self,
        chunk: Chunk,
        workspace: Workspace,
        in_order: np.ndarray | None = None,
        out_order: np.ndarray | None = None,
    ) -> Run:
        """Prepare for chunks. The orders list the positions as the tables hold them, where that is not row by row."""
        first = self._first_pass(chunk, workspace, in_order)
        second = self._second_pass(chunk, workspace, out_order)

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            between = workspace.table("between", len(first), self.channels)
            torch.addmm(between, first, inputs[0], beta=0, out=between)
            torch.addmm(out, second, between, beta=0, out=out)

        return run

    def _first_pass(self, chunk: Chunk, workspace: Workspace, in_order: np.ndarray | None) -> Tensor:
        masks = self.masks
        sources, factors = _terms(self.down, 0, masks.shape, self.between.shape)
        if in_order is not None:
            masks = masks.ravel()[in_order]
            sources = np.where(sources < 0, NOWHERE, in_order.argsort()[sources])
            ascending = sources.argsort(axis=1)  # as a sparse matrix must hold its columns
            sources = np.take_along_axis(sources, ascending, 1)
            factors = np.take_along_axis(factors, ascending, 1)
        return _pass_matrix(sources, factors, masks, self.between, chunk, workspace)

    def _second_pass(self, chunk: Chunk, workspace: Workspace, out_order: np.ndarray | None) -> Tensor:
        out_masks = self.out_masks
        sources, factors = _terms(self.along, 1, self.between.shape, out_masks.shape)
        if out_order is not None:
            out_masks = out_masks.ravel()[out_order]
            sources = sources[out_order]
            factors = factors[out_order]
        return _pass_matrix(sources, factors, self.between, out_masks, chunk, workspace)


def _terms(
    matrix: np.ndarray, axis: int, in_shape: tuple[int, ...], out_shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the input position and the factor of each (output position, tap) of a linear map along one axis."""
    places, factors = banded(matrix)
    sources = along_axis(places, axis, in_shape).reshape(-1, places.shape[1])
    place_on_axis = np.indices(out_shape)[axis].ravel()
    return sources, factors[place_on_axis]


def _pass_matrix(
    sources: np.ndarray,
    factors: np.ndarray,
    masks: np.ndarray,
    out_masks: np.ndarray,
    chunk: Chunk,
    workspace: Workspace,
) -> Tensor:
    rows = chunk.gather(sources, out_masks, masks)
    row_factors = np.repeat(factors, chunk.counts(out_masks), axis=0)
    return _row_matrix(rows, row_factors, chunk.rows(masks), workspace)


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
        if compiled:
            return [Mixed(sources, masks, out_masks, self.channels)]
        return [_Largest(sources, masks[0], out_masks, self.channels)]


@dataclass
class _Largest(Kernel):
    """The maximum over the taps, in torch."""

    sources: np.ndarray  # (output positions, taps)
    masks: np.ndarray
    out_masks: np.ndarray
    channels: int

    def work(self, levels: Levels) -> Work:
        rows = levels.rows(self.out_masks)
        taps = self.sources.shape[1]
        return Work(
            moved=2 * rows * taps * self.channels,
            indices=rows * taps,
            floats=(levels.rows(self.masks) + 2 * rows) * self.channels,
            scratch=rows * self.channels,
            calls=2 * taps,
        )

    def build(self, chunk: Chunk, workspace: Workspace) -> Run:
        first_tap, *other_taps = workspace.upload(chunk.gather(self.sources, self.out_masks, self.masks).T)

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            candidates = workspace.table("between", *out.shape)
            torch.index_select(inputs[0], 0, first_tap, out=out)
            for rows in other_taps:
                torch.index_select(inputs[0], 0, rows, out=candidates)
                torch.maximum(out, candidates, out=out)

        return run
