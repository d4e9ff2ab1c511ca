"""The mean degrees of many images. They are skewed, so they are averaged as logarithms."""

from collections.abc import Mapping
from dataclasses import astuple
from typing import Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ..reports.intervals import Estimate, mean_interval
from ..reports.style import COLOURS, add_legend
from ..support.text import figure_literal, shortened

READINGS = {"mean_degree": "the reward", "logit_degree": "all centred logits"}  # what each degree is taken of

_LARGEST_LOG = 50  # which keeps the end of a very wide interval finite


class HasDegrees(Protocol):
    def mean_degrees(self, logits: bool = False) -> np.ndarray: ...


def unlogged(logs: Estimate, minus: float = 0) -> Estimate:
    """Return the exponential of an estimate. With `minus` 1, a difference of logarithms becomes a relative change."""
    ends = [float(np.exp(min(end, _LARGEST_LOG)) - minus) for end in astuple(logs) if end is not None]
    return Estimate(*ends)


def typical_degree(degrees: np.ndarray) -> Estimate | None:
    """Return the geometric mean of (images, 3) degrees, leaving constant games out. One image has its own interval."""
    if np.isnan(degrees).any():
        return None
    varying = degrees[degrees[:, 0] > 0]
    if len(varying) == 0:
        return Estimate(*degrees[0].tolist())
    if len(varying) == 1:
        return Estimate(*varying[0].tolist())
    return unlogged(mean_interval(np.log(varying[:, 0]))).clipped(1, np.inf)


def _draw_row(ax: Axes, degrees: np.ndarray, mean: Estimate, height: float, colour: str) -> Line2D:
    """Draw a dot for each image, and their mean. Return the mean's marker."""
    scatter = np.random.default_rng(0).uniform(-0.1, 0.1, len(degrees))
    ax.plot(degrees[:, 0], height + scatter, ".", color=colour, alpha=0.3, markersize=4, markeredgewidth=0)
    ax.hlines(height, mean.low or 0, mean.high or 0, color="black", zorder=3)
    (marker,) = ax.plot(mean.value, height, "o", color=colour, markeredgecolor="black", zorder=4)
    return marker


def draw_degrees(runs: Mapping[str, HasDegrees], ax: Axes) -> None:
    """Draw a row for each sampled run, with a dot for each image."""
    handles = {}
    for row, run in enumerate(runs.values()):
        for place, (reading, label) in enumerate(READINGS.items()):
            degrees = run.mean_degrees(logits=reading == "logit_degree")
            mean = typical_degree(degrees)
            if mean is not None:
                height = row + 0.4 * place - 0.2
                handles[f"degree of {label}"] = _draw_row(ax, degrees, mean, height, COLOURS[place])
    ax.set_yticks(range(len(runs)), [figure_literal(shortened(name, 18)) for name in runs])
    ax.set(ylim=(len(runs) - 0.5, -0.5), xlabel="mean degree of each image, and their geometric mean")
    ax.grid(axis="y", visible=False)
    ax.grid(axis="x", color="0.92")
    add_legend(ax, handles, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
