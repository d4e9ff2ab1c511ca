"""The sparsest way to write a game as AND and OR interactions together.

This is a linear programme with a row for each coalition. We solve it by Mehrotra's interior-point method, whose
normal equations have a closed form here; a general solver needs the 3^n entries of each transform. As usual for that
method, x is the primal point, y the dual point, and z holds the dual's slacks.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from ..support.errors import InputError, input_error, spell
from .dividends import harsanyi_dividends, player_count, subset_sums, superset_sums

_MAX_PLAYERS = 13  # the normal equations have 4^n entries
_TARGET_GAP = 1e-7
_SMALLEST_TOTAL = 1e-3  # the gap is a fraction of the total effect, or of this if that is smaller
_MAX_STEPS = 80
_REFINEMENTS = 3

# The rows of x: the positive and negative parts of the AND and of the OR effects. With a tolerance, there follow the
# residual's distances from its two bounds.
_AND_PLUS, _AND_MINUS, _OR_PLUS, _OR_MINUS, _ABOVE_LOWER, _BELOW_UPPER = range(6)
_EFFECT_ROWS = 4


@dataclass(frozen=True, eq=False)
class AndOr:
    """A game as AND and OR interactions.

    v(T) + residual(T) = the sum of `and_effects` over subsets of T + that of `or_effects` over S that meet T.
    `gap` is a proven bound on how far the total absolute effect is above the least possible, as a fraction of it.
    """

    and_effects: np.ndarray
    or_effects: np.ndarray
    residual: np.ndarray
    gap: float


class _Split(NamedTuple):
    """The effects and the residual of a scaled game, for all coalitions."""

    ands: np.ndarray
    ors: np.ndarray
    residual: np.ndarray

    def total_effect(self) -> float:
        return np.abs([self.ands, self.ors]).sum()


def _or_game(effects: np.ndarray) -> np.ndarray:
    """Return for each coalition the sum of the effects whose players it meets."""
    return effects.sum() - subset_sums(effects)[::-1]


def _with_empty(vector: np.ndarray) -> np.ndarray:
    """Return a vector over the non-empty coalitions with a 0 in front, for the empty one."""
    return np.concatenate([[0], vector])


class _Programme:
    """The programme: minimise cost . x subject to x >= 0 and A x = targets, over the non-empty coalitions.

    The first row of constraints makes the effects add up to the game. If the residual may be as large as a `bound`,
    a second row fixes the sum of its distances from both bounds.
    """

    def __init__(self, values: np.ndarray, bound: float) -> None:
        self.values = values[1:]
        self.bound = bound
        self.cost = np.ones((_EFFECT_ROWS, len(self.values)))
        self.targets = np.array([self.values])
        if bound:
            self.cost = np.vstack([self.cost, np.zeros((2, len(self.values)))])
            self.targets = np.array([self.values - bound, np.full_like(self.values, 2 * bound)])

    def times(self, x: np.ndarray) -> np.ndarray:
        """Return A x."""
        ands = _with_empty(x[_AND_PLUS] - x[_AND_MINUS])
        ors = _with_empty(x[_OR_PLUS] - x[_OR_MINUS])
        game = (subset_sums(ands) + _or_game(ors))[1:]
        if not self.bound:
            return np.array([game])
        return np.array([game - x[_ABOVE_LOWER], x[_ABOVE_LOWER] + x[_BELOW_UPPER]])

    def transposed_times(self, y: np.ndarray) -> np.ndarray:
        """Return A' y."""
        of_game = _with_empty(y[0])
        ands = superset_sums(of_game)[1:]
        ors = _or_game(of_game)[1:]
        rows = [ands, -ands, ors, -ors]
        if self.bound:
            rows += [y[1] - y[0], y[1]]
        return np.array(rows)

    def normal_solver(self, scale: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function that solves A (scale * A' y) = right for y."""
        matrix = _normal_matrix(scale)
        diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
        diagonal *= 1 + 1e-14  # keeps the matrix definite through rounding
        if self.bound:  # the second row of constraints is eliminated
            lower_scale = scale[_ABOVE_LOWER]
            both_scales = lower_scale + scale[_BELOW_UPPER]
            diagonal += lower_scale * scale[_BELOW_UPPER] / both_scales
        factor = cho_factor(matrix.T, overwrite_a=True, check_finite=False)

        def solve(right: np.ndarray) -> np.ndarray:
            if not self.bound:
                return cho_solve(factor, right[0], check_finite=False)[None]
            first = cho_solve(factor, right[0] + lower_scale / both_scales * right[1], check_finite=False)
            second = (right[1] + lower_scale * first) / both_scales
            return np.array([first, second])

        return solve

    def split(self, x: np.ndarray) -> _Split:
        """Return an exactly feasible split near x, in which the AND effects take up whatever is left."""
        residual = np.zeros(len(self.values) + 1)
        if self.bound:
            residual[1:] = np.clip(x[_ABOVE_LOWER] - self.bound, -self.bound, self.bound)
        ors = _with_empty(x[_OR_PLUS] - x[_OR_MINUS])
        ands = harsanyi_dividends(_with_empty(self.values) + residual - _or_game(ors))
        return _Split(ands, ors, residual)

    def lower_bound(self, y: np.ndarray) -> float:
        """Return a bound on the least total effect, by weak duality, after shrinking y until it is feasible."""
        objective = self.values @ y[0] - self.bound * np.abs(y[0]).sum()
        excess = np.abs(self.transposed_times(y)[:_EFFECT_ROWS]).max()
        return objective / max(1, excess)


def _normal_matrix(scale: np.ndarray) -> np.ndarray:
    """Return for each two non-empty coalitions the sum of `scale` over the effects that both set off."""
    ands = subset_sums(_with_empty(scale[_AND_PLUS] + scale[_AND_MINUS]))
    ors = _or_game(_with_empty(scale[_OR_PLUS] + scale[_OR_MINUS]))
    coalitions = np.arange(1, len(ands))
    matrix = np.empty((len(coalitions), len(coalitions)))
    for row, coalition in zip(matrix, coalitions, strict=True):
        meeting_both = ors[1:] + ors[coalition] - ors[coalitions | coalition]
        row[:] = ands[coalitions & coalition] + meeting_both
    return matrix


def _longest_step(point: np.ndarray, direction: np.ndarray) -> float:
    """Return the longest step, up to 1, that keeps the point non-negative."""
    return 1 / max(1, (-direction / point).max())


def _take_step(programme: _Programme, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> None:
    """Move x, y and z in place by one predictor-corrector step."""
    scale = x / z
    solve = programme.normal_solver(scale)
    primal_error = programme.targets - programme.times(x)
    dual_error = programme.cost - programme.transposed_times(y) - z

    def direction(product_change: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return Newton's direction for removing both errors and changing x * z by that much."""
        dx = product_change / z - scale * dual_error
        dy = np.zeros_like(y)
        for _ in range(_REFINEMENTS):  # the equations are ill-conditioned
            correction = solve(primal_error - programme.times(dx))
            dx = dx + scale * programme.transposed_times(correction)
            dy = dy + correction
        return dx, dy, dual_error - programme.transposed_times(dy)

    dx, _, dz = direction(-x * z)
    predicted_x = x + _longest_step(x, dx) * dx
    predicted_z = z + _longest_step(z, dz) * dz
    mean_product = (x * z).mean()
    centring = ((predicted_x * predicted_z).mean() / mean_product) ** 3

    dx, dy, dz = direction(mean_product * centring - x * z - dx * dz)
    primal_step = 0.99 * _longest_step(x, dx)
    dual_step = 0.99 * _longest_step(z, dz)
    x += primal_step * dx
    y += dual_step * dy
    z += dual_step * dz


def _solve(programme: _Programme, progress: Callable[[], object]) -> tuple[_Split, float]:
    """Return the best split that the steps pass, and its gap."""
    x = np.ones_like(programme.cost)
    y = np.zeros_like(programme.targets)
    z = np.ones_like(programme.cost)
    best = programme.split(x)
    least_total = np.inf
    lower_bound = 0.0
    for _ in range(_MAX_STEPS):
        candidate = programme.split(x)
        total = candidate.total_effect()
        if total < least_total:
            best = candidate
            least_total = total
        lower_bound = max(lower_bound, programme.lower_bound(y))
        is_proven = least_total - lower_bound <= _TARGET_GAP * max(least_total, _SMALLEST_TOTAL)
        has_converged = (x * z).sum() < 1e-3 * _TARGET_GAP * least_total
        if is_proven or has_converged:
            break
        try:
            _take_step(programme, x, y, z)
        except LinAlgError:  # as close as float64 gets; the gap says how close that is
            break
        progress()
    gap = (least_total - lower_bound) / max(least_total, _SMALLEST_TOTAL)
    return best, max(0.0, float(gap))


def sparsest_and_or(values: np.ndarray, tolerance: float = 0, progress: Callable[[], object] = lambda: None) -> AndOr:
    """Return the split with the least total absolute effect at orders 1..n.

    Each reward but v(empty) may be off by `tolerance` times |v(all) - v(empty)|. `progress` is called at each step.
    """
    n_players = player_count(values)
    if n_players > _MAX_PLAYERS:
        problem = f"The AND-OR split can take at most {_MAX_PLAYERS} players, since each more takes 8 times as long."
        raise input_error(problem, "Compute the game again with fewer {players}.")
    if not 0 <= tolerance < np.inf:
        raise InputError(f"{spell('tolerance')} must be 0 or more, not {tolerance}.", setting="tolerance")
    span = np.ptp(values) or 1
    bound = tolerance * abs(values[-1] - values[0]) / span
    split, gap = _solve(_Programme((values - values[0]) / span, bound), progress)

    ands = split.ands * span
    ors = split.ors * span
    singles = 1 << np.arange(n_players)  # for one player AND and OR are the same, and it counts as AND
    ands[singles] += ors[singles]
    ors[singles] = 0
    ands[0] = values[0]
    return AndOr(ands, ors, split.residual * span, gap)
