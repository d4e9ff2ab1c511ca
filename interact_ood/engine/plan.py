"""Choose each step's kernel, how finely to chunk the coalitions, and where to hand over to the model.

Early tables are small and shared by many coalitions; later ones are large and shared by few. So chunks get
finer with depth: each *level* fixes one more player, and a shortest path over (step, level) picks the plan.
"""

from dataclasses import dataclass
from itertools import count
from math import prod

import numpy as np

from .cost import Batches, Levels, Work
from .kernels import Kernel
from .program import Program
from .tables import row_counts
from .workspace import Workspace

_ALIGNMENT = 16  # floats: a cache line
_MOST_FLOATS = 2**31 - 1  # in one step, since indices are int32
_INDEX_FLOATS = 2  # an index and its coefficient


@dataclass(frozen=True)
class Plan:
    """The steps that run on tables: as many as there are kernels."""

    kernels: list[Kernel]
    free: list[int]  # the players that vary within a chunk: at each step, and then at the hand-over
    masks: list[np.ndarray]  # of each value
    multiplies: float  # in all chunks of these steps
    seconds: float  # an estimate for all the work, the model's own calls included
    samples: int = 0  # in each chunk, if those are parts of a list

    def rows(self, value: int, free: int) -> int:
        """The most that its table has."""
        return self.samples * self.masks[value].size or int(row_counts(self.masks[value] & free).sum())


def _fixing_order(program: Program, masks: list[np.ndarray], n_players: int) -> list[int]:
    """Fixing a player repeats the work that does not depend on it, so the most central go first."""
    costs = [
        np.full(value.size, step.operation.multiplies + shape[0])
        for step, value, shape in zip(program.steps, masks[1:], program.shapes[1:], strict=True)
    ]
    distinct, ids = np.unique(np.concatenate([value.ravel() for value in masks[1:]]), return_inverse=True)
    cost = np.bincount(ids, np.concatenate(costs))
    order: list[int] = []
    for _ in range(n_players):
        work = cost * row_counts(distinct)
        waiting = (player for player in range(n_players) if player not in order)
        order.append(min(waiting, key=lambda player: work[distinct >> player & 1 == 0].sum()))
        distinct = distinct & ~(1 << order[-1])
    return order


