"""The figures of a study, for one ID set and architecture at a time."""

from collections.abc import Mapping
from functools import partial
from math import ceil
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...analysis.measures import HIGH_SHARE, MEAN_DEGREE
from ...attribution.coalitions import plot_coalitions, sign_key
from ...attribution.explanation import Explanation
from ...attribution.heat_map import draw_sampled_map
from ...attribution.sampled import SampledExplanation
from ...reports.layout import FIGURE_WIDTH, FigureText, finish_figure
from ...reports.panels import Panel
from ...reports.report import Report
from ...reports.style import add_legend, padded_layout
from ...reports.table import Table
from ...support.text import figure_literal
from ..hypothesis import EXACT_READINGS, SAMPLED_READINGS, reading_name
from .panels import (
    MOST_BANDS,
    draw_auroc_against,
    draw_by_method,
    draw_degree_changes,
    draw_degrees,
    draw_pairs,
    draw_profiles,
    draw_share_changes,
    side_by_side,
)

Tables = Mapping[str, Table]  # of one ID set and architecture

_LINES_OF_CHANGES = "Lines are the intervals behind the verdicts, whose levels are in the tables."


class Captioned(NamedTuple):
    figure: Figure
    caption: str


def group_tables(report: Report, dataset: str, model: str) -> dict[str, Table]:
    return {name: table.where(dataset=dataset, model=model) for name, table in report.tables.items()}


def study_figures(report: Report, dataset: str, model: str) -> dict[str, Captioned]:
    """Return the figures that the tables allow, by name."""
    tables = group_tables(report, dataset, model)
    sampled = report.facts["sampled"]
    figures = {}
    if sampled:
        figures["degrees"] = _degrees(tables)
    else:
        figures["profiles"] = _profiles(tables)
    if any(tables["shares"]["high_change"]):
        figures["shift"] = _shift(tables, report.facts["baseline"])
    if any(tables["whole_image"]["change"]):
        figures["whole-image"] = _whole_image(tables)
    if tables["pairs"].rows:
        caption = "How strongly pairs interact beside m other players, over the mean across m, with 95% bands."
        figures["pairs"] = Captioned(side_by_side(3, partial(draw_pairs, tables["pairs"])), caption)
    figures["detection"] = _detection(tables, sampled)
    figures["prediction"] = _prediction(tables, sampled)
    return figures


def _height(tables: Tables) -> float:
    """Return the height of a figure with a row for each method."""
    return 1.2 + 0.32 * len(tables["detection"].rows)


def _profiles(tables: Tables) -> Captioned:
    methods = tables["detection"]["method"]
    bands = "95% bands" if len(methods) <= MOST_BANDS else f"the 95% band of {methods[0]}"
    panels = [partial(draw_profiles, tables["profiles"], reading) for reading in EXACT_READINGS]
    caption = f"Profiles under three readings, with {bands}. Dotted lines set off the low and the high orders."
    return Captioned(side_by_side(2.6, *panels), caption)


def _shift(tables: Tables, baseline: str) -> Captioned:
    panels = [partial(draw_share_changes, tables["shares"], orders, baseline) for orders in ("high", "low")]
    caption = f"The claim is a rise at high orders and a fall at low ones. {_LINES_OF_CHANGES}"
    return Captioned(side_by_side(_height(tables), *panels), caption)


def _degrees(tables: Tables) -> Captioned:
    panels = [partial(draw_degrees, tables["degrees"])]
    if any(tables["degrees"]["change"]):
        panels.append(partial(draw_degree_changes, tables["degrees"], ""))
    caption = "The claim is a rise in the mean degree. Lines are 95% intervals, or for a change that of its verdict."
    return Captioned(side_by_side(_height(tables), *panels, same_rows=False), caption)


def _whole_image(tables: Tables) -> Captioned:
    degrees = tables["whole_image"]
    panels = [partial(draw_degree_changes, degrees.where(game=game), game) for game in dict.fromkeys(degrees["game"])]
    caption = f"The claim is a rise in the whole image's mean degree. {_LINES_OF_CHANGES}"
    return Captioned(side_by_side(_height(tables), *panels), caption)


