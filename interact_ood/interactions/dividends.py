"""The Harsanyi dividends of a game."""

import numpy as np
from numpy.typing import ArrayLike

from ..support.errors import InputError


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


def _over_subsets(values: ArrayLike, combine: np.ufunc) -> np.ndarray:
    result = np.array(values, dtype=np.float64, order="C")
    for player in range(player_count(result)):
        pairs = result.reshape(-1, 2, 1 << player)
        combine(pairs[:, 1], pairs[:, 0], out=pairs[:, 1])
    return result


def harsanyi_dividends(values: ArrayLike) -> np.ndarray:
    """I(S) = sum over subsets T of S of (-1)^(|S| - |T|) v(T), in float64 and n 2^(n-1) subtractions."""
    return _over_subsets(values, np.subtract)


def subset_sums(dividends: ArrayLike) -> np.ndarray:
    """The inverse: for every T, the sum over its subsets."""
    return _over_subsets(dividends, np.add)


def superset_sums(effects: np.ndarray) -> np.ndarray:
    return subset_sums(effects[..., ::-1])[..., ::-1]
