"""The figure of a run: its orders above its strongest coalitions."""

import textwrap
from collections.abc import Sequence
from os import PathLike

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..attribution.coalitions import plot_coalitions
from ..attribution.explanation import Explanation
from ..attribution.profile import draw_orders
from ..attribution.run import Run
from ..attribution.summary import model_text, reward_text
from ..reports.figure_files import save
from ..reports.panels import figure_of
from ..reports.report import Report
from ..reports.style import padded_layout
from ..support.errors import InputError
from ..support.text import distinct_names, literal
from ..training.traits import method_styles

Result = Run | Explanation


def as_list(results: Result | Sequence[Result]) -> list[Result]:
    found = [results] if isinstance(results, Run | Explanation) else list(results)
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
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=(5.5, 3.6), layout="constrained").add_subplot()
    draw_orders(results, method_styles(distinct_names(labels or default_labels(results))), ax, shares)
    return ax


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
    figure = figure_of(results) if isinstance(results, Report) else _overview(as_list(results), image, top)
    if out is not None:
        save(figure, out)
    return figure
