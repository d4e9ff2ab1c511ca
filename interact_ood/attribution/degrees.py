"""The mean degrees of many images. They are skewed, so they are averaged as logarithms."""

from collections.abc import Mapping
from dataclasses import astuple
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..reports.intervals import Estimate, mean_interval
from ..reports.style import COLOURS, legend
from ..support.text import literal, shortened

READINGS = {"mean_degree": "the reward", "logit_degree": "all centred logits"}


def unlogged(logs: Estimate, minus: float = 0) -> Estimate:
    """With `minus` 1, a difference of logarithms becomes a relative change."""
    return Estimate(*(float(np.exp(min(end, 50)) - minus) for end in astuple(logs) if end is not None))


def typical_degree(degrees: np.ndarray) -> Estimate | None:
    """The geometric mean of (images, 3) degrees, leaving constant games out. One image has its own interval."""
    if np.isnan(degrees).any():
        return None
    varying = degrees[degrees[:, 0] > 0]
    if len(varying) < 2:
        return Estimate(*(varying if len(varying) else degrees)[0].tolist())
    return unlogged(mean_interval(np.log(varying[:, 0]))).clipped(1, np.inf)


def draw_degrees(runs: Mapping[str, Any], ax: Axes) -> None:
    """A row for each sampled run, with a dot for each image."""
    handles: dict[str, Any] = {}
    for row, run in enumerate(runs.values()):
        for logits, label in enumerate(READINGS.values()):
            degrees = run.mean_degrees(bool(logits))
            if (mean := typical_degree(degrees)) is None:
                continue
            y, colour = row + 0.4 * logits - 0.2, COLOURS[logits]
            scatter = np.random.default_rng(0).uniform(-0.1, 0.1, len(degrees))
            ax.plot(degrees[:, 0], y + scatter, ".", color=colour, alpha=0.3, markersize=4, markeredgewidth=0)
            ax.hlines(y, mean.low or 0, mean.high or 0, color="black", zorder=3)
            (handles[f"degree of {label}"],) = ax.plot(
                mean.value, y, "o", color=colour, markeredgecolor="black", zorder=4
            )
    ax.set_yticks(range(len(runs)), [literal(shortened(name, 18)) for name in runs])
    ax.set(ylim=(len(runs) - 0.5, -0.5), xlabel="mean degree of each image, and their geometric mean")
    ax.grid(axis="y", visible=False)
    ax.grid(axis="x", color="0.92")
    legend(ax, handles, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
