"""The figure of runs: their orders or degrees, and the picture of one of their images."""

from collections.abc import Mapping, Sequence
from math import ceil
from os import PathLike
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..attribution.blank_players import blank_notes
from ..attribution.coalitions import plot_coalitions, sign_key
from ..attribution.degrees import draw_degrees
from ..attribution.explanation import Explanation
from ..attribution.heat_map import draw_image, draw_sampled_map, draw_shapley_map, draw_strongest
from ..attribution.profile import draw_orders
from ..attribution.run import Run
from ..attribution.sampled import INTERVALS_FOOTNOTE, NeedsDividendsError, SampledExplanation
from ..detection import is_negated
from ..games.rewards import REWARDS, ignores_class, reward_words
from ..reports.figure_files import save
from ..reports.layout import WIDTH, FigureText, finish
from ..reports.panels import figure_of
from ..reports.report import Report
from ..reports.style import legend, padded_layout, tidy
from ..support.errors import InputError
from ..support.text import distinct_names, literal, shortened
from ..training.traits import method_styles
from .epochs import by_training, epochs_report
from .sources import is_sampled, run_notes

Result = Run | Explanation | SampledExplanation
Results = Result | Sequence[Result] | Mapping[str, Result]

_MAPS_A_ROW = 2


def _default_label(result: Result) -> str:
    if isinstance(result, Run):
        return result.path.stem
    return f"class {result.target}" if result.reward in REWARDS else result.reward


def _labelled(results: Results) -> dict[str, Result]:
    if isinstance(results, Mapping):
        found = {str(label): one for label, one in results.items()}
    else:
        listed = [results] if isinstance(results, Result) else list(results)
        found = dict(zip(distinct_names(list(map(_default_label, listed))), listed, strict=True))
    if not found:
        raise InputError("There is nothing to plot: give at least one run.")
    return found


def plot_orders(
    results: Results, ax: Axes | None = None, *, shares: bool = False, labels: Sequence[str] | None = None
) -> Axes:
    """Draw the mean |I(S)| at orders 1..n, or with `shares` each order's share.

    The band around a run of several images holds the middle half of them. The noise floor shows where it comes near.
    """
    found = _labelled(results)
    if any(map(is_sampled, found.values())):
        raise NeedsDividendsError("plot_orders", "Draw this result with plot.")
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=(5, 3.2), layout="constrained").add_subplot()
    draw_orders(list(found.values()), method_styles(distinct_names(labels or list(found))), ax, shares)
    return ax


def _example(result: Result, image: int | str) -> tuple[Any, str]:
    """And its title."""
    if not isinstance(result, Run):
        return result, f"The {reward_words(result.reward, result.target)}"
    one = result.only(image)
    (name,), (label,), explanation = one.column("name"), one.column("label"), result[result.keys.index(one.keys[0])]
    explained = [] if ignores_class(result.reward) else [explanation.target]
    roles = {"explained": explained, "predicted": [explanation.predicted], "label": [label]}
    classes: dict[int, str] = {}  # each under its first role
    for role, index in ((role, index) for role, found in roles.items() for index in found if index >= 0):
        classes.setdefault(index, f"{role}: {result.class_name(index)}")
    return explanation, shortened(name) + f" ({'; '.join(classes.values())})" * bool(classes)


def _bands(*heights: float) -> tuple[Figure, Any]:
    figure = Figure(figsize=(WIDTH, sum(heights)), layout=padded_layout())
    return figure, figure.subfigures(len(heights), 1, squeeze=False, height_ratios=heights)[:, 0]


def _maps(rows: Sequence[Any], results: dict[str, Result], image: int | str, top: int) -> None:
    """Of several results, a heat map each."""
    axes = [ax for row in rows for ax in row.subplots(1, _MAPS_A_ROW)]
    for ax in axes:
        ax.set_axis_off()
    for ax, (label, result) in zip(axes, results.items(), strict=False):
        explanation, title = _example(result, image)
        (draw_sampled_map if is_sampled(result) else draw_shapley_map)(explanation, ax, top)
        lines = literal(shortened(label)), literal(shortened(title, 44)), ax.get_title()
        ax.set_title("\n".join(filter(None, lines)), fontsize="small")


def _sampled(results: dict[str, Result], image: int | str, top: int) -> tuple[Figure, str]:
    runs = {label: one for label, one in results.items() if isinstance(one, Run)}
    degrees = [0.9 + 0.4 * len(runs)] * (sum(map(len, runs.values())) > 1)
    if len(results) > 1:
        figure, rows = _bands(*[2.8] * ceil(len(results) / _MAPS_A_ROW), *degrees)
        _maps(rows[: len(rows) - len(degrees)], results, image, top)
        title = "What each patch adds"
    else:
        figure, rows = _bands(2.75, 0.6 + 0.28 * top, *degrees)
        explanation, title = _example(next(iter(results.values())), image)
        axes = *rows[0].subplots(1, 2), rows[1].subplots()
        for draw, ax in zip((draw_image, draw_sampled_map, draw_strongest), axes, strict=True):
            tidy(ax)
            draw(explanation, ax, top)
    if degrees:
        tidy(ax := rows[-1].subplots())
        draw_degrees(runs, ax)
    return figure, title


def _exact(results: dict[str, Result], image: int | str, top: int) -> tuple[Figure, str]:
    figure, (profiles, *rows) = _bands(2.2, *[2.75] * ceil(len(results) / _MAPS_A_ROW))
    for ax, shares in zip(profiles.subplots(1, 2), (False, True), strict=True):
        plot_orders(results, ax, shares=shares)
    if len(results) > 1:
        _maps(rows, results, image, top)
    else:
        explanation, title = _example(next(iter(results.values())), image)
        rows[0].suptitle(literal(shortened(title, 70)), fontsize="medium")
        left, right = rows[0].subfigures(1, 2)
        draw_shapley_map(explanation, left.add_subplot(), top)
        axes = plot_coalitions(explanation, [right.add_subplot(2, top // 2 + 1, place + 1) for place in range(top + 1)])
        legend(axes[0], sign_key("raises the reward", "lowers it"))
    return figure, "Interactions by the number of patches in them"


def _overview(results: dict[str, Result], image: int | str, top: int) -> Figure:
    if len(kinds := set(map(is_sampled, results.values()))) > 1:
        raise InputError("Some of these results are sampled and some exact. Draw each kind by itself.")
    runs = {label: one for label, one in results.items() if isinstance(one, Run)}
    if len(runs) == len(results) and (series := by_training(list(runs.values()))):
        return figure_of(epochs_report(series))
    figure, title = (_sampled if True in kinds else _exact)(results, image, top)
    with_lines = True in kinds and (len(results) == 1 or bool(runs))
    scores = [run.header.settings.get("score", {}) for run in runs.values()]
    negated = dict.fromkeys(one["name"] for one in scores if is_negated(one))
    notes = [INTERVALS_FOOTNOTE if len(results) == 1 else "Lines: 95% intervals."] if with_lines else []
    notes += [f"{name} is negated, so higher means ID." for name in negated]
    notes += dict.fromkeys(note for result in results.values() for note in blank_notes(result))
    provenance = " ".join(f"{label}: {' '.join(run_notes(run))}" for label, run in runs.items())
    return finish(figure, FigureText(title, " ".join(notes), provenance), figure.axes)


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
        save(figure, out)
    return figure
