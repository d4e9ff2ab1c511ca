"""The panels of `stability`."""

from collections.abc import Container
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from ...reports.marks import draw_curve, draw_forest, log_axis, order_axis, percent_axis
from ...reports.panels import Panel
from ...reports.report import Report
from ...reports.style import COLOURS, add_legend
from .variations import REFERENCE

_OVERLAYS = {
    "Two draws of patches": ["players"],
    "Two patch sizes": ["grid"],
    "Other masking": ["baseline", "background"],
}


def profile_panels(played: Container[str]) -> list[Panel]:
    """Return the similarities, and the mean profiles of those variations that were played."""
    panels: list[Panel] = [_draw_similarities]
    for title, names in _OVERLAYS.items():
        variations = [name for name in names if name in played]
        if variations:
            panels.append(partial(_draw_overlay, title=title, variations=variations))
    return panels


def _draw_similarities(report: Report, ax: Axes) -> None:
    table = report["similarity"]
    series = {"shape": table["share"], "shape and strength": table["strength"]}
    styles = {"shape": {"color": COLOURS[1], "marker": "s"}, "shape and strength": {"color": COLOURS[0], "marker": "o"}}
    draw_forest(ax, table["meaning"], series, styles)
    ax.set(xlabel="similarity (1 means identical)", xlim=(-0.02, 1.02), title="How much of a profile stays")


def _draw_overlay(report: Report, ax: Axes, title: str, variations: list[str]) -> None:
    colours = {REFERENCE: "0.25"} | dict(zip(variations, COLOURS[2:], strict=False))
    handles = {}
    for name, colour in colours.items():
        profile = report["profiles"].where(variation=name)
        handles[profile["meaning"][0]] = draw_curve(ax, profile["order"], profile["strength"], color=colour)
    order_axis(ax, report.facts["n_players"])
    log_axis(ax, np.array([line.get_ydata() for line in handles.values()]))
    ax.set(ylabel="interaction strength", title=title)
    add_legend(ax, handles)


def draw_degree_changes(report: Report, ax: Axes) -> None:
    table = report["degrees"]
    reference, *variations = table["meaning"]
    draw_forest(ax, variations, {"": table["change"][1:]}, {"": {"color": COLOURS[0], "marker": "o"}})
    ax.axvline(0, color="0.2", linewidth=0.8)
    percent_axis(ax.xaxis)
    ax.set(xlabel="change in mean degree", title=f"Against the {reference}")
