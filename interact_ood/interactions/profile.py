"""How a game's strength is spread over the orders 0..n."""

from math import comb

import numpy as np

from .dividends import coalition_orders, player_count


def coalitions_per_order(n_players: int) -> np.ndarray:
    return np.array([comb(n_players, order) for order in range(n_players + 1)], dtype=np.float64)


def mean_by_order(values: np.ndarray) -> np.ndarray:
    """Return the mean over the coalitions of each order 0..n, along the last axis."""
    n_players = player_count(values)
    orders = coalition_orders(n_players)
    sums = np.array([np.bincount(orders, weights=game) for game in values.reshape(-1, len(orders))])
    return sums.reshape(*values.shape[:-1], -1) / coalitions_per_order(n_players)


def order_strength(dividends: np.ndarray) -> np.ndarray:
    """Return the mean |I(S)| at each order."""
    return mean_by_order(np.abs(dividends))


def summed_strength(strength: np.ndarray) -> np.ndarray:
    """Return the sum of |I(S)| at each order, from the mean."""
    return strength * coalitions_per_order(strength.shape[-1] - 1)


def order_share(strength: np.ndarray) -> np.ndarray:
    """Return each order's part of the strength at orders 1..n.

    Order 0 is v(empty), which is no interaction: its share is 0. A constant game has no share anywhere.
    """
    counted = np.array(strength, dtype=np.float64)
    counted[..., 0] = 0
    total = counted.sum(axis=-1, keepdims=True)
    return np.divide(counted, total, out=counted, where=total > 0)


def noise_floor(value_error: float, n_players: int) -> np.ndarray:
    """Return the RMS size at each order of dividends made of nothing but independent errors in v."""
    return value_error * 2 ** (np.arange(n_players + 1) / 2)


def high_orders(n_players: int) -> list[int]:
    """Return the orders above 0.75 n."""
    return [order for order in range(1, n_players + 1) if 4 * order > 3 * n_players]


def low_orders(n_players: int) -> list[int]:
    """Return the orders below 0.25 n, without 0."""
    return [order for order in range(1, n_players + 1) if 4 * order < n_players]


def jaccard(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the sum of minima over the sum of maxima along the last axis of non-negative arrays, or 1 for zeros."""
    shared = np.minimum(first, second).sum(axis=-1)
    either = np.maximum(first, second).sum(axis=-1)
    return np.divide(shared, either, out=np.ones_like(either, dtype=np.float64), where=either > 0)


def order_range(orders: list[int]) -> str:
    """Return text such as "10-12" for one or more consecutive orders."""
    return str(orders[0]) if len(orders) == 1 else f"{orders[0]}-{orders[-1]}"


def order_span(orders: list[int]) -> str:
    """Return a phrase such as "orders 10-12" for consecutive orders."""
    if not orders:
        return "no order"
    noun = "order" if len(orders) == 1 else "orders"
    return f"{noun} {order_range(orders)}"
