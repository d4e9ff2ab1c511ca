"""Detection metrics with 95% intervals. Higher scores are more in-distribution."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit, ndtri

from ..reports.intervals import LEVEL, Estimate, t_interval
from . import FPR95_CONVENTIONS


def _placements(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The fraction of the others that each score exceeds, ties counting half."""
    ranked = np.sort(others)
    return (np.searchsorted(ranked, scores, "left") + np.searchsorted(ranked, scores, "right")) / (2 * len(others))


def certain_bound(value: float, count: int) -> Estimate:
    """For a value of 0 or 1, which shows no variance: the exact interval for `count` trials that all agree."""
    reach = 1 - ((1 - LEVEL) / 2) ** (1 / count)
    return Estimate(value, value - reach, value + reach).clipped()


def auroc(inside: np.ndarray, outside: np.ndarray) -> Estimate:
    """The chance that an ID image outscores an OOD one, with DeLong's interval on the logit scale."""
    sides = _placements(inside, outside), _placements(outside, inside)
    value, fewer = float(sides[0].mean()), min(len(inside), len(outside))
    if fewer < 2:
        return Estimate(value)
    if value in (0, 1):
        return certain_bound(value, fewer)
    error = np.sqrt(sum(side.var(ddof=1) / len(side) for side in sides)) / (value * (1 - value))
    wide = t_interval(logit(value), error, len(inside) + len(outside) - 2)
    return Estimate(value, float(expit(wide.low)), float(expit(wide.high)))


def auroc_gain(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> Estimate:
    """How far one detector's mean AUROC lies above another's on the same images, with DeLong's paired interval.

    Each has its scores of the ID set, followed by those of each OOD set.
    """
    pairs = list(zip(first[1:], second[1:], strict=True))
    of_inside = np.mean([_placements(first[0], own) - _placements(second[0], other) for own, other in pairs], axis=0)
    of_outside = [_placements(own, first[0]) - _placements(other, second[0]) for own, other in pairs]
    fewest = min(map(len, first))
    if fewest < 2:
        return Estimate(float(of_inside.mean()))
    variance = of_inside.var(ddof=1) / len(of_inside)
    variance += sum(side.var(ddof=1) / len(side) for side in of_outside) / len(of_outside) ** 2
    return t_interval(float(of_inside.mean()), np.sqrt(variance), fewest - 1)


def proportion(hits: int, count: int) -> Estimate:
    """With Wilson's interval."""
    z = float(ndtri((1 + LEVEL) / 2))
    centre, half = hits + z**2 / 2, z * np.sqrt(hits * (count - hits) / count + z**2 / 4)
    return Estimate(
        hits / count, float((centre - half) / (count + z**2)), float((centre + half) / (count + z**2))
    ).clipped()


class Ranking:
    """Two sets of scores, sorted once, so that every resample of them costs only a count."""

    def __init__(self, inside: np.ndarray, outside: np.ndarray) -> None:
        levels, ranks = np.unique(-np.concatenate([inside, outside]), return_inverse=True)
        self._size, self._ranks = len(levels), np.split(ranks, [len(inside)])

    def counts(self, inside: np.ndarray | None = None, outside: np.ndarray | None = None) -> list[np.ndarray]:
        """How many ID and OOD images have each distinct score, highest first, when they count with these weights."""
        return [
            np.bincount(ranks, weights, self._size)
            for ranks, weights in zip(self._ranks, (inside, outside), strict=True)
        ]


def _average_precision(positives: np.ndarray, negatives: np.ndarray) -> float:
    found = positives.cumsum()
    return float((positives * found / np.maximum(1, found + negatives.cumsum())).sum() / found[-1])


def _fpr95(positives: np.ndarray, negatives: np.ndarray) -> float:
    """At the first threshold that accepts 95% of the positives."""
    threshold = np.argmax(20 * positives.cumsum() >= 19 * positives.sum())
    return float(negatives[: threshold + 1].sum() / negatives.sum())


def detection_metrics(counts: list[np.ndarray], positive: str) -> dict[str, float]:
    """From the counts of a `Ranking`. `positive`, "id" or "ood", is the class of which FPR95 accepts 95%."""
    inside, outside = counts
    as_ood = outside[::-1], inside[::-1]
    return {
        "auroc": float((outside * (inside.cumsum() - inside / 2)).sum() / (inside.sum() * outside.sum())),
        "aupr_in": _average_precision(inside, outside),
        "aupr_out": _average_precision(*as_ood),
        "fpr95": _fpr95(inside, outside) if positive == "id" else _fpr95(*as_ood),
    }


_RESAMPLES = 500


def resampled_metrics(
    inside: np.ndarray, outside: np.ndarray, positive: str, stream: int, resamples: int = _RESAMPLES
) -> dict[str, np.ndarray]:
    """Each metric on the images, then on each resample. All sets see the same resamples of the ID images."""
    ranking, generators = Ranking(inside, outside), [np.random.default_rng(seed) for seed in (0, 1 + stream)]
    rows = [detection_metrics(ranking.counts(), positive)]
    for _ in range(resamples):
        sizes = len(inside), len(outside)
        weights = (
            np.bincount(rng.integers(size, size=size), minlength=size)
            for rng, size in zip(generators, sizes, strict=True)
        )
        rows.append(detection_metrics(ranking.counts(*weights), positive))
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def percentile_interval(draws: np.ndarray, fewer: int, bounded: bool = True) -> Estimate:
    value = float(draws[0])
    if fewer < 2:
        return Estimate(value)
    low, high = np.quantile(draws[1:], [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    if bounded and value in (0, 1):
        return certain_bound(value, fewer)
    return Estimate(value, min(value, float(low)), max(value, float(high)))


def fpr95_note(positive: str) -> str:
    return f"FPR95 is {FPR95_CONVENTIONS[positive]}. Papers use both conventions, and their numbers differ."
