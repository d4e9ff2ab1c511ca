"""What every operation on tables offers: its reach, and the kernels that can run it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from torch import Tensor

from .chunks import Chunk
from .cost import Levels, Work
from .workspace import Workspace

Run = Callable[[Sequence[Tensor], Tensor], None]  # reads the input tables and fills the output table


def union(masks: Sequence[np.ndarray]) -> np.ndarray:
    return reduce(np.bitwise_or, masks)


class Kernel(ABC):
    """One way to run an operation on inputs with given masks."""

    @abstractmethod
    def work(self, levels: Levels) -> Work: ...

    @abstractmethod
    def build(self, chunk: Chunk, workspace: Workspace) -> Run:
        """Prepare for chunks with these rows."""


class Operation(ABC):
    """One or more calls of the model, as far as the engine needs to know them."""

    multiplies = 0  # per output position

    @abstractmethod
    def reach(self, masks: Sequence[np.ndarray]) -> np.ndarray:
        """The output's masks, from the inputs'."""

    @abstractmethod
    def kernels(self, masks: Sequence[np.ndarray], out_masks: np.ndarray, compiled: bool) -> list[Kernel]:
        """`compiled` kernels serve float32 on the CPU, and torch's own serve all else."""


@dataclass
class Chain(Kernel):
    """Kernels in turn. Each reads some of the inputs, and then the table that the one before it has filled."""

    links: list[tuple[Kernel, slice]]
    between: list[np.ndarray]  # the masks of those tables
    channels: int

    def work(self, levels: Levels) -> Work:
        scratch = sum(levels.rows(masks) for masks in self.between[-2:]) * self.channels
        return sum((kernel.work(levels) for kernel, _ in self.links), Work(scratch=scratch))

    def build(self, chunk: Chunk, workspace: Workspace) -> Run:
        runs, rows = [kernel.build(chunk, workspace) for kernel, _ in self.links], list(map(chunk.rows, self.between))

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            last: list[Tensor] = []
            for index, (link, (_, some)) in enumerate(zip(runs, self.links, strict=True)):
                table = workspace.table(f"link {index % 2}", rows[index], self.channels) if index < len(rows) else out
                link([*inputs[some], *last], table)
                last = [table]

        return run
