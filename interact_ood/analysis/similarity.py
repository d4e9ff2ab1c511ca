"""How much the mean interactions of OOD sets resemble those of the ID images."""

from collections.abc import Callable, Mapping
from itertools import count

import numpy as np

from ..interactions import jaccard
from ..reports.intervals import resampled_means
from .verdicts import FRACTION, Statistic

INSIDE, CEILING = "ID", "other ID"


def as_shares(vectors: np.ndarray) -> np.ndarray:
    """Each entry's part of the sum along the last axis: a view of profiles that leaves their size out."""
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
    """The Jaccard similarity of the mean of `inside` to that of each set. Arrays are (images, seeds, entries).

    Args:
        ceiling: Hold every second ID image back, as a set that is like ID.
        most_samples: Noise in a mean lowers its similarity, so a larger set would look closer. All therefore go in
            disjoint samples of the smallest one's size, and this many of them are averaged.
        view: What is compared of a mean.
    """
    if ceiling and len(inside) > 1:
        inside, sets = inside[0::2], {CEILING: inside[1::2], **sets}
    size, streams = min(map(len, sets.values())), count()

    def profile(rows: np.ndarray) -> np.ndarray:
        return view(resampled_means(rows, (seed, next(streams))))

    reference, found = profile(inside), {}
    for name, rows in sets.items():
        starts = range(0, len(rows) - size + 1, size)[:most_samples]
        draws = np.mean([jaccard(reference, profile(rows[at : at + size])) for at in starts], axis=0)
        found[name] = Statistic(draws, min(size, len(inside)), bounds=FRACTION)
    return found


def by_kind(found: Mapping[str, Statistic], kinds: Mapping[str, str]) -> dict[str, Statistic]:
    """The mean over the near sets and over the far ones, where there are any."""
    groups = {kind: [one for name, one in found.items() if kinds.get(name) == kind] for kind in ("near", "far")}
    return {
        kind: Statistic(np.mean([one.draws for one in group], axis=0), group[0].n_images, bounds=FRACTION)
        for kind, group in groups.items()
        if group
    }
