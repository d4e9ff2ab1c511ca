"""Effects and pairs of a sampled game, with intervals and a measure of fit that do not trust the fit."""

from dataclasses import dataclass, replace

import numpy as np

from .process import Posterior, Prior
from .sampling import Sample, explained_interval, standardised, t_quantile

_MOST_TO_TUNE = 1536  # coalitions


@dataclass(frozen=True)
class Surrogate:
    """A fit to a game's samples. `differences`, `low` and `high` are (n, n): effects on the diagonal, pairs off it."""

    posterior: Posterior
    centre: float
    scale: float
    differences: np.ndarray
    low: np.ndarray
    high: np.ndarray
    faithfulness: tuple[float, float, float]  # and the ends of its interval

    def __call__(self, present: np.ndarray) -> np.ndarray:
        return self.centre + self.scale * self.posterior(present)


def fit_bytes(passes: int, n_players: int) -> int:
    return 8 * passes * (passes + 20 * n_players) + 40 * min(passes, _MOST_TO_TUNE) ** 2 + 200 * n_players**2


def _left_out_errors(precision: np.ndarray, values: np.ndarray, own: np.ndarray, twin: np.ndarray) -> np.ndarray:
    """Of each coalition in `own`, when the process is given neither it nor its `twin`, which may be itself."""
    weights, shared = precision @ values, precision[own, twin] * (own != twin)
    first, second = precision[own, own], precision[twin, twin]
    return (second * weights[own] - shared * weights[twin]) / (first * second - shared**2)


def _moments(rows: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """(n, n): sums over the rows of `factors` times one column on the diagonal, and times two off it."""
    sums = rows.T * factors @ rows
    np.fill_diagonal(sums, factors @ rows)
    return (sums + sums.T) / 2


def _interval(
    sample: Sample, fitted: np.ndarray, errors: np.ndarray, repeats: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Whatever a fit lacks of an effect is in its errors on new draws, and their mean has an ordinary interval."""
    rows = standardised(sample.present[sample.draws], sample.keep) / np.sqrt(sample.keep * (1 - sample.keep))
    count, typical = len(errors), (rows**2).mean()
    # With few players, coalitions come up again and are then known. Those seen twice tell of those never seen.
    centre, errors = fitted + _moments(rows, errors * (repeats == 1)) / count, errors * (repeats <= 2)
    # A few draws carry each sum, and may have missed the large errors: so it counts as no less than for any players.
    pooled = errors @ errors * np.where(np.eye(sample.n_players), typical, typical**2)
    half = t_quantile(errors, level) * np.sqrt(np.maximum(_moments(rows**2, errors**2), pooled)) / count
    return centre - half, centre + half


def _explained(errors: np.ndarray, values: np.ndarray, level: float) -> tuple[float, float, float]:
    """R^2, with an interval on the logarithm of what it leaves."""
    missed, whole = errors**2 + 1e-30, (values - values.mean()) ** 2
    influence = missed / missed.sum() - whole / whole.sum()
    left, error = missed.sum() / whole.sum(), float(np.linalg.norm(influence))
    value, low, high = explained_interval(left, influence, error, level).tolist()
    return value, low, high


def fit_surrogate(sample: Sample, values: np.ndarray, apart: np.ndarray, level: float) -> Surrogate:
    """Constants are chosen on each half of the draws, and judged on the other half. The result has their mean."""
    used = np.concatenate([sample.draws, sample.flips])
    present, first, places, counts = np.unique(
        sample.present[used], axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    centre, scale = float(values[used].mean()), float(values[used].std()) * bool(np.ptp(values[used]))
    known = (values[used][first] - centre) / (scale or np.inf)
    own, twin = (places.ravel()[: len(sample.draws)].copy() for _ in range(2))
    twin[sample.flipped] = places.ravel()[len(own) :]

    usual, halves = Prior.usual(apart, sample.keep), np.arange(len(own)) % 2
    errors, fitted, priors = np.zeros(len(own)), np.zeros_like(apart), []
    for half in (halves == 0, halves == 1):
        seen = np.array(list(dict.fromkeys(np.c_[own[half], twin[half]].ravel()))[:_MOST_TO_TUNE])
        priors.append(prior := usual.tuned(present[seen], known[seen]) if scale else usual)
        precision = prior.precision_of(present)
        errors[~half] = _left_out_errors(precision, known, own[~half], twin[~half])
        fitted += Posterior(prior, present, precision @ known).differences() * np.mean(~half)
        del precision

    constants = (priors[0].constants + priors[1].constants) / 2
    prior = replace(usual, constants=constants, distant=priors[0].distant | priors[1].distant)
    precision = prior.precision_of(present)
    if found := prior.outstanding(present, known, precision):
        del precision
        prior = replace(prior, distant=prior.distant | found)
        precision = prior.precision_of(present)
    posterior = Posterior(prior, present, precision @ known)
    differences = posterior.differences()

    low, high = _interval(sample, fitted, errors, counts[own], level)
    faithfulness = _explained(errors, known[own], level) if np.ptp(known[own]) else (float(not scale),) * 3
    ends = np.minimum(low, differences), np.maximum(high, differences)
    return Surrogate(posterior, centre, scale, scale * differences, scale * ends[0], scale * ends[1], faithfulness)
