"""The panels of `ood`. Colours stand for models in those of the AUROC, and for sets in the others."""

from typing import Any

from matplotlib.axes import Axes

from ...reports.marks import draw_curve, draw_forest, log_axis, order_axis
from ...reports.report import Report
from ...reports.style import COLOURS, add_legend
from ...reports.table import Table
from ...support.text import figure_literal, shortened
from ...training.traits import method_styles
from .similarity import CEILING, INSIDE
from .views import LOGIT_SHAPE, SHAPE, SIMILARITY

_MARKERS = "s^DvP"
_N_COLOURS = 6


def _set_styles(labels: list[str]) -> dict[str, dict[str, Any]]:
    styles = {INSIDE: {"color": "black", "marker": "o"}, CEILING: {"color": "0.6", "marker": "o"}}
    ood_sets = [label for label in dict.fromkeys(labels) if label not in styles]
    for place, label in enumerate(ood_sets):
        styles[label] = {"color": COLOURS[place % _N_COLOURS], "marker": _MARKERS[place % len(_MARKERS)]}
    return styles


def _draw_by_model(ax: Axes, table: Table, key: str) -> None:
    """Draw a row for each model, with a point for each set."""
    series = {label: table.where(set=label)[key] for label in table["set"]}
    draw_forest(ax, list(dict.fromkeys(table["model"])), series, _set_styles(list(series)))


def draw_similarity(report: Report, ax: Axes, view: str) -> None:
    _draw_by_model(ax, report["similarity"], view)
    titles = {
        SIMILARITY: f"By {report.facts['distribution']}",
        SHAPE: "By shape alone",
        LOGIT_SHAPE: "By the logits' shape",
    }
    ax.set(xlabel="similarity to ID images", xlim=(-0.02, 1.02), title=titles[view])


def draw_set_degrees(report: Report, ax: Axes, reading: str) -> None:
    _draw_by_model(ax, report["degrees"].where(reading=reading), "degree")
    ax.set(xlabel="mean degree", title=f"Of {reading}")


def draw_profiles(report: Report, ax: Axes, model: str) -> None:
    of_shares = report.facts["distribution"] == "share"
    key = "share" if of_shares else "strength"
    table = report["profiles"].where(model=model)
    styles = _set_styles(table["set"])
    handles = {}
    for label in dict.fromkeys(table["set"]):
        rows = table.where(set=label)
        handles[label] = draw_curve(ax, rows["order"], rows[key], **styles[label])
    order_axis(ax, report.facts["n_players"])
    log_axis(ax, [estimate.value for estimate in report["profiles"][key]], percent=of_shares)  # alike for all models
    ylabel = "share of strength" if of_shares else "interaction strength"
    ax.set(ylabel=ylabel, title=figure_literal(f"Profiles of {shortened(model, 18)}"))
    add_legend(ax, handles)


def draw_aurocs(report: Report, ax: Axes, label: str, key: str) -> None:
    """Draw one of the two AUROCs by order on one set."""
    if key == "share_auroc":
        first_order = 1  # order 0 has no share
        xlabel = "order m"
        subject = "the share at order m"
    else:
        first_order = 0
        xlabel = "degree m"
        subject = f"{report.facts['score']} of degree m"

    table = report["orders"].where(set=label)
    handles = {}
    for model, style in method_styles(list(dict.fromkeys(table["model"]))).items():
        rows = table.where(model=model)
        if rows[key][-1] is not None:
            handles[model] = draw_curve(ax, rows["order"][first_order:], rows[key][first_order:], **style)
    ax.axhline(0.5, color="0.2", linewidth=0.8)
    order_axis(ax, report.facts["n_players"], xlabel, first_order)
    ax.set(ylabel=figure_literal(f"AUROC of\n{subject}"), ylim=(0, 1.02), title=figure_literal(shortened(label)))
    add_legend(ax, handles)
