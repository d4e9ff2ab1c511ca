"""How well one number about some methods predicts another."""

import numpy as np
from scipy.stats import norm, rankdata

from ...reports.intervals import LEVEL, Estimate

_FEWEST_FOR_INTERVAL = 5


def rank_correlation(first: np.ndarray, second: np.ndarray) -> Estimate:
    """Return Spearman's correlation, with the interval of Bonett and Wright."""
    if not (np.ptp(first) and np.ptp(second)):
        return Estimate(0.0)
    value = float(np.corrcoef(rankdata(first), rankdata(second))[0, 1])
    count = len(first)
    if count < _FEWEST_FOR_INTERVAL:
        return Estimate(value)
    # A perfect ranking of a few methods is no certainty: it counts as if one neighbouring pair were swapped.
    after_one_swap = 1 - 12 / (count * (count**2 - 1))
    centre = np.clip(value, -after_one_swap, after_one_swap)
    margin = norm.ppf((1 + LEVEL) / 2) * np.sqrt((1 + centre**2 / 2) / (count - 3))
    low, high = np.tanh(np.arctanh(centre) + np.array([-margin, margin]))
    return Estimate(value, min(value, float(low)), max(value, float(high)))
