"""Estimates of time and memory, for choosing among ways to compute the same numbers.

The rates are constants rather than timings, so that one input always gets one plan and the same rounding.
"""

from dataclasses import dataclass, fields

import numpy as np
import torch

Amount = np.ndarray | float  # one entry per level of chunking


@dataclass(frozen=True)
class Work:
    """What a kernel does in one chunk."""

    multiplies: Amount = 0  # multiply-adds in matrix products
    combined: Amount = 0  # floats read by sparse sums of rows
    moved: Amount = 0  # floats copied or changed one by one
    weights: Amount = 0  # floats of weights, read from main memory
    calls: Amount = 0
    indices: Amount = 0  # row indices, built once for all chunks
    floats: Amount = 0  # held at the same time

    def __add__(self, other: "Work") -> "Work":
        return Work(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))


@dataclass(frozen=True)
class Machine:
    """Seconds per unit of each kind of work, and the sizes to keep to."""

    multiply: float
    combine: float
    move: float
    weight: float
    call: float
    index: float
    dense_multiply: float  # in the model's own layers
    dense_move: float
    cache_floats: int  # a kernel that holds more runs from main memory
    max_floats: int  # no kernel may hold more
    block_floats: int  # the temporaries of kernels that work block by block, and a dense batch's activation

    def seconds(self, work: Work, chunks: np.ndarray) -> np.ndarray:
        spill = 1 + 0.5 * np.clip(np.log2(np.maximum(work.floats, 1) / self.cache_floats), 0, 2)
        memory = (work.combined * self.combine + work.moved * self.move) * spill + work.weights * self.weight
        per_chunk = work.multiplies * self.multiply + memory + work.calls * self.call
        once = work.indices * self.index
        return np.where(work.floats + 2 * work.indices <= self.max_floats, chunks * per_chunk + once, np.inf)


# Measured on two AVX2 cores.
CPU = Machine(
    multiply=1 / 80e9,
    combine=1 / 12e9,
    move=1 / 10e9,
    weight=1 / 3e9,
    call=20e-6,
    index=20e-9,
    dense_multiply=1 / 60e9,
    dense_move=1 / 4e9,
    cache_floats=6 << 20,
    max_floats=48 << 20,
    block_floats=1 << 19,
)
# Estimated from the data sheet of a current data-centre GPU in true float32, not measured.
GPU = Machine(
    multiply=1 / 15e12,
    combine=1 / 200e9,
    move=1 / 200e9,
    weight=1 / 400e9,
    call=10e-6,
    index=20e-9,
    dense_multiply=1 / 15e12,
    dense_move=1 / 200e9,
    cache_floats=256 << 20,
    max_floats=256 << 20,
    block_floats=32 << 20,
)


def machine_for(device: torch.device) -> Machine:
    return CPU if device.type == "cpu" else GPU


class Levels:
    """The ways to cut the coalitions into chunks: level k fixes the first k players of `order` in each."""

    def __init__(self, order: list[int]) -> None:
        fixed = np.cumsum([0, *(1 << player for player in order)])
        self.free = fixed[-1] - fixed
        self.chunks = 2.0 ** np.arange(len(fixed))

    def rows(self, masks: np.ndarray, repeats: Amount = 1) -> np.ndarray:
        """At each level, the rows of one chunk's table, counting those of each position `repeats` times."""
        distinct, ids = np.unique(masks, return_inverse=True)
        positions = np.bincount(ids.ravel(), np.broadcast_to(repeats, masks.shape).ravel())
        return (1 << np.bitwise_count(self.free[:, None] & distinct).astype(np.int64)) @ positions
