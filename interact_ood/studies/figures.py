"""The figures of a study, for one ID set and architecture at a time."""

from collections.abc import Mapping
from functools import partial
from math import ceil
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from ..attribution.coalitions import plot_coalitions
from ..attribution.explanation import Explanation
from ..attribution.heat_map import draw_sampled_map
from ..attribution.sampled import SampledExplanation
from ..interactions import high_orders, low_orders
from ..reports.intervals import Estimate
from ..reports.marks import curve, forest, order_axis
from ..reports.panels import Panel
from ..reports.report import Report
from ..reports.style import COLOURS, legend, padded_layout, tidy
from ..reports.table import Table
from ..support.text import literal
from ..training.traits import method_styles
from .hypothesis import CENTRED, MATCHED, PLAIN
from .readings import SAMPLED_READINGS, height_key

_READINGS = PLAIN, CENTRED, MATCHED
_MOST_BANDS = 4  # more would hide one another


def profile_panel(report: Report, table: Table, reading: str, ax: Axes) -> dict[str, Any]:
    n_players, handles = report.facts["n_players"], {}
    for edge in (low_orders(n_players)[-1] + 0.5, high_orders(n_players)[0] - 0.5):
        ax.axvline(edge, color="0.5", linestyle=":", linewidth=1)
    methods = list(dict.fromkeys(table["method"]))
    for name, style in method_styles(methods).items():
        rows, banded = table.where(method=name, reading=reading), len(methods) <= _MOST_BANDS or name == methods[0]
        shares = rows["share"] if banded else [Estimate(share.value) for share in rows["share"]]
        handles[name] = curve(ax, rows["order"], shares, **style)
    order_axis(ax, n_players)
    # Logarithmic, as the high orders are often a hundredth of the first. Bands can reach 0, so the values set the end.
    smallest = min((share.value for share in table["share"] if share.value > 0), default=0.01)
    ax.set(ylabel="share of strength", yscale="log", ylim=(smallest / 1.5, 1), title=reading)
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.yaxis.set_minor_formatter(NullFormatter())
    return handles


def _by_method(
    methods: list[str], series: Mapping[str, list[Any]], ax: Axes, percent: bool = True, **labels: Any
) -> None:
    """A row for each method, and a mark for each estimate that there is."""
    found = {name: estimates for name, estimates in series.items() if any(estimates)}
    styles = {name: {"color": COLOURS[index], "marker": "os^"[index]} for index, name in enumerate(series)}
    forest(ax, methods, found, styles)
    ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    if percent:
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(**labels)


def _changes(shares: Table, part: str, base: str, ax: Axes) -> None:
    others = Table("", {}, [row for row in shares.rows if row["method"] != base])
    changes = {reading: others.where(reading=reading)[f"{part}_change"] for reading in _READINGS}
    _by_method(others.where(reading=PLAIN)["method"], changes, ax, title=f"{part.capitalize()} orders")
    ax.set_xlabel(literal(f"change in share from {base}"))
    ax.axvline(0, color="0.2", linewidth=0.8)


def _degrees(table: Table, key: str, ax: Axes) -> None:
    rows = Table("", {}, [row for row in table.rows if row[key] is not None])
    series = {reading: rows.where(reading=reading)[key] for reading in SAMPLED_READINGS}
    label = "mean degree" if key == "degree" else "change in mean degree from the baseline"
    _by_method(rows.where(reading=PLAIN)["method"], series, ax, percent=key == "change", xlabel=label)
    if key == "change":
        ax.axvline(0, color="0.2", linewidth=0.8)


def _pairs(table: Table, ax: Axes) -> dict[str, Any]:
    handles = {}
    for name, style in method_styles(list(dict.fromkeys(table["method"]))).items():
        rows = table.where(method=name)
        handles[name] = curve(ax, rows["context"], rows["j"], **style)
    order_axis(ax, max(table["context"]), "other players present, m", 0)
    ax.set(ylabel="J(m), with 95% bands")
    return handles


def _scatter(models: Table, reading: str, sampled: bool, ax: Axes) -> dict[str, Any]:
    handles = {}
    for name, style in method_styles(list(dict.fromkeys(models["method"]))).items():
        rows = Table("", {}, [row for row in models.where(method=name).rows if row["auroc"] is not None])
        (handles[name],) = ax.plot(rows[height_key(reading, sampled)], rows["auroc"], linestyle="", **style)
    for axis in (ax.xaxis, ax.yaxis)[sampled:]:
        axis.set_major_formatter(PercentFormatter(1))
        axis.set_major_locator(MaxNLocator(6))
    ax.set(xlabel="mean degree" if sampled else "share at high orders", ylabel="AUROC", title=reading)
    return handles


def _row_of_axes(count: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(count * width, height), layout=padded_layout())
    axes = [figure.add_subplot(1, count, index + 1) for index in range(count)]
    for ax in axes:
        tidy(ax)
    return figure, axes


def _legend_below(figure: Figure, handles: Mapping[str, Any]) -> None:
    labels = [literal(name) for name in handles]
    inches = 0.7 + 0.075 * max(map(len, labels))  # of a mark and the longest label
    fitting = max(1, int(figure.get_figwidth() / inches))
    columns = ceil(len(labels) / ceil(len(labels) / fitting))  # rows of equal length
    figure.legend(list(handles.values()), labels, loc="outside lower center", ncols=columns, edgecolor="none")


