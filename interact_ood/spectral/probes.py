"""The detectors of Du, Sun and Li on a model's features: two linear probes, and kNN."""

from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy.special import expit

from ..detection.scores import knn_scores, unit_rows
from ..support.errors import input_error
from .probe_names import AUXILIARY, KNN, SEEN

# The paper's SGD.
_EPOCHS = 50
_BATCH_SIZE = 512
_RATE = 5.0
_MOMENTUM = 0.9
_DECAY_EPOCH = 30
_DECAY = 0.2

ScorePair = tuple[np.ndarray, np.ndarray]  # the scores of ID images, and of OOD images


@dataclass(frozen=True)
class Features:
    """One model's features of every set."""

    labels: str  # "+" if it was trained with labels, "-" if without
    training: np.ndarray
    test: np.ndarray
    ood: dict[str, np.ndarray]
    outliers: np.ndarray | None


def _design_matrix(features: np.ndarray) -> np.ndarray:
    """Return unit features, with a column of ones for the bias."""
    return np.pad(unit_rows(features), ((0, 0), (0, 1)), constant_values=1)


def fit_probe(inside: np.ndarray, outside: np.ndarray, seed: int) -> np.ndarray:
    """Return the weights of a logistic regression that gives ID images 1. The classes are not balanced."""
    rows = _design_matrix(np.concatenate([inside, outside]))
    is_id = (np.arange(len(rows)) < len(inside)).astype(rows.dtype)
    weights = np.zeros_like(rows[0])
    velocity = np.zeros_like(rows[0])
    rng = np.random.default_rng(seed)
    n_batches = ceil(len(rows) / _BATCH_SIZE)
    for epoch in range(_EPOCHS):
        rate = _RATE * _DECAY if epoch >= _DECAY_EPOCH else _RATE
        for batch in np.array_split(rng.permutation(len(rows)), n_batches):
            features = rows[batch]
            gradient = (expit(features @ weights) - is_id[batch]) @ features / len(batch)
            velocity = _MOMENTUM * velocity + gradient
            weights -= rate * velocity
    return weights


def probe_logits(weights: np.ndarray, features: np.ndarray) -> np.ndarray:
    return (_design_matrix(features) @ weights).astype(np.float64)


def probe_scores(features: Features, k: int, seed: int) -> dict[tuple[str, str], ScorePair]:
    """Return the scores of ID and OOD test images, for each detector and OOD set."""
    id_knn = knn_scores(features.test, features.training, k)
    auxiliary = None if features.outliers is None else fit_probe(features.training, features.outliers, seed)
    scores = {}
    for name, rows in features.ood.items():
        if len(rows) < 4:
            problem = f"{name} has {len(rows)} images, too few to fit a probe on 75% and test it on the rest."
            raise input_error(problem, "Use a set, and a {limit}, of at least 4 images.")
        shuffled = np.random.default_rng(seed).permutation(rows)
        seen, unseen = np.split(shuffled, [len(rows) * 3 // 4])
        probe = fit_probe(features.training, seen, seed)
        scores[SEEN, name] = (probe_logits(probe, features.test), probe_logits(probe, unseen))
        if auxiliary is not None:
            scores[AUXILIARY, name] = (probe_logits(auxiliary, features.test), probe_logits(auxiliary, rows))
        scores[KNN, name] = (id_knn, knn_scores(rows, features.training, k))
    return scores
