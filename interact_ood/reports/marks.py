"""Estimates with their intervals, as curves or as rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ..support.text import literal
from .intervals import Estimate
from .style import legend


def _ends(estimates: Sequence[Estimate | None]) -> np.ndarray:
    """(3, points): values, lower and upper ends. Without an interval the ends are the value."""
    known = (one or Estimate(np.nan) for one in estimates)
    return np.array([[e.value, *(e.value if end is None else end for end in (e.low, e.high))] for e in known]).T


def curve(ax: Axes, x: Sequence[Any], estimates: Sequence[Estimate], **style: Any) -> Line2D:
    values, low, high = _ends(estimates)
    (line,) = ax.plot(x, values, markersize=3.5, marker=style.pop("marker", "o"), **style)
    ax.fill_between(x, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    return line


def forest(ax: Axes, labels: Sequence[str], series: dict[str, list[Estimate]], styles: dict[str, Any]) -> None:
    """A row for each label, with a point and its interval for each series."""
    step, handles = min(0.22, 0.75 / len(series)), {}
    for index, (name, estimates) in enumerate(series.items()):
        values, low, high = _ends(estimates)
        y = np.arange(len(labels)) + (index - (len(series) - 1) / 2) * step
        ax.hlines(y, low, high, color=styles[name]["color"])
        (handles[name],) = ax.plot(values, y, linestyle="", markersize=4.5, **styles[name])
    ax.set_yticks(range(len(labels)), [literal(label) for label in labels])
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.grid(axis="y", visible=False)
    ax.grid(axis="x", color="0.92")
    # Below the axes, where its markers cannot be taken for data.
    legend(ax, handles, loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=min(3, len(handles)))


def order_axis(ax: Axes, n_players: int, label: str = "order |S|", first: int = 1) -> None:
    ax.set(xlabel=label, xticks=range(first, n_players + 1, 1 + n_players // 15), xlim=(first - 0.5, n_players + 0.5))
