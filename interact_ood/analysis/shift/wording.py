"""What the text, the tables and the figure of `compare` all say."""

from ...interactions import high_orders, low_orders
from ...interactions.profile import order_range


def group_sizes(n_players: int) -> dict[str, str]:
    """Return the sizes of the "large" and the "small" groups, such as "10-12". Few players have no small groups."""
    orders_by_kind = {"large": high_orders(n_players), "small": low_orders(n_players)}
    return {kind: order_range(orders) for kind, orders in orders_by_kind.items() if orders}
