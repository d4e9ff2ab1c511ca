"""Any call that treats each position alone and alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ..tables.chunks import Chunk
from ..tables.cost import Work
from ..tables.levels import Levels
from ..tables.workspace import Workspace
from .base import Kernel, Operation, Run, union


@dataclass(eq=False)
class Pointwise(Operation):
    """The model's own function, run on rows as images of one pixel."""

    function: Callable[..., Tensor]  # from (rows, channels) to the same
    channels: int  # the most of any input or the output

    def reach(self, masks: Sequence[np.ndarray]) -> np.ndarray:
        return union(masks)

    def kernels(self, masks: Sequence[np.ndarray], out_masks: np.ndarray, compiled: bool) -> list[Kernel]:
        return [_PointwiseKernel(self, masks, out_masks)]


def row_picker(
    chunk: Chunk, out_masks: np.ndarray, masks: np.ndarray, workspace: Workspace
) -> Callable[[Tensor, slice], Tensor]:
    """Return a function that reads an input table at some of the output's rows. It may give the table's own memory."""
    if np.array_equal(masks, out_masks):
        return lambda table, block: table[block]
    rows = workspace.upload(chunk.matching(out_masks, masks))
    return lambda table, block: table.index_select(0, rows[block])


@dataclass
class _PointwiseKernel(Kernel):
    operation: Pointwise
    masks: Sequence[np.ndarray]
    out_masks: np.ndarray

    def work(self, levels: Levels) -> Work:
        rows = levels.rows(self.out_masks)
        floats = rows * self.operation.channels * (len(self.masks) + 1)
        n_gathered = sum(not np.array_equal(masks, self.out_masks) for masks in self.masks)
        return Work(moved=2 * floats, floats=floats, indices=rows * n_gathered, calls=4)

    def build(self, chunk: Chunk, workspace: Workspace) -> Run:
        pickers = [row_picker(chunk, self.out_masks, masks, workspace) for masks in self.masks]

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            for block in workspace.blocks(len(out), self.operation.channels):
                arguments = (pick(table, block) for pick, table in zip(pickers, inputs, strict=True))
                out[block] = self.operation.function(*arguments)

        return run
