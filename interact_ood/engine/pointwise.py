"""Any call that treats each position alone and alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from .chunks import Chunk
from .cost import Levels, Work
from .kernels import Kernel, Operation, Run, union
from .workspace import Workspace


@dataclass(eq=False)
class Pointwise(Operation):
    """The model's own function runs, on rows as images of one pixel."""

    function: Callable[..., Tensor]  # from (rows, channels) to the same
    channels: int  # the most of any input or the output

    def reach(self, masks: Sequence[np.ndarray]) -> np.ndarray:
        return union(masks)

    def kernels(self, masks: Sequence[np.ndarray], out_masks: np.ndarray, compiled: bool) -> list[Kernel]:
        return [_PointwiseKernel(self, masks, out_masks)]


def row_picker(
    chunk: Chunk, out_masks: np.ndarray, masks: np.ndarray, workspace: Workspace
) -> Callable[[Tensor, slice], Tensor]:
    """Gives some of the output's rows of an input table. They may be the table's own memory."""
    if np.array_equal(masks, out_masks):
        return lambda table, block: table[block]
    index = workspace.upload(chunk.matching(out_masks, masks))
    return lambda table, block: table.index_select(0, index[block])


@dataclass
class _PointwiseKernel(Kernel):
    operation: Pointwise
    masks: Sequence[np.ndarray]
    out_masks: np.ndarray

    def work(self, levels: Levels) -> Work:
        rows = levels.rows(self.out_masks)
        floats = rows * self.operation.channels * (len(self.masks) + 1)
        gathered = sum(not np.array_equal(masks, self.out_masks) for masks in self.masks)
        return Work(moved=2 * floats, floats=floats, indices=rows * gathered, calls=4)

    def build(self, chunk: Chunk, workspace: Workspace) -> Run:
        pickers = [row_picker(chunk, self.out_masks, masks, workspace) for masks in self.masks]

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            for block in workspace.blocks(len(out), self.operation.channels):
                out[block] = self.operation.function(*(pick(x, block) for pick, x in zip(pickers, inputs, strict=True)))

        return run
