"""A profile, the strength by order, which both one explanation and a whole run have."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from .. import interactions
from ..reports.panels import Panel, Plottable
from ..support.text import literal, shortened

_MOST_BANDS = 2  # more would hide one another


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

    from ..reports.marks import log_axis, order_axis, percent_axis
    from ..reports.style import legend, tidy

    handles, shown, floors = dict[str, Any](), list[float](), list[float]()
    for result, (label, style) in zip(results, styles.items(), strict=True):
        colour = style["color"]
        heights = (result.order_share() if shares else result.order_strength())[1:]
        orders = np.arange(1, len(heights) + 1)
        shown.extend(heights)
        if shares and len(results) == 1:
            ax.bar(orders, heights, color=colour, width=0.75)
            continue
        (line,) = ax.plot(orders, heights, markersize=3.5, **style)
        if len(results) > 1:
            handles[label] = line
        if not shares:
            ax.plot(orders, floor := result.noise_floor()[1:], linestyle=":", color=colour)
            floors.extend(floor)
            if len(strengths := result._strengths()) > 1 and len(results) <= _MOST_BANDS:
                low, high = np.quantile(strengths[:, 1:], [0.25, 0.75], axis=0)
                ax.fill_between(orders, low, high, color=colour, alpha=0.18, linewidth=0)
                shown.extend([*low, *high])
                handles["middle half of the images"] = Patch(color="0.3", alpha=0.18, linewidth=0)

    if not any(shown):
        ax.text(0.5, 0.7, "No interactions:\nthe reward is constant", transform=ax.transAxes, ha="center")
        ax.set_ylim(0, 1)
    if shares and len(results) == 1:
        percent_axis(ax.yaxis)
    else:
        log_axis(ax, shown, percent=shares)
    if not shares:
        # A floor far below would squeeze the profile, so it is left out of view and only stated.
        top = max(filter(np.isfinite, floors), default=None)
        hidden = top is None or top < ax.get_ylim()[0]
        label = "noise floor" + (" unknown" if top is None else f": at most {top:.1e}" * bool(hidden))
        handles[label] = Line2D([], [], linestyle="" if hidden else ":", color="0.3")
    rewards = " / ".join(dict.fromkeys(result.reward for result in results))
    ax.set_ylabel("share of strength" if shares else literal(f"mean |I|, {shortened(rewards, 18)}"))
    order_axis(ax, max(len(result.order_strength()) for result in results) - 1)
    legend(ax, handles)
    tidy(ax)
