"""Operations on tables, and the kernels of all but convolution."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
import torch
from torch import Tensor

from .cost import Levels, Work
from .tables import along_axis, gather_rows, row_matrix, spread
from .winograd import Window
from .workspace import Workspace

Run = Callable[[Sequence[Tensor], Tensor], None]  # reads the input tables and fills the output table


def combine(matrix: Tensor, table: Tensor, out: Tensor) -> Tensor:
    """Weighted sums of rows."""
    return torch.addmm(out, matrix, table, beta=0, out=out)


class Kernel(ABC):
    """One way to run an operation on inputs with given masks."""

    @abstractmethod
    def work(self, levels: Levels) -> Work: ...

    @abstractmethod
    def build(self, free: int, workspace: Workspace) -> Run:
        """Prepare for chunks in which only the players in `free` vary."""


class Operation(ABC):
    """A layer, as far as the engine needs to know it."""

    multiplies = 0  # per output position, in the model's own code

    @abstractmethod
    def reach(self, masks: Sequence[np.ndarray]) -> np.ndarray:
        """The output's masks, from the inputs'."""

    @abstractmethod
    def kernels(self, masks: Sequence[np.ndarray], out_masks: np.ndarray) -> list[Kernel]: ...


@dataclass(eq=False)
class Pointwise(Operation):
    """Anything that treats each position alone and alike. The model's own code runs, on rows as 1x1 images."""

    function: Callable[..., Tensor]
    channels: int  # the most of any input or the output

    def reach(self, masks: Sequence[np.ndarray]) -> np.ndarray:
        return np.bitwise_or.reduce(np.broadcast_arrays(*masks))

    def kernels(self, masks: Sequence[np.ndarray], out_masks: np.ndarray) -> list[Kernel]:
        return [_PointwiseKernel(self, masks, out_masks)]


@dataclass(eq=False)
class Normalise(Pointwise):
    """BatchNorm on running statistics: gain * x + shift, in float64 per channel. A convolution can take it in."""

    gain: Tensor
    shift: Tensor


@dataclass
class _PointwiseKernel(Kernel):
    operation: Pointwise
    masks: Sequence[np.ndarray]
    out_masks: np.ndarray

    def work(self, levels: Levels) -> Work:
        rows = levels.rows(self.out_masks)
        floats = rows * self.operation.channels * (len(self.masks) + 1)
        gathered = sum(not np.array_equal(masks, self.out_masks) for masks in self.masks)
        return Work(moved=floats, floats=floats, indices=rows * gathered, calls=4)

    def build(self, free: int, workspace: Workspace) -> Run:
        out_masks = self.out_masks & free
        indices: list[Tensor | None] = []
        for masks in self.masks:
            if np.array_equal(masks & free, out_masks):
                indices.append(None)
            else:
                sources = np.broadcast_to(np.arange(masks.size).reshape(masks.shape), out_masks.shape)
                rows = gather_rows(sources.reshape(-1, 1), out_masks, masks & free)
                indices.append(workspace.index(rows.ravel()))
        step = max(1, workspace.machine.block_floats // self.operation.channels)

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            for start in range(0, len(out), step):
                block = slice(start, start + step)
                images = [
                    (table[block] if index is None else table.index_select(0, index[block]))[:, :, None, None]
                    for table, index in zip(inputs, indices, strict=True)
                ]
                out[block] = self.operation.function(*images).flatten(1)

        return run


@dataclass(eq=False)
class Resample(Operation):
    """A linear map along each axis, the same in all channels: average pooling, padding, slicing, resizing."""

    matrices: tuple[np.ndarray, np.ndarray]
    channels: int

    def reach(self, masks: Sequence[np.ndarray]) -> np.ndarray:
        return spread(spread(masks[0], self.matrices[0], 0), self.matrices[1], 1)

    def kernels(self, masks: Sequence[np.ndarray], out_masks: np.ndarray) -> list[Kernel]:
        return [TwoPasses(self.matrices, self.channels, masks[0], out_masks)]


class TwoPasses(Kernel):
    """A linear map down the columns, then one along the rows.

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

    def build(
        self, free: int, workspace: Workspace, in_order: np.ndarray | None = None, out_order: np.ndarray | None = None
    ) -> Run:
        """The orders list the positions as the tables hold them, where that is not row by row."""
        masks, between, out_masks = (m.ravel() & free for m in (self.masks, self.between, self.out_masks))
        down = along_axis(self.matrices[0], 0, self.masks.shape)
        along = along_axis(self.matrices[1], 1, self.between.shape)
        if in_order is not None:
            down, masks = down[:, in_order], masks[in_order]
        if out_order is not None:
            along, out_masks = along[out_order], out_masks[out_order]
        first = row_matrix(down, between, masks, workspace.like)
        second = row_matrix(along, out_masks, between, workspace.like)

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            combine(second, combine(first, inputs[0], workspace.table("between", len(first), self.channels)), out)

        return run


@dataclass(eq=False)
class Sliding(Operation, ABC):
    """An operation on a window that slides over one input."""

    windows: tuple[Window, Window]

    def reach(self, masks: Sequence[np.ndarray]) -> np.ndarray:
        return spread(spread(masks[0], self.windows[0].reads(), 0), self.windows[1].reads(), 1)

    @property
    def taps(self) -> int:
        return prod(window.taps for window in self.windows)

    def sources(self) -> np.ndarray:
        """(output positions, taps): the input position under each tap; -1 on zero padding."""
        rows, columns = (self.windows[0].sources()[:, None, :, None], self.windows[1].sources()[None, :, None, :])
        positions = np.where((rows < 0) | (columns < 0), -1, rows * self.windows[1].length + columns)
        return positions.reshape(-1, self.taps)


@dataclass(eq=False)
class MaxPool(Sliding):
    channels: int

    def kernels(self, masks: Sequence[np.ndarray], out_masks: np.ndarray) -> list[Kernel]:
        return [_MaxPoolKernel(self, masks[0], out_masks)]


@dataclass
class _MaxPoolKernel(Kernel):
    pool: MaxPool
    masks: np.ndarray
    out_masks: np.ndarray

    def work(self, levels: Levels) -> Work:
        rows, channels, taps = levels.rows(self.out_masks), self.pool.channels, self.pool.taps
        floats = (levels.rows(self.masks) + 2 * rows) * channels
        return Work(
            moved=2 * rows * taps * channels,
            indices=rows * taps,
            floats=floats,
            scratch=rows * channels,
            calls=2 * taps,
        )

    def build(self, free: int, workspace: Workspace) -> Run:
        sources = self.pool.sources()
        # Reading a real input twice leaves the maximum as it is, so that stands in for padding.
        sources = np.where(sources < 0, sources.max(axis=1, keepdims=True), sources)
        first, *others = workspace.index(gather_rows(sources, self.out_masks & free, self.masks & free).T)

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            tap = workspace.table("between", *out.shape)
            torch.index_select(inputs[0], 0, first, out=out)
            for rows in others:
                torch.maximum(out, torch.index_select(inputs[0], 0, rows, out=tap), out=out)

        return run
