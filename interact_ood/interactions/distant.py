"""The search among all pairs for those that are far stronger than a Gaussian process expects."""

import numpy as np

from .sampling import standardised

_FOUND_AT_ONCE = 8
_CANDIDATES = 128
_STANDS_OUT = 10  # is added to the squared score that the best of all pairs has by chance
_UNSEEN = 1e-6  # a pair is not seen apart from its players if they leave less than this share of its feature


def _candidates(rows: np.ndarray, weights: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """(candidates, 2): the pairs that go best with the errors, by a score that is quick to take for all of them."""
    scores = (rows.T * weights @ rows) ** 2 / (rows.T**2 * precision.diagonal() @ rows**2)
    pairs = np.transpose(np.triu_indices(rows.shape[1], 1))
    return pairs[np.argsort(-scores[tuple(pairs.T)], kind="stable")[:_CANDIDATES]]


def _beyond_players(evidence: np.ndarray, overlap: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The size and squared score of each pair when the effects of its two players are free.

    Each row of `terms` has the places of a pair and of its players among the features.
    """
    pair = terms[:, 0]
    players = terms[:, 1:]
    shared = overlap[pair[:, None], players]
    among_players = overlap[players[:, :, None], players[:, None, :]]
    imitation = np.einsum("cij,cj->ci", np.linalg.pinv(among_players, 1e-10, hermitian=True), shared)
    own_evidence = evidence[pair] - (imitation * evidence[players]).sum(axis=1)
    certainty = overlap[pair, pair] - (imitation * shared).sum(axis=1)
    seen = certainty > _UNSEEN * np.abs(overlap[pair, pair])
    sizes = np.divide(own_evidence, certainty, out=np.zeros(len(pair)), where=seen)
    return sizes, sizes * own_evidence


def outstanding_pairs(
    present: np.ndarray, keep: float, values: np.ndarray, precision: np.ndarray
) -> dict[tuple[int, int], float]:
    """The pairs that stand out from a process with this precision, with their squared sizes.

    A pair counts only for what its two players cannot explain. If they were never absent together, it looks exactly
    like two single effects, and would otherwise win by being one term in place of two.
    """
    rows = standardised(present, keep)
    weights = precision @ values
    pairs = _candidates(rows, weights, precision)
    players, places = np.unique(pairs, return_inverse=True)
    terms = np.c_[np.arange(len(pairs)), len(pairs) + places.reshape(pairs.shape)]
    features = np.c_[rows[:, pairs[:, 0]] * rows[:, pairs[:, 1]], rows[:, players]].T
    evidence = features @ weights
    overlap = features @ precision @ features.T
    by_chance = 4 * np.log(rows.shape[1]) + _STANDS_OUT
    variances = {}
    # One at a time, since pairs that were absent together can stand in for one another.
    for _ in range(min(_FOUND_AT_ONCE, len(pairs))):
        sizes, scores = _beyond_players(evidence, overlap, terms)
        best = int(scores.argmax())
        if scores[best] < by_chance:
            break
        variance = sizes[best] ** 2
        variances[tuple(pairs[best].tolist())] = variance
        for term in terms[best]:
            explained = overlap[term] / (overlap[term, term] + 1 / variance)
            evidence = evidence - explained * evidence[term]
            overlap = overlap - np.outer(explained, overlap[term])
    return variances
