"""Ranking the pairs of players."""

import numpy as np

Pair = tuple[int, int]


def largest_pairs(sizes: np.ndarray, count: int) -> list[Pair]:
    """Return the pairs whose entries in a symmetric (n, n) array are furthest from zero."""
    first, second = np.triu_indices(len(sizes), 1)
    ranked = np.argsort(-np.abs(sizes[first, second]), kind="stable")[:count]
    return list(zip(first[ranked].tolist(), second[ranked].tolist(), strict=True))
