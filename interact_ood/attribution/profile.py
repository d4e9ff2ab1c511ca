"""A profile, the strength by order, which both one explanation and a whole run have.

Matplotlib is imported only once something is drawn.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import interactions
from ..reports.panels import Panel, Plottable
from ..support.text import figure_literal, shortened

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

Styles = Mapping[str, dict[str, Any]]  # the label of each result, and matplotlib's keywords for its line

_MOST_BANDS = 2  # more would hide one another


class Profiled(Plottable):
    """A result that has a profile."""

    if TYPE_CHECKING:  # a real property would get in the way of the field of a dataclass

        @property
        def reward(self) -> str: ...

    @abstractmethod
    def _strengths(self) -> np.ndarray:
        """Return (images, n + 1): each image's mean |I(S)| at every order."""

    @abstractmethod
    def noise_floor(self) -> np.ndarray:
        """Return (n + 1,): the size of dividends that rounding alone would give."""

    def order_strength(self) -> np.ndarray:
        """Return (n + 1,): the mean |I(S)| at orders 0..n. For a run, it is averaged over the images."""
        return self._strengths().mean(axis=0)

    def summed_strength(self) -> np.ndarray:
        """Return (n + 1,): the sum of |I(S)| at orders 0..n. For a run, it is averaged over the images."""
        return interactions.summed_strength(self.order_strength())

    def order_share(self) -> np.ndarray:
        """Return (n + 1,): each order's part of `order_strength()` at orders 1..n, and 0 at order 0."""
        return interactions.order_share(self.order_strength())

    def _panels(self) -> list[Panel]:
        return [partial(_draw_alone, shares=False), partial(_draw_alone, shares=True)]


def _draw_alone(result: Profiled, ax: "Axes", shares: bool) -> None:
    from ..reports.style import series_styles

    draw_orders([result], series_styles([""]), ax, shares)


def draw_orders(results: Sequence[Any], styles: Styles, ax: "Axes", shares: bool) -> None:
    """Draw the strengths, or their `shares`, of exact runs or explanations by order."""
    from ..reports.marks import order_axis
    from ..reports.style import add_legend, tidy_axes

    handles = _draw_shares(results, styles, ax) if shares else _draw_strengths(results, styles, ax)
    order_axis(ax, max(len(result.order_strength()) for result in results) - 1)
    add_legend(ax, handles)
    tidy_axes(ax)


def _orders_of(heights: np.ndarray) -> np.ndarray:
    return np.arange(1, len(heights) + 1)


def _note_if_constant(ax: "Axes", heights: list[float]) -> None:
    if not any(heights):
        ax.text(0.5, 0.7, "No interactions:\nthe reward is constant", transform=ax.transAxes, ha="center")
        ax.set_ylim(0, 1)


def _draw_shares(results: Sequence[Profiled], styles: Styles, ax: "Axes") -> dict[str, "Artist"]:
    """Draw bars for one result and lines for several, and return the legend's entries."""
    from ..reports.marks import log_axis, percent_axis

    handles: dict[str, Artist] = {}
    heights: list[float] = []
    for result, (label, style) in zip(results, styles.items(), strict=True):
        shares = result.order_share()[1:]
        heights.extend(shares)
        if len(results) == 1:
            ax.bar(_orders_of(shares), shares, color=style["color"], width=0.75)
        else:
            (handles[label],) = ax.plot(_orders_of(shares), shares, markersize=3.5, **style)
    _note_if_constant(ax, heights)
    if len(results) == 1:
        percent_axis(ax.yaxis)
    else:
        log_axis(ax, heights, percent=True)
    ax.set_ylabel("share of strength")
    return handles


def _draw_strengths(results: Sequence[Profiled], styles: Styles, ax: "Axes") -> dict[str, "Artist"]:
    """Draw a line, a noise floor and perhaps a band for each result, and return the legend's entries."""
    from matplotlib.patches import Patch

    from ..reports.marks import log_axis

    handles: dict[str, Artist] = {}
    heights: list[float] = []
    floors: list[float] = []
    for result, (label, style) in zip(results, styles.items(), strict=True):
        by_image = result._strengths()[:, 1:]
        strengths = result.order_strength()[1:]
        orders = _orders_of(strengths)
        (line,) = ax.plot(orders, strengths, markersize=3.5, **style)
        heights.extend(strengths)
        if len(results) > 1:
            handles[label] = line

        floor = result.noise_floor()[1:]
        ax.plot(orders, floor, linestyle=":", color=style["color"])
        floors.extend(floor)

        if len(by_image) > 1 and len(results) <= _MOST_BANDS:
            low, high = np.quantile(by_image, [0.25, 0.75], axis=0)
            ax.fill_between(orders, low, high, color=style["color"], alpha=0.18, linewidth=0)
            heights.extend([*low, *high])
            handles["middle half of the images"] = Patch(color="0.3", alpha=0.18, linewidth=0)
    _note_if_constant(ax, heights)
    log_axis(ax, heights, percent=False)
    rewards = " / ".join(dict.fromkeys(result.reward for result in results))
    ax.set_ylabel(figure_literal(f"strength, in {shortened(rewards, 18)}"))
    return handles | _floor_key(floors, lowest_shown=ax.get_ylim()[0])


def _floor_key(floors: list[float], lowest_shown: float) -> dict[str, "Artist"]:
    """Return the legend's entry for the noise floors. One far below would squeeze the profile, so it is only stated."""
    from matplotlib.lines import Line2D

    highest = max(filter(np.isfinite, floors), default=None)
    if highest is not None and highest >= lowest_shown:
        return {"noise floor": Line2D([], [], linestyle=":", color="0.3")}
    label = "noise floor unknown" if highest is None else f"noise floor: at most {highest:.1e}"
    return {label: Line2D([], [], linestyle="", color="0.3")}
