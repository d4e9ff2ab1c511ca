"""OOD scores of whole sets. Higher is more in-distribution."""

import numpy as np

from ..games.rewards import reward_values
from ..support.errors import InputError

_BLOCK = 1 << 24  # distances held at a time


def logit_scores(logits: np.ndarray, score: str) -> np.ndarray:
    """MSP comes as its log-odds, which rank alike but do not tie where probabilities round to 1."""
    if score != "msp":
        return reward_values(logits, score, 0)
    if logits.shape[1] == 1:
        return np.abs(logits[:, 0], dtype=np.float64)
    return reward_values(-np.sort(-logits, axis=1), "log-odds", 0)


def unit_rows(features: np.ndarray) -> np.ndarray:
    return features / (np.linalg.norm(features, axis=1, keepdims=True) + 1e-10)


class Neighbours:
    """Minus the squared distance to the k-th nearest row of the bank, all rows at unit length (Sun et al.)."""

    def __init__(self, bank: np.ndarray, k: int) -> None:
        if not 1 <= k <= len(bank):
            raise InputError(f"kNN's k must be from 1 to the {len(bank):,} training images, not {k}.", setting="k")
        self._bank, self._k = unit_rows(bank), k
        self._lengths = (self._bank**2).sum(axis=1)  # 1, except for a row of zeros

    def __call__(self, features: np.ndarray) -> np.ndarray:
        queries, scores = unit_rows(features), []
        for block in np.array_split(queries, -(-len(queries) * len(self._bank) // _BLOCK)):
            distances = -2 * block @ self._bank.T
            distances += self._lengths
            distances.partition(self._k - 1, axis=1)
            scores.append(-(distances[:, self._k - 1] + (block**2).sum(axis=1)))
        return np.concatenate(scores).astype(np.float64)


def knn_scores(features: np.ndarray, bank: np.ndarray, k: int) -> np.ndarray:
    return Neighbours(bank, k)(features)
