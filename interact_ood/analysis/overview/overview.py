"""`plot`: the main measure of some runs, and the picture of one of their images."""

from collections.abc import Callable, Mapping, Sequence
from math import ceil
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from ...attribution.blank_players import blank_notes
from ...attribution.coalitions import plot_coalitions, sign_key
from ...attribution.degrees import draw_degrees
from ...attribution.explanation import Explanation
from ...attribution.heat_map import draw_image, draw_sampled_map, draw_shapley_map, draw_strongest
from ...attribution.profile import draw_orders
from ...attribution.run import Run
from ...attribution.sampled import INTERVALS_FOOTNOTE, NeedsDividendsError, SampledExplanation
from ...detection import is_negated
from ...games.rewards import REWARDS, ignores_class, reward_words
from ...reports.figure_files import save_figure
from ...reports.layout import FIGURE_WIDTH, FigureText, finish_figure
from ...reports.panels import figure_of
from ...reports.report import Report
from ...reports.style import add_legend, padded_layout, tidy_axes
from ...support.errors import InputError
from ...support.text import distinct_names, figure_literal, shortened
from ...training.traits import method_styles
from ..measures import MEAN_DEGREE, STRENGTH, main_measure
from ..sources.notes import run_notes
from .epochs import by_training, epochs_report

Result = Run | Explanation | SampledExplanation
Results = Result | Sequence[Result] | Mapping[str, Result]

_MAPS_A_ROW = 2
_INTERACTION_FOOTNOTE = (
    "An interaction is an effect that appears only when a whole set of patches is shown. "
    "The strength at an order is the mean size of the interactions of that many patches."
)


class _Drawing(NamedTuple):
    """A figure that still lacks its title and footnotes."""

    figure: Figure
    title: str
    footnotes: list[str]


def plot(
    results: Results | Report, out: str | PathLike[str] | None = None, *, image: int | str = 0, top: int = 5
) -> Figure:
    """Draw runs or explanations, each with a heat map of one image on which the strongest pairs are links.

    Exact ones also get their strength and share by order, and sampled ones the mean degrees of their images. A single
    one gets its strongest coalitions or effects too. Runs of a training's epochs are drawn against the epoch instead.
    The file's metadata says which models and images are shown.

    Args:
        results: Runs from `attribute` or `open_run`, or results of `explain`; in a dict, with their labels. Or the
            report of an analysis, which gets its own panels.
        out: A .png, .pdf or .svg file to write.
        image: Which image of each run to draw, by its place or its name.
        top: How many coalitions, effects or pairs to show.
    """
    figure = figure_of(results) if isinstance(results, Report) else _overview(_labelled(results), image, top)
    if out is not None:
        save_figure(figure, out)
    return figure


def plot_orders(
    results: Results, ax: Axes | None = None, *, shares: bool = False, labels: Sequence[str] | None = None
) -> Axes:
    """Draw the mean |I(S)| at orders 1..n, or with `shares` each order's share.

    The band around a run of several images holds the middle half of them. The noise floor shows where it comes near.
    """
    by_label = _labelled(results)
    if any(main_measure(result) is not STRENGTH for result in by_label.values()):
        raise NeedsDividendsError("plot_orders", "Draw this result with plot.")
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=(5, 3.2), layout="constrained").add_subplot()
    draw_orders(list(by_label.values()), method_styles(distinct_names(labels or list(by_label))), ax, shares)
    return ax


def _default_label(result: Result) -> str:
    if isinstance(result, Run):
        return result.path.stem
    return f"class {result.target}" if result.reward in REWARDS else result.reward


def _labelled(results: Results) -> dict[str, Result]:
    if isinstance(results, Mapping):
        by_label = {str(label): result for label, result in results.items()}
    else:
        in_order = [results] if isinstance(results, Result) else list(results)
        by_label = dict(zip(distinct_names(list(map(_default_label, in_order))), in_order, strict=True))
    if not by_label:
        raise InputError("There is nothing to plot: give at least one run.")
    return by_label


def _runs_among(results: dict[str, Result]) -> dict[str, Run]:
    return {label: result for label, result in results.items() if isinstance(result, Run)}


def _overview(results: dict[str, Result], image: int | str, top: int) -> Figure:
    measures = set(map(main_measure, results.values()))
    if len(measures) > 1:
        raise InputError("Some of these results are sampled and some exact. Draw each kind by itself.")
    runs = _runs_among(results)
    series = by_training(list(runs.values())) if len(runs) == len(results) else {}
    if series:
        return figure_of(epochs_report(series))

    draw = {STRENGTH: _with_profiles, MEAN_DEGREE: _with_degrees}[measures.pop()]
    figure, title, footnotes = draw(results, image, top)
    scores = [run.header.work.score or {} for run in runs.values()]
    negated = dict.fromkeys(score["name"] for score in scores if is_negated(score))
    footnotes += [f"{name} is negated, so higher means ID." for name in negated]
    footnotes += dict.fromkeys(note for result in results.values() for note in blank_notes(result))
    provenance = " ".join(f"{label}: {' '.join(run_notes(run))}" for label, run in runs.items())
    return finish_figure(figure, FigureText(title, " ".join(footnotes), provenance), figure.axes)


