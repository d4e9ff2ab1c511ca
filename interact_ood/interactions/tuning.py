"""Choose a prior's constants by marginal likelihood.

The steps are Newton's, with the average information of Gilmour, Thompson and Cullis (1995) for the curvature. Of many
coalitions, the first few take the constants most of the way.
"""

from dataclasses import dataclass, replace

import numpy as np

from .direct import inverse_factor, scaled_features, whole_covariance
from .distant import outstanding_pairs
from .layout import LARGEST_TERM, touching
from .process import RATE, ROUGH, SALIENCE, SMOOTH, Prior
from .statistics import rare_states

_FIRST_STAGE = 512  # coalitions

_BOUNDS = [(-32, 4)] * LARGEST_TERM + [(0, 8), (-28, 6), (-5, 3), (-20, 1)]  # of the constants before the saliences
_SALIENCE_BOUNDS = (-8, 8)
_LEAST_ROUGHNESS = 0.02  # of a typical coalition's variance given all others: less gains nothing, and needs float64
_MOST_STEPS = 16
_FIRST_DAMPING = 2.0
_LONGEST_STEP = 3  # in any constant
_WORTH_A_TRIAL = 0.01  # the gain in log likelihood, for each coalition, that a step must promise
_SEARCHES = 3  # for distant pairs


@dataclass(frozen=True)
class Misfit:
    """Minus the log marginal likelihood of some coalitions, with its gradient and curvature in the constants."""

    value: float
    gradient: np.ndarray
    curvature: np.ndarray
    precision: np.ndarray


def _in_constants(
    prior: Prior, by_term: np.ndarray, by_rate: np.ndarray, smooth: np.ndarray, rough: np.ndarray
) -> np.ndarray:
    """Turn slopes in the log variances of the local terms and of the parts, and in the log rates, into the constants'.

    Terms and rates are the last axis.
    """
    slopes = (by_term @ prior.term_slopes().astype(by_term.dtype)).astype(float)
    in_all_rates = by_rate.sum(axis=-1)
    slopes[..., SMOOTH] = smooth
    slopes[..., RATE] = in_all_rates
    slopes[..., ROUGH] = rough
    slopes[..., SALIENCE] += by_rate - np.multiply.outer(in_all_rates, prior.rates / prior.rates.sum())
    return slopes


def misfit_of(prior: Prior, present: np.ndarray, values: np.ndarray) -> Misfit:
    """Return the misfit of distinct coalitions."""
    scaled = scaled_features(prior, present)
    dtype = scaled.dtype
    smooth = prior.smooth_covariance(present, present, dtype)
    whitening = inverse_factor(whole_covariance(prior, scaled, smooth))
    precision = whitening.T @ whitening
    weights = precision @ values.astype(dtype)
    value = values @ weights / 2 - np.log(whitening.diagonal().astype(float)).sum()

    local = scaled[: len(prior.local)]
    rare = rare_states(present, prior.keep).astype(dtype)
    rough_variance = np.exp(prior.constants[ROUGH])

    # The covariance's slope in each constant, times the weights.
    smooth_part = smooth @ weights
    from_rare = smooth @ (weights[:, None] * rare)
    from_differing = from_rare + rare * (smooth_part[:, None] - 2 * from_rare)
    by_term = local.T * (local @ weights)
    pulls = _in_constants(prior, by_term, -prior.rates * from_differing, smooth_part, rough_variance * weights)

    # The trace of that slope times the precision.
    whitened = local @ whitening.T
    smooth *= precision
    where_differing = 2 * (smooth.sum(axis=0) @ rare - (smooth @ rare * rare).sum(axis=0))
    by_term = np.einsum("ij,ij->i", whitened, whitened)
    traces = _in_constants(
        prior, by_term, -prior.rates * where_differing, smooth.sum(), rough_variance * precision.trace()
    )

    whitened_pulls = (whitening @ pulls.astype(dtype)).astype(float)
    return Misfit(value, (traces - weights @ pulls) / 2, whitened_pulls.T @ whitened_pulls / 2, precision)


class _Objective:
    """The misfit, with the constants held loosely to the usual ones, and the saliences of neighbours to one another."""

    def __init__(self, usual: Prior, present: np.ndarray, values: np.ndarray) -> None:
        self._usual = usual.constants
        self._present = present
        self._values = values
        touches = touching(usual.distances)
        self._stiffness = np.diag(np.full(len(self._usual), 1 / 16))
        self._stiffness[SALIENCE, SALIENCE] = np.diag(0.3 + touches.sum(axis=1) / 8) - touches / 8

    def __call__(self, prior: Prior) -> Misfit:
        misfit = misfit_of(prior, self._present, self._values)
        departure = prior.constants - self._usual
        force = self._stiffness @ departure
        return replace(
            misfit,
            value=misfit.value + force @ departure / 2,
            gradient=misfit.gradient + force,
            curvature=misfit.curvature + self._stiffness,
        )


def _step_from(prior: Prior, misfit: Misfit, damping: float) -> np.ndarray:
    """Return Newton's step, within the bounds. Constants that press against one stay where they are."""
    constants = prior.constants
    lowest, highest = np.transpose(_BOUNDS + [_SALIENCE_BOUNDS] * prior.n_players)
    lowest[ROUGH] = max(lowest[ROUGH], np.log(_LEAST_ROUGHNESS / np.median(misfit.precision.diagonal())))
    free = np.where(misfit.gradient > 0, constants > lowest, constants < highest)
    curvature = misfit.curvature[np.ix_(free, free)] + damping * np.eye(free.sum())
    step = np.zeros_like(constants)
    step[free] = -np.linalg.solve(curvature, misfit.gradient[free])
    return np.clip(constants + step.clip(-_LONGEST_STEP, _LONGEST_STEP), lowest, highest) - constants


def _likeliest(prior: Prior, objective: _Objective, worth_a_trial: float) -> tuple[Prior, np.ndarray]:
    """Return the tuned prior, and the precision from just before its last step, which is too small to be tried."""
    best = objective(prior)
    damping = _FIRST_DAMPING
    for _ in range(_MOST_STEPS):
        step = _step_from(prior, best, damping)
        moved = replace(prior, constants=prior.constants + step)
        if abs(step @ best.gradient) / 2 < worth_a_trial:
            return moved, best.precision
        trial = objective(moved)
        if trial.value < best.value:
            prior = moved
            best = trial
            damping /= 2
        else:
            damping = max(1, 4 * damping)
    return prior, best.precision


def tuned(usual: Prior, present: np.ndarray, values: np.ndarray) -> Prior:
    """Return the prior with the constants, and the distant pairs, that distinct coalitions' values suggest."""
    witnessed = usual.witnessed_in(present)
    stages = [len(values)] if len(values) < 1.5 * _FIRST_STAGE else [_FIRST_STAGE, len(values)]
    prior = witnessed
    for _ in range(_SEARCHES):
        for count in stages:
            objective = _Objective(usual, present[:count], values[:count])
            prior, precision = _likeliest(prior, objective, _WORTH_A_TRIAL * count)
        pairs = outstanding_pairs(present, usual.keep, precision @ values, precision)
        if not pairs:
            break
        prior = replace(witnessed, distant=prior.distant | pairs)
    return replace(prior, local=usual.local)
