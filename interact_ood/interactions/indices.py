"""Other interaction indices, all from the dividends and all indexed by coalition like them."""

from itertools import combinations
from math import comb

import numpy as np

from ..support.errors import InputError, spell
from .dividends import coalition_orders, harsanyi_dividends, player_count, superset_sums


def or_interactions(values: np.ndarray) -> np.ndarray:
    """Return the effects that appear once any of S is present: v(T) = v(empty) + the sum over all S that meet T."""
    effects = -harsanyi_dividends(values[::-1])
    effects[0] = values[0]
    return effects


def _of_single_players(index: np.ndarray) -> np.ndarray:
    return index[1 << np.arange(player_count(index))]


def shapley_values(dividends: np.ndarray) -> np.ndarray:
    """Return what each player gets if every dividend is split equally among its players."""
    orders = coalition_orders(player_count(dividends))
    return _of_single_players(superset_sums(dividends / np.maximum(1, orders)))


def banzhaf_values(dividends: np.ndarray) -> np.ndarray:
    """Return each player's mean marginal contribution, all coalitions being equally likely."""
    orders = coalition_orders(player_count(dividends))
    return _of_single_players(superset_sums(dividends * 2.0 ** (1 - orders)))


def shapley_interactions(dividends: np.ndarray) -> np.ndarray:
    """Return Grabisch and Roubens' index: the sum over T containing S of I(T) / (|T| - |S| + 1).

    Order 0 is v(empty).
    """
    n_players = player_count(dividends)
    orders = coalition_orders(n_players)
    index = dividends.copy()
    for order in range(1, n_players):
        of_order = orders == order
        index[of_order] = superset_sums(dividends / np.maximum(1, orders - order + 1))[of_order]
    return index


def shapley_taylor(dividends: np.ndarray, order: int) -> np.ndarray:
    """Return the index of Sundararajan, Dhamdhere and Agarwal: dividends above `order` are split among that order."""
    n_players = player_count(dividends)
    if not 1 <= order <= n_players:
        problem = f"The Shapley-Taylor index needs an {spell('order')} from 1 to {n_players}, not {order}."
        raise InputError(problem, setting="order")
    orders = coalition_orders(n_players)
    n_sharers = np.array([max(1, comb(size, order)) for size in range(n_players + 1)])
    shared_out = superset_sums(dividends / n_sharers[orders])
    return np.select([orders < order, orders == order], [dividends, shared_out], default=0)


def pair_matrix(index: np.ndarray) -> np.ndarray:
    """Return an index's values for pairs as an (n, n) matrix with a zero diagonal."""
    singles = 1 << np.arange(player_count(index))
    off_diagonal = ~np.eye(len(singles), dtype=bool)
    return index[singles[:, None] | singles] * off_diagonal


def shapley_pairs(dividends: np.ndarray) -> np.ndarray:
    """Return the Shapley interaction index of each pair as an (n, n) matrix."""
    orders = coalition_orders(player_count(dividends))
    return pair_matrix(superset_sums(dividends / np.maximum(1, orders - 1)))


def multi_order_interactions(values: np.ndarray) -> np.ndarray:
    """Return I_m(i, j) of Deng et al., a pair's mean second difference beside m of the other players.

    The shape is (pairs, n - 1).
    """
    n_players = player_count(values)
    context_sizes = np.bitwise_count(np.arange(len(values) // 4))  # a context is a coalition of the other players
    contexts_per_size = np.bincount(context_sizes)
    rows = []
    for first, second in combinations(range(n_players), 2):
        # Axis 1 is the second player's presence, and axis 3 the first's.
        by_presence = values.reshape(-1, 2, 1 << (second - first - 1), 2, 1 << first)
        second_differences = np.diff(np.diff(by_presence, axis=1), axis=3)
        rows.append(np.bincount(context_sizes, second_differences.ravel()) / contexts_per_size)
    return np.reshape(rows, (len(rows), n_players - 1))
