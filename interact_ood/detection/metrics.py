"""Detection metrics with 95% intervals. Higher scores are more in-distribution."""

import numpy as np
from scipy.special import expit, logit

from ..intervals import LEVEL, Estimate, t_interval


def _placements(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The fraction of the others that each score exceeds, ties counting half."""
    ranked = np.sort(others)
    return (np.searchsorted(ranked, scores, "left") + np.searchsorted(ranked, scores, "right")) / (2 * len(others))


def auroc(inside: np.ndarray, outside: np.ndarray) -> Estimate:
    """The chance that an ID image outscores an OOD one, with DeLong's interval on the logit scale."""
    sides = _placements(inside, outside), _placements(outside, inside)
    value, fewer = float(sides[0].mean()), min(len(inside), len(outside))
    if fewer < 2:
        return Estimate(value)
    if value in (0, 1):  # no variance to estimate; the exact bound for `fewer` independent pairs stands in
        reach = 1 - ((1 - LEVEL) / 2) ** (1 / fewer)
        return Estimate(value, value - reach, value + reach).clipped()
    error = np.sqrt(sum(side.var(ddof=1) / len(side) for side in sides)) / (value * (1 - value))
    wide = t_interval(logit(value), error, len(inside) + len(outside) - 2)
    return Estimate(value, float(expit(wide.low)), float(expit(wide.high)))
