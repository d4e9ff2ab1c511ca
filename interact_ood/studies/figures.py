"""The figures of a study, for one ID set and architecture at a time."""

from collections.abc import Callable, Mapping
from functools import partial
from math import ceil
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..attribution.coalitions import plot_coalitions, sign_key
from ..attribution.explanation import Explanation
from ..attribution.heat_map import draw_sampled_map
from ..attribution.sampled import SampledExplanation
from ..interactions import high_orders, low_orders
from ..reports.intervals import Estimate
from ..reports.layout import FIGURE_WIDTH, FigureText, finish_figure
from ..reports.marks import draw_curve, draw_forest, log_axis, order_axis, percent_axis
from ..reports.panels import Panel
from ..reports.report import Report
from ..reports.style import COLOURS, add_legend, padded_layout, tidy_axes
from ..reports.table import Table
from ..support.text import figure_literal
from ..training.traits import method_styles
from .hypothesis import EXACT_READINGS, PLAIN
from .readings import SAMPLED_READINGS, height_key

_MOST_BANDS = 4  # more would hide one another


def profile_panel(report: Report, table: Table, reading: str, ax: Axes) -> None:
    n_players, handles = report.facts["n_players"], {}
    for edge in (low_orders(n_players)[-1] + 0.5, high_orders(n_players)[0] - 0.5):
        ax.axvline(edge, color="0.5", linestyle=":", linewidth=1)
    methods = list(dict.fromkeys(table["method"]))
    for name, style in method_styles(methods).items():
        rows, banded = table.where(method=name, reading=reading), len(methods) <= _MOST_BANDS or name == methods[0]
        shares = rows["share"] if banded else [Estimate(share.value) for share in rows["share"]]
        handles[name] = draw_curve(ax, rows["order"], shares, **style)
    order_axis(ax, n_players, "order")
    log_axis(ax, [share.value for share in table["share"]], percent=True)
    ax.set(ylabel="share of strength", title=reading)
    add_legend(ax, handles)


def by_method(
    methods: list[str],
    series: Mapping[str, list[Any]],
    ax: Axes,
    percent: bool = True,
    first_colour: int = 0,
    **labels: Any,
) -> None:
    """A row for each method, and a mark for each estimate that there is."""
    found = {name: estimates for name, estimates in series.items() if any(estimates)}
    styles = {name: {"color": COLOURS[at], "marker": "os^DvP"[at]} for at, name in enumerate(series, first_colour)}
    draw_forest(ax, methods, found, styles)
    ax.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    if percent:
        percent_axis(ax.xaxis, 3)
    ax.set(**labels)


def changes_by_method(methods: list[str], series: Mapping[str, list[Any]], ax: Axes, **options: Any) -> None:
    by_method(methods, series, ax, **options)
    ax.axvline(0, color="0.2", linewidth=0.8)


def _changes(shares: Table, part: str, base: str, ax: Axes) -> None:
    others = Table("", {}, [row for row in shares.rows if row["method"] != base])
    changes = {reading: others.where(reading=reading)[f"{part}_change"] for reading in EXACT_READINGS}
    changes_by_method(others.where(reading=PLAIN)["method"], changes, ax, title=f"{part.capitalize()} orders")
    ax.set_xlabel(figure_literal(f"change in share from {base}"))


def _degrees(table: Table, key: str, ax: Axes, **labels: Any) -> None:
    rows = Table("", {}, [row for row in table.rows if row[key] is not None])
    series = {reading: rows.where(reading=reading)[key] for reading in SAMPLED_READINGS}
    labels.setdefault("xlabel", "mean degree" if key == "degree" else "relative change")
    draw = changes_by_method if key == "change" else partial(by_method, percent=False)
    draw(rows.where(reading=PLAIN)["method"], series, ax, **labels)


def _pairs(table: Table, ax: Axes) -> None:
    handles = {}
    for name, style in method_styles(list(dict.fromkeys(table["method"]))).items():
        rows = table.where(method=name)
        handles[name] = draw_curve(ax, rows["context"], rows["j"], **style)
    order_axis(ax, max(table["context"]), "other players present, m", 0)
    ax.set(ylabel="J(m)")
    add_legend(ax, handles)


def _scatter(models: Table, reading: str, sampled: bool, ax: Axes) -> None:
    handles = {}
    for name, style in method_styles(list(dict.fromkeys(models["method"]))).items():
        rows = Table("", {}, [row for row in models.where(method=name).rows if row["auroc"] is not None])
        (handles[name],) = ax.plot(rows[height_key(reading, sampled)], rows["auroc"], linestyle="", **style)
    for axis in (ax.xaxis, ax.yaxis)[sampled:]:
        percent_axis(axis)
    ax.set(xlabel="mean degree" if sampled else "share at high orders", ylabel="AUROC", title=reading)
    add_legend(ax, handles)


def side_by_side(height: float, *panels: Callable[[Axes], Any], same_rows: bool = True) -> Figure:
    """Panels side by side, with one key. Those after the first leave the labels of the y axis to it."""
    figure = Figure(figsize=(FIGURE_WIDTH if panels[1:] else 5, height), layout=padded_layout())
    axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for panel, ax in zip(panels, axes, strict=True):
        tidy_axes(ax)
        panel(ax)
        ax.title.set_fontsize("medium")
    for ax in axes[1:] if same_rows else ():
        ax.set_ylabel("")
        ax.tick_params(labelleft=False)
    return finish_figure(figure, FigureText(), axes)


