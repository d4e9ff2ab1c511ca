"""How alike two distributions of interactions are."""

import numpy as np


def jaccard(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The sum of minima over the sum of maxima along the last axis of non-negative arrays; 1 if both are zero."""
    shared, either = np.minimum(first, second).sum(axis=-1), np.maximum(first, second).sum(axis=-1)
    return np.divide(shared, either, out=np.ones_like(either, dtype=np.float64), where=either > 0)
