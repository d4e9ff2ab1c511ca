"""The figure of a run: its orders above its strongest coalitions."""

import textwrap
from collections.abc import Sequence
from os import PathLike

from matplotlib.figure import Figure

from ..analysis.report import Report
from ..analysis.summary import model_text, reward_text
from ..games.explanation import Explanation
from ..store import Run
from .coalitions import plot_coalitions
from .orders import Result, as_list, default_labels, plot_orders
from .panels import draw, new_grid
from .style import literal, padded_layout, save

_WIDTH = 11.0


def _example(result: Result, image: int) -> tuple[Explanation, str]:
    if isinstance(result, Explanation):
        return result, f"Strongest coalitions (predicted: class {result.predicted})"
    record = next(result.only(image).records())
    classes = f"predicted: {result.class_name(record.explanation.predicted)}"
    if record.label >= 0:
        classes += f"; label: {result.class_name(record.label)}"
    return record.explanation, f"Strongest coalitions of {record.name} ({classes})"


def _caption(result: Result) -> str:
    if not isinstance(result, Run):
        return f"{result.reward} of class {result.target}"
    images = f"{len(result):,} images of " if len(result) > 1 else ""
    return f"{model_text(result)}\n{reward_text(result)} on {images}{result.header.about['dataset']}"


def _overview(results: list[Result], image: int, top: int) -> Figure:
    labels = default_labels(results)
    captions = [_caption(result) for result in results]
    if len(results) > 1:
        captions = [f"{label}: {caption}".replace("\n", "; ") for label, caption in zip(labels, captions, strict=True)]
    lines = [part for caption in captions for line in caption.split("\n") for part in textwrap.wrap(line, 135)]
    heights = [3.5 + 0.18 * len(lines)] + [0.65 + min(2.5, _WIDTH / (top + 1))] * len(results)
    figure = Figure(figsize=(_WIDTH, sum(heights)), layout=padded_layout())
    profile, *rows = figure.subfigures(len(heights), 1, squeeze=False, height_ratios=heights)[:, 0]

    profile.suptitle(literal("\n".join(lines)), fontsize="medium")
    strength, share = profile.subplots(1, 2)
    plot_orders(results, strength, labels=labels)
    plot_orders(results, share, shares=True, labels=labels)
    for row, result, label in zip(rows, results, labels, strict=True):
        explanation, title = _example(result, image)
        row.suptitle(literal(title if len(results) == 1 else f"{label}: {title}"), fontsize="medium")
        plot_coalitions(explanation, list(row.subplots(1, top + 1, squeeze=False)[0]))
    return figure


def plot(
    results: Result | Sequence[Result] | Report, out: str | PathLike[str] | None = None, *, image: int = 0, top: int = 5
) -> Figure:
    """Draw runs or explanations: strength and share by order, and the strongest coalitions of one image each.

    Args:
        results: Runs from `attribute` or `open_run`, or results of `explain`. Or the report of an analysis,
            which gets its own panels.
        out: A .png, .pdf or .svg file to write.
        image: Which image of each run to show coalitions on.
        top: How many coalitions to show.
    """
    if isinstance(results, Report):
        figure = Figure()
        draw(results, new_grid(results, figure))
    else:
        figure = _overview(as_list(results), image, top)
    if out is not None:
        save(figure, out)
    return figure
