"""The formulas of scores, on arrays and in float64."""

import numpy as np
import torch

from ..games.rewards import reward_values
from .neighbours import Neighbours


def class_logits(logits: np.ndarray) -> np.ndarray:
    """A lone logit z becomes -z/2 and z/2, which give the same probabilities and favour neither class."""
    logits = logits.astype(np.float64)
    return np.hstack([-logits, logits]) / 2 if logits.shape[1] == 1 else logits


def logit_scores(logits: np.ndarray, score: str) -> np.ndarray:
    """Return a score that is higher for ID. MSP comes as its log-odds, which do not tie where it rounds to 1."""
    logits = class_logits(logits)
    if score == "msp":
        return reward_values(-np.sort(-logits, axis=1), "log-odds", 0)
    return reward_values(logits, score, 0)


def generalised_entropy(logits: np.ndarray, gamma: float, multi_label: bool) -> np.ndarray:
    """Return the mean over classes of (p (1 - p))^gamma. It is taken from logarithms, since 1 - p rounds to 0."""
    logits = class_logits(logits)
    if multi_label:
        return np.exp(-gamma * (np.logaddexp(0, logits) + np.logaddexp(0, -logits))).mean(axis=1)
    ranked = -np.sort(-logits, axis=1)
    log_p = ranked - logit_scores(ranked, "energy")[:, None]
    log_rest = np.empty_like(log_p)
    log_rest[:, 0] = reward_values(log_p[:, 1:], "energy", 0) if logits.shape[1] > 2 else log_p[:, 1]
    log_rest[:, 1:] = np.log1p(-np.exp(log_p[:, 1:]))
    return np.exp(gamma * (log_p + log_rest)).mean(axis=1)


def concept_matching(logits: np.ndarray, logit_scale: float) -> np.ndarray:
    """Return the largest softmax of a zero-shot model's cosines. Its logits are those, scaled and all shifted alike."""
    gaps = (logits - logits.max(axis=1, keepdims=True)) / logit_scale
    return 1 / np.exp(gaps).sum(axis=1)


def sharpened(features: np.ndarray, percentile: float, prune: bool) -> np.ndarray:
    """Multiply each row by exp(its sum / the sum of its part above the percentile). `prune` leaves only that part."""
    width = features.shape[1]
    n_low = min(round(width * percentile / 100), width - 1)
    low = np.argsort(features, axis=1, kind="stable")[:, :n_low]
    high_part = features.copy()
    np.put_along_axis(high_part, low, 0, axis=1)
    high_sums = high_part.sum(axis=1)
    ratios = np.divide(features.sum(axis=1), high_sums, out=np.zeros(len(features)), where=high_sums != 0)
    return (high_part if prune else features) * np.exp(ratios)[:, None]


def unit_rows(features: np.ndarray) -> np.ndarray:
    return features / (np.linalg.norm(features, axis=1, keepdims=True) + 1e-10)


def knn_scores(features: np.ndarray, bank: np.ndarray, k: int) -> np.ndarray:
    return Neighbours(bank, k)(torch.tensor(features))
