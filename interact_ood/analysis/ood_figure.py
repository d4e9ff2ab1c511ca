"""The figure of `ood`. Colours stand for sets in its main panels, and for models in the others."""

from functools import partial
from typing import Any

from matplotlib.axes import Axes

from ..reports.marks import curve, forest, log_axis, order_axis
from ..reports.panels import Panel
from ..reports.report import Report
from ..reports.style import COLOURS, legend
from ..support.text import literal, shortened
from ..training.traits import method_styles
from .ood_claims import LOGIT_SHAPE, SHAPE
from .similarity import CEILING, INSIDE


def set_styles(labels: list[str]) -> dict[str, dict[str, Any]]:
    outside = [label for label in dict.fromkeys(labels) if label not in (INSIDE, CEILING)]
    styles = {label: {"color": COLOURS[at % 6], "marker": "s^DvP"[at % 5]} for at, label in enumerate(outside)}
    return styles | {INSIDE: {"color": "black", "marker": "o"}, CEILING: {"color": "0.6", "marker": "o"}}


def ood_panels(similarities: list[str], models: list[str], sets: list[str], aurocs: list[str]) -> list[Panel]:
    """The similarities under those keys of their table and each model's profiles, then the AUROCs by order."""
    panels: list[Panel] = [partial(_similarity, key=key) for key in similarities]
    panels += [partial(_profiles, model=model) for model in models]
    return panels + [partial(_orders, label=label, key=key) for key in aurocs for label in sets]


def _profiles(report: Report, ax: Axes, model: str) -> None:
    table, key = (
        report["profiles"].where(model=model),
        "share" if report.facts["distribution"] == "share" else "strength",
    )
    styles, handles = set_styles(table["set"]), {}
    for label in dict.fromkeys(table["set"]):
        rows = table.where(set=label)
        handles[label] = curve(ax, rows["order"], rows[key], **styles[label])
    order_axis(ax, report.facts["n_players"])
    log_axis(ax, [one.value for one in report["profiles"][key]], percent=key == "share")  # alike for all models
    ax.set(
        ylabel="share of strength" if key == "share" else "mean |I|",
        title=literal(f"Profiles of {shortened(model, 18)}"),
    )
    legend(ax, handles)


def _similarity(report: Report, ax: Axes, key: str) -> None:
    table = report["similarity"]
    series = {label: table.where(set=label)[key] for label in table["set"]}
    forest(ax, list(dict.fromkeys(table["model"])), series, set_styles(list(series)))
    labels = {
        "similarity": ("Likeness to ID", f"similarity of {report.facts['distribution']}"),
        SHAPE: ("Of shape alone", "similarity of share"),
        LOGIT_SHAPE: ("Of the logits' shape", "similarity of centred logit's share"),
    }
    title, xlabel = labels[key]
    ax.set(xlabel=xlabel, xlim=(-0.02, 1.02), title=title)


def _orders(report: Report, ax: Axes, label: str, key: str) -> None:
    table, handles, first = report["orders"].where(set=label), {}, int(key == "share_auroc")
    for model, style in method_styles(list(dict.fromkeys(table["model"]))).items():
        rows = table.where(model=model)
        if rows[key][-1] is not None:
            handles[model] = curve(ax, rows["order"][first:], rows[key][first:], **style)
    ax.axhline(0.5, color="0.2", linewidth=0.8)
    order_axis(ax, report.facts["n_players"], "order m" if first else "degree m", first)
    what = "the share at order m" if first else f"{report.facts['score']} of degree m"
    ax.set(ylabel=literal(f"AUROC of\n{what}"), ylim=(0, 1.02), title=literal(shortened(label)))
    legend(ax, handles)
