"""Other interaction indices, all from the dividends and all indexed by coalition like them."""

from itertools import combinations
from math import comb

import numpy as np

from ..support.errors import InputError
from .dividends import coalition_orders, harsanyi_dividends, player_count, superset_sums


def or_interactions(values: np.ndarray) -> np.ndarray:
    """The effects that appear once any of S is present: v(T) = v(empty) + the sum over all S that meet T."""
    effects = -harsanyi_dividends(values[::-1])
    effects[0] = values[0]
    return effects


def _singles(effects: np.ndarray) -> np.ndarray:
    return effects[1 << np.arange(player_count(effects))]


def shapley_values(dividends: np.ndarray) -> np.ndarray:
    """Each dividend is split equally among its players."""
    return _singles(superset_sums(dividends / np.maximum(1, coalition_orders(player_count(dividends)))))


def banzhaf_values(dividends: np.ndarray) -> np.ndarray:
    """Each player's mean marginal contribution, all coalitions being equally likely."""
    return _singles(superset_sums(dividends * 2.0 ** (1 - coalition_orders(player_count(dividends)))))


def shapley_interactions(dividends: np.ndarray) -> np.ndarray:
    """Grabisch and Roubens' index: the sum over T containing S of I(T) / (|T| - |S| + 1). Order 0 is v(empty)."""
    orders, index = coalition_orders(player_count(dividends)), dividends.copy()
    for order in range(1, orders[-1]):
        index[orders == order] = superset_sums(dividends / np.maximum(1, orders - order + 1))[orders == order]
    return index


def shapley_taylor(dividends: np.ndarray, order: int) -> np.ndarray:
    """The index of Sundararajan, Dhamdhere and Agarwal: dividends above `order` are split among that order."""
    orders = coalition_orders(player_count(dividends))
    if not 1 <= order <= orders[-1]:
        raise InputError(f"The Shapley-Taylor order must be from 1 to {orders[-1]}, not {order}.")
    sharers = np.array([max(1, comb(size, order)) for size in range(orders[-1] + 1)])
    top = superset_sums(dividends / sharers[orders])
    return np.where(orders < order, dividends, np.where(orders == order, top, 0))


def pair_matrix(index: np.ndarray) -> np.ndarray:
    """(n, n): an index's values for pairs, with a zero diagonal."""
    bits = 1 << np.arange(player_count(index))
    return index[bits[:, None] | bits] * ~np.eye(len(bits), dtype=bool)


def shapley_pairs(dividends: np.ndarray) -> np.ndarray:
    """(n, n): the Shapley interaction index of each pair."""
    return pair_matrix(superset_sums(dividends / np.maximum(1, coalition_orders(player_count(dividends)) - 1)))


def multi_order_interactions(values: np.ndarray) -> np.ndarray:
    """(pairs, n - 1): I_m(i, j) of Deng et al., a pair's mean second difference beside m of the other players."""
    n_players = player_count(values)
    sizes = np.bitwise_count(np.arange(len(values) // 4))
    contexts, rows = np.bincount(sizes), []
    for first, second in combinations(range(n_players), 2):
        cube = values.reshape(-1, 2, 1 << second - first - 1, 2, 1 << first)
        rows.append(np.bincount(sizes, np.diff(np.diff(cube, axis=1), axis=3).ravel()) / contexts)
    return np.reshape(rows, (len(rows), n_players - 1))
