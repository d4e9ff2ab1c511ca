"""The sparsest way to write a game as AND and OR interactions together.

This is a linear programme with a row for each coalition. We solve it by Mehrotra's interior-point method, whose
normal equations have a closed form here; a general solver needs the 3^n entries of each transform.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from ..support.errors import InputError
from .dividends import harsanyi_dividends, player_count, subset_sums, superset_sums

MAX_PLAYERS = 13  # the normal equations have 4^n entries
_TARGET_GAP = 1e-7
_MAX_STEPS = 80


@dataclass(frozen=True, eq=False)
class AndOr:
    """v(T) + residual(T) = the sum of `and_effects` over subsets of T + that of `or_effects` over S that meet T.

    `gap` is a proven bound on how far the total absolute effect is above the least possible, as a fraction of it.
    """

    and_effects: np.ndarray
    or_effects: np.ndarray
    residual: np.ndarray
    gap: float


def _or_game(effects: np.ndarray) -> np.ndarray:
    return effects.sum() - subset_sums(effects)[::-1]


def _with_empty(vector: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], vector])


class _Programme:
    """Minimise cost . x subject to x >= 0 and rows(x) = targets, over the non-empty coalitions.

    x stacks the positive and negative parts of the AND and of the OR effects. With a tolerance it also holds
    the residual's distances from its two bounds, and a second row of constraints fixes their sum.
    """

    def __init__(self, values: np.ndarray, bound: float) -> None:
        self.values, self.bound = values[1:], bound
        self.cost = np.ones((6 if bound else 4, len(self.values)))
        self.cost[4:] = 0
        self.targets = np.array([self.values - bound, np.full_like(self.values, 2 * bound)])[: 2 if bound else 1]

    def rows(self, x: np.ndarray) -> np.ndarray:
        game = (subset_sums(_with_empty(x[0] - x[1])) + _or_game(_with_empty(x[2] - x[3])))[1:]
        return np.array([game - x[4], x[4] + x[5]] if self.bound else [game])

    def columns(self, y: np.ndarray) -> np.ndarray:
        """The transpose of `rows`."""
        full = _with_empty(y[0])
        ands, ors = superset_sums(full)[1:], (full.sum() - subset_sums(full)[::-1])[1:]
        return np.array([ands, -ands, ors, -ors, *([y[1] - y[0], y[1]] if self.bound else [])])

    def normal_solver(self, scale: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Solves rows(scale * columns(y)) = r for y."""
        ands, ors = subset_sums(_with_empty(scale[0] + scale[1])), _or_game(_with_empty(scale[2] + scale[3]))
        coalitions = np.arange(1, len(ands))
        matrix = np.empty((len(coalitions),) * 2)
        for row, coalition in zip(matrix, coalitions, strict=True):
            row[:] = ands[coalitions & coalition] + (ors[1:] + ors[coalition] - ors[coalitions | coalition])
        diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
        diagonal *= 1 + 1e-14  # keeps the matrix definite through rounding
        if self.bound:
            total = scale[4] + scale[5]
            diagonal += scale[4] * scale[5] / total
        factor = cho_factor(matrix.T, overwrite_a=True, check_finite=False)

        def solve(r: np.ndarray) -> np.ndarray:
            if not self.bound:
                return cho_solve(factor, r[0], check_finite=False)[None]
            first = cho_solve(factor, r[0] + scale[4] / total * r[1], check_finite=False)
            return np.array([first, (r[1] + scale[4] * first) / total])

        return solve

    def split(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """An exactly feasible split near x: the AND effects take up whatever is left."""
        residual = _with_empty(np.clip(x[4] - self.bound, -self.bound, self.bound) if self.bound else 0 * x[0])
        ors = _with_empty(x[2] - x[3])
        return harsanyi_dividends(_with_empty(self.values) + residual - _or_game(ors)), ors, residual

    def lower_bound(self, y: np.ndarray) -> float:
        """By weak duality, after shrinking y until it is feasible."""
        return (self.values @ y[0] - self.bound * np.abs(y[0]).sum()) / max(1, np.abs(self.columns(y)[:4]).max())


def _reach(point: np.ndarray, direction: np.ndarray) -> float:
    """The longest step, up to 1, that keeps the point non-negative."""
    return 1 / max(1, (-direction / point).max())


def _step(programme: _Programme, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> None:
    """One predictor-corrector step on the primal x, the dual y and its slacks z, in place."""
    scale = x / z
    solve = programme.normal_solver(scale)
    primal, dual = programme.targets - programme.rows(x), programme.cost - programme.columns(y) - z

    def direction(products: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        dx, dy = products / z - scale * dual, np.zeros_like(y)
        for _ in range(3):  # the equations are ill-conditioned, so refine the solution
            change = solve(primal - programme.rows(dx))
            dx, dy = dx + scale * programme.columns(change), dy + change
        return dx, dy, dual - programme.columns(dy)

    dx, _, dz = direction(-x * z)
    mean, predicted = (x * z).mean(), ((x + _reach(x, dx) * dx) * (z + _reach(z, dz) * dz)).mean()
    dx, dy, dz = direction(mean * (predicted / mean) ** 3 - x * z - dx * dz)
    primal_step, dual_step = 0.99 * _reach(x, dx), 0.99 * _reach(z, dz)
    x += primal_step * dx
    y += dual_step * dy
    z += dual_step * dz


def sparsest_and_or(values: np.ndarray, tolerance: float = 0, progress: Callable[[], object] = lambda: None) -> AndOr:
    """The split with the least total absolute effect at orders 1..n.

    Each reward but v(empty) may be off by `tolerance` times |v(all) - v(empty)|.
    """
    n_players = player_count(values)
    if n_players > MAX_PLAYERS:
        raise InputError(f"The AND-OR split takes 4^n memory and 8^n time: use at most {MAX_PLAYERS} players.")
    if not 0 <= tolerance < np.inf:
        raise InputError(f"The tolerance must be 0 or more, not {tolerance}.")
    size = np.ptp(values) or 1
    programme = _Programme((values - values[0]) / size, tolerance * abs(values[-1] - values[0]) / size)
    x, y, z = np.ones_like(programme.cost), np.zeros_like(programme.targets), np.ones_like(programme.cost)
    best, least, bound = programme.split(x), np.inf, 0.0
    for _ in range(_MAX_STEPS):
        candidate = programme.split(x)
        total = np.abs(candidate[:2]).sum()
        if total < least:
            best, least = candidate, total
        bound = max(bound, programme.lower_bound(y))
        if least - bound <= _TARGET_GAP * max(least, 1e-3) or (x * z).sum() < 1e-3 * _TARGET_GAP * least:
            break
        try:
            _step(programme, x, y, z)
        except LinAlgError:  # as close as float64 gets; the gap says how close that is
            break
        progress()

    ands, ors, residual = (part * size for part in best)
    singles = 1 << np.arange(n_players)  # for one player AND and OR are the same, and it counts as AND
    ands[singles] += ors[singles]
    ands[0], ors[singles] = values[0], 0
    return AndOr(ands, ors, residual, max(0.0, float((least - bound) / max(least, 1e-3))))
