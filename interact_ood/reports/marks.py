"""Draw estimates with their intervals, as curves or as rows, and set up their axes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from numpy.typing import ArrayLike

from ..support.text import figure_literal, shortened
from .intervals import Estimate
from .style import add_legend


def draw_curve(ax: Axes, x: Sequence[Any], estimates: Sequence[Estimate], **style: Any) -> Line2D:
    """Draw a line through the estimates, with a band for their intervals. `style` goes to matplotlib."""
    values, low, high = _values_and_ends(estimates)
    style.setdefault("marker", "o")
    (line,) = ax.plot(x, values, markersize=3.5, **style)
    ax.fill_between(x, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    return line


def draw_forest(
    ax: Axes, labels: Sequence[str], series: Mapping[str, Sequence[Estimate | None]], styles: dict[str, Any]
) -> None:
    """Draw a row for each label, with a point and its interval for each series."""
    spacing = min(0.22, 0.75 / len(series))
    middle = (len(series) - 1) / 2
    handles = {}
    for index, (name, estimates) in enumerate(series.items()):
        values, low, high = _values_and_ends(estimates)
        y = np.arange(len(labels)) + (index - middle) * spacing
        ax.hlines(y, low, high, color=styles[name]["color"])
        (points,) = ax.plot(values, y, linestyle="", markersize=4, **styles[name])
        if name:  # a lone series has no name, and needs no key
            handles[name] = points
    ax.set_yticks(range(len(labels)), [figure_literal(shortened(label)) for label in labels])
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.grid(axis="y", visible=False)
    ax.grid(axis="x", color="0.92")
    # Below the axes, where its markers cannot be taken for data.
    add_legend(ax, handles, loc="upper center", bbox_to_anchor=(0.5, -0.25), ncols=min(2, len(handles)))


def _values_and_ends(estimates: Sequence[Estimate | None]) -> np.ndarray:
    """Return the values, lower ends and upper ends, of shape (3, points). Without an interval the ends are equal."""
    points = []
    for estimate in estimates:
        estimate = estimate or Estimate(np.nan)
        low = estimate.value if estimate.low is None else estimate.low
        high = estimate.value if estimate.high is None else estimate.high
        points.append([estimate.value, low, high])
    return np.array(points).T


def order_axis(ax: Axes, n_players: int, label: str = "order (patches together)", first: int = 1) -> None:
    """Make the x axis show the orders from `first` to `n_players`."""
    ax.set(xlabel=label, xlim=(first - 0.5, n_players + 0.5))
    ax.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5], min_n_ticks=1))


def log_axis(ax: Axes, values: ArrayLike, percent: bool = False) -> None:
    """Make the y axis logarithmic, with ends that only the positive `values` decide.

    This suits profiles, whose high orders are often a hundredth of the first.
    """
    flat = np.ravel(values)
    positive = flat[flat > 0]
    if not len(positive):
        return
    ax.set(yscale="log", ylim=(positive.min() / 1.5, positive.max() * 1.5))
    decades = np.log10(positive.max() / positive.min())
    ax.yaxis.set_major_locator(LogLocator(subs=_ticks_in_a_decade(decades)))
    ax.yaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%" if percent else f"{value:g}")
    ax.yaxis.set_minor_formatter(NullFormatter())


def _ticks_in_a_decade(decades: float) -> tuple[int, ...]:
    if decades < 1.5:
        return (1, 2, 5)
    if decades < 3:
        return (1, 3)
    return (1,)


def percent_axis(axis: Axis, ticks: int = 4) -> None:
    """Label an axis of shares in percent."""
    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda value, _: _percent_label(value))


def _percent_label(share: float) -> str:
    percent = round(100 * share, 6) + 0  # adding 0 takes the sign from -0.0
    return f"{percent:g}%".replace("-", "\N{MINUS SIGN}")
