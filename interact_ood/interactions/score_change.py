"""Theorem 2 of Cheng, Jiang and Li: the gain from k1 to k2 present players, as a sum over orders."""

from math import comb, floor

import numpy as np

from .dividends import player_count


def player_fraction(fraction: float, n_players: int) -> int:
    """Return a fraction of the players, rounded down, but not because of binary fractions: 0.29 of 100 is 29."""
    return floor(fraction * n_players + 1e-9)


def order_weights(n_players: int, k1: int, k2: int) -> np.ndarray:
    """Return w(m): how many more coalitions of order m lie within k2 players than within k1."""
    return np.array([comb(k2, order) - comb(k1, order) for order in range(n_players + 1)], dtype=np.float64)


def score_change(values: np.ndarray, k1: int, k2: int) -> float:
    """Return the mean reward of k2 players minus that of k1, straight from the rewards."""
    sizes = np.bitwise_count(np.arange(1 << player_count(values)))
    return float(values[sizes == k2].mean() - values[sizes == k1].mean())
