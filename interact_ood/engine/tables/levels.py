"""How many rows a table would have under each way of cutting the work into chunks."""

import numpy as np

from ..jit import compiled, count_bits
from .rows import flat


@compiled
def _count_rows(free: np.ndarray, masks: np.ndarray, repeats: np.ndarray, rows: np.ndarray) -> None:
    alike = 0  # neighbours with one mask are counted together
    for position in range(len(masks)):
        alike += repeats[position]
        if position + 1 == len(masks) or masks[position + 1] != masks[position]:
            for level in range(len(free)):
                rows[level] += alike << count_bits(masks[position] & free[level])
            alike = 0


class Levels:
    """The ways to cut the coalitions into chunks: level k fixes the first k players of `order` in each.

    Attributes:
        free: At each level, the mask of the players that vary within a chunk.
        chunks: At each level, the number of chunks.
        sizes: At each level, the number of coalitions in a chunk.
    """

    def __init__(self, order: list[int]) -> None:
        fixed = np.cumsum([0, *(1 << player for player in order)])
        self.free = fixed[-1] - fixed
        self.chunks = 2.0 ** np.arange(len(fixed))
        self.sizes = self.chunks[::-1]

    def rows(self, masks: np.ndarray, repeats: np.ndarray | int = 1) -> np.ndarray:
        """Return at each level the rows of one chunk's table, counting those of each position `repeats` times."""
        rows = np.zeros(len(self.free))
        _count_rows(self.free, flat(masks), np.full(masks.shape, repeats).ravel(), rows)
        return rows


class Batches(Levels):
    """The only level for a list of coalitions or images. It counts on no two of them sharing a row."""

    def __init__(self, size: int, count: int) -> None:
        self.free = np.zeros(1, np.int64)
        self.chunks = np.array([count / size])
        self.sizes = np.array([size])

    def rows(self, masks: np.ndarray, repeats: np.ndarray | int = 1) -> np.ndarray:
        return super().rows(masks, repeats) * self.sizes
