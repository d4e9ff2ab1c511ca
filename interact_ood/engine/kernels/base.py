"""What every operation on tables offers: its reach, and the kernels that can run it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ..tables.chunks import Chunk
from ..tables.cost import Work
from ..tables.levels import Levels
from ..tables.workspace import Workspace

Run = Callable[[Sequence[Tensor], Tensor], None]  # reads the input tables and fills the output table


def union(masks: Sequence[np.ndarray]) -> np.ndarray:
    return reduce(np.bitwise_or, masks)


class Kernel(ABC):
    """One way to run an operation on inputs with given masks."""

    @abstractmethod
    def work(self, levels: Levels) -> Work:
        """Estimate the work of one chunk at each level."""

    @abstractmethod
    def build(self, chunk: Chunk, workspace: Workspace) -> Run:
        """Prepare for chunks with these rows."""


class Operation(ABC):
    """One or more calls of the model, as far as the engine needs to know them."""

    multiplies = 0  # per output position

    @abstractmethod
    def reach(self, masks: Sequence[np.ndarray]) -> np.ndarray:
        """Return the output's masks, from the inputs'."""

    @abstractmethod
    def kernels(self, masks: Sequence[np.ndarray], out_masks: np.ndarray, compiled: bool) -> list[Kernel]:
        """Return the kernels to choose from. `compiled` ones serve float32 on the CPU, and torch's serve all else."""


class Link(NamedTuple):
    kernel: Kernel
    inputs: slice  # those of the chain's that it reads


@dataclass
class Chain(Kernel):
    """Kernels in turn. Each reads some of the inputs, and then the table that the one before it has filled."""

    links: list[Link]
    between: list[np.ndarray]  # the masks of those tables
    channels: int

    def work(self, levels: Levels) -> Work:
        scratch_rows = sum(levels.rows(masks) for masks in self.between[-2:])  # two tables take turns
        work = Work(scratch=scratch_rows * self.channels)
        for link in self.links:
            work += link.kernel.work(levels)
        return work

    def build(self, chunk: Chunk, workspace: Workspace) -> Run:
        runs = [link.kernel.build(chunk, workspace) for link in self.links]
        rows = [chunk.rows(masks) for masks in self.between]

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            previous: list[Tensor] = []
            for index, link in enumerate(self.links):
                is_last = index == len(rows)
                table = out if is_last else workspace.table(f"link {index % 2}", rows[index], self.channels)
                runs[index]([*inputs[link.inputs], *previous], table)
                previous = [table]

        return run
