"""Depthwise convolutions and poolings in compiled code."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ..chunks import Chunk
from ..cost import Levels, Work
from ..kernels import Kernel, Run
from ..parts import Ending, Opening
from ..tables import starts
from ..workspace import Workspace, aligned_floats
from .ends import finish_of, start_of
from .filters import padded
from .row_loops import LARGEST, SUM, TERM, Reads
from .row_runs import CACHED, NO_ROWS, NO_WEIGHTS, row_run, rows_of_any


@dataclass
class Mixed(Kernel):
    """Each channel alone: a sum of rows with (kinds, taps, channels or 1) weights, or without any their maximum."""

    sources: np.ndarray  # (output positions, taps)
    masks: Sequence[np.ndarray]
    out_masks: np.ndarray
    channels: int
    weights: np.ndarray | None = None
    kinds: np.ndarray | None = None  # by output position
    ending: Ending | None = None

    def work(self, levels: Levels) -> Work:
        rows, taps = levels.rows(self.out_masks), self.sources.shape[1]
        floats = (levels.rows(self.masks[0]) + rows * len(self.masks)) * self.channels
        sums = 2 * rows * taps * padded(self.channels)
        return Work(compiled_sums=sums, copied=floats, floats=floats, indices=rows * (taps + 1) / 2, calls=3)

    def build(self, chunk: Chunk, workspace: Workspace) -> Run:
        terms, weights = np.empty(0, TERM), NO_WEIGHTS
        if self.weights is not None:
            shape = *self.weights.shape[:2], padded(self.channels)
            weights = aligned_floats(int(np.prod(shape))).reshape(shape)
            weights[..., self.channels :], weights[..., : self.channels] = 0, self.weights
        kinds = NO_ROWS if self.kinds is None else np.repeat(self.kinds.astype(np.int32), chunk.counts(self.out_masks))
        rows, skips = chunk.gather(self.sources, self.out_masks, self.masks[0]), self.masks[1:]
        skip_rows, order = rows_of_any(chunk, self.out_masks, skips), NO_ROWS
        if self.ending and rows.size * self.channels > CACHED * self.out_masks.size:
            # Coalition by coalition, so that neighbouring positions find their common inputs in cache.
            counts = chunk.counts(self.out_masks)
            shares = (np.arange(len(rows)) - np.repeat(starts(counts)[:-1], counts)) * 256 // np.repeat(counts, counts)
            order = shares.astype(np.uint8).argsort(kind="stable").astype(np.int32)
            rows, skip_rows = rows[order], skip_rows[order] if skips else skip_rows
        reads = Reads(LARGEST if self.weights is None else SUM, terms, rows, kinds, NO_ROWS, skip_rows, order)
        finish = finish_of(self.ending or Ending.empty(self.channels, torch.device("cpu")))
        return row_run(reads, self.channels, start_of(Opening((1,))), finish, workspace, weights)