def _detection(tables: Tables, sampled: bool) -> Captioned:
    def panel(name: str, keys: dict[str, str], title: str, xlabel: str, first_colour: int = 0) -> partial[None]:
        series = {label: tables[name][key] for label, key in keys.items()}
        draw = partial(draw_by_method, tables[name]["method"], series, title=title, xlabel=xlabel)
        return partial(draw, percent=name == "detection", first_colour=first_colour)

    kinds = {"near-OOD": "near", "far-OOD": "far"}
    panels = [panel("detection", kinds, "Detection", "AUROC")]
    if tables["similarity"].rows:
        panels.append(panel("similarity", kinds, "OOD degrees" if sampled else "OOD profiles", "similarity to ID"))
    if tables["stability"].rows:
        variations = {"other draw": "players", "other grid": "grid"}
        panels.append(panel("stability", variations, "Stability", "similarity", first_colour=len(kinds)))
    return Captioned(side_by_side(_height(tables), *panels), "Each method with its own score. Lines are 95% intervals.")


def _prediction(tables: Tables, sampled: bool) -> Captioned:
    measure = MEAN_DEGREE if sampled else HIGH_SHARE
    readings = SAMPLED_READINGS if sampled else EXACT_READINGS[:2]
    panels = [partial(draw_auroc_against, tables["models"], measure, reading) for reading in readings]
    caption = f"The {measure.name} against detection: one mark for each model."
    return Captioned(side_by_side(2.7, *panels), caption)


def effects_figure(examples: Mapping[str, SampledExplanation]) -> Captioned:
    n_rows = ceil(len(examples) / 2)
    figure = Figure(figsize=(FIGURE_WIDTH, 2.8 * n_rows), layout=padded_layout())
    cells = figure.subfigures(n_rows, 2, squeeze=False).ravel()
    for (name, explanation), cell in zip(examples.items(), cells, strict=False):
        draw_sampled_map(explanation, cell.add_subplot(), 5)
        cell.suptitle(figure_literal(name), fontweight="bold", fontsize="medium")
    caption = "The effects and strongest pairs of the first ID image."
    return Captioned(finish_figure(figure, FigureText(), figure.axes), caption)


def coalitions_figure(examples: Mapping[str, Explanation]) -> Captioned:
    figure = Figure(figsize=(FIGURE_WIDTH, 1.6 * len(examples)), layout=padded_layout())
    rows = figure.subfigures(len(examples), squeeze=False)[:, 0]
    for (name, explanation), row in zip(examples.items(), rows, strict=True):
        plot_coalitions(explanation, list(row.subplots(1, 5)))
        row.suptitle(figure_literal(name), x=0.01, ha="left", fontweight="bold", fontsize="medium")
    add_legend(figure.axes[0], sign_key("raises the reward", "lowers it"))
    caption = "The strongest coalitions of the first ID image."
    return Captioned(finish_figure(figure, FigureText(), figure.axes), caption)


def study_panels(groups: list[tuple[str, str]], sampled: bool) -> list[Panel]:
    """Return the panels of `report.plot()`."""
    if sampled:
        return [partial(_degrees_panel, group=group) for group in groups]
    return [
        partial(_profiles_panel, group=group, reading=reading) for group in groups for reading in EXACT_READINGS[:2]
    ]


def _profiles_panel(report: Report, ax: Axes, group: tuple[str, str], reading: str) -> None:
    dataset, model = group
    draw_profiles(report["profiles"].where(dataset=dataset, model=model), reading, ax)
    ax.set_title(figure_literal(f"{model} on {dataset}") + f"\n{reading_name(reading)}")


def _degrees_panel(report: Report, ax: Axes, group: tuple[str, str]) -> None:
    dataset, model = group
    draw_degrees(report["degrees"].where(dataset=dataset, model=model), ax)
    ax.set_title(figure_literal(f"{model} on {dataset}"))
