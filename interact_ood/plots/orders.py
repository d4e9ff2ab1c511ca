"""Strength by order."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from ..errors import InputError
from ..games.explanation import Explanation
from ..store import Run
from .style import COLOURS, literal, new_axes, tidy

Result = Run | Explanation


def as_list(results: Result | Sequence[Result]) -> list[Result]:
    found = [results] if isinstance(results, Run | Explanation) else list(results)
    if not found:
        raise InputError("There is nothing to plot: give at least one run.")
    return found


def default_labels(results: Sequence[Result]) -> list[str]:
    names = [result.path.stem if isinstance(result, Run) else f"class {result.target}" for result in results]
    return names if len(set(names)) == len(names) else [f"{i + 1}: {name}" for i, name in enumerate(names)]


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
    handles: list[Line2D | Patch] = []
    for index, (result, label) in enumerate(zip(results, labels or default_labels(results), strict=True)):
        colour = COLOURS[index % len(COLOURS)]
        heights = (result.order_share() if shares else result.order_strength())[1:]
        orders = np.arange(1, len(heights) + 1)
        if shares and len(results) == 1:
            ax.bar(orders, heights, color=colour, width=0.75)
            continue
        (line,) = ax.plot(orders, heights, marker="os^D"[index // len(COLOURS) % 4], markersize=4, color=colour)
        line.set_label(literal(label))
        handles += [line] if len(results) > 1 else []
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
        handles.append(
            Line2D([], [], linestyle=":", color="0.3", label="noise floor" + ("" if measured else " unknown"))
        )
        if any(isinstance(result, Run) and len(result) > 1 for result in results):
            handles.append(Patch(color="0.3", alpha=0.18, linewidth=0, label="middle half of the images"))
    n_players = max(len(result.order_strength()) for result in results) - 1
    ax.set(xlabel="order |S|", xticks=range(1, n_players + 1))
    if handles:
        ax.legend(handles, [str(handle.get_label()) for handle in handles], frameon=False, fontsize="small")
    tidy(ax)
    return ax
