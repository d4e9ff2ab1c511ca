"""The Walsh-Hadamard view of a game. Its basis is orthonormal, so unlike the dividends it amplifies no noise."""

from functools import lru_cache

import numpy as np

from .dividends import coalition_orders, player_count


def walsh_coefficients(values: np.ndarray) -> np.ndarray:
    """Return c with v(T) = sum over S of c(S) times the product over i in S of (+1 if i is in T, else -1)."""
    coefficients = np.asarray(values, dtype=np.float64)
    for _ in range(player_count(values)):
        # Each pass treats the lowest bit and moves it to the top, so all passes write contiguously.
        absent = coefficients[..., 0::2]
        present = coefficients[..., 1::2]
        coefficients = np.concatenate([present + absent, present - absent], axis=-1)
    return coefficients / values.shape[-1]


def mean_degree(values: np.ndarray) -> np.ndarray:
    """Return the degree averaged over v's variance: 1 if v is additive, about n / 2 for noise, 0 for a constant."""
    power = walsh_coefficients(values)[..., 1:] ** 2
    variance = power.sum(axis=-1)
    degrees = coalition_orders(player_count(values))[1:]
    return power @ degrees / np.where(variance > 0, variance, 1)


def approximations_of_full(values: np.ndarray) -> np.ndarray:
    """Return for m = 0..n the least-squares polynomial of degree m, taken with all players present."""
    degrees = coalition_orders(player_count(values))
    return np.bincount(degrees, walsh_coefficients(values)).cumsum()


@lru_cache(maxsize=1)
def additive_basis(n_players: int) -> np.ndarray:
    """Return B of shape (n + 1, 2**n), with which v B' B / 2**n is the least-squares additive game."""
    coalitions = np.arange(1 << n_players)
    present = (coalitions >> np.arange(n_players)[:, None]) & 1
    return np.vstack([np.ones(len(coalitions)), 2.0 * present - 1])
