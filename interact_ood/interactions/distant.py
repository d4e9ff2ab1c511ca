"""The search among all pairs for those that are far stronger than a Gaussian process expects."""

from typing import Protocol

import numpy as np

from .statistics import standardised

_MOST_AT_ONCE = 8  # pairs that one search returns
_CANDIDATES = 128
_STANDS_OUT = 10  # is added to the squared score that the best of all pairs has by chance
_UNSEEN = 1e-6  # a pair is not seen apart from its players if they leave less than this share of its feature


class Precision(Protocol):
    """The inverse of a process's covariance at some coalitions. An array is one."""

    def diagonal(self) -> np.ndarray: ...

    def __matmul__(self, columns: np.ndarray, /) -> np.ndarray: ...


def _candidates(presence: np.ndarray, weights: np.ndarray, precision: Precision) -> np.ndarray:
    """Return the (candidates, 2) pairs that go best with the errors, by a score that is quick to take for all."""
    scores = (presence.T * weights @ presence) ** 2 / (presence.T**2 * precision.diagonal() @ presence**2)
    firsts, seconds = np.triu_indices(presence.shape[1], 1)
    best = np.argsort(-scores[firsts, seconds], kind="stable")[:_CANDIDATES]
    return np.column_stack([firsts[best], seconds[best]])


def _candidate_features(presence: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a row of features for each pair and then for each of their players, and where each pair's three are."""
    players, player_places = np.unique(pairs, return_inverse=True)
    products = presence[:, pairs[:, 0]] * presence[:, pairs[:, 1]]
    features = np.c_[products, presence[:, players]].T
    terms = np.c_[np.arange(len(pairs)), len(pairs) + player_places.reshape(pairs.shape)]
    return features, terms


def _beyond_players(evidence: np.ndarray, overlap: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the size and squared score of each pair when the effects of its two players are free.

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
    present: np.ndarray, keep: float, weights: np.ndarray, precision: Precision
) -> dict[tuple[int, int], float]:
    """Return the pairs that stand out from a process with this precision, with their squared sizes.

    `weights` is the precision times the values. A pair counts only for what its two players cannot explain. If they
    were never absent together, it looks exactly like two single effects, and would win as one term in place of two.
    """
    presence = standardised(present, keep)
    pairs = _candidates(presence, weights, precision)
    features, terms = _candidate_features(presence, pairs)
    evidence = features @ weights
    overlap = features @ (precision @ features.T)
    by_chance = 4 * np.log(presence.shape[1]) + _STANDS_OUT
    variances = {}
    # One at a time, since pairs that were absent together can stand in for one another.
    for _ in range(min(_MOST_AT_ONCE, len(pairs))):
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
