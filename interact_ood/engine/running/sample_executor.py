"""Run a plan on a list of coalitions or on any images, one chunk of them after another."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ...games.masking import Masking
from ..dense import Batch
from ..kernels.base import Run
from ..planning.plan import Plan
from ..planning.program import Program
from ..planning.steps import IMAGE
from ..tables.samples import Bands, Samples
from ..tables.workspace import Workspace
from .executor import Tables, place_tables


def _equal_chunks(count: int, size: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yield where each chunk starts, and its samples. The last sample is repeated, so that all chunks have one size."""
    for start in range(0, count, size):
        yield start, np.minimum(np.arange(start, start + size), count - 1)


def _rows(tables: Tables, lookups: dict[int, np.ndarray], samples: slice, value: int) -> Tensor:
    """Return a value's rows for some of a chunk's samples, one sample after the other."""
    rows = lookups[value][samples].ravel()
    return tables[value].index_select(0, torch.from_numpy(rows))


class SampleExecutor:
    """Gives the logits of samples. Without `bands`, no two share work. `batch_size` is that of the model's calls."""

    def __init__(
        self, program: Program, plan: Plan, workspace: Workspace, batch_size: int, bands: Bands | None
    ) -> None:
        self._program = program
        self._plan = plan
        self._workspace = workspace
        self._batch_size = batch_size
        self._bands = bands
        self._n_steps = len(plan.kernels)
        self._tables = place_tables(program, plan, workspace)
        self._kept_runs: dict[int, Run] = {}  # of the steps whose rows are the same in every chunk

    def of_coalitions(self, masking: Masking, present: np.ndarray) -> Iterator[Batch]:
        pictures = np.stack([masking.absent, masking.present]).astype(np.float32).transpose(2, 3, 0, 1)
        pixels = torch.from_numpy(pictures.reshape(-1, len(masking.present)))  # each absent, and then present
        players = masking.players.ravel()
        for start, samples in _equal_chunks(len(present), self._plan.samples):
            chunk = Samples(present[samples], self._bands)
            tables = self._tables_of(chunk)
            positions, members = chunk.members(self._plan.masks[IMAGE])
            is_shown = present[samples[members], players[positions]]
            torch.index_select(pixels, 0, torch.from_numpy(2 * positions + is_shown), out=tables[IMAGE])
            yield from self._run(chunk, tables, start, len(present))

    def of_images(self, images: Tensor) -> Iterator[Batch]:
        chunk = Samples(np.zeros((self._plan.samples, 1), bool))
        tables = self._tables_of(chunk)
        for start, samples in _equal_chunks(len(images), chunk.size):
            pixels = images[samples].permute(2, 3, 0, 1)
            tables[IMAGE].view(pixels.shape).copy_(pixels)
            yield from self._run(chunk, tables, start, len(images))

    def _tables_of(self, chunk: Samples) -> Tables:
        tables = {}
        for value in range(self._n_steps + 1):
            n_rows = chunk.rows(self._plan.masks[value])
            tables[value] = self._tables[0, value][:n_rows]  # a plan for samples has no free players
        return tables

    def _run_of_step(self, index: int, chunk: Samples) -> Run:
        if index in self._kept_runs:
            return self._kept_runs[index]
        run = self._plan.kernels[index].build(chunk, self._workspace)
        inputs = self._program.steps[index].inputs
        if not any(chunk.shares(self._plan.masks[value]) for value in inputs):
            self._kept_runs[index] = run
        return run

    def _run(self, chunk: Samples, tables: Tables, start: int, count: int) -> Iterator[Batch]:
        """Yield the logits of a chunk whose image table is filled. It begins at `start` among `count` samples."""
        for index, step in enumerate(self._program.steps[: self._n_steps]):
            run = self._run_of_step(index, chunk)
            run([tables[value] for value in step.inputs], tables[index + 1])
        handed_over = self._program.cuts[self._n_steps].values
        lookups = {value: chunk.lookup(self._plan.masks[value]).T for value in handed_over}
        n_samples = min(chunk.size, count - start)
        for first in range(0, n_samples, self._batch_size):
            end = min(first + self._batch_size, n_samples)
            logits = self._program.finish(self._n_steps, partial(_rows, tables, lookups, slice(first, end)))
            yield slice(start + first, start + end), logits
