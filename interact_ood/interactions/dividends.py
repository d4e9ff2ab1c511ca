"""The Harsanyi dividends of a game."""

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError


def player_count(values: np.ndarray) -> int:
    size = values.shape[-1]
    if size.bit_count() != 1:
        raise InputError(f"A game has one value per coalition, 2**n in all, but got {size}.")
    return size.bit_length() - 1


def coalition_orders(n_players: int) -> np.ndarray:
    """|S| for every coalition S."""
    return np.bitwise_count(np.arange(1 << n_players)).astype(np.intp)


def members(coalition: int) -> tuple[int, ...]:
    return tuple(player for player in range(coalition.bit_length()) if coalition >> player & 1)


def harsanyi_dividends(values: ArrayLike) -> np.ndarray:
    """I(S) = sum over subsets T of S of (-1)^(|S| - |T|) v(T), in float64 and n 2^(n-1) subtractions."""
    dividends = np.array(values, dtype=np.float64, order="C")
    for player in range(player_count(dividends)):
        pairs = dividends.reshape(-1, 2, 1 << player)
        pairs[:, 1] -= pairs[:, 0]
    return dividends
