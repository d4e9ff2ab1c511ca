"""Figures from results. None needs a display."""

from .coalitions import plot_coalitions
from .orders import plot_orders
from .overview import plot

__all__ = ["plot", "plot_coalitions", "plot_orders"]
