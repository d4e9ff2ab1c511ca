"""Run a plan, depth first: a table is computed once and serves all the finer chunks below it."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ...games.masking import Masking
from ..dense import Batch
from ..kernels.compiled.row_runs import copier
from ..planning.plan import Plan, table_places
from ..planning.program import Program
from ..planning.steps import IMAGE
from ..tables.chunks import Subsets
from ..tables.rows import matching_rows, row_counts, starts, subsets
from ..tables.workspace import Workspace

Tables = dict[int, Tensor]  # by value


def place_tables(program: Program, plan: Plan, workspace: Workspace) -> dict[tuple[int, int], Tensor]:
    """Return the memory of every table of the plan, by (free players, value)."""
    places, size = table_places(program, plan)
    memory = workspace.table("tables", size, 1)
    tables = {}
    for (free, value), (start, rows) in places.items():
        channels = program.shapes[value][0]
        tables[free, value] = memory[start : start + rows * channels].view(rows, -1)
    return tables


class _Narrower:
    """Copies a table's rows for one of the subsets of the players that stop being free, given by its number.

    Each row lies as far from the one in which those players are absent as all others with the same mask do.
    """

    def __init__(self, masks: np.ndarray, free: int, finer: int, channels: int, workspace: Workspace) -> None:
        masks = masks.ravel() & free
        distinct, mask_of_position = np.unique(masks, return_inverse=True)
        fixed = np.full_like(distinct, free & ~finer)
        shifts = matching_rows(fixed, distinct, first_rows=np.zeros_like(distinct)).reshape(len(distinct), -1).T
        absent_rows = matching_rows(masks & finer, masks)
        mask_of_row = np.repeat(mask_of_position.astype(np.int32), row_counts(masks & finer))
        self._copy = None
        if workspace.compiled:
            self._indices = [shifts, mask_of_row, absent_rows]
            self._rows = np.empty_like(absent_rows)
            self._copy = copier(self._rows, channels, workspace)
        else:
            self._uploaded = [workspace.upload(indices) for indices in (shifts, mask_of_row, absent_rows)]

    def __call__(self, table: Tensor, number: int, out: Tensor) -> None:
        if self._copy is None:
            self._select_in_torch(table, number, out)
            return
        shifts, mask_of_row, absent_rows = self._indices
        self._rows[:] = shifts[number][mask_of_row] + absent_rows
        self._copy([table], out)

    def _select_in_torch(self, table: Tensor, number: int, out: Tensor) -> None:
        shifts, mask_of_row, absent_rows = self._uploaded
        torch.index_select(table, 0, shifts[number][mask_of_row] + absent_rows, out=out)


class Executor:
    """Gives all coalitions of any image that has the plan's players. `batch_size` is that of the model's own calls."""

    def __init__(self, program: Program, plan: Plan, workspace: Workspace, batch_size: int) -> None:
        self._program = program
        self._plan = plan
        self._workspace = workspace
        self._batch_size = batch_size
        self._n_steps = len(plan.kernels)
        self._tables = place_tables(program, plan, workspace)
        self._runs = []
        for kernel, free in zip(plan.kernels, plan.free, strict=False):
            self._runs.append(kernel.build(Subsets(free), workspace))
        self._narrowers: dict[tuple[int, int], _Narrower] = {}  # by value and the players that stay free
        self._expansions: dict[int, Tensor] = {}  # by value: the row of each (coalition, position)
        self._coalitions = workspace.upload(subsets(plan.free[-1]))

    def batches(self, masking: Masking) -> Iterator[Batch]:
        everyone = (1 << masking.n_players) - 1
        return self._chunk(0, {IMAGE: self._image_table(masking)}, everyone, present=0)

    def _image_table(self, masking: Masking) -> Tensor:
        """Return the first table. A player's pixel has two rows, absent and present; one of the background has one."""
        masks = masking.player_bits.ravel()
        counts = row_counts(masks)
        has_player = masks != 0
        absent = masking.absent.reshape(-1, masks.size).T
        present = masking.present.reshape(-1, masks.size).T
        table = np.repeat(absent, counts, axis=0)
        table[starts(counts)[:-1][has_player] + 1] = present[has_player]
        return self._workspace.upload(table).to(self._workspace.like.dtype)

    def _chunk(self, start: int, tables: Tables, free: int, present: int) -> Iterator[Batch]:
        """Yield all coalitions of `present` with any subset of `free`, from step `start` on."""
        for index in range(start, self._n_steps + 1):
            if self._plan.free[index] != free:
                yield from self._finer_chunks(index, tables, free, present)
                return
            if index < self._n_steps:
                inputs = [tables[source] for source in self._program.steps[index].inputs]
                tables[index + 1] = self._tables[free, index + 1]
                self._runs[index](inputs, tables[index + 1])
        for first in range(0, len(self._coalitions), self._batch_size):
            batch = slice(first, first + self._batch_size)
            logits = self._program.finish(self._n_steps, partial(self._rows, tables, free, batch))
            yield self._coalitions[batch] | present, logits

    def _finer_chunks(self, index: int, tables: Tables, free: int, present: int) -> Iterator[Batch]:
        """Go on from step `index`, once for each subset of the players that the plan fixes there."""
        finer = self._plan.free[index]
        live = self._program.live[index]
        for number, fixed in enumerate(subsets(free & ~finer).tolist()):
            narrowed = {value: self._narrow(value, tables[value], free, finer, number) for value in live}
            yield from self._chunk(index, narrowed, finer, present | fixed)

    def _narrow(self, value: int, table: Tensor, free: int, finer: int, number: int) -> Tensor:
        if (value, finer) not in self._narrowers:
            masks = self._plan.masks[value]
            self._narrowers[value, finer] = _Narrower(masks, free, finer, table.shape[1], self._workspace)
        narrowed = self._tables[finer, value]
        self._narrowers[value, finer](table, number, narrowed)
        return narrowed

    def _rows(self, tables: Tables, free: int, batch: slice, value: int) -> Tensor:
        """Return a value's rows for some of a chunk's coalitions, one coalition after the other."""
        if value not in self._expansions:
            masks = self._plan.masks[value].ravel() & free
            rows = matching_rows(np.full_like(masks, free), masks).reshape(masks.size, -1)
            self._expansions[value] = self._workspace.upload(rows.T)
        return tables[value].index_select(0, self._expansions[value][batch].flatten())
