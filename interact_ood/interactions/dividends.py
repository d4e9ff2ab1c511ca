"""The Harsanyi dividends of a game."""

import numpy as np
from numpy.typing import ArrayLike

from ..support.errors import InputError


def player_count(values: np.ndarray) -> int:
    """Return n for an array whose last axis has an entry for each of the 2^n coalitions."""
    size = values.shape[-1]
    if size.bit_count() != 1:
        raise InputError(f"A game has one value per coalition, 2**n in all, but got {size}.")
    return size.bit_length() - 1


def coalition_orders(n_players: int) -> np.ndarray:
    """Return |S| for every coalition S."""
    return np.bitwise_count(np.arange(1 << n_players)).astype(np.intp)


def members(coalition: int) -> tuple[int, ...]:
    """Return the players of the coalition with that index."""
    return tuple(player for player in range(coalition.bit_length()) if coalition & (1 << player))


def _over_subsets(values: ArrayLike, combine: np.ufunc) -> np.ndarray:
    """For each player in turn, combine every coalition that has it with the same coalition without it."""
    result = np.array(values, dtype=np.float64, order="C")
    for player in range(player_count(result)):
        by_presence = result.reshape(-1, 2, 1 << player)
        with_player = by_presence[:, 1]
        combine(with_player, by_presence[:, 0], out=with_player)
    return result


def harsanyi_dividends(values: ArrayLike) -> np.ndarray:
    """Return I(S) = sum over subsets T of S of (-1)^(|S| - |T|) v(T), in float64 and n 2^(n-1) subtractions."""
    return _over_subsets(values, np.subtract)


def subset_sums(dividends: ArrayLike) -> np.ndarray:
    """Return for every coalition the sum over its subsets. This undoes `harsanyi_dividends`."""
    return _over_subsets(dividends, np.add)


def superset_sums(effects: np.ndarray) -> np.ndarray:
    """Return for every coalition the sum over those that contain it."""
    return subset_sums(effects[..., ::-1])[..., ::-1]
