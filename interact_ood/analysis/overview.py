"""The figure of a run: its orders or degrees, above the picture of one of its images."""

import textwrap
from collections.abc import Sequence
from os import PathLike
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..attribution.coalitions import plot_coalitions
from ..attribution.degrees import draw_degrees
from ..attribution.explanation import Explanation
from ..attribution.heat_map import draw_image, draw_sampled_map, draw_shapley_map, draw_strongest
from ..attribution.profile import draw_orders
from ..attribution.run import Run
from ..attribution.sampled import NeedsDividendsError, SampledExplanation
from ..attribution.summary import model_text, reward_text
from ..games.rewards import reward_words
from ..reports.figure_files import save
from ..reports.panels import figure_of
from ..reports.report import Report
from ..reports.style import padded_layout, tidy
from ..support.errors import InputError
from ..support.text import distinct_names, literal
from ..training.traits import method_styles
from .sources import is_sampled

Result = Run | Explanation | SampledExplanation


def as_list(results: Result | Sequence[Result]) -> list[Result]:
    found = [results] if isinstance(results, Result) else list(results)
    if not found:
        raise InputError("There is nothing to plot: give at least one run.")
    return found


def default_labels(results: Sequence[Result]) -> list[str]:
    return distinct_names([one.path.stem if isinstance(one, Run) else f"class {one.target}" for one in results])


_WIDTH = 11.0


def plot_orders(
    results: Result | Sequence[Result],
    ax: Axes | None = None,
    *,
    shares: bool = False,
    labels: Sequence[str] | None = None,
) -> Axes:
    """Draw the mean |I(S)| at orders 1..n above its noise floor, or with `shares` each order's share.

    The band around a run of several images holds the middle half of them.
    """
    results = as_list(results)
    if any(map(is_sampled, results)):
        raise NeedsDividendsError("plot_orders", "Draw this result with plot.")
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=(5.5, 3.6), layout="constrained").add_subplot()
    draw_orders(results, method_styles(distinct_names(labels or default_labels(results))), ax, shares)
    return ax


def _example(result: Result, image: int) -> tuple[Any, str]:
    if not isinstance(result, Run):
        return result, "the image" + f" (predicted: class {result.predicted})" * (result.predicted >= 0)
    name, label = (result.only(image).column(column)[0] for column in ("name", "label"))
    explanation = result[image]
    classes = f"predicted: {result.class_name(explanation.predicted)}"
    return explanation, f"{name} ({classes}" + (f"; label: {result.class_name(label)})" if label >= 0 else ")")


def _caption(result: Result) -> str:
    if not isinstance(result, Run):
        return reward_words(result.reward, result.target)
    images = f"{len(result):,} images of " if len(result) > 1 else ""
    return f"{model_text(result)}\n{reward_text(result)} on {images}{result.header.about['dataset']}"


def _caption_lines(results: list[Result], labels: list[str]) -> list[str]:
    captions = [_caption(result) for result in results]
    if len(results) > 1:
        captions = [f"{label}: {caption}".replace("\n", "; ") for label, caption in zip(labels, captions, strict=True)]
    return [part for caption in captions for line in caption.split("\n") for part in textwrap.wrap(line, 135)]


def _sampled_overview(results: list[Result], image: int, top: int) -> Figure:
    labels = default_labels(results)
    runs = {label: one for label, one in zip(labels, results, strict=True) if isinstance(one, Run)}
    lines, several = _caption_lines(results, labels), sum(map(len, runs.values())) > 1
    heights = [4.1] * len(results) + [1.1 + 0.6 * len(runs)] * several + [0.1 + 0.17 * len(lines)]
    figure = Figure(figsize=(_WIDTH, sum(heights)), layout=padded_layout())
    *rows, footnote = figure.subfigures(len(heights), 1, squeeze=False, height_ratios=heights)[:, 0]
    for row, result, label in zip(rows, results, labels, strict=False):
        explanation, title = _example(result, image)
        row.suptitle(literal(f"{label}: " * (len(results) > 1) + f"Effects on {title}"))
        axes = row.subplots(1, 3, width_ratios=(1, 1, 0.8))
        for draw, ax in zip((draw_image, draw_sampled_map, draw_strongest), axes, strict=True):
            tidy(ax)
            draw(explanation, ax, top)
    if several:
        tidy(ax := rows[-1].subplots())
        draw_degrees(runs, ax)
    footnote.text(0.5, 0.5, literal("\n".join(lines)), ha="center", va="center", fontsize="small", color="0.35")
    return figure


def _overview(results: list[Result], image: int, top: int) -> Figure:
    if all(map(is_sampled, results)):
        return _sampled_overview(results, image, top)
    if any(map(is_sampled, results)):
        raise InputError("Some of these results are sampled and some exact. Draw each kind by itself.")
    labels = default_labels(results)
    lines = _caption_lines(results, labels)
    heights = [3.5 + 0.18 * len(lines)] + [4.2] * len(results)
    figure = Figure(figsize=(_WIDTH, sum(heights)), layout=padded_layout())
    profile, *rows = figure.subfigures(len(heights), 1, squeeze=False, height_ratios=heights)[:, 0]

    profile.suptitle(literal("\n".join(lines)), fontsize="medium")
    strength, share = profile.subplots(1, 2)
    plot_orders(results, strength, labels=labels)
    plot_orders(results, share, shares=True, labels=labels)
    for row, result, label in zip(rows, results, labels, strict=True):
        explanation, title = _example(result, image)
        row.suptitle(literal(f"{label}: " * (len(results) > 1) + f"Strongest coalitions of {title}"), fontsize="medium")
        left, right = row.subfigures(1, 2, width_ratios=(2, 3))
        draw_shapley_map(explanation, left.add_subplot(), top)
        plot_coalitions(explanation, [right.add_subplot(2, top // 2 + 1, place + 1) for place in range(top + 1)])
    return figure


def plot(
    results: Result | Sequence[Result] | Report, out: str | PathLike[str] | None = None, *, image: int = 0, top: int = 5
) -> Figure:
    """Draw runs or explanations, each with a heat map of one image on which the strongest pairs are links.

    Exact ones also get their strength and share by order, and the strongest coalitions. Sampled ones get the
    intervals of their strongest effects, and the mean degrees of their images.

    Args:
        results: Runs from `attribute` or `open_run`, or results of `explain`. Or the report of an analysis,
            which gets its own panels.
        out: A .png, .pdf or .svg file to write.
        image: Which image of each run to draw.
        top: How many coalitions, effects or pairs to show.
    """
    figure = figure_of(results) if isinstance(results, Report) else _overview(as_list(results), image, top)
    if out is not None:
        save(figure, out)
    return figure
