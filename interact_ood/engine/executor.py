"""Run a plan, depth first: a table is computed once and serves all the finer chunks below it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..games.masking import Masking
from .chunks import Subsets
from .compiled.row_runs import copier
from .dense import Batch
from .plan import Plan, table_places
from .program import Program
from .tables import matching_rows, row_counts, starts, subsets
from .workspace import Workspace

Tables = dict[int, Tensor]  # by value


def place_tables(program: Program, plan: Plan, workspace: Workspace) -> dict[tuple[int, int], Tensor]:
    """By free players and value."""
    places, size = table_places(program, plan)
    memory = workspace.table("tables", size, 1)
    return {
        (free, value): memory[start : start + rows * program.shapes[value][0]].view(rows, -1)
        for (free, value), (start, rows) in places.items()
    }


class _Narrower:
    """Copies a table's rows for one of the subsets of the players that stop being free, given by its number."""

    def __init__(self, masks: np.ndarray, free: int, finer: int, channels: int, workspace: Workspace) -> None:
        masks = masks.ravel() & free
        distinct, kinds = np.unique(masks, return_inverse=True)
        shifts = (
            matching_rows(np.full_like(distinct, free & ~finer), distinct, 0 * distinct).reshape(len(distinct), -1).T
        )
        parts = (
            matching_rows(masks & finer, masks),
            np.repeat(kinds.astype(np.int32), row_counts(masks & finer)),
            shifts,
        )
        self._indices: list[Any] = list(parts if workspace.compiled else map(workspace.upload, parts))
        self._rows = np.empty_like(parts[0])
        self._copy = copier(self._rows, channels, workspace) if workspace.compiled else None

    def __call__(self, table: Tensor, number: int, out: Tensor) -> None:
        absent_rows, kinds, shifts = self._indices
        rows = shifts[number][kinds] + absent_rows
        if self._copy is None:
            torch.index_select(table, 0, rows, out=out)
        else:
            self._rows[:] = rows
            self._copy([table], out)


class Executor:
    """Serves every image that has the plan's players. `batch_size` is that of the model's own calls."""

    def __init__(self, program: Program, plan: Plan, workspace: Workspace, batch_size: int) -> None:
        self.program, self.plan, self.workspace, self.batch_size = program, plan, workspace, batch_size
        self.n_steps, self.tables = len(plan.kernels), place_tables(program, plan, workspace)
        self.runs = [kernel.build(Subsets(f), workspace) for kernel, f in zip(plan.kernels, plan.free, strict=False)]
        self._narrowers: dict[tuple[int, int], _Narrower] = {}
        self._expansions: dict[int, Tensor] = {}
        self._coalitions = workspace.upload(subsets(plan.free[-1]))

    def batches(self, game: Masking) -> Iterator[Batch]:
        bits = game.player_bits.ravel()
        first_rows = starts(row_counts(bits))[:-1]
        table = np.repeat(game.absent.reshape(-1, bits.size).T, row_counts(bits), axis=0)
        table[first_rows[bits != 0] + 1] = game.present.reshape(-1, bits.size).T[bits != 0]
        image = self.workspace.upload(table).to(self.workspace.like.dtype)
        return self._chunk(0, {0: image}, (1 << game.n_players) - 1, 0)

    def _chunk(self, start: int, tables: Tables, free: int, present: int) -> Iterator[Batch]:
        """All coalitions of `present` with any subset of `free`, from step `start` on."""
        for index in range(start, self.n_steps + 1):
            if (finer := self.plan.free[index]) != free:
                for number, fixed in enumerate(subsets(free & ~finer).tolist()):
                    live = self.program.live[index]
                    narrowed = {value: self._narrow(value, tables[value], free, finer, number) for value in live}
                    yield from self._chunk(index, narrowed, finer, present | fixed)
                return
            if index < self.n_steps:
                tables[index + 1] = self.tables[free, index + 1]
                self.runs[index]([tables[source] for source in self.program.steps[index].inputs], tables[index + 1])
        for first in range(0, len(self._coalitions), self.batch_size):
            batch = slice(first, first + self.batch_size)
            logits = self.program.finish(self.n_steps, partial(self._rows, tables, free, batch))
            yield self._coalitions[batch] | present, logits

    def _narrow(self, value: int, table: Tensor, free: int, finer: int, number: int) -> Tensor:
        if (value, finer) not in self._narrowers:
            self._narrowers[value, finer] = _Narrower(
                self.plan.masks[value], free, finer, table.shape[1], self.workspace
            )
        self._narrowers[value, finer](table, number, out := self.tables[finer, value])
        return out

    def _rows(self, tables: Tables, free: int, batch: slice, value: int) -> Tensor:
        """Of some of a chunk's coalitions, one after the other."""
        if value not in self._expansions:
            masks = self.plan.masks[value].ravel() & free
            rows = matching_rows(np.full_like(masks, free), masks).reshape(masks.size, -1)
            self._expansions[value] = self.workspace.upload(rows.T)
        return tables[value].index_select(0, self._expansions[value][batch].flatten())
