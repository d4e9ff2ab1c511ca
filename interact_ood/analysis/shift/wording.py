"""What the text, the tables and the figure of `compare` all say."""

from ...interactions import high_orders, low_orders


def group_sizes(n_players: int) -> dict[str, str]:
    """Return the sizes of the "large" and the "small" groups, such as "10-12". Few players have no small groups."""
    sizes = {}
    for kind, orders in (("large", high_orders(n_players)), ("small", low_orders(n_players))):
        if len(orders) == 1:
            sizes[kind] = str(orders[0])
        elif orders:
            sizes[kind] = f"{orders[0]}-{orders[-1]}"
    return sizes
