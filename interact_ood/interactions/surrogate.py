"""Effects and pairs of a sampled game, with intervals and a measure of fit that do not trust the fit."""

from dataclasses import dataclass, replace

import numpy as np

from .additive import only_adds_up
from .distant import outstanding_pairs
from .margins import Margins
from .process import Posterior, Prior
from .sampling import Sample, explained_interval

_MOST_TO_TUNE = 1536  # coalitions


@dataclass(frozen=True)
class Surrogate:
    """A fit to a game's samples.

    Attributes:
        differences: (n, n): the effects on the diagonal, and the pairs off it.
        intervals: (n, n, 2): their ends, which hold each for itself.
        joint_intervals: (n, n, 2): off the diagonal, ends that hold for all pairs at once.
        faithfulness: The R^2 on unseen coalitions, and the ends of its interval.
    """

    posterior: Posterior
    centre: float
    scale: float
    differences: np.ndarray
    intervals: np.ndarray
    joint_intervals: np.ndarray
    faithfulness: tuple[float, float, float]

    def __call__(self, present: np.ndarray) -> np.ndarray:
        return self.centre + self.scale * self.posterior(present)


@dataclass(frozen=True)
class _Known:
    """The distinct coalitions of a sample, and their values at unit variance.

    Attributes:
        own, twin: For each draw, its place among the coalitions, and that of its flip or else its own again.
        repeats: For each draw, how often its coalition was played.
    """

    sample: Sample
    present: np.ndarray
    values: np.ndarray
    own: np.ndarray
    twin: np.ndarray
    repeats: np.ndarray

    @property
    def halves(self) -> tuple[np.ndarray, np.ndarray]:
        """Two masks over the draws."""
        odd = np.arange(len(self.own)) % 2 == 1
        return ~odd, odd


def fit_bytes(passes: int, n_players: int) -> int:
    return 8 * passes * (passes + 20 * n_players) + 40 * min(passes, _MOST_TO_TUNE) ** 2 + 300 * n_players**2


def _left_out_errors(precision: np.ndarray, values: np.ndarray, own: np.ndarray, twin: np.ndarray) -> np.ndarray:
    """Of each coalition in `own`, when the process is given neither it nor its `twin`, which may be itself."""
    weights, shared = precision @ values, precision[own, twin] * (own != twin)
    first, second = precision[own, own], precision[twin, twin]
    return (second * weights[own] - shared * weights[twin]) / (first * second - shared**2)


def _explained(errors: np.ndarray, values: np.ndarray, level: float) -> tuple[float, float, float]:
    """R^2, with an interval on the logarithm of what it leaves."""
    missed, whole = errors**2 + 1e-30, (values - values.mean()) ** 2
    influence = missed / missed.sum() - whole / whole.sum()
    left, error = missed.sum() / whole.sum(), float(np.linalg.norm(influence))
    value, low, high = explained_interval(left, influence, error, level).tolist()
    return value, low, high


def _tuned_on(half: np.ndarray, usual: Prior, known: _Known) -> Prior:
    seen = np.array(list(dict.fromkeys(np.c_[known.own[half], known.twin[half]].ravel()))[:_MOST_TO_TUNE])
    return usual.tuned(known.present[seen], known.values[seen])


def _judged(priors: list[Prior], known: _Known) -> Margins:
    """Judge the prior of each half of the draws on the other half."""
    errors = np.zeros(len(known.own))
    fitted = np.zeros_like(priors[0].apart)
    for prior, half in zip(priors, known.halves, strict=True):
        precision = prior.precision_of(known.present)
        errors[~half] = _left_out_errors(precision, known.values, known.own[~half], known.twin[~half])
        fitted += Posterior(prior, known.present, precision @ known.values).differences() * np.mean(~half)
        del precision
    return Margins(known.sample, fitted, errors, known.repeats)


def _posterior(priors: list[Prior], known: _Known) -> Posterior:
    """It has the mean of the halves' constants, their distant pairs, and any that stand out in all the draws."""
    first, second = priors
    prior = replace(first, constants=(first.constants + second.constants) / 2, distant=first.distant | second.distant)
    precision = prior.precision_of(known.present)
    if more := outstanding_pairs(known.present, prior.keep, known.values, precision):
        del precision
        prior = replace(prior, distant=prior.distant | more)
        precision = prior.precision_of(known.present)
    return Posterior(prior, known.present, precision @ known.values)


def _holding(differences: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.stack([np.minimum(low, differences), np.maximum(high, differences)], axis=-1)


def fit_surrogate(sample: Sample, values: np.ndarray, apart: np.ndarray, level: float) -> Surrogate:
    used = np.concatenate([sample.draws, sample.flips])
    present, first, places, counts = np.unique(
        sample.present[used], axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    centre = float(values[used].mean())
    scale = float(values[used].std()) if np.ptp(values[used]) else 0.0
    own = places.ravel()[: len(sample.draws)]
    twin = own.copy()
    twin[sample.flipped] = places.ravel()[len(own) :]
    known = _Known(sample, present, (values[used][first] - centre) / (scale or np.inf), own, twin, counts[own])

    usual = Prior.usual(apart, sample.keep).witnessed_in(present)
    if not scale or only_adds_up(present, known.values):
        priors = [usual.additive()] * 2
    else:
        priors = [_tuned_on(half, usual, known) for half in known.halves]
    posterior = _posterior(priors, known)
    differences = posterior.differences()

    margins = _judged(priors, known)
    intervals = _holding(differences, *margins.each(level))
    drawn = known.values[own]
    faithfulness = _explained(margins.errors, drawn, level) if np.ptp(drawn) else (float(not scale),) * 3
    # Joint intervals allow for a search among all pairs. So both halves may know every pair that it found, which
    # matters where the few draws that show a pair all fell into one half.
    distant = posterior.prior.distant
    if any(prior.distant.keys() != distant.keys() for prior in priors):
        margins = _judged([replace(prior, distant=distant) for prior in priors], known)
    joint_intervals = _holding(differences, *margins.of_all_pairs(level))
    return Surrogate(
        posterior, centre, scale, scale * differences, scale * intervals, scale * joint_intervals, faithfulness
    )
