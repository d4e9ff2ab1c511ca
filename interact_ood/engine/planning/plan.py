"""Choose each step's kernel, how finely to chunk the coalitions, and where to hand over to the model.

Early tables are small and shared by many coalitions; later ones are large and shared by few. So chunks get
finer with depth: each *level* fixes one more player, and a shortest path over (step, level) picks the plan.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from math import prod
from typing import NamedTuple

import numpy as np

from ..kernels.base import Kernel
from ..tables.cost import Amount, Work
from ..tables.levels import Batches, Levels
from ..tables.rows import divide_up, row_counts
from ..tables.workspace import Workspace
from .program import Program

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
        """Return the most rows that the value's table has in a chunk."""
        masks = self.masks[value]
        if self.samples:
            return self.samples * masks.size
        return int(row_counts(masks & free).sum())


class TablePlace(NamedTuple):
    start: int
    rows: int


def _values_by_slot(program: Program, plan: Plan) -> dict[tuple[int, int], list[int]]:
    """Return the values that take turns in one part of memory, by (free players, slot).

    Within a level, a table takes the slot of one that is no longer read. Coarser levels stay as they are.
    """
    values_by_slot = defaultdict(list)
    slots: dict[int, int] = {}  # by value
    for index, free in enumerate(plan.free):
        live = program.live[index]
        starts_level = index == 0 or free != plan.free[index - 1]
        if starts_level:
            slots = {}
            new_values = list(live)
        else:
            slots = {value: slot for value, slot in slots.items() if value in live}
            new_values = []
        if index < len(plan.kernels):
            new_values.append(index + 1)
        for value in new_values:
            slots[value] = next(slot for slot in count() if slot not in slots.values())
            values_by_slot[free, slots[value]].append(value)
    return values_by_slot


def table_places(program: Program, plan: Plan) -> tuple[dict[tuple[int, int], TablePlace], int]:
    """Return where each table lies in one block of memory, by (free players, value), and the floats of that block."""
    places = {}
    size = 0
    for (free, _), values in _values_by_slot(program, plan).items():
        slot_floats = 0
        for value in values:
            rows = plan.rows(value, free)
            places[free, value] = TablePlace(size, rows)
            slot_floats = max(slot_floats, rows * program.shapes[value][0])
        size += divide_up(slot_floats, _ALIGNMENT) * _ALIGNMENT
    return places, size


def masks_of(program: Program, image_masks: np.ndarray) -> list[np.ndarray]:
    """Return the masks of every value of the program."""
    masks = [image_masks]
    for step in program.steps:
        masks.append(step.operation.reach([masks[value] for value in step.inputs]))
    return masks


def _fixing_order(program: Program, masks: list[np.ndarray], n_players: int) -> list[int]:
    """Return the order in which to fix players. That repeats the work outside their reach, so central ones go first."""
    position_masks = []
    position_costs = []
    for value, step in enumerate(program.steps, start=1):
        row_cost = step.operation.multiplies + program.shapes[value][0]
        position_masks.append(masks[value].ravel())
        position_costs.append(np.full(masks[value].size, row_cost))
    distinct, mask_of_position = np.unique(np.concatenate(position_masks), return_inverse=True)
    row_costs = np.bincount(mask_of_position, np.concatenate(position_costs))

    order = []
    waiting = list(range(n_players))
    while waiting:
        work = row_costs * row_counts(distinct)
        repeated_work = [work[(distinct >> player) & 1 == 0].sum() for player in waiting]
        player = waiting.pop(int(np.argmin(repeated_work)))
        order.append(player)
        distinct = distinct & ~(1 << player)
    return order


def _at_level(amount: Amount, level: int) -> float:
    return amount[level] if isinstance(amount, np.ndarray) else amount


class _Route(NamedTuple):
    """The quickest way through the steps."""

    levels: list[int]  # at each step, and then at the hand-over
    choices: list[int]  # each step's kernel, among its candidates
    seconds: float


