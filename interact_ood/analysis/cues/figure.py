"""The figure of `cues`: for each set, a waterfall from chance to the AUROC, beside images before and after matching."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ...reports.intervals import Estimate
from ...reports.marks import percent_axis
from ...reports.style import add_legend, padded_layout
from ...support.text import figure_literal, shortened
from .answer import CHANCE, points
from .results import SetResult
from .split import CONTENT, TOTAL

_WIDTH = 7.0  # inches
_CUE_COLOURS = ("#56B4E9", "#009E73", "#E69F00", "#CC79A7", "#0072B2", "#D55E00", "#882255", "#999933", "#332288")
_CONTENT_COLOUR = "0.62"
_TOTAL_COLOUR = "0.25"
_PALE = 0.35
_CHANGE_QUANTILES = (0.5, 0.9)  # a typical image of each set, and one that is changed much
_GUTTER = 0.06  # of a picture's side


def set_axes(figure: Figure, n_models_by_set: Sequence[int]) -> list[Axes]:
    """Return for each set the axes of its waterfall, and those of its pictures."""
    heights = [max(2.15, 0.7 + 0.52 * n_models) for n_models in n_models_by_set]
    figure.set_size_inches(_WIDTH, sum(heights))
    figure.set_layout_engine(padded_layout())
    axes = figure.subplots(len(heights), 2, squeeze=False, height_ratios=heights, width_ratios=[1.15, 1])
    return list(axes.ravel())


def _ends(estimate: Estimate) -> tuple[float, float]:
    assert estimate.low is not None
    assert estimate.high is not None
    return estimate.low, estimate.high


def _colours(result: SetResult) -> dict[str, str]:
    return dict(zip(result.gaps, _CUE_COLOURS, strict=False))


def _draw_steps(result: SetResult, ax: Axes, heights: np.ndarray, thickness: float) -> list[tuple[float, str]]:
    """Draw one model's content, cues and total at those heights. Return where each bar ends, and its label."""
    split = result.main
    origin = 0 if result.is_shifted else CHANCE
    lowest = -1 if result.is_shifted else 0
    content = split.estimate(CONTENT).clipped(lowest)
    total = split.estimate(TOTAL).clipped(lowest) if result.is_shifted else result.auroc

    def draw_bar(y: float, start: float, end: float, interval: tuple[float, float], **look: Any) -> float:
        ax.barh(y, end - start, thickness, start, linewidth=0, **look)
        ax.hlines(y, *interval, color="black", linewidth=0.8)
        return max(start, *interval)

    content_end = draw_bar(heights[0], origin, content.value, _ends(content), color=_CONTENT_COLOUR)
    labels = [(content_end, _signed(content.value - origin))]
    level = content.value
    levels = [level]
    for y, (cue, colour) in zip(heights[1:], _colours(result).items(), strict=False):
        if cue in split.cues:
            effect = split.estimate(cue)
            low, high = _ends(effect)
            alpha = 1 if split.is_named(cue) else _PALE
            end = draw_bar(y, level, level + effect.value, (level + low, level + high), color=colour, alpha=alpha)
            labels.append((end, _signed(effect.value)))
            level += effect.value
        else:
            labels.append((level, "not matched"))
        levels.append(level)
    total_end = draw_bar(heights[-1], origin, total.value, _ends(total), color=_TOTAL_COLOUR)
    ax.vlines(levels, heights[:-1], heights[1:], color="0.6", linewidth=0.6, zorder=0.9)
    return [*labels, (total_end, _signed(total.value) if result.is_shifted else f"{total.value:.0%}")]


def _signed(share: float) -> str:
    text = points(share)
    return text.replace("-", "\N{MINUS SIGN}") if share < 0 or text == "0" else f"+{text}"


def draw_waterfall(results: Sequence[SetResult], ax: Axes) -> None:
    """Draw the steps of each model on one set. A lone model's are labelled; those of several get a key."""
    first = results[0]
    total_name = "in all" if first.is_shifted else "AUROC"
    if len(results) == 1:
        names = ["content", *first.gaps, total_name]
        heights = np.arange(len(names), dtype=float)
        for y, (x, label) in zip(heights, _draw_steps(first, ax, heights, 0.72), strict=True):
            text = ax.annotate(label, (x, y), xytext=(3, 0), textcoords="offset points", va="center", size="small")
            text.set_bbox({"color": "white", "pad": 0.5})  # over the line of chance
        ax.set_yticks(heights, [figure_literal(shortened(name, 16)) for name in names])
        ax.set_ylim(len(names) - 0.4, -0.6)
    else:
        for place, result in enumerate(results):
            heights = place + np.linspace(-0.36, 0.36, len(result.gaps) + 2)
            _draw_steps(result, ax, heights, heights[1] - heights[0])
        ax.set_yticks(range(len(results)), [figure_literal(shortened(result.model, 16)) for result in results])
        ax.set_ylim(len(results) - 0.5, -0.5)
        colours = {"content": _CONTENT_COLOUR, **_colours(first), total_name: _TOTAL_COLOUR}
        add_legend(ax, {name: Patch(color=colour) for name, colour in colours.items()})

    ax.axvline(0 if first.is_shifted else CHANCE, color="black", linewidth=0.8)
    ax.use_sticky_edges = False
    low, high = ax.dataLim.intervalx
    span = max(high - low, 0.1)
    ax.set_xlim(low - 0.03 * span, low + 1.17 * span)
    percent_axis(ax.xaxis, 6)
    ax.set_xticks([tick for tick in ax.get_xticks() if low - 0.03 * span <= tick <= min(1.001, low + 1.17 * span)])
    ax.grid(axis="y", visible=False)
    ax.grid(axis="x", color="0.92")
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    question = "Extra false alarms on" if first.is_shifted else "From chance to the AUROC on"
    ax.set_title(figure_literal(f"{question} {shortened(first.set, 20)}"))


def _examples(result: SetResult, is_id: bool) -> list[np.ndarray]:
    """Return some pictures of one side, each as the pair of it before and after matching."""
    rows = result.run.select(result.games.keys[result.games.is_id == is_id].tolist())
    changes = []
    for block in rows.blocks(["image", "matched_image"]):
        changes.extend(np.abs(block["image"].astype(np.int16) - block["matched_image"]).mean(axis=(1, 2, 3)))
    by_change = np.argsort(changes, kind="stable")
    chosen = rows.select([rows.keys[by_change[int(quantile * len(by_change))]] for quantile in _CHANGE_QUANTILES])
    return list(np.stack([chosen.column("image"), chosen.column("matched_image")], axis=1))


def draw_examples(result: SetResult, ax: Axes) -> None:
    sides = {result.id_set: _examples(result, is_id=True), result.set: _examples(result, is_id=False)}
    height, width, _ = sides[result.set][0][0].shape
    step = height / width + _GUTTER
    left = 0.0
    for name, examples in sides.items():
        middle = left + (len(examples) * (1 + _GUTTER) - _GUTTER) / 2
        ax.text(middle, -0.08, figure_literal(shortened(name, 20)), ha="center", va="bottom", size="small")
        for pair in examples:
            for row, picture in enumerate(pair):
                extent = (left, left + 1, row * step + height / width, row * step)
                ax.imshow(picture, extent=extent, interpolation="nearest" if width < 64 else "antialiased")
            left += 1 + _GUTTER
        left += 2 * _GUTTER
    for row, label in enumerate(("as given", "matched")):
        ax.text(-0.08, (row + 0.5) * step, label, rotation=90, ha="right", va="center", size="small")
    ax.set(xlim=(-0.3, left), ylim=(2 * step, -0.35))
    ax.set_axis_off()
