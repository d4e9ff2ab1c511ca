"""Depthwise convolutions and poolings in compiled code."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ...tables.chunks import Chunk
from ...tables.cost import Work
from ...tables.levels import Levels
from ...tables.rows import starts
from ...tables.workspace import Workspace, aligned_floats
from ..base import Kernel, Run
from ..parts import Ending, Opening
from .ends import finish_of, start_of
from .filters import padded
from .row_loops import LARGEST, NO_ROWS, SUM, TERM, Reads
from .row_runs import CACHED_FLOATS, NO_WEIGHTS, optional_rows, row_run


def _by_coalition(counts: np.ndarray) -> np.ndarray:
    """Return an order of a table's rows that goes roughly coalition by coalition, from each position's rows."""
    place_in_position = np.arange(counts.sum()) - np.repeat(starts(counts)[:-1], counts)
    shares = place_in_position * 256 // np.repeat(counts, counts)
    return shares.astype(np.uint8).argsort(kind="stable").astype(np.int32)


@dataclass
class Mixed(Kernel):
    """Each channel alone: a sum of rows with (kinds, taps, channels or 1) weights, or without any their maximum."""

    sources: np.ndarray  # (output positions, taps)
    masks: Sequence[np.ndarray]  # of the input, and of the skip connection if there is one
    out_masks: np.ndarray
    channels: int
    weights: np.ndarray | None = None
    kinds: np.ndarray | None = None  # by output position
    ending: Ending | None = None

    def work(self, levels: Levels) -> Work:
        rows = levels.rows(self.out_masks)
        taps = self.sources.shape[1]
        floats = (levels.rows(self.masks[0]) + rows * len(self.masks)) * self.channels
        sums = 2 * rows * taps * padded(self.channels)
        return Work(compiled_sums=sums, copied=floats, floats=floats, indices=rows * (taps + 1) / 2, calls=3)

    def build(self, chunk: Chunk, workspace: Workspace) -> Run:
        start = start_of(Opening((1,)))  # the kernel wants one, but only a JOIN reads it
        finish = finish_of(self.ending or Ending.empty(self.channels, torch.device("cpu")))
        return row_run(self._reads(chunk), self.channels, start, finish, workspace, self._padded_weights())

    def _padded_weights(self) -> np.ndarray:
        if self.weights is None:
            return NO_WEIGHTS
        n_kinds, taps, _ = self.weights.shape
        weights = aligned_floats(n_kinds, taps, padded(self.channels))
        weights[..., : self.channels] = self.weights
        weights[..., self.channels :] = 0
        return weights

    def _reads(self, chunk: Chunk) -> Reads:
        skip_masks = self.masks[1:]
        rows = chunk.gather(self.sources, self.out_masks, self.masks[0])
        skip_rows = optional_rows(chunk, self.out_masks, skip_masks)
        kinds = NO_ROWS
        if self.kinds is not None:
            kinds = np.repeat(self.kinds.astype(np.int32), chunk.counts(self.out_masks))
        order = NO_ROWS
        if self.ending and rows.size * self.channels > CACHED_FLOATS * self.out_masks.size:
            # Neighbouring positions then find their common inputs in cache.
            order = _by_coalition(chunk.counts(self.out_masks))
            rows = rows[order]
            if skip_masks:
                skip_rows = skip_rows[order]
        mode = LARGEST if self.weights is None else SUM
        return Reads(mode, np.empty(0, TERM), rows, kinds=kinds, skip_rows=skip_rows, targets=order)