class _Planner:
    """Finds plans for one program and its masks. Every array of times or floats has an entry for each level."""

    def __init__(self, program: Program, masks: list[np.ndarray], levels: Levels, workspace: Workspace) -> None:
        self.program = program
        self.machine = workspace.machine
        self.masks = masks
        self.levels = levels
        self.floats = [levels.rows(masks[value]) * shape[0] for value, shape in enumerate(program.shapes)]
        self.kernels: list[list[Kernel]] = []  # each step's candidates
        self.work: list[list[Work]] = []
        for step, out_masks in zip(program.steps, masks[1:], strict=True):
            in_masks = [masks[value] for value in step.inputs]
            kernels = step.operation.kernels(in_masks, out_masks, workspace.compiled)
            self.kernels.append(kernels)
            self.work.append([kernel.work(levels) for kernel in kernels])

    def within_budget(self, eagerness: float) -> Plan:
        """Return the fastest plan found, lowering what one step may hold until all fits."""
        limit = min(self.machine.budget / 2, _MOST_FLOATS)
        while True:
            plan, floats = self._plan_of(self._quickest_route(limit, eagerness))
            if floats <= self.machine.budget or not plan.kernels:
                return plan
            limit *= 0.7

    def _seconds(self, work: Work, limit: float) -> np.ndarray:
        fits = work.floats + work.scratch + _INDEX_FLOATS * work.indices + work.prepared <= limit
        return np.where(fits, self.machine.seconds(work, self.levels.chunks), np.inf)

    def _seconds_from_hand_over(self, n_steps: int, limit: float, eagerness: float) -> np.ndarray:
        program = self.program
        levels = self.levels
        if n_steps not in program.cuts:
            return np.full(len(levels.chunks), np.inf)
        batch_floats = sum(prod(program.shapes[value]) for value in program.cuts[n_steps].values) * levels.sizes
        hand_over = Work(moved=4 * batch_floats, floats=batch_floats, calls=10 + len(program.steps) - n_steps)
        rest = program.rest[n_steps]
        own_calls = rest.seconds(self.machine) * levels.chunks * levels.sizes
        seconds = self._seconds(hand_over, limit) + eagerness * own_calls
        if n_steps and rest.floats:  # torch's threads and ours take turns
            seconds += self.machine.wake * levels.chunks
        return seconds

    def _quickest_route(self, limit: float, eagerness: float) -> _Route:
        """Return the shortest path over (step, level) on which no step holds more than `limit` floats."""
        chunks = self.levels.chunks
        is_coarser = np.triu(np.ones((len(chunks), len(chunks)), bool), k=1)
        # seconds[level] is the least time to have run the steps so far, the last of them at that level.
        seconds = np.full(len(chunks), np.inf)
        seconds[0] = 0
        came_from = []
        best_kernels = []
        totals = []  # with a hand-over after each number of steps
        for n_steps, live in enumerate(self.program.live):
            live_floats = sum(self.floats[value] for value in live)
            narrowing = self.machine.seconds(Work(moved=2 * live_floats, calls=4 * len(live)), chunks)
            arrivals = np.where(is_coarser, seconds[:, None] + narrowing, np.inf)  # (from level, to level)
            np.fill_diagonal(arrivals, seconds)
            came_from.append(arrivals.argmin(axis=0))
            seconds = np.where(live_floats <= limit, arrivals.min(axis=0), np.inf)
            totals.append(seconds + self._seconds_from_hand_over(n_steps, limit, eagerness))
            if n_steps < len(self.program.steps):
                by_kernel = np.array([self._seconds(work, limit) for work in self.work[n_steps]])
                best_kernels.append(by_kernel.argmin(axis=0))
                seconds = seconds + by_kernel.min(axis=0)

        n_steps, last_level = divmod(int(np.argmin(totals)), len(chunks))
        levels = [last_level]
        for index in range(n_steps, 0, -1):
            levels.insert(0, int(came_from[index][levels[0]]))
        choices = [best_kernels[index][levels[index]] for index in range(n_steps)]
        return _Route(levels, choices, np.min(totals))

    def _plan_of(self, route: _Route) -> tuple[Plan, float]:
        """Return the route as a plan, and the floats that it holds in all."""
        kernels = []
        kept_floats = 0.0
        scratch_floats = 0.0
        multiplies = 0.0
        for index, choice in enumerate(route.choices):
            level = route.levels[index]
            work = self.work[index][choice]
            kernels.append(self.kernels[index][choice])
            kept_floats += _at_level(_INDEX_FLOATS * work.indices + work.prepared, level)
            scratch_floats = max(scratch_floats, _at_level(work.scratch, level))
            multiplies += self.levels.chunks[level] * _at_level(work.multiplies + work.compiled_multiplies, level)
        samples = int(self.levels.sizes[0]) if isinstance(self.levels, Batches) else 0
        free = self.levels.free[route.levels].tolist()
        plan = Plan(kernels, free, self.masks, multiplies, route.seconds, samples)
        _, table_floats = table_places(self.program, plan)
        return plan, table_floats + kept_floats + scratch_floats


def make_plan(
    program: Program, player_bits: np.ndarray, n_players: int, workspace: Workspace, eagerness: float = 1
) -> Plan:
    """Return the fastest plan found for all coalitions, within the budget. One without kernels leaves all to the model.

    The model's own calls are taken to cost `eagerness` times their estimate.
    """
    masks = masks_of(program, player_bits)
    levels = Levels(_fixing_order(program, masks, n_players))
    return _Planner(program, masks, levels, workspace).within_budget(eagerness)


def make_batch_plan(
    program: Program, image_masks: np.ndarray, size: int, total: int, workspace: Workspace, eagerness: float = 1
) -> Plan:
    """Return what `make_plan` does, for `total` samples in chunks of `size`."""
    masks = masks_of(program, image_masks)
    return _Planner(program, masks, Batches(size, total), workspace).within_budget(eagerness)
