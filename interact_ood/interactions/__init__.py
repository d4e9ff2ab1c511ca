"""Maths on arrays. The last axis has one entry per coalition; bit i of its index is player i."""

from .dividends import coalition_orders, harsanyi_dividends, members, player_count, subset_sums
from .profile import (
    high_orders,
    jaccard,
    low_orders,
    mean_by_order,
    noise_floor,
    order_share,
    order_span,
    order_strength,
    summed_strength,
)