def _with_profiles(results: dict[str, Result], image: int | str, top: int) -> _Drawing:
    """Draw the strength and share by order, and the heat maps. The map of a single result comes first."""
    if len(results) > 1:
        figure, (profiles, *map_rows) = _bands([2.2] + [2.75] * _n_map_rows(results))
        _draw_maps(map_rows, draw_shapley_map, results, image, top)
        title = "Interactions by the number of patches in them"
        footnotes = []
    else:
        figure, (pictures, profiles) = _bands([2.9, 2.2])
        explanation, title = _example(next(iter(results.values())), image)
        _draw_exact_game(explanation, pictures, top)
        profiles.suptitle("The profile: how many patches act together", fontsize="medium")
        footnotes = [_INTERACTION_FOOTNOTE]
    for ax, shares in zip(profiles.subplots(1, 2), (False, True), strict=True):
        plot_orders(results, ax, shares=shares)
    return _Drawing(figure, title, footnotes)


def _draw_exact_game(explanation: Explanation, band: SubFigure, top: int) -> None:
    left, right = np.asarray(band.subfigures(1, 2, width_ratios=[1.1, 1]))
    left.suptitle("What each patch adds", fontsize="medium")
    draw_shapley_map(explanation, left.add_subplot(), top)
    right.suptitle("The strongest interactions", fontsize="medium")
    pictures = [right.add_subplot(2, top // 2 + 1, place + 1) for place in range(top + 1)]
    plot_coalitions(explanation, pictures)
    add_legend(pictures[0], sign_key("interaction above 0", "below 0"))


def _with_degrees(results: dict[str, Result], image: int | str, top: int) -> _Drawing:
    """Draw the heat maps, above the mean degrees if the runs have several images."""
    runs = _runs_among(results)
    has_degrees = sum(map(len, runs.values())) > 1
    degree_band = [0.9 + 0.4 * len(runs)] if has_degrees else []

    if len(results) > 1:
        n_rows = _n_map_rows(results)
        figure, bands = _bands([2.8] * n_rows + degree_band)
        _draw_maps(bands[:n_rows], draw_sampled_map, results, image, top)
        title = "What each patch adds"
        footnotes = ["Lines: 95% intervals."] if runs else []
    else:
        figure, bands = _bands([2.75, 0.6 + 0.28 * top, *degree_band])
        explanation, title = _example(next(iter(results.values())), image)
        axes = [*bands[0].subplots(1, 2), bands[1].subplots()]
        for draw, ax in zip((draw_image, draw_sampled_map, draw_strongest), axes, strict=True):
            tidy_axes(ax)
            draw(explanation, ax, top)
        footnotes = [INTERVALS_FOOTNOTE]

    if has_degrees:
        ax = bands[-1].subplots()
        tidy_axes(ax)
        draw_degrees(runs, ax)
    return _Drawing(figure, title, footnotes)


def _bands(heights: list[float]) -> tuple[Figure, list[SubFigure]]:
    """Return a figure, and its horizontal bands of these heights in inches."""
    figure = Figure(figsize=(FIGURE_WIDTH, sum(heights)), layout=padded_layout())
    bands = figure.subfigures(len(heights), 1, squeeze=False, height_ratios=heights)
    return figure, np.asarray(bands).ravel().tolist()


def _n_map_rows(results: dict[str, Result]) -> int:
    return ceil(len(results) / _MAPS_A_ROW)


def _draw_maps(
    rows: Sequence[SubFigure],
    draw_map: Callable[[Any, Axes, int], None],
    results: dict[str, Result],
    image: int | str,
    top: int,
) -> None:
    """Draw a heat map for each of several results."""
    axes = [ax for row in rows for ax in row.subplots(1, _MAPS_A_ROW)]
    for ax in axes:
        ax.set_axis_off()
    for ax, (label, result) in zip(axes, results.items(), strict=False):
        explanation, title = _example(result, image)
        draw_map(explanation, ax, top)
        lines = figure_literal(shortened(label)), figure_literal(shortened(title, 44)), ax.get_title()
        ax.set_title("\n".join(filter(None, lines)), fontsize="small")


def _example(result: Result, image: int | str) -> tuple[Any, str]:
    """Return the explanation of the image that is drawn, and its title."""
    if not isinstance(result, Run):
        return result, f"The {reward_words(result.reward, result.target)}"
    chosen = result.only(image)
    (name,) = chosen.column("name")
    (label,) = chosen.column("label")
    explanation = result[result.keys.index(chosen.keys[0])]

    roles = {"explained": explanation.target, "predicted": explanation.predicted, "label": label}
    if ignores_class(result.reward):
        del roles["explained"]
    classes: dict[int, str] = {}  # each under its first role
    for role, index in roles.items():
        if index >= 0:
            classes.setdefault(index, f"{role}: {result.class_name(index)}")
    if not classes:
        return explanation, shortened(name)
    return explanation, f"{shortened(name)} ({'; '.join(classes.values())})"
