"""Maths on arrays. The last axis has one entry per coalition; bit i of its index is player i."""

from .dividends import coalition_orders, harsanyi_dividends, members, player_count
from .profile import noise_floor, order_share, order_strength, summed_strength

__all__ = [
    "coalition_orders",
    "harsanyi_dividends",
    "members",
    "noise_floor",
    "order_share",
    "order_strength",
    "player_count",
    "summed_strength",
]
