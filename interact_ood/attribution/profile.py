"""A profile, the strength by order, which both one explanation and a whole run have."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from .. import interactions
from ..reports.panels import Panel, Plottable


class Profiled(Plottable):
    @abstractmethod
    def _strengths(self) -> np.ndarray:
        """A row for each image."""

    def order_strength(self) -> np.ndarray:
        """(n + 1,): the mean |I(S)| at orders 0..n; of a run, averaged over the images."""
        return self._strengths().mean(axis=0)

    def summed_strength(self) -> np.ndarray:
        """(n + 1,): the same for the sum of |I(S)|."""
        return interactions.summed_strength(self.order_strength())

    def order_share(self) -> np.ndarray:
        """(n + 1,): each order's part of `order_strength()` at orders 1..n; 0 at order 0."""
        return interactions.order_share(self.order_strength())

    def _panels(self) -> list[Panel]:
        def draw(result: Profiled, ax: Any, shares: bool) -> None:
            from ..reports.style import series_styles

            draw_orders([result], series_styles([""]), ax, shares)

        return [partial(draw, shares=shares) for shares in (False, True)]


def draw_orders(results: Sequence[Any], styles: Mapping[str, dict[str, Any]], ax: Any, shares: bool) -> None:
    """`styles` has the label and look of each run or explanation."""
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch
    from matplotlib.ticker import PercentFormatter

    from ..reports.style import legend, tidy

    handles: dict[str, Any] = {}
    for result, (label, style) in zip(results, styles.items(), strict=True):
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
            if len(strengths := result._strengths()) > 1:
                low, high = np.quantile(strengths[:, 1:], [0.25, 0.75], axis=0)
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
        if any(len(result._strengths()) > 1 for result in results):
            handles["middle half of the images"] = Patch(color="0.3", alpha=0.18, linewidth=0)
    n_players = max(len(result.order_strength()) for result in results) - 1
    ax.set(xlabel="order |S|", xticks=range(1, n_players + 1))
    legend(ax, handles)
    tidy(ax)
