"""Find groups of similar images that have more errors than the rest, on one half of a set, and test them on the other.

Clusters of several sizes are the candidates. The first half alone shapes them, picks a few and ranks those. So for
each, the second half gives an error rate that the search has not inflated, and an exact test.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy
from scipy.stats import hypergeom

from ...reports.intervals import LEVEL

MOST_GROUPS = 5  # of a set

_CLUSTER_COUNTS = (8, 16, 32, 64)
_SMALLEST_CLUSTER = 6  # images of the first half, on average
_MOST_CLUSTERED = 2500  # images that shape the clusters; the others join the nearest
_DIMENSIONS = 64
_ITERATIONS = 12
_PROMISING = 0.05  # the p-value in the first half below which a candidate is tested
_LEAST_LEFT = 0.7  # of a cluster, once earlier candidates have taken their images


@dataclass(frozen=True, eq=False)
class Candidate:
    """A group that the first half put forward. All arrays are places in the set.

    Attributes:
        measured: Its members in the second half.
        rest: The other images of that half.
        confirmed: Whether the second half, too, has more errors in it than outside it.
    """

    members: np.ndarray
    measured: np.ndarray
    rest: np.ndarray
    confirmed: bool


def candidate_groups(vectors: np.ndarray, wrong: np.ndarray, seed: int = 0) -> list[Candidate]:
    """Return groups that share no image, the clearest first. `vectors` has a row of unit length for each image.

    If errors have nothing to do with the vectors, the chance that any group is confirmed is at most 5%.
    """
    generator = np.random.default_rng(seed % 2**32)
    first, second = _halves(vectors, generator)
    most_clusters = len(first) // _SMALLEST_CLUSTER
    if most_clusters < 2 or wrong[first].all() or not wrong[first].any():
        return []
    counts = sorted({min(count, most_clusters) for count in _CLUSTER_COUNTS})
    partitions = _partitions(vectors, first[:_MOST_CLUSTERED], counts, int(generator.integers(2**31)))
    return tested_groups(partitions, wrong, first, second)


def tested_groups(
    partitions: list[np.ndarray], wrong: np.ndarray, first: np.ndarray, second: np.ndarray
) -> list[Candidate]:
    """Pick among the cells of some partitions by the `first` images, and test those by the `second`."""
    groups = _promising_cells(partitions, wrong, first)
    sides = [(second[is_member[second]], second[~is_member[second]]) for is_member in groups]
    p_values = [_p_values(wrong[inner].sum(), len(inner), wrong[second]) for inner, _ in sides]
    verdicts = _holm(np.array(p_values))
    return [
        Candidate(np.flatnonzero(is_member), inner, outer, confirmed)
        for is_member, (inner, outer), confirmed in zip(groups, sides, verdicts.tolist(), strict=True)
    ]


def _halves(vectors: np.ndarray, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Split the images at random. Copies of an image count once, or it could confirm itself."""
    shuffled = generator.permutation(len(vectors))
    # Two projections tell rows apart far more cheaply than all their numbers do. The rounding is that of batches.
    projections = vectors @ generator.standard_normal((vectors.shape[1], 2)).astype(vectors.dtype)
    keys = np.round(projections[shuffled].astype(float), 4) @ (1, 1j)
    distinct = shuffled[np.sort(np.unique(keys, return_index=True)[1])]
    halves = generator.permutation(distinct)
    return halves[::2], halves[1::2]


def _partitions(vectors: np.ndarray, shaping: np.ndarray, counts: list[int], seed: int) -> list[np.ndarray]:
    """Return each image's cluster, for each number of clusters."""
    from sklearn.cluster import KMeans  # which is slow to import
    from sklearn.decomposition import PCA

    if min(len(shaping), vectors.shape[1]) > _DIMENSIONS:
        components = PCA(_DIMENSIONS, svd_solver="randomized", iterated_power=2, random_state=seed)
        vectors = components.fit(vectors[shaping]).transform(vectors)
    partitions = []
    for count in counts:
        clusters = KMeans(count, n_init=1, max_iter=_ITERATIONS, random_state=seed).fit(vectors[shaping])
        partitions.append(clusters.predict(vectors))
    return partitions


def _p_values(errors: np.ndarray | int, sizes: np.ndarray | int, wrong: np.ndarray) -> np.ndarray:
    """Return the chance of at least so many errors among so many images drawn at random: Fisher's one-sided test."""
    return hypergeom.sf(errors - 1, len(wrong), wrong.sum(), sizes)


def _excess(errors: np.ndarray, sizes: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """Return the log-likelihood gained by giving each cell a higher error rate than the rest.

    It ranks as the p-values do, but those underflow in a large set.
    """

    def log_likelihood(hits: np.ndarray, counts: np.ndarray) -> np.ndarray:
        shares = hits / np.maximum(counts, 1)
        return xlogy(hits, shares) + xlogy(counts - hits, 1 - shares)

    total = np.array(wrong.sum())
    count = np.array(len(wrong))
    gain = log_likelihood(errors, sizes) + log_likelihood(total - errors, count - sizes) - log_likelihood(total, count)
    return np.where(errors * count > total * sizes, gain, 0)


def _promising_cells(partitions: list[np.ndarray], wrong: np.ndarray, first: np.ndarray) -> list[np.ndarray]:
    """Take the cell with the clearest excess of errors again and again. Each is a mask over the whole set."""
    offsets = np.cumsum([0, *(partition.max() + 1 for partition in partitions)])
    cells = np.stack(partitions) + offsets[:-1, None]

    def cell_sizes(places: np.ndarray) -> np.ndarray:
        return np.bincount(cells[:, places].ravel(), minlength=offsets[-1])

    whole_sizes = cell_sizes(first)
    is_free = np.ones(len(wrong), bool)
    groups: list[np.ndarray] = []
    while len(groups) < MOST_GROUPS:
        free = first[is_free[first]]
        sizes = cell_sizes(free)
        errors = cell_sizes(free[wrong[free]])
        excess = _excess(errors, sizes, wrong[first]) * (sizes >= _LEAST_LEFT * whole_sizes)
        best = excess.argmax()
        if excess[best] <= 0 or _p_values(errors[best], sizes[best], wrong[first]) > _PROMISING:
            break
        groups.append(is_free & (cells == best).any(axis=0))
        is_free &= ~groups[-1]
    return groups


def _holm(p_values: np.ndarray) -> np.ndarray:
    """Return which tests succeed, with one chance of error for all of them together (Holm 1979)."""
    order = np.argsort(p_values)
    bounds = (1 - LEVEL) / np.arange(len(order), 0, -1)
    succeeds = np.empty(len(order), bool)
    succeeds[order] = np.logical_and.accumulate(p_values[order] <= bounds)
    return succeeds
