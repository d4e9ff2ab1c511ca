"""The linear ID-versus-OOD probe of Du, Sun and Li."""

import numpy as np
from scipy.special import expit

from .scores import unit_rows

_EPOCHS, _BATCH, _RATE, _MOMENTUM = 50, 512, 5.0, 0.9
_DECAY_AFTER, _DECAY = 30, 0.2


def _design(features: np.ndarray) -> np.ndarray:
    return np.pad(unit_rows(features), ((0, 0), (0, 1)), constant_values=1)


def fit_probe(inside: np.ndarray, outside: np.ndarray, seed: int) -> np.ndarray:
    """One logit with a bias, ID being 1, by the paper's SGD on unit features. The classes are not balanced."""
    rows = _design(np.concatenate([inside, outside]))
    is_inside = (np.arange(len(rows)) < len(inside)).astype(rows.dtype)
    weights, velocity, rng = np.zeros_like(rows[0]), np.zeros_like(rows[0]), np.random.default_rng(seed)
    for epoch in range(_EPOCHS):
        for batch in np.array_split(rng.permutation(len(rows)), -(-len(rows) // _BATCH)):
            features = rows[batch]
            velocity = _MOMENTUM * velocity + (expit(features @ weights) - is_inside[batch]) @ features / len(batch)
            weights -= _RATE * (_DECAY if epoch >= _DECAY_AFTER else 1) * velocity
    return weights


def probe_logits(weights: np.ndarray, features: np.ndarray) -> np.ndarray:
    return (_design(features) @ weights).astype(np.float64)