def _profile_figures(report: Report, tables: dict[str, Table], height: float) -> dict[str, tuple[Figure, str]]:
    methods, base, figures = tables["detection"]["method"], report.facts["baseline"], {}
    figure, axes = _row_of_axes(3, 3.9, 3.9)
    handles = [
        profile_panel(report, tables["profiles"], reading, ax) for reading, ax in zip(_READINGS, axes, strict=True)
    ]
    _legend_below(figure, handles[0])
    bands = "95% bands" if len(methods) <= _MOST_BANDS else f"the 95% band of {methods[0]}"
    figures["profiles"] = (
        figure,
        f"Profiles under three readings, with {bands}. Dotted lines set off the low and the high orders.",
    )

    if base in methods and len(methods) > 1:
        figure, axes = _row_of_axes(2, 5.4, height)
        for part, ax in zip(("high", "low"), axes, strict=True):
            _changes(tables["shares"], part, base, ax)
        figures["shift"] = (
            figure,
            "The claim is a rise at high orders and a fall at low ones. Lines are 95% intervals, each for itself: "
            "those behind the verdicts on several methods are wider.",
        )

    return figures


def study_figures(report: Report, dataset: str, model: str) -> dict[str, tuple[Figure, str]]:
    """By name, each with its caption."""
    tables = {name: table.where(dataset=dataset, model=model) for name, table in report.tables.items()}
    methods = tables["detection"]["method"]
    height, kinds = 2.2 + 0.3 * len(methods), {"near-OOD": "near", "far-OOD": "far"}

    if sampled := report.facts["sampled"]:
        keys_shown = ["degree", "change"][: 1 + any(tables["degrees"]["change"])]
        figure, axes = _row_of_axes(len(keys_shown), 5.4, height)
        for key, ax in zip(keys_shown, axes, strict=True):
            _degrees(tables["degrees"], key, ax)
        figures = {
            "degrees": (figure, "The claim is a rise in the mean degree. Lines are 95% intervals, each for itself.")
        }
    else:
        figures = _profile_figures(report, tables, height)

    if tables["pairs"].rows:
        figure, (ax,) = _row_of_axes(1, 6.4, 4.2)
        _legend_below(figure, _pairs(tables["pairs"], ax))
        figures["pairs"] = figure, "How strongly pairs interact beside m other players, over the mean across m."

    extras = [name for name in ("similarity", "stability") if tables[name].rows]
    figure, axes = _row_of_axes(1 + len(extras), 3.9 if extras else 5.4, height)
    aurocs = {label: tables["detection"][key] for label, key in kinds.items()}
    _by_method(methods, aurocs, axes[0], xlabel="AUROC", title="Detection")
    for name, ax in zip(extras, axes[1:], strict=True):
        keys = kinds if name == "similarity" else {"other draw": "players", "other grid": "grid"}
        title = "OOD against ID strengths" if name == "similarity" else "Stability of the profile"
        title = title.replace("strengths", "degrees").replace("profile", "degree") if sampled else title
        series = {label: tables[name][key] for label, key in keys.items()}
        _by_method(methods, series, ax, percent=False, xlabel="Jaccard similarity", title=title)
    figures["detection"] = figure, "Each method with its own score. Lines are 95% intervals."

    figure, axes = _row_of_axes(2, 5.4, 3.9)
    shown = zip(SAMPLED_READINGS if sampled else _READINGS, axes, strict=False)
    handles = [_scatter(tables["models"], reading, sampled, ax) for reading, ax in shown]
    _legend_below(figure, handles[0])
    predictor = "Mean degree" if sampled else "High-order share"
    figures["prediction"] = figure, f"{predictor} against detection: one mark for each model."
    return figures


def effects_figure(examples: Mapping[str, SampledExplanation]) -> Figure:
    rows = ceil(len(examples) / 2)
    figure = Figure(figsize=(9, 4.2 * rows), layout=padded_layout())
    for (name, result), cell in zip(examples.items(), figure.subfigures(rows, 2, squeeze=False).ravel(), strict=False):
        draw_sampled_map(result, cell.add_subplot(), 5)
        cell.suptitle(literal(name), fontweight="bold")
    return figure


def example_figure(examples: Mapping[str, Explanation]) -> Figure:
    figure = Figure(figsize=(9, 2.3 * len(examples)), layout=padded_layout())
    for (name, explanation), row in zip(
        examples.items(), figure.subfigures(len(examples), squeeze=False)[:, 0], strict=True
    ):
        plot_coalitions(explanation, list(row.subplots(1, 5)))
        row.suptitle(literal(name), x=0.01, ha="left", fontweight="bold")
    return figure


def _study_profiles(report: Report, ax: Axes, group: tuple[str, str], reading: str) -> None:
    legend(ax, profile_panel(report, report["profiles"].where(dataset=group[0], model=group[1]), reading, ax))
    ax.set_title(literal(f"{group[1]} on {group[0]}: {reading}"))


def _study_degrees(report: Report, ax: Axes, group: tuple[str, str]) -> None:
    _degrees(report["degrees"].where(dataset=group[0], model=group[1]), "degree", ax)
    ax.set_title(literal(f"{group[1]} on {group[0]}"))


def study_panels(groups: list[tuple[str, str]], sampled: bool) -> list[Panel]:
    if sampled:
        return [partial(_study_degrees, group=group) for group in groups]
    return [partial(_study_profiles, group=group, reading=reading) for group in groups for reading in _READINGS[:2]]