def _profile_figures(report: Report, tables: dict[str, Table], height: float) -> dict[str, tuple[Figure, str]]:
    methods, base = tables["detection"]["method"], report.facts["baseline"]
    bands = "95% bands" if len(methods) <= _MOST_BANDS else f"the 95% band of {methods[0]}"
    figures = {
        "profiles": (
            side_by_side(
                2.6, *(partial(profile_panel, report, tables["profiles"], reading) for reading in EXACT_READINGS)
            ),
            f"Profiles under three readings, with {bands}. Dotted lines set off the low and the high orders.",
        )
    }
    if base in methods and len(methods) > 1:
        figures["shift"] = (
            side_by_side(height, *(partial(_changes, tables["shares"], part, base) for part in ("high", "low"))),
            "The claim is a rise at high orders and a fall at low ones. Lines are 95% intervals, each for itself: "
            "those behind the verdicts on several methods are wider.",
        )
    return figures


def _detection_figure(tables: dict[str, Table], sampled: bool, height: float) -> Figure:
    methods, what = tables["detection"]["method"], "degree" if sampled else "profile"
    kinds = {"near-OOD": "near", "far-OOD": "far"}
    layouts = {
        "detection": ("Detection", kinds),
        "similarity": (f"OOD {what}s", kinds),
        "stability": ("Stability", {"other draw": "players", "other grid": "grid"}),
    }
    panels = [
        partial(
            by_method,
            methods,
            {label: tables[name][key] for label, key in keys.items()},
            percent=name == "detection",
            first_colour=2 * (name == "stability"),
            xlabel={"detection": "AUROC", "similarity": "similarity to ID", "stability": "similarity"}[name],
            title=title,
        )
        for name, (title, keys) in layouts.items()
        if tables[name].rows
    ]
    return side_by_side(height, *panels)


def study_figures(report: Report, dataset: str, model: str) -> dict[str, tuple[Figure, str]]:
    """By name, each with its caption."""
    tables = {name: table.where(dataset=dataset, model=model) for name, table in report.tables.items()}
    height = 1.2 + 0.32 * len(tables["detection"].rows)
    if sampled := report.facts["sampled"]:
        keys = ["degree", "change"][: 1 + any(tables["degrees"]["change"])]
        figure = side_by_side(height, *(partial(_degrees, tables["degrees"], key) for key in keys), same_rows=False)
        figures = {
            "degrees": (figure, "The claim is a rise in the mean degree. Lines are 95% intervals, each for itself.")
        }
    else:
        figures = _profile_figures(report, tables, height)
    if any((whole := tables["whole_image"])["change"]):
        panels = [
            partial(_degrees, whole.where(game=game), "change", title=figure_literal(game), xlabel="relative change")
            for game in dict.fromkeys(whole["game"])
        ]
        caption = "The claim is a rise in the whole image's mean degree. Lines are 95% intervals, each for itself."
        figures["whole-image"] = side_by_side(height, *panels), caption
    if tables["pairs"].rows:
        caption = "How strongly pairs interact beside m other players, over the mean across m, with 95% bands."
        figures["pairs"] = side_by_side(3, partial(_pairs, tables["pairs"])), caption
    figures["detection"] = (
        _detection_figure(tables, sampled, height),
        "Each method with its own score. Lines are 95% intervals.",
    )
    readings = (SAMPLED_READINGS if sampled else EXACT_READINGS)[:2]
    figures["prediction"] = (
        side_by_side(2.7, *(partial(_scatter, tables["models"], reading, sampled) for reading in readings)),
        f"{'Mean degree' if sampled else 'High-order share'} against detection: one mark for each model.",
    )
    return figures


def effects_figure(examples: Mapping[str, SampledExplanation]) -> Figure:
    rows = ceil(len(examples) / 2)
    figure = Figure(figsize=(FIGURE_WIDTH, 2.8 * rows), layout=padded_layout())
    for (name, result), cell in zip(examples.items(), figure.subfigures(rows, 2, squeeze=False).ravel(), strict=False):
        draw_sampled_map(result, cell.add_subplot(), 5)
        cell.suptitle(figure_literal(name), fontweight="bold", fontsize="medium")
    return finish_figure(figure, FigureText(), figure.axes)


def example_figure(examples: Mapping[str, Explanation]) -> Figure:
    figure = Figure(figsize=(FIGURE_WIDTH, 1.6 * len(examples)), layout=padded_layout())
    for (name, explanation), row in zip(
        examples.items(), figure.subfigures(len(examples), squeeze=False)[:, 0], strict=True
    ):
        plot_coalitions(explanation, list(row.subplots(1, 5)))
        row.suptitle(figure_literal(name), x=0.01, ha="left", fontweight="bold", fontsize="medium")
    add_legend(figure.axes[0], sign_key("raises the reward", "lowers it"))
    return finish_figure(figure, FigureText(), figure.axes)


def _study_profiles(report: Report, ax: Axes, group: tuple[str, str], reading: str) -> None:
    profile_panel(report, report["profiles"].where(dataset=group[0], model=group[1]), reading, ax)
    ax.set_title(figure_literal(f"{group[1]} on {group[0]}") + f"\n{reading}")


def _study_degrees(report: Report, ax: Axes, group: tuple[str, str]) -> None:
    _degrees(report["degrees"].where(dataset=group[0], model=group[1]), "degree", ax)
    ax.set_title(figure_literal(f"{group[1]} on {group[0]}"))


def study_panels(groups: list[tuple[str, str]], sampled: bool) -> list[Panel]:
    if sampled:
        return [partial(_study_degrees, group=group) for group in groups]
    return [
        partial(_study_profiles, group=group, reading=reading) for group in groups for reading in EXACT_READINGS[:2]
    ]
