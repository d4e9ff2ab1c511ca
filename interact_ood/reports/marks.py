"""Estimates with their intervals, as curves or as rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from numpy.typing import ArrayLike

from ..support.text import literal, shortened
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
        (handles[name],) = ax.plot(values, y, linestyle="", markersize=4, **styles[name])
    ax.set_yticks(range(len(labels)), [literal(shortened(label)) for label in labels])
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.grid(axis="y", visible=False)
    ax.grid(axis="x", color="0.92")
    # Below the axes, where its markers cannot be taken for data.
    handles.pop("", None)  # a lone series needs no key
    legend(ax, handles, loc="upper center", bbox_to_anchor=(0.5, -0.25), ncols=min(2, len(handles)))


def order_axis(ax: Axes, n_players: int, label: str = "order (patches together)", first: int = 1) -> None:
    ax.set(xlabel=label, xlim=(first - 0.5, n_players + 0.5))
    ax.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5], min_n_ticks=1))


def log_axis(ax: Axes, values: ArrayLike, percent: bool = False) -> None:
    """For profiles, whose high orders are often a hundredth of the first. Only the `values` set its ends."""
    positive = (found := np.ravel(values))[found > 0]
    if not len(positive):
        return
    ax.set(yscale="log", ylim=(positive.min() / 1.5, positive.max() * 1.5))
    decades = np.log10(positive.max() / positive.min())
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 1.5 else (1, 3) if decades < 3 else (1,)))
    ax.yaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%" if percent else f"{value:g}")
    ax.yaxis.set_minor_formatter(NullFormatter())


def percent_axis(axis: Axis, ticks: int = 4) -> None:
    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda value, _: f"{round(100 * value, 6) + 0:g}%".replace("-", "\N{MINUS SIGN}"))
