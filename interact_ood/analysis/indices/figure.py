"""The panels of `indices` for one image."""

import textwrap
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from ...attribution.explanation import Explanation
from ...attribution.heat_map import draw_image, draw_sampled_map, draw_shapley_map, draw_strongest
from ...attribution.sampled import SampledExplanation
from ...reports.panels import Panel
from ...reports.report import Report
from ...reports.style import tidy_axes

_MOST_MARKED = 5  # players or pairs on a picture


def index_panels(explanation: Explanation) -> list[Panel]:
    return [partial(_draw_picture_and_bars, explanation=explanation)]


def effect_panels(explanation: SampledExplanation, top: int) -> list[Panel]:
    n_marked = min(_MOST_MARKED, top)
    return [
        lambda _, ax: draw_strongest(explanation, ax, n_marked),
        lambda _, ax: draw_image(explanation, ax, n_marked),
        lambda _, ax: draw_sampled_map(explanation, ax, n_marked),
    ]


def _draw_picture_and_bars(report: Report, ax: Axes, explanation: Explanation) -> None:
    ax.set_axis_off()
    picture = ax.inset_axes((0, 0.05, 0.42, 0.87))
    bars = ax.inset_axes((0.7, 0.15, 0.3, 0.77))
    draw_shapley_map(explanation, picture, _MOST_MARKED)
    picture.set_title("Shapley values and pairs", fontsize="medium")
    tidy_axes(bars)
    _draw_largest(report, bars)


def _draw_largest(report: Report, ax: Axes) -> None:
    table = report["largest"]
    values = np.array(table["value"])
    labels = table["players"]
    if report.facts["index"] == "and-or":
        labels = [f"{row['index'].upper()}: {row['players']}" for row in table.rows]
    ax.barh(range(len(values)), values, color="0.4")
    ax.set_yticks(range(len(values)), labels)
    ax.axvline(0, color="0.2", linewidth=0.8)
    ax.grid(axis="y", visible=False)

    title = report.facts["title"]
    if not values.any():
        title += ": all are zero"
    ax.set_title(textwrap.fill(title[0].upper() + title[1:], 20), fontsize="medium")
    ax.tick_params(axis="y", labelsize="small")
    ax.set(xlabel="effect on the reward", ylim=(len(values) - 0.4, -0.6))
