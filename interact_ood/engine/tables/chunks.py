"""Which rows a table has while some coalitions are worked on together.

Kernels ask a chunk, and so serve both all subsets of some players and the lists of `samples`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from .rows import gather_rows, row_counts


class Chunk(ABC):
    @abstractmethod
    def counts(self, masks: np.ndarray) -> np.ndarray:
        """Return the number of rows of each position."""

    @abstractmethod
    def gather(self, sources: np.ndarray, out_masks: np.ndarray, in_masks: np.ndarray) -> np.ndarray:
        """Return the (output rows, taps) input rows to read, given the (output positions, taps) input positions."""

    def rows(self, masks: np.ndarray) -> int:
        """Return the number of rows of the whole table."""
        return int(self.counts(masks).sum())

    def matching(self, out_masks: np.ndarray, in_masks: np.ndarray) -> np.ndarray:
        """Return for each output row the input's at the same position. An input with a single position is broadcast."""
        positions = np.arange(in_masks.size).reshape(in_masks.shape)
        sources = np.broadcast_to(positions, out_masks.shape).reshape(-1, 1)
        return self.gather(sources, out_masks, in_masks).ravel()


@dataclass(frozen=True)
class Subsets(Chunk):
    """All coalitions of the `free` players, with the others fixed."""

    free: int

    def counts(self, masks: np.ndarray) -> np.ndarray:
        return row_counts(masks & self.free)

    def gather(self, sources: np.ndarray, out_masks: np.ndarray, in_masks: np.ndarray) -> np.ndarray:
        return gather_rows(sources, out_masks & self.free, in_masks & self.free)
