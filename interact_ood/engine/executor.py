"""Run a plan, depth first: a table is computed once and serves all the finer chunks below it."""

from collections.abc import Iterator
from math import prod

import numpy as np
import torch
from torch import Tensor

from ..games.masking import Masking
from ..support.guard import logits_of
from .dense import Batch
from .plan import Plan, table_places
from .program import Program
from .tables import matching_rows, pack_bits, row_counts, row_offsets, subsets
from .workspace import Workspace

Tables = dict[int, Tensor]  # by value


class Executor:
    def __init__(self, program: Program, plan: Plan, workspace: Workspace, batch_size: int, max_batch: int) -> None:
        self.program, self.plan, self.workspace = program, plan, workspace
        self.n_steps = len(plan.kernels)
        self.runs = [kernel.build(free, workspace) for kernel, free in zip(plan.kernels, plan.free, strict=False)]
        places, size = table_places(program, plan)
        memory = workspace.table("tables", size, 1)
        self.tables = {
            (free, value): memory[start : start + rows * program.shapes[value][0]].view(rows, -1)
            for (free, value), (start, rows) in places.items()
        }
        self.tail = program.tail(self.n_steps)
        # A tail that starts from pooled features has nothing large left to keep in cache.
        pooled = all(prod(program.shapes[value][1:]) == 1 for value in program.cuts[self.n_steps].values)
        self.batch_size = max_batch if pooled else batch_size
        self._indices: dict[tuple[int, int, int], tuple[Tensor, Tensor]] = {}
        self._expansions: dict[int, Tensor] = {}

    def batches(self, game: Masking) -> Iterator[Batch]:
        bits = game.player_bits.ravel()
        first_rows = row_offsets(bits)[:-1]
        table = np.repeat(game.absent.reshape(-1, bits.size).T, row_counts(bits), axis=0)
        table[first_rows[bits != 0] + 1] = game.present.reshape(-1, bits.size).T[bits != 0]
        image = torch.from_numpy(table).to(self.workspace.like).contiguous()
        return self._chunk(0, {0: image}, (1 << game.n_players) - 1, 0)

    def _chunk(self, start: int, tables: Tables, free: int, present: int) -> Iterator[Batch]:
        """All coalitions of `present` with any subset of `free`, from step `start` on."""
        for index in range(start, self.n_steps + 1):
            if (finer := self.plan.free[index]) != free:
                for fixed in subsets(free & ~finer).tolist():
                    live = self.program.cuts[index].values
                    narrowed = {value: self._narrow(value, tables[value], free, finer, fixed) for value in live}
                    yield from self._chunk(index, narrowed, finer, present | fixed)
                return
            if index < self.n_steps:
                step, out = self.program.steps[index], self.tables[free, index + 1]
                self.runs[index]([tables[source] for source in step.inputs], out)
                tables[index + 1] = out.relu_() if step.relu else out
        yield from self._hand_over(tables, free, present)

    def _narrow(self, value: int, table: Tensor, free: int, finer: int, fixed: int) -> Tensor:
        """The rows of a table in which, of the players that stop being free, just `fixed` are present."""
        masks = self.plan.masks[value].ravel()
        if (value, free, finer) not in self._indices:
            positions = np.repeat(np.arange(masks.size, dtype=np.int32), row_counts(masks & finer))
            rows = matching_rows(masks & finer, masks & free)
            self._indices[value, free, finer] = self.workspace.index(rows), self.workspace.index(positions)
        absent_rows, row_positions = self._indices[value, free, finer]
        shifts = self.workspace.index(pack_bits(fixed, masks & free)).index_select(0, row_positions)
        return torch.index_select(table, 0, shifts.add_(absent_rows), out=self.tables[finer, value])

    def _hand_over(self, tables: Tables, free: int, present: int) -> Iterator[Batch]:
        coalitions = subsets(free) | present
        values = self.program.cuts[self.n_steps].values
        for start in range(0, len(coalitions), self.batch_size):
            batch = slice(start, start + self.batch_size)
            output = self.tail(*(self._images(value, tables[value], free, batch) for value in values))
            yield coalitions[batch], logits_of(output, len(coalitions[batch]))

    def _images(self, value: int, table: Tensor, free: int, batch: slice) -> Tensor:
        """Some of a chunk's coalitions as an ordinary (batch, C, H, W) tensor."""
        channels, height, width = self.program.shapes[value]
        if value not in self._expansions:
            masks = self.plan.masks[value].ravel() & free
            rows = matching_rows(np.full_like(masks, free), masks).reshape(masks.size, -1)
            self._expansions[value] = self.workspace.index(rows.T)
        images = table.index_select(0, self._expansions[value][batch].flatten())
        return images.view(-1, height, width, channels).permute(0, 3, 1, 2).contiguous()
