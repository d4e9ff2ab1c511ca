"""Statistics that the estimators of sampled games share."""

import numpy as np


def standardised(present: np.ndarray, keep: float) -> np.ndarray:
    """Return presence with mean 0 and variance 1. Products of distinct columns are then orthonormal."""
    return (present - keep) / np.sqrt(keep * (1 - keep))


def weighted_moments(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (n, n) weighted sums over the rows: of one column on the diagonal, and of the product of two off it."""
    sums = rows.T * weights @ rows
    np.fill_diagonal(sums, weights @ rows)
    return (sums + sums.T) / 2


def rare_states(present: np.ndarray, keep: float) -> np.ndarray:
    """Return True where a player is in its less likely state: absent, or below keep 0.5 present."""
    return present != (keep >= 0.5)


def witness_counts(present: np.ndarray, keep: float) -> np.ndarray:
    """Return in how many coalitions each two players are both in their rare state.

    Only those coalitions tell a pair from two effects.
    """
    rare = rare_states(present, keep).astype(float)
    return rare.T @ rare


def t_quantile(summands: np.ndarray, level: float) -> float:
    """Return Student's two-sided quantile for a variance that is the sum of the summands' squares.

    It has few degrees of freedom if a few of them carry it.
    """
    from scipy.special import stdtrit

    freedom = (summands @ summands) ** 2 / ((summands**4).sum() or 1)
    return stdtrit(max(1, freedom), (1 + level) / 2)


def explained_interval(unexplained: float, influence: np.ndarray, error: float, level: float) -> np.ndarray:
    """Return an R^2 and the ends of its interval.

    Args:
        unexplained: The share of the variance that is left, 1 - R^2.
        influence: Each draw's influence on the logarithm of that share.
        error: The standard error of that logarithm.
    """
    # Even where a single draw carries all that is left, the truth is within this factor of it (Poisson's bound).
    widest = -np.log(-np.log((1 + level) / 2))
    margin = min(widest, t_quantile(influence, level) * error)
    return 1 - unexplained * np.exp([0, margin, -margin])
