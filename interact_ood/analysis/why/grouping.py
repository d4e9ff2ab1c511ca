"""Find groups of similar images that have more errors than the rest, on one half of a set, and test them on the other.

A group is the images nearest to a centre. Centres start as those of k-means, and move towards the errors near them.
Each takes as many images as set it apart most clearly, as in Kulldorff's scan statistic (1997). The first half alone
decides all that. So the second half gives error rates that the search has not inflated, and an exact test.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy
from scipy.stats import hypergeom

from ...reports.intervals import LEVEL

MOST_GROUPS = 5  # of a set
FEWEST_IMAGES = 30  # of a set in which groups are sought

_CENTRES = 96
_IMAGES_PER_CENTRE = 6  # at least
_MOST_CLUSTERED = 2000  # images that place the first centres
_MOST_SEARCHED = 10_000  # images that move them
_MOVES = 4
_SMALLEST = 5  # searched images in a group
_LARGEST_SHARE = 0.05  # of a set: more are seldom of one kind
_LARGEST_IN_SMALL_SET = 50  # searched images, or a third of them
_LEAST_EXCESS = 3  # log-likelihood, below which a group is not worth a test
_LEAST_LEFT = 0.7  # of the images around a centre, once earlier groups have taken theirs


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
    if 2 * len(first) < FEWEST_IMAGES or wrong[first].all() or not wrong[first].any():
        return []
    centres = _centres(vectors[first], wrong[first], int(generator.integers(2**31)))
    return tested_groups(_clearest_groups(centres, vectors, wrong, first), wrong, second)


def tested_groups(groups: list[np.ndarray], wrong: np.ndarray, second: np.ndarray) -> list[Candidate]:
    """Test groups (boolean arrays over the set) on the `second` images, by Fisher's one-sided test and Holm's rule."""
    sides = [(second[is_member[second]], second[~is_member[second]]) for is_member in groups]
    p_values = [excess_p_value(wrong[inner], wrong[second]) for inner, _ in sides]
    verdicts = _holm(np.array(p_values))
    return [
        Candidate(np.flatnonzero(is_member), inner, outer, confirmed)
        for is_member, (inner, outer), confirmed in zip(groups, sides, verdicts.tolist(), strict=True)
    ]


def excess_p_value(in_part: np.ndarray, in_whole: np.ndarray) -> float:
    """Return the chance that a random part of that size has at least as many errors."""
    return float(hypergeom.sf(in_part.sum() - 1, len(in_whole), in_whole.sum(), len(in_part)))


def excess(errors: np.ndarray, sizes: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """Return the log-likelihood gained by giving groups of these sizes a higher error rate than the rest."""

    def log_likelihood(hits: np.ndarray, counts: np.ndarray) -> np.ndarray:
        shares = hits / np.maximum(counts, 1)
        return xlogy(hits, shares) + xlogy(counts - hits, 1 - shares)

    total = np.array(wrong.sum())
    count = np.array(len(wrong))
    gain = log_likelihood(errors, sizes) + log_likelihood(total - errors, count - sizes) - log_likelihood(total, count)
    return np.where(errors * count > total * sizes, gain, 0)


def _halves(vectors: np.ndarray, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Split the images at random. Copies of an image count once, or it could confirm itself."""
    shuffled = generator.permutation(len(vectors))
    # Two projections tell rows apart far more cheaply than all their numbers do. The rounding is that of batches.
    projections = vectors @ generator.standard_normal((vectors.shape[1], 2)).astype(vectors.dtype)
    keys = np.round(projections[shuffled].astype(float), 4) @ (1, 1j)
    distinct = generator.permutation(shuffled[np.unique(keys, return_index=True)[1]])
    n_first = min(len(distinct) // 2, _MOST_SEARCHED)
    return distinct[:n_first], distinct[n_first:]


def _nearest_first(centres: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return for each centre the rows of as many vectors as a group may have, from the nearest on."""
    count = max(int(_LARGEST_SHARE * len(vectors)), min(_LARGEST_IN_SMALL_SET, len(vectors) // 3))
    distances = -centres @ vectors.T
    nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
    return np.take_along_axis(nearest, np.take_along_axis(distances, nearest, axis=1).argsort(axis=1), axis=1)


def _excess_by_size(nearest: np.ndarray, wrong: np.ndarray, is_free: np.ndarray) -> np.ndarray:
    """Return the excess of the free images among each centre's nearest one, two, three and so on."""
    sizes = is_free[nearest].cumsum(axis=1)
    errors = (is_free & wrong)[nearest].cumsum(axis=1)
    is_allowed = (sizes >= _SMALLEST) & (sizes >= _LEAST_LEFT * np.arange(1, nearest.shape[1] + 1))
    return excess(errors, sizes, wrong) * is_allowed


def _centres(vectors: np.ndarray, wrong: np.ndarray, seed: int) -> np.ndarray:
    """Return each centre of k-means at the best of the places to which it has moved."""
    from sklearn.cluster import KMeans  # which is slow to import

    count = min(_CENTRES, len(vectors) // _IMAGES_PER_CENTRE)
    clusters = KMeans(count, n_init=1, max_iter=10, random_state=seed)
    centres = clusters.fit(vectors[:_MOST_CLUSTERED]).cluster_centers_
    best_centres = centres.copy()
    best_excess = np.zeros(count)
    for _ in range(1 + _MOVES):
        nearest = _nearest_first(centres, vectors)
        by_size = _excess_by_size(nearest, wrong, np.ones(len(wrong), bool))
        is_better = by_size.max(axis=1) > best_excess
        best_centres[is_better] = centres[is_better]
        best_excess[is_better] = by_size.max(axis=1)[is_better]
        for place in np.flatnonzero(by_size.any(axis=1)):
            # A centre stays a mean of images. One that was pushed away from the others would gather unlike extremes.
            members = nearest[place, : by_size[place].argmax() + 1]
            centres[place] = vectors[members[wrong[members]]].mean(axis=0)
    return best_centres


def _clearest_groups(
    centres: np.ndarray, vectors: np.ndarray, wrong: np.ndarray, first: np.ndarray
) -> list[np.ndarray]:
    """Take the group with the clearest excess of errors again and again. Each is a boolean array over the set."""
    nearest = _nearest_first(centres, vectors[first])
    is_free = np.ones(len(wrong), bool)
    groups: list[np.ndarray] = []
    while len(groups) < MOST_GROUPS:
        by_size = _excess_by_size(nearest, wrong[first], is_free[first])
        if by_size.max() < _LEAST_EXCESS:
            break
        centre, last = np.unravel_index(by_size.argmax(), by_size.shape)
        similarities = vectors @ centres[centre]
        groups.append(is_free & (similarities >= similarities[first[nearest[centre, : last + 1]]].min()))
        is_free &= ~groups[-1]
    return groups


def _holm(p_values: np.ndarray) -> np.ndarray:
    """Return which tests succeed, with one chance of error for all of them together (Holm 1979)."""
    order = np.argsort(p_values)
    bounds = (1 - LEVEL) / np.arange(len(order), 0, -1)
    succeeds = np.empty(len(order), bool)
    succeeds[order] = np.logical_and.accumulate(p_values[order] <= bounds)
    return succeeds
