"""Run a plan on a list of coalitions or on any images, one chunk of them after another."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..games.masking import Masking
from .chunks import Bands, Samples
from .dense import Batch
from .executor import Tables, place_tables
from .kernels import Run
from .plan import Plan
from .program import Program
from .workspace import Workspace


def _filled_up(count: int, size: int) -> Iterator[tuple[int, np.ndarray]]:
    """Where each chunk starts, and its samples. The last chunk repeats the last, so that all have one size."""
    for start in range(0, count, size):
        yield start, np.minimum(np.arange(start, start + size), count - 1)


class SampleExecutor:
    """Without `bands`, no two samples share work. `batch_size` is that of the model's own calls."""

    def __init__(
        self, program: Program, plan: Plan, workspace: Workspace, batch_size: int, bands: Bands | None
    ) -> None:
        self.program, self.plan, self.workspace, self.batch_size = program, plan, workspace, batch_size
        self._bands, self._tables = bands, place_tables(program, plan, workspace)
        self._runs: dict[int, Run] = {}  # of the steps whose rows are the same in every chunk

    def of_coalitions(self, game: Masking, present: np.ndarray) -> Iterator[Batch]:
        pictures = np.stack([game.absent, game.present]).astype(np.float32).transpose(2, 3, 0, 1)
        pixels, players = torch.from_numpy(pictures.reshape(-1, len(game.present))), game.players.ravel()
        for start, samples in _filled_up(len(present), self.plan.samples):
            chunk, masks = Samples(present[samples], self._bands), self.plan.masks[0]
            positions, members = chunk.members(masks)
            rows = torch.from_numpy(2 * positions + present[samples[members], players[positions]])
            yield from self._run(chunk, partial(_pick, pixels, rows), start, len(present))

    def of_images(self, images: Tensor) -> Iterator[Batch]:
        chunk = Samples(np.zeros((self.plan.samples, 1), bool))
        for start, samples in _filled_up(len(images), chunk.size):
            pixels = images[samples].permute(2, 3, 0, 1)
            yield from self._run(chunk, partial(_copy, pixels), start, len(images))

    def _run(self, chunk: Samples, fill: Callable[[Tensor], None], start: int, count: int) -> Iterator[Batch]:
        masks, n_steps = self.plan.masks, len(self.plan.kernels)
        tables = {value: self._tables[0, value][: chunk.rows(masks[value])] for value in range(n_steps + 1)}
        fill(tables[0])
        for index, (step, kernel) in enumerate(zip(self.program.steps, self.plan.kernels, strict=False)):
            run = self._runs.get(index) or kernel.build(chunk, self.workspace)
            if index not in self._runs and not any(chunk.shares(masks[value]) for value in step.inputs):
                self._runs[index] = run
            run([tables[value] for value in step.inputs], tables[index + 1])
        lookups = {value: chunk.lookup(masks[value]).T for value in self.program.cuts[n_steps].values}
        for first in range(0, size := min(chunk.size, count - start), self.batch_size):
            end = min(first + self.batch_size, size)
            logits = self.program.finish(n_steps, partial(_rows, tables, lookups, slice(first, end)))
            yield slice(start + first, start + end), logits


def _pick(pixels: Tensor, rows: Tensor, out: Tensor) -> None:
    torch.index_select(pixels, 0, rows, out=out)


def _copy(pixels: Tensor, out: Tensor) -> None:
    out.view(pixels.shape).copy_(pixels)


def _rows(tables: Tables, lookups: dict[int, np.ndarray], samples: slice, value: int) -> Tensor:
    return tables[value].index_select(0, torch.from_numpy(lookups[value][samples].ravel()))
