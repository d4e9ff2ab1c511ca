"""Effects and pairs of a sampled game, with intervals and a measure of fit that do not trust the fit."""

from dataclasses import dataclass, replace

import numpy as np

from .additive import only_adds_up
from .distant import outstanding_pairs
from .held_out import HeldOutErrors
from .process import Posterior, Prior
from .sampling import Sample
from .statistics import explained_interval

_MOST_TO_TUNE = 1536  # coalitions


@dataclass(frozen=True)
class Surrogate:
    """A fit to a game's samples. Called with coalitions, it predicts their rewards.

    Attributes:
        posterior: The fit to the game at mean 0 and variance 1.
        centre, scale: The game's own mean and standard deviation.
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
class _Observations:
    """The distinct coalitions among a sample's draws and flips.

    Attributes:
        values: Their rewards, less `centre` and over `scale`. A constant game has scale 0, and all its values are 0.
        draw_places: For each draw, its place among the coalitions.
        twin_places: For each draw, the place of its flip, or else its own again.
        repeats: For each draw, how often its coalition was played.
    """

    sample: Sample
    present: np.ndarray
    values: np.ndarray
    centre: float
    scale: float
    draw_places: np.ndarray
    twin_places: np.ndarray
    repeats: np.ndarray

    @property
    def halves(self) -> tuple[np.ndarray, np.ndarray]:
        """Two masks that divide the draws."""
        odd = np.arange(len(self.draw_places)) % 2 == 1
        return ~odd, odd


def _observations(sample: Sample, values: np.ndarray) -> _Observations:
    used = np.concatenate([sample.draws, sample.flips])
    present, first_uses, places, counts = np.unique(
        sample.present[used], axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    draw_places, flip_places = np.split(places.ravel(), [len(sample.draws)])
    twin_places = draw_places.copy()
    twin_places[sample.flipped] = flip_places

    rewards = values[used]
    centre = float(rewards.mean())
    scale = float(rewards.std()) if np.ptp(rewards) else 0.0
    unit_values = (rewards[first_uses] - centre) / (scale or np.inf)
    return _Observations(sample, present, unit_values, centre, scale, draw_places, twin_places, counts[draw_places])


def fit_bytes(passes: int, n_players: int) -> int:
    """Return about how much memory `fit_surrogate` takes."""
    covariance_and_features = 8 * passes * (passes + 20 * n_players)
    tuning = 40 * min(passes, _MOST_TO_TUNE) ** 2
    pairs = 300 * n_players**2
    return covariance_and_features + tuning + pairs


def _priors_of_halves(seen: _Observations, distances: np.ndarray) -> list[Prior]:
    """Return a prior for each half of the draws, tuned on those draws and their flips."""
    usual = Prior.usual(distances, seen.sample.keep).witnessed_in(seen.present)
    if not seen.scale or only_adds_up(seen.present, seen.values):
        return [usual.additive()] * 2
    priors = []
    for half in seen.halves:
        in_playing_order = np.c_[seen.draw_places[half], seen.twin_places[half]].ravel()
        places = np.array(list(dict.fromkeys(in_playing_order))[:_MOST_TO_TUNE])
        priors.append(usual.tuned(seen.present[places], seen.values[places]))
    return priors


def _posterior(priors: list[Prior], seen: _Observations) -> Posterior:
    """Fit all draws, with the mean of the halves' constants, their distant pairs, and any more that stand out."""
    first, second = priors
    prior = replace(first, constants=(first.constants + second.constants) / 2, distant=first.distant | second.distant)
    precision = prior.precision_of(seen.present)
    more_pairs = outstanding_pairs(seen.present, prior.keep, seen.values, precision)
    if more_pairs:
        del precision  # so that two of these large matrices are never held at once
        prior = replace(prior, distant=prior.distant | more_pairs)
        precision = prior.precision_of(seen.present)
    return Posterior(prior, seen.present, precision @ seen.values)


def _left_out_errors(precision: np.ndarray, values: np.ndarray, places: np.ndarray, twins: np.ndarray) -> np.ndarray:
    """Return the error at each place when the process is given neither it nor its twin, which may be itself."""
    weights = precision @ values
    own_precision = precision[places, places]
    twin_precision = precision[twins, twins]
    shared = precision[places, twins] * (places != twins)
    return (twin_precision * weights[places] - shared * weights[twins]) / (own_precision * twin_precision - shared**2)


def _held_out_errors(priors: list[Prior], seen: _Observations) -> HeldOutErrors:
    """Judge the prior of each half of the draws on the other half."""
    errors = np.zeros(len(seen.draw_places))
    fitted = np.zeros_like(priors[0].distances)
    for prior, half in zip(priors, seen.halves, strict=True):
        others = ~half
        precision = prior.precision_of(seen.present)
        errors[others] = _left_out_errors(precision, seen.values, seen.draw_places[others], seen.twin_places[others])
        fitted += Posterior(prior, seen.present, precision @ seen.values).differences() * np.mean(others)
        del precision  # so that two of these large matrices are never held at once
    return HeldOutErrors(seen.sample, fitted, errors, seen.repeats)


def _faithfulness(errors: np.ndarray, seen: _Observations, level: float) -> tuple[float, float, float]:
    """Return the R^2 of the draws' held-out errors, with an interval on the logarithm of what it leaves."""
    drawn = seen.values[seen.draw_places]
    if not np.ptp(drawn):  # a constant game is fitted perfectly, and one that only flips have seen to change not at all
        value = 0.0 if seen.scale else 1.0
        return value, value, value
    unexplained = errors**2 + 1e-30
    total = (drawn - drawn.mean()) ** 2
    influence = unexplained / unexplained.sum() - total / total.sum()
    error = float(np.linalg.norm(influence))
    value, low, high = explained_interval(unexplained.sum() / total.sum(), influence, error, level).tolist()
    return value, low, high


def _widened_to_hold(differences: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.stack([np.minimum(low, differences), np.maximum(high, differences)], axis=-1)


def fit_surrogate(sample: Sample, values: np.ndarray, apart: np.ndarray, level: float) -> Surrogate:
    """Fit the rewards of a sample's coalitions. `apart` holds the (n, n) distances between the players."""
    seen = _observations(sample, values)
    priors = _priors_of_halves(seen, apart)
    posterior = _posterior(priors, seen)
    differences = posterior.differences()

    held_out = _held_out_errors(priors, seen)
    intervals = _widened_to_hold(differences, *held_out.intervals(level))
    faithfulness = _faithfulness(held_out.errors, seen, level)

    # Joint intervals allow for a search among all pairs. So both halves may know every pair that it found, which
    # matters where the few draws that show a pair all fell into one half.
    distant = posterior.prior.distant
    if any(prior.distant.keys() != distant.keys() for prior in priors):
        held_out = _held_out_errors([replace(prior, distant=distant) for prior in priors], seen)
    joint_intervals = _widened_to_hold(differences, *held_out.joint_intervals(level))

    return Surrogate(
        posterior=posterior,
        centre=seen.centre,
        scale=seen.scale,
        differences=seen.scale * differences,
        intervals=seen.scale * intervals,
        joint_intervals=seen.scale * joint_intervals,
        faithfulness=faithfulness,
    )