def table_places(program: Program, plan: Plan) -> tuple[dict[tuple[int, int], tuple[int, int]], int]:
    """Where each table lies in one block of memory, by (free players, value): its start and its rows. And the size.

    Within a level, a table takes the slot of one that is no longer read. Coarser levels stay as they are.
    """
    members: dict[tuple[int, int], list[tuple[int, int]]] = {}  # by free players and slot: values and their rows
    slots: dict[int, int] = {}
    for index, free in enumerate(plan.free):
        live = program.live[index]
        narrowed = index == 0 or free != plan.free[index - 1]
        slots = {} if narrowed else {value: slot for value, slot in slots.items() if value in live}
        for value in [*(live if narrowed else ()), *([index + 1] if index < len(plan.kernels) else ())]:
            slots[value] = next(slot for slot in count() if slot not in slots.values())
            members.setdefault((free, slots[value]), []).append((value, plan.rows(value, free)))
    places: dict[tuple[int, int], tuple[int, int]] = {}
    size = 0
    for (free, _), tables in members.items():
        places |= {(free, value): (size, rows) for value, rows in tables}
        size += -(-max(rows * program.shapes[value][0] for value, rows in tables) // _ALIGNMENT) * _ALIGNMENT
    return places, size


def masks_of(program: Program, image_masks: np.ndarray) -> list[np.ndarray]:
    masks = [image_masks]
    for step in program.steps:
        masks.append(step.operation.reach([masks[value] for value in step.inputs]))
    return masks


class _Planner:
    def __init__(self, program: Program, masks: list[np.ndarray], levels: Levels, workspace: Workspace) -> None:
        self.program, self.machine, self.masks, self.levels = program, workspace.machine, masks, levels
        self.floats = [levels.rows(value) * shape[0] for value, shape in zip(masks, program.shapes, strict=True)]
        self.kernels = [
            step.operation.kernels([masks[value] for value in step.inputs], out_masks, workspace.compiled)
            for step, out_masks in zip(program.steps, masks[1:], strict=True)
        ]
        self.work = [[kernel.work(levels) for kernel in kernels] for kernels in self.kernels]

    def _seconds(self, work: Work, limit: float) -> np.ndarray:
        fits = work.floats + work.scratch + _INDEX_FLOATS * work.indices + work.prepared <= limit
        return np.where(fits, self.machine.seconds(work, self.levels.chunks), np.inf)

    def _ending(self, n_steps: int, limit: float, eagerness: float) -> np.ndarray:
        """The seconds from a hand-over on."""
        program, levels = self.program, self.levels
        if n_steps not in program.cuts:
            return np.full(len(levels.chunks), np.inf)
        batch = sum(prod(program.shapes[value]) for value in program.cuts[n_steps].values) * levels.sizes
        hand_over = Work(moved=4 * batch, floats=batch, calls=10 + len(program.steps) - n_steps)
        rest = program.rest[n_steps].seconds(self.machine) * levels.chunks * levels.sizes
        waking = self.machine.wake * levels.chunks * bool(n_steps and program.rest[n_steps].floats)
        return self._seconds(hand_over, limit) + eagerness * rest + waking

    def _fastest(self, limit: float, eagerness: float) -> tuple[Plan, float]:
        """The best plan in which no step holds more than `limit` floats, and the floats that it holds in all."""
        program, chunks = self.program, self.levels.chunks
        coarser = np.triu(np.ones((len(chunks),) * 2, bool), k=1)
        # seconds[level] is the least time to have run the steps so far, the last of them at that level.
        seconds = np.where(np.arange(len(chunks)) == 0, 0.0, np.inf)
        came_from, choices, endings = [], [], []
        for index, values in enumerate(program.live):
            live = sum(self.floats[value] for value in values)
            narrowing = self.machine.seconds(Work(moved=2 * live, calls=4 * len(values)), chunks)
            paths = np.where(coarser, seconds[:, None] + narrowing, np.inf)
            np.fill_diagonal(paths, seconds)
            came_from.append(paths.argmin(axis=0))
            seconds = np.where(live <= limit, paths.min(axis=0), np.inf)
            endings.append(seconds + self._ending(index, limit, eagerness))
            if index < len(program.steps):
                times = np.array([self._seconds(work, limit) for work in self.work[index]])
                choices.append(times.argmin(axis=0))
                seconds = seconds + times.min(axis=0)

        n_steps, level = map(int, np.unravel_index(np.argmin(endings), np.shape(endings)))
        path = [level]
        for index in range(n_steps, 0, -1):
            path.insert(0, int(came_from[index][path[0]]))
        kernels, kept, scratch, multiplies = [], 0.0, 0.0, 0.0
        for index, level in enumerate(path[:-1]):
            work, only = self.work[index][choices[index][level]], np.arange(len(chunks)) == level
            kernels.append(self.kernels[index][choices[index][level]])
            kept += only @ (only * (_INDEX_FLOATS * work.indices + work.prepared))
            scratch = max(scratch, only @ (only * work.scratch))
            multiplies += only @ (chunks * (work.multiplies + work.compiled_multiplies))
        samples = int(self.levels.sizes[0]) if isinstance(self.levels, Batches) else 0
        plan = Plan(kernels, self.levels.free[path].tolist(), self.masks, multiplies, np.min(endings), samples)
        return plan, table_places(program, plan)[1] + kept + scratch

    def within_budget(self, eagerness: float) -> Plan:
        limit = min(self.machine.budget / 2, _MOST_FLOATS)
        while True:
            plan, floats = self._fastest(limit, eagerness)
            if floats <= self.machine.budget or not plan.kernels:
                return plan
            limit *= 0.7


def make_plan(
    program: Program, player_bits: np.ndarray, n_players: int, workspace: Workspace, eagerness: float = 1
) -> Plan:
    """The fastest plan found within the budget. One without kernels leaves everything to the model.

    The model's own calls are taken to cost `eagerness` times their estimate.
    """
    masks = masks_of(program, player_bits)
    levels = Levels(_fixing_order(program, masks, n_players))
    return _Planner(program, masks, levels, workspace).within_budget(eagerness)


def make_batch_plan(
    program: Program, image_masks: np.ndarray, size: int, total: int, workspace: Workspace, eagerness: float = 1
) -> Plan:
    """The same for `total` samples in chunks of `size`."""
    return _Planner(program, masks_of(program, image_masks), Batches(size, total), workspace).within_budget(eagerness)
