"""Choose each step's kernel, how finely to chunk the coalitions, and where to hand over to the model.

Early tables are small and shared by many coalitions; later ones are large and shared by few. So chunks get
finer with depth: each *level* fixes one more player, and a shortest path over (step, level) picks the plan.
"""

from dataclasses import dataclass
from math import prod

import numpy as np

from .cost import Levels, Machine, Work
from .kernels import Kernel
from .program import Program
from .tables import row_counts


@dataclass(frozen=True)
class Plan:
    """The steps that run on tables: as many as there are kernels."""

    kernels: list[Kernel]
    free: list[int]  # the players that vary within a chunk: at each step, and then at the hand-over
    masks: list[np.ndarray]  # of each value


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


def make_plan(program: Program, player_bits: np.ndarray, n_players: int, machine: Machine) -> Plan:
    masks = [player_bits]
    for step in program.steps:
        masks.append(step.operation.reach([masks[value] for value in step.inputs]))
    levels = Levels(_fixing_order(program, masks, n_players))
    floats = [levels.rows(value) * shape[0] for value, shape in zip(masks, program.shapes, strict=True)]
    dense = [
        2**n_players
        * prod(shape[1:])
        * (step.operation.multiplies * machine.dense_multiply + shape[0] * machine.dense_move)
        for step, shape in zip(program.steps, program.shapes[1:], strict=True)
    ]

    # seconds[level] is the least time to have run the steps so far, the last of them at that level.
    seconds = np.where(levels.chunks == 1, 0.0, np.inf)
    came_from, choices, endings = [], [], []
    for index, cut in enumerate(program.cuts):
        live = sum(floats[value] for value in cut.values)
        narrowing = machine.seconds(Work(moved=2 * live, calls=3 * len(cut.values)), levels.chunks)
        paths = seconds[:, None] + np.triu(np.broadcast_to(narrowing, (len(seconds),) * 2), k=1)
        paths[np.tril_indices_from(paths, k=-1)] = np.inf
        came_from.append(paths.argmin(axis=0))
        seconds = paths.min(axis=0)

        batch = sum(prod(program.shapes[value]) for value in cut.values) * levels.chunks[::-1]
        hand_over = Work(moved=4 * batch, floats=batch, calls=10 + len(dense) - index)
        rest = sum(dense[index:]) if cut.usable else np.inf
        endings.append(seconds + machine.seconds(hand_over, levels.chunks) + rest)
        if index < len(program.steps):
            step = program.steps[index]
            kernels = step.operation.kernels([masks[value] for value in step.inputs], masks[index + 1])
            times = np.array([machine.seconds(kernel.work(levels), levels.chunks) for kernel in kernels])
            choices.append([kernels[best] for best in times.argmin(axis=0)])
            seconds = np.where(live <= machine.max_floats, seconds + times.min(axis=0), np.inf)

    n_steps, level = map(int, np.unravel_index(np.argmin(endings), (len(endings), n_players + 1)))
    path = [level]
    for index in range(n_steps, 0, -1):
        path.insert(0, int(came_from[index][path[0]]))
    kernels = [choices[index][level] for index, level in enumerate(path[:-1])]
    return Plan(kernels, levels.free[path].tolist(), masks)
