"""Estimates with confidence intervals."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtridf, stdtrit

LEVEL = 0.95
RESAMPLES = 2000
_RESAMPLES_AT_ONCE = 100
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
        """The side of zero on which the whole interval lies: 1, -1, or 0 for neither."""
        if self.low is None or self.high is None:
            return 0
        return int(self.low > _RESOLUTION) - int(self.high < -_RESOLUTION)

    def clipped(self, lowest: float = 0, highest: float = 1) -> "Estimate":
        """Return the estimate with its interval cut to the range that the value can have."""
        if self.low is None or self.high is None:
            return self
        return Estimate(self.value, max(lowest, self.low), min(highest, self.high))


def half_width(estimate: Estimate) -> float:
    """Return half the length of an estimate's interval, which is infinite if it has none."""
    if estimate.low is None or estimate.high is None:
        return np.inf
    return (estimate.high - estimate.low) / 2


def level_text(level: float) -> str:
    return f"{100 * level:.4g}%"


def corrected_level(comparisons: int, level: float = LEVEL) -> float:
    """Return Bonferroni's level, at which that many intervals all hold with the confidence `level`."""
    return 1 - (1 - level) / max(1, comparisons)


def t_interval(value: float, error: float, freedom: float, level: float = LEVEL) -> Estimate:
    """Return a value with Student's interval, from its standard error and degrees of freedom."""
    if freedom <= 0:
        return Estimate(float(value))
    margin = stdtrit(freedom, (1 + level) / 2) * error
    return Estimate(float(value), float(value - margin), float(value + margin))


def mean_interval(samples: np.ndarray, level: float = LEVEL) -> Estimate:
    """Return the mean of independent samples, with Student's interval."""
    count = len(samples)
    error = samples.std(ddof=1) / np.sqrt(count) if count > 1 else 0
    return t_interval(samples.mean(), error, count - 1, level)


def clear_leader(samples: np.ndarray) -> int | None:
    """Return the column of (units, candidates) whose mean is clearly above every other's, if there is one.

    It is picked for being largest, so its paired intervals are widened for the number of candidates. A single unit is
    the whole population, and needs only to have no tie.
    """
    leader = int(samples.mean(axis=0).argmax())
    leads = samples[:, [leader]] - np.delete(samples, leader, axis=1)
    level = corrected_level(samples.shape[1] - 1)
    tie = _RESOLUTION * np.abs(samples).max()
    for lead in leads.T:
        estimate = mean_interval(lead, level)
        least_lead = estimate.value if estimate.low is None else estimate.low
        if least_lead <= tie:
            return None
    return leader


def bootstrap_interval(value: float, replicates: np.ndarray, count: int, level: float = LEVEL) -> Estimate:
    """Return a value with Student's interval around it, from the standard error of `count` resampled images.

    The bootstrap's own percentiles would be too narrow for few images.
    """
    error = replicates.std() * np.sqrt(count / max(1, count - 1))
    return t_interval(value, error, count - 1, level)


def difference_of_means(first: np.ndarray, second: np.ndarray, level: float = LEVEL) -> Estimate:
    """Return the mean of `second` minus that of `first`, for two groups of seeds.

    Groups of one size pair up in order, which is valid whether or not the pairs share anything. Others get
    Welch's interval; a group of one is taken to vary as much as the other group.
    """
    if len(first) == len(second):
        return mean_interval(second - first, level)
    difference = second.mean() - first.mean()
    sizes = np.array([len(first), len(second)])
    if sizes.min() == 1:
        larger_group = max(first, second, key=len)
        error = larger_group.std(ddof=1) * np.sqrt((1 / sizes).sum())
        return t_interval(difference, error, sizes.max() - 1, level)
    variances = np.array([first.var(ddof=1), second.var(ddof=1)]) / sizes
    freedom = _satterthwaite_freedom(variances, sizes - 1) if variances.any() else 1
    return t_interval(difference, np.sqrt(variances.sum()), freedom, level)


def _satterthwaite_freedom(variances: np.ndarray, freedoms: np.ndarray) -> float:
    """Return the degrees of freedom of a sum of variances, from those of each."""
    return variances.sum() ** 2 / (variances**2 / freedoms).sum()


def crossed_error(draws: np.ndarray, n_images: int, level: float) -> tuple[float, float]:
    """Return the standard error of a mean over seeds and images, and its degrees of freedom.

    `draws` is (1 + resamples, seeds). What varies by chance between a seed and an image shows in the spread over seeds
    and in that over resamples, so it is taken out of the second. The degrees of freedom are Satterthwaite's. A few
    seeds that agree by chance would inflate those, so there they are the ones that give Banerjee's cautious interval.
    """
    n_seeds = draws.shape[1]
    observed = draws[0]
    resampled = draws[1:]
    deviations = (resampled - resampled.mean(axis=0)) * np.sqrt(n_images / max(1, n_images - 1))
    counted_twice = deviations.var(axis=1, ddof=1).mean() / n_seeds
    seed_variance = observed.var(ddof=1) / n_seeds
    image_variance = max(0, deviations.mean(axis=1).var() - counted_twice)

    variances = np.array([seed_variance, image_variance])
    freedoms = np.array([n_seeds - 1, max(1, n_images - 1)])
    error = np.sqrt(variances.sum())
    if not error:
        return error, n_seeds - 1
    if n_seeds >= _SATTERTHWAITE_SEEDS:
        return error, _satterthwaite_freedom(variances, freedoms)
    probability = (1 + level) / 2
    banerjee_margin = np.sqrt(variances @ stdtrit(freedoms, probability) ** 2)
    return error, stdtridf(probability, banerjee_margin / error)


def resampled_means(rows: np.ndarray, seed: int | tuple[int, ...]) -> np.ndarray:
    """Return the mean row, followed by that of each resample. One seed resamples equally many rows alike: in pairs."""
    flat = rows.reshape(len(rows), -1)
    means = [flat.mean(axis=0, keepdims=True)]
    for weights in _resampling_weights(len(rows), seed):
        means.append(weights @ flat)
    return np.concatenate(means).reshape(-1, *rows.shape[1:])


def _resampling_weights(count: int, seed: int | tuple[int, ...]) -> Iterator[np.ndarray]:
    """Yield batches of shape (resamples, count): the share that each row has in each resample."""
    generator = np.random.default_rng(np.array(seed) % 2**32)
    shape = (_RESAMPLES_AT_ONCE, count)
    offsets = np.arange(_RESAMPLES_AT_ONCE)[:, None] * count  # so that one bincount counts all resamples apart
    for _ in range(RESAMPLES // _RESAMPLES_AT_ONCE):
        picks = generator.integers(count, size=shape) + offsets
        yield np.bincount(picks.ravel(), minlength=picks.size).reshape(shape) / count
