"""Strength by order."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from ..analysis.sources import distinct_names
from ..errors import InputError
from ..games.explanation import Explanation
from ..store import Run
from .style import legend, method_styles, new_axes, tidy

Result = Run | Explanation


def as_list(results: Result | Sequence[Result]) -> list[Result]:
    found = [results] if isinstance(results, Run | Explanation) else list(results)
    if not found:
        raise InputError("There is nothing to plot: give at least one run.")
    return found


def default_labels(results: Sequence[Result]) -> list[str]:
    return distinct_names([one.path.stem if isinstance(one, Run) else f"class {one.target}" for one in results])


def plot_orders(
    results: Result | Sequence[Result],
    ax: Axes | None = None,
    *,
    shares: bool = False,
    labels: Sequence[str] | None = None,
) -> Axes:
    """Draw the mean |I(S)| at orders 1..n above its noise floor, or with `shares` each order's share.

    The band around a run of several images holds the middle half of them.
    """
    results, ax = as_list(results), new_axes(ax)
    handles: dict[str, Artist] = {}
    for result, (label, style) in zip(
        results, method_styles(distinct_names(labels or default_labels(results))).items(), strict=True
    ):
        colour = style["color"]
        heights = (result.order_share() if shares else result.order_strength())[1:]
        orders = np.arange(1, len(heights) + 1)
        if shares and len(results) == 1:
            ax.bar(orders, heights, color=colour, width=0.75)
            continue
        (line,) = ax.plot(orders, heights, markersize=4, **style)
        if len(results) > 1:
            handles[label] = line
        if not shares:
            ax.plot(orders, result.noise_floor()[1:], linestyle=":", color=colour)
            if isinstance(result, Run) and len(result) > 1:
                low, high = np.quantile(result.column("order_strength")[:, 1:], [0.25, 0.75], axis=0)
                ax.fill_between(orders, low, high, color=colour, alpha=0.18, linewidth=0)

    varies = any(result.order_strength()[1:].any() for result in results)
    if not varies:
        ax.text(0.5, 0.7, "No interactions: the reward is constant", transform=ax.transAxes, ha="center")
    if shares:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.set(ylabel="share of strength", ylim=(0, None if varies else 1))
    else:
        rewards = " / ".join(dict.fromkeys(result.reward for result in results))
        ax.set(ylabel=f"mean |I(S)|, {rewards}", yscale="log" if varies else "linear")
        measured = any(np.isfinite(result.noise_floor()).all() for result in results)
        handles["noise floor" if measured else "noise floor unknown"] = Line2D([], [], linestyle=":", color="0.3")
        if any(isinstance(result, Run) and len(result) > 1 for result in results):
            handles["middle half of the images"] = Patch(color="0.3", alpha=0.18, linewidth=0)
    n_players = max(len(result.order_strength()) for result in results) - 1
    ax.set(xlabel="order |S|", xticks=range(1, n_players + 1))
    legend(ax, handles)
    tidy(ax)
    return ax
