"""The detectors of Du, Sun and Li on a model's features: two linear probes, and kNN."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ..detection.scores import knn_scores, unit_rows
from ..support.errors import InputError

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


SEEN, AUXILIARY, KNN = "same set", "outliers", "knn"


@dataclass(frozen=True)
class Features:
    """One model's features of every set."""

    labels: str  # "+" if it was trained with labels, "-" if without
    training: np.ndarray
    test: np.ndarray
    ood: dict[str, np.ndarray]
    outliers: np.ndarray | None


def probe_scores(features: Features, k: int, seed: int) -> dict[tuple[str, str], tuple[np.ndarray, np.ndarray]]:
    """The scores of ID and OOD test images, for each detector and OOD set."""
    scores, inside = {}, knn_scores(features.test, features.training, k)
    general = None if features.outliers is None else fit_probe(features.training, features.outliers, seed)
    for name, rows in features.ood.items():
        if len(rows) < 4:
            raise InputError(f"{name} has {len(rows)} images, too few to split 75 to 25.")
        seen, unseen = np.split(np.random.default_rng(seed).permutation(rows), [len(rows) * 3 // 4])
        own = fit_probe(features.training, seen, seed)
        scores[SEEN, name] = probe_logits(own, features.test), probe_logits(own, unseen)
        if general is not None:
            scores[AUXILIARY, name] = probe_logits(general, features.test), probe_logits(general, rows)
        scores[KNN, name] = inside, knn_scores(rows, features.training, k)
    return scores
