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

_KINDS_OF_SETS = {"near-OOD": "near", "far-OOD": "far"}
_LINES_OF_CHANGES = "Lines are the intervals behind the verdicts. A change is clear if its line does not cross zero."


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
        caption = (
            "J(m) of each method, with its 95% interval as a band. A penalty on high orders should lower the right "
            "end of a curve, and a penalty on low orders the left."
        )
        figures["pairs"] = Captioned(side_by_side(3, partial(draw_pairs, tables["pairs"])), caption)
    figures["detection"] = _detection(tables)
    if tables["similarity"].rows or tables["stability"].rows:
        figures["similarity"] = _similarity(tables)
    figures["prediction"] = _prediction(tables, sampled)
    return figures


def _height(tables: Tables) -> float:
    """Return the height of a figure with a row for each method."""
    return 1.2 + 0.32 * len(tables["detection"].rows)


def _profiles(tables: Tables) -> Captioned:
    methods = tables["detection"]["method"]
    bands = "Bands are 95% intervals" if len(methods) <= MOST_BANDS else f"The band is the 95% interval of {methods[0]}"
    panels = [partial(draw_profiles, tables["profiles"], reading) for reading in EXACT_READINGS]
    caption = (
        "Each method's profile, under the log-odds, the centred logit and the common scale. A shift to high orders "
        f"lifts the right end of a curve above the baseline's. Dotted lines set off the low and high orders. {bands}."
    )
    return Captioned(side_by_side(2.6, *panels), caption)


def _shift(tables: Tables, baseline: str) -> Captioned:
    panels = [partial(draw_share_changes, tables["shares"], orders, baseline) for orders in ("high", "low")]
    caption = (
        "Each method's change in the high share and the low share. Under the log-odds, the papers claim a rise on the "
        f"left and a fall on the right. {_LINES_OF_CHANGES}"
    )
    return Captioned(side_by_side(_height(tables), *panels), caption)


def _degrees(tables: Tables) -> Captioned:
    panels = [partial(draw_degrees, tables["degrees"])]
    if any(tables["degrees"]["change"]):
        panels.append(partial(draw_degree_changes, tables["degrees"], ""))
    caption = (
        "Each method's mean degree, under the log-odds and all centred logits. A shift to high orders raises it. "
        "Lines are 95% intervals, or for a change that of its verdict."
    )
    return Captioned(side_by_side(_height(tables), *panels, same_rows=False), caption)


def _whole_image(tables: Tables) -> Captioned:
    degrees = tables["whole_image"]
    panels = [partial(draw_degree_changes, degrees.where(game=game), game) for game in dict.fromkeys(degrees["game"])]
    caption = (
        "Each method's change in the mean degree from the baseline, in each game, under the log-odds and all centred "
        f"logits. A shift to high orders is a rise. {_LINES_OF_CHANGES}"
    )
    return Captioned(side_by_side(_height(tables), *panels), caption)


def _panel_by_method(table: Table, keys: dict[str, str], title: str, xlabel: str) -> partial[None]:
    """Return a panel with a mark for each of some columns. `keys` has those by their names in the figure's key."""
    series = {label: table[key] for label, key in keys.items()}
    return partial(draw_by_method, table["method"], series, title=title, xlabel=xlabel)


def _detection(tables: Tables) -> Captioned:
    panel = _panel_by_method(tables["detection"], _KINDS_OF_SETS, "Detection", "AUROC")
    caption = "Each method's AUROC with its own score. Further right is better. Lines are 95% intervals."
    return Captioned(side_by_side(_height(tables), panel), caption)


def _similarity(tables: Tables) -> Captioned:
    panels = []
    if tables["similarity"].rows:
        panel = _panel_by_method(tables["similarity"], _KINDS_OF_SETS, "OOD images", "similarity to ID images")
        panels.append(partial(panel, percent=False))
    if tables["stability"].rows:
        variations = {"other draw": "players", "other grid": "grid"}
        panel = _panel_by_method(tables["stability"], variations, "ID images, measured again", "similarity")
        panels.append(partial(panel, percent=False, first_colour=len(_KINDS_OF_SETS)))
    caption = "The similarity of each method's interactions in two measurements. Lines are 95% intervals."
    return Captioned(side_by_side(_height(tables), *panels), caption)


def _prediction(tables: Tables, sampled: bool) -> Captioned:
    measure = MEAN_DEGREE if sampled else HIGH_SHARE
    readings = SAMPLED_READINGS if sampled else EXACT_READINGS[:2]
    panels = [partial(draw_auroc_against, tables["models"], measure, reading) for reading in readings]
    caption = (
        f"The AUROC against the {measure.name}, with one mark for each model. If high orders bring good detection, "
        "the marks rise to the right."
    )
    return Captioned(side_by_side(2.7, *panels), caption)


def effects_figure(examples: Mapping[str, SampledExplanation]) -> Captioned:
    n_rows = ceil(len(examples) / 2)
    figure = Figure(figsize=(FIGURE_WIDTH, 2.8 * n_rows), layout=padded_layout())
    cells = figure.subfigures(n_rows, 2, squeeze=False).ravel()
    for (name, explanation), cell in zip(examples.items(), cells, strict=False):
        draw_sampled_map(explanation, cell.add_subplot(), 5)
        cell.suptitle(figure_literal(name), fontweight="bold", fontsize="medium")
    caption = "An example: what each patch of the first ID image adds to the log-odds, and the strongest pairs."
    return Captioned(finish_figure(figure, FigureText(), figure.axes), caption)


def coalitions_figure(examples: Mapping[str, Explanation]) -> Captioned:
    figure = Figure(figsize=(FIGURE_WIDTH, 1.6 * len(examples)), layout=padded_layout())
    rows = figure.subfigures(len(examples), squeeze=False)[:, 0]
    for (name, explanation), row in zip(examples.items(), rows, strict=True):
        plot_coalitions(explanation, list(row.subplots(1, 5)))
        row.suptitle(figure_literal(name), x=0.01, ha="left", fontweight="bold", fontsize="medium")
    add_legend(figure.axes[0], sign_key("raises the log-odds", "lowers it"))
    caption = "An example: the sets of patches with the strongest interactions in the first ID image."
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
