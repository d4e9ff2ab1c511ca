"""How much the mean interactions of OOD sets resemble those of the ID images."""

from collections.abc import Callable, Mapping
from itertools import count

import numpy as np

from ...interactions import jaccard
from ...reports.intervals import resampled_means
from ..statistics.statistic import FRACTION, Statistic

INSIDE = "ID"
CEILING = "other ID"
KINDS = ("near", "far")

_MOST_SAMPLES = 20


def as_shares(vectors: np.ndarray) -> np.ndarray:
    """Return each entry's part of the sum along the last axis: a view of profiles that leaves their size out."""
    totals = vectors.sum(axis=-1, keepdims=True)
    return vectors / np.where(totals > 0, totals, 1)


def similarities(
    inside: np.ndarray,
    sets: Mapping[str, np.ndarray],
    *,
    ceiling: bool,
    view: Callable[[np.ndarray], np.ndarray] = np.asarray,
    seed: int = 0,
) -> dict[str, Statistic]:
    """Return the Jaccard similarity of the mean of `inside` to that of each set. Arrays are (images, seeds, entries).

    Noise in a mean lowers its similarity, so a larger set would look closer. All therefore go in disjoint samples of
    the smallest one's size, whose similarities are averaged.

    Args:
        ceiling: Hold half of the ID images back, as a set that is like ID.
        view: What is compared of a mean.
        seed: Of the bootstrap.
    """
    inside = _shuffled(inside)
    sets = {name: _shuffled(rows) for name, rows in sets.items()}
    if ceiling and len(inside) > 1:
        sets = {CEILING: inside[1::2], **sets}
        inside = inside[0::2]
    size = min(map(len, sets.values()))
    streams = count()  # each sample has its own resamples, since its images pair with no other's

    def resampled(rows: np.ndarray) -> np.ndarray:
        return view(resampled_means(rows, (seed, next(streams))))

    reference = resampled(inside)
    by_set = {}
    for name, rows in sets.items():
        starts = range(0, len(rows) - size + 1, size)[:_MOST_SAMPLES]
        by_sample = [jaccard(reference, resampled(rows[start : start + size])) for start in starts]
        by_set[name] = Statistic(np.mean(by_sample, axis=0), min(size, len(inside)), bounds=FRACTION)
    return by_set


def _shuffled(rows: np.ndarray) -> np.ndarray:
    """Return images in a fixed random order. A run's own order follows the classes, and so would its samples."""
    return rows[np.random.RandomState(0).permutation(len(rows))]


def set_label(kind: str, name: str) -> str:
    return f"{kind}: {name}"


def kind_of(label: str) -> str:
    return label.partition(":")[0]


def by_kind(by_set: Mapping[str, Statistic]) -> dict[str, Statistic]:
    """Return the mean similarity of the near sets and that of the far ones, where there are any."""
    means = {}
    for kind in KINDS:
        of_kind = [similarity for label, similarity in by_set.items() if kind_of(label) == kind]
        if of_kind:
            means[kind] = Statistic.average(of_kind)
    return means
