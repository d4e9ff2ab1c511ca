"""Estimates with confidence intervals."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtridf, stdtrit

LEVEL = 0.95
RESAMPLES = 2000
_SATTERTHWAITE_SEEDS = 5  # with fewer, simulated nulls give his interval up to five times its rate of false alarms
_RESOLUTION = 1e-6  # smaller differences of shares or similarities are float32 rounding


@dataclass(frozen=True)
class Estimate:
    """A `value` and its interval from `low` to `high`; the ends are None where the data allow none."""

    value: float
    low: float | None = None
    high: float | None = None

    @property
    def sign(self) -> int:
        """1 or -1 if the interval lies above or below zero, and otherwise 0."""
        if self.low is None or self.high is None:
            return 0
        return int(self.low > _RESOLUTION) - int(self.high < -_RESOLUTION)

    def clipped(self, lowest: float = 0, highest: float = 1) -> "Estimate":
        if self.low is None or self.high is None:
            return self
        return Estimate(self.value, max(lowest, self.low), min(highest, self.high))


def half_width(estimate: Estimate) -> float:
    """Half the length of its interval, which is infinite if it has none."""
    if estimate.low is None or estimate.high is None:
        return np.inf
    return (estimate.high - estimate.low) / 2


def t_interval(value: float, error: float, freedom: float, level: float = LEVEL) -> Estimate:
    if freedom <= 0:
        return Estimate(float(value))
    half = stdtrit(freedom, (1 + level) / 2) * error
    return Estimate(float(value), float(value - half), float(value + half))


def mean_interval(samples: np.ndarray, level: float = LEVEL) -> Estimate:
    count = len(samples)
    error = samples.std(ddof=1) / np.sqrt(count) if count > 1 else 0
    return t_interval(samples.mean(), error, count - 1, level)


def clear_leader(samples: np.ndarray) -> int | None:
    """The column of (units, candidates) whose mean is clearly above every other's, if there is one.

    It is picked for being largest, so its paired intervals are widened for the number of candidates. A single unit is
    the whole population, and needs only to have no tie.
    """
    leader = int(samples.mean(axis=0).argmax())
    leads = samples[:, [leader]] - np.delete(samples, leader, axis=1)
    level = corrected_level(samples.shape[1] - 1)
    tie = _RESOLUTION * np.abs(samples).max()
    for lead in leads.T:
        estimate = mean_interval(lead, level)
        if (estimate.value if estimate.low is None else estimate.low) <= tie:
            return None
    return leader


def bootstrap_interval(value: float, replicates: np.ndarray, count: int, level: float = LEVEL) -> Estimate:
    """The bootstrap's standard error on a t quantile. Its percentiles would be too narrow for few images."""
    error = replicates.std() * np.sqrt(count / max(1, count - 1))
    return t_interval(value, error, count - 1, level)


def difference_of_means(first: np.ndarray, second: np.ndarray, level: float = LEVEL) -> Estimate:
    """second - first, for two groups of seeds.

    Groups of one size pair up in order, which is valid whether or not the pairs share anything. Others get
    Welch's interval; a group of one is taken to vary as much as the other group.
    """
    if len(first) == len(second):
        return mean_interval(second - first, level)
    value, sizes = second.mean() - first.mean(), np.array([len(first), len(second)])
    if sizes.min() == 1:
        spread = max(first, second, key=len).std(ddof=1)
        return t_interval(value, spread * np.sqrt((1 / sizes).sum()), sizes.max() - 1, level)
    parts = np.array([first.var(ddof=1), second.var(ddof=1)]) / sizes
    freedom = parts.sum() ** 2 / (parts**2 / (sizes - 1)).sum() if parts.any() else 1
    return t_interval(value, np.sqrt(parts.sum()), freedom, level)


def crossed_error(draws: np.ndarray, n_images: int, level: float) -> tuple[float, float]:
    """The standard error of a mean over seeds and images, and its degrees of freedom.

    `draws` is (1 + resamples, seeds). What varies by chance between a seed and an image shows in the spread over seeds
    and in that over resamples, so it is taken out of the second. The degrees of freedom are Satterthwaite's. A few
    seeds that agree by chance would inflate those, so there they are the ones that give Banerjee's cautious interval.
    """
    n_seeds, moves = draws.shape[1], (draws[1:] - draws[1:].mean(axis=0)) * np.sqrt(n_images / max(1, n_images - 1))
    counted_twice = moves.var(axis=1, ddof=1).mean() / n_seeds
    parts = np.array([draws[0].var(ddof=1) / n_seeds, max(0, moves.mean(axis=1).var() - counted_twice)])
    freedoms = np.array([n_seeds - 1, max(1, n_images - 1)])
    error, quantile = np.sqrt(parts.sum()), (1 + level) / 2
    if not error:
        return error, n_seeds - 1
    if n_seeds >= _SATTERTHWAITE_SEEDS:
        return error, parts.sum() ** 2 / (parts**2 / freedoms).sum()
    return error, stdtridf(quantile, np.sqrt(parts @ stdtrit(freedoms, quantile) ** 2) / error)


def resampled_means(rows: np.ndarray, seed: int | tuple[int, ...]) -> np.ndarray:
    """The mean row, followed by that of each resample. One seed resamples equally many rows alike: in pairs."""
    flat = rows.reshape(len(rows), -1)
    means = [flat.mean(axis=0, keepdims=True), *(weights @ flat for weights in _weights(len(rows), seed))]
    return np.concatenate(means).reshape(-1, *rows.shape[1:])


def _weights(count: int, seed: int | tuple[int, ...]) -> Iterator[np.ndarray]:
    generator, batch = np.random.default_rng(np.array(seed) % 2**32), 100
    for _ in range(RESAMPLES // batch):
        picks = generator.integers(count, size=(batch, count)) + np.arange(batch)[:, None] * count
        yield np.bincount(picks.ravel(), minlength=batch * count).reshape(batch, count) / count


def level_text(level: float) -> str:
    return f"{100 * level:.4g}%"


def corrected_level(comparisons: int, level: float = LEVEL) -> float:
    """Bonferroni's level, at which that many intervals all hold with the confidence `level`."""
    return 1 - (1 - level) / max(1, comparisons)
