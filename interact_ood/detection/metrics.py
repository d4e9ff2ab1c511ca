"""Detection metrics with 95% intervals. Higher scores are more in-distribution."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit, ndtri

from ..reports.intervals import LEVEL, Estimate, t_interval
from . import FPR95_CONVENTIONS

_RESAMPLES = 500


def placements(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the fraction of the others that each score exceeds, ties counting half."""
    ranked = np.sort(others)
    n_below = np.searchsorted(ranked, scores, "left")
    n_not_above = np.searchsorted(ranked, scores, "right")
    return (n_below + n_not_above) / (2 * len(others))


def _variance_of_mean(values: np.ndarray) -> float:
    return values.var(ddof=1) / len(values)


def certain_bound(value: float, count: int) -> Estimate:
    """Return the exact interval for `count` trials that all agree, since a value of 0 or 1 shows no variance."""
    reach = 1 - ((1 - LEVEL) / 2) ** (1 / count)
    return Estimate(value, value - reach, value + reach).clipped()


def auroc(inside: np.ndarray, outside: np.ndarray) -> Estimate:
    """Return the chance that an ID image outscores an OOD one, with DeLong's interval on the logit scale."""
    of_inside = placements(inside, outside)
    of_outside = placements(outside, inside)
    value = float(of_inside.mean())
    smaller_size = min(len(inside), len(outside))
    if smaller_size < 2:
        return Estimate(value)
    if value in (0, 1):
        return certain_bound(value, smaller_size)
    error = np.sqrt(_variance_of_mean(of_inside) + _variance_of_mean(of_outside))
    of_logit = t_interval(logit(value), error / (value * (1 - value)), len(inside) + len(outside) - 2)
    return Estimate(value, float(expit(of_logit.low)), float(expit(of_logit.high)))


def auroc_gain(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> Estimate:
    """Return how far one detector's mean AUROC lies above another's on the same images, with DeLong's paired interval.

    Each detector is given as its scores of the ID set, followed by those of each OOD set.
    """
    inside_gains = []
    outside_gains = []
    for first_outside, second_outside in zip(first[1:], second[1:], strict=True):
        inside_gains.append(placements(first[0], first_outside) - placements(second[0], second_outside))
        outside_gains.append(placements(first_outside, first[0]) - placements(second_outside, second[0]))
    gains = np.mean(inside_gains, axis=0)
    smallest_size = min(map(len, first))
    if smallest_size < 2:
        return Estimate(float(gains.mean()))
    variance = _variance_of_mean(gains) + sum(map(_variance_of_mean, outside_gains)) / len(outside_gains) ** 2
    return t_interval(float(gains.mean()), np.sqrt(variance), smallest_size - 1)


def proportion(hits: int, count: int) -> Estimate:
    """Return the share of hits, with Wilson's interval."""
    z = float(ndtri((1 + LEVEL) / 2))
    centre = hits + z**2 / 2
    reach = z * np.sqrt(hits * (count - hits) / count + z**2 / 4)
    total = count + z**2
    return Estimate(hits / count, float((centre - reach) / total), float((centre + reach) / total)).clipped()


class Ranking:
    """Two sets of scores, sorted once, so that every resample of them costs only a count."""

    def __init__(self, inside: np.ndarray, outside: np.ndarray) -> None:
        levels, ranks = np.unique(-np.concatenate([inside, outside]), return_inverse=True)
        self._n_levels = len(levels)
        self._inside_ranks = ranks[: len(inside)]
        self._outside_ranks = ranks[len(inside) :]

    def counts(self, inside: np.ndarray | None = None, outside: np.ndarray | None = None) -> list[np.ndarray]:
        """Count the ID and the OOD images at each distinct score, highest first. The arguments weight the images."""
        return [
            np.bincount(self._inside_ranks, inside, self._n_levels),
            np.bincount(self._outside_ranks, outside, self._n_levels),
        ]


def _average_precision(positives: np.ndarray, negatives: np.ndarray) -> float:
    true_positives = positives.cumsum()
    accepted = np.maximum(1, true_positives + negatives.cumsum())
    return float((positives * true_positives / accepted).sum() / true_positives[-1])


def _fpr95(positives: np.ndarray, negatives: np.ndarray) -> float:
    """Return the share of the negatives accepted at the first threshold that accepts 95% of the positives."""
    threshold = np.argmax(20 * positives.cumsum() >= 19 * positives.sum())
    return float(negatives[: threshold + 1].sum() / negatives.sum())


def threshold_at_95(inside: np.ndarray) -> float:
    """Return the highest score that at least 95% of the ID scores reach, as in FPR95."""
    return float(np.sort(inside)[len(inside) // 20])


def detection_metrics(counts: list[np.ndarray], positive: str) -> dict[str, float]:
    """Compute all metrics from the counts of a `Ranking`. FPR95 accepts 95% of the `positive` side, "id" or "ood"."""
    inside, outside = counts
    ood_first = (outside[::-1], inside[::-1])
    inside_above = inside.cumsum() - inside / 2
    return {
        "auroc": float((outside * inside_above).sum() / (inside.sum() * outside.sum())),
        "aupr_in": _average_precision(inside, outside),
        "aupr_out": _average_precision(*ood_first),
        "fpr95": _fpr95(inside, outside) if positive == "id" else _fpr95(*ood_first),
    }


def _resample_weights(generator: np.random.Generator, size: int) -> np.ndarray:
    return np.bincount(generator.integers(size, size=size), minlength=size)


def resampled_metrics(
    inside: np.ndarray, outside: np.ndarray, positive: str, stream: int, resamples: int = _RESAMPLES
) -> dict[str, np.ndarray]:
    """Return each metric on the images, followed by its value on each resample.

    All OOD sets see the same resamples of the ID images. Each has its own `stream` of random numbers for its own.
    """
    ranking = Ranking(inside, outside)
    for_inside = np.random.default_rng(0)
    for_outside = np.random.default_rng(1 + stream)
    rows = [detection_metrics(ranking.counts(), positive)]
    for _ in range(resamples):
        inside_weights = _resample_weights(for_inside, len(inside))
        outside_weights = _resample_weights(for_outside, len(outside))
        rows.append(detection_metrics(ranking.counts(inside_weights, outside_weights), positive))
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def percentile_interval(draws: np.ndarray, fewer: int, bounded: bool = True) -> Estimate:
    """Return the first of the `draws`, with an interval from the others.

    `fewer` is the size of the smallest set. A `bounded` metric lies from 0 to 1.
    """
    value = float(draws[0])
    if fewer < 2:
        return Estimate(value)
    if bounded and value in (0, 1):
        return certain_bound(value, fewer)
    low, high = np.quantile(draws[1:], [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return Estimate(value, min(value, float(low)), max(value, float(high)))


def fpr95_note(positive: str) -> str:
    return f"FPR95 is {FPR95_CONVENTIONS[positive]}. Papers use both conventions, and their numbers differ."
