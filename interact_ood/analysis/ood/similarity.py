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


def as_shares(vectors: np.ndarray) -> np.ndarray:
    """Return each entry's part of the sum along the last axis: a view of profiles that leaves their size out."""
    totals = vectors.sum(axis=-1, keepdims=True)
    return vectors / np.where(totals > 0, totals, 1)


def similarities(
    inside: np.ndarray,
    sets: Mapping[str, np.ndarray],
    *,
    ceiling: bool,
    most_samples: int,
    view: Callable[[np.ndarray], np.ndarray] = np.asarray,
    seed: int = 0,
) -> dict[str, Statistic]:
    """Return the Jaccard similarity of the mean of `inside` to that of each set. Arrays are (images, seeds, entries).

    Args:
        ceiling: Hold every second ID image back, as a set that is like ID.
        most_samples: Noise in a mean lowers its similarity, so a larger set would look closer. All therefore go in
            disjoint samples of the smallest one's size, and this many of them are averaged.
        view: What is compared of a mean.
        seed: Of the bootstrap.
    """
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
        starts = range(0, len(rows) - size + 1, size)[:most_samples]
        by_sample = [jaccard(reference, resampled(rows[start : start + size])) for start in starts]
        by_set[name] = Statistic(np.mean(by_sample, axis=0), min(size, len(inside)), bounds=FRACTION)
    return by_set


def by_kind(by_set: Mapping[str, Statistic], kinds: Mapping[str, str]) -> dict[str, Statistic]:
    """Return the mean similarity of the near sets and that of the far ones, where there are any."""
    means = {}
    for kind in KINDS:
        of_kind = [similarity for name, similarity in by_set.items() if kinds.get(name) == kind]
        if of_kind:
            means[kind] = Statistic.average(of_kind)
    return means
