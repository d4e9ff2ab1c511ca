"""The figure of `why`: the scores' distributions, and under them a column for each case."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ...attribution.coalitions import outline
from ...attribution.heat_map import draw_heat_map, link_key, sampled_links
from ...attribution.sampled import fit_quality
from ...reports.layout import WIDTH
from ...reports.panels import Panel
from ...reports.style import COLOURS, legend, padded_layout, tidy
from ...support.text import literal, shortened
from .cases import Case
from .wording import decision, letter

if TYPE_CHECKING:
    from .report import WhyReport

_COLUMNS, _LINKS = 6, 3
_MASKED = "#FF5FE0"  # the outline of a flip


def on_slide(report: "WhyReport") -> list[int]:
    """The places of the first few cases of each kind."""
    kinds = [case.kind for case in report.cases]
    turns = sorted(range(len(kinds)), key=lambda place: kinds[:place].count(kinds[place]))
    return sorted(turns[:_COLUMNS])


def draw_scores(report: "WhyReport", ax: Axes, places: list[int]) -> None:
    threshold, cases = report.facts["threshold"], [report.cases[place] for place in places]
    # A long tail would squeeze all that is near the threshold, so cases far out in it stand at the edge.
    inside, *outside = report.by_set.values()
    ends = [threshold, *np.quantile(inside, [0.005, 0.995])]
    ends += [end for values in outside for end in np.quantile(values, [0.05, 0.95])]
    low, high = min(ends) - 0.2 * np.ptp(ends), max(ends) + 0.2 * np.ptp(ends)
    marks = np.clip([case.score for case in cases], low, high).tolist()
    ends += marks
    width, handles = (np.ptp(ends) or 1) / 70, {}
    steps = (np.array(ends) - threshold) / width  # no bin straddles the threshold
    edges = threshold + width * np.arange(np.floor(steps.min()) - 1, np.ceil(steps.max()) + 2)
    for index, (name, values) in enumerate(report.by_set.items()):
        counts = np.histogram(values, edges)[0]
        shares = counts / (counts.max() or 1)  # a narrow peak of one set would flatten the others
        look = {"color": COLOURS[(index - 1) % len(COLOURS)]} if index else {"color": "0.3", "fill": True, "alpha": 0.3}
        handles[name if index or name == "ID" else f"{name} (ID)"] = ax.stairs(shares, edges.tolist(), **look)
    top, span = ax.get_ylim()[1], np.ptp(edges)
    ax.axvline(threshold, color="black", linewidth=1.2)
    for text, side, shift in (("← flagged", "right", -4), ("accepted →", "left", 4)):
        ax.annotate(text, (threshold, 1.22 * top), (shift, 0), textcoords="offset points", ha=side, va="top")
    last, level = -np.inf, 0
    for mark, score, place in sorted(zip(marks, (case.score for case in cases), places, strict=True)):
        level, last = (level + 1) % 4 if mark - last < 0.03 * span else 0, mark
        height, beyond = top * (0.22 + 0.24 * level), mark != score
        ax.vlines(mark, 0, height * (not beyond), color="black", linewidth=0.7)
        shape = "circle" if not beyond else "larrow" if score < mark else "rarrow"
        badge = {"boxstyle": f"{shape},pad=0.18", "facecolor": "white", "linewidth": 0.7}
        ax.text(mark, height, letter(place), ha="center", va="center", fontsize="small", bbox=badge, zorder=5)
    ax.set(yticks=[], ylim=(0, 1.25 * top), xlim=(edges[0] - 0.03 * span, edges[-1] + 0.03 * span))
    scale = f"{report.score_name}, higher for ID; threshold {threshold:{report.spec}}"
    ax.set_xlabel(literal(f"{scale}.\nEach set is drawn to its own peak."), fontsize="small")
    ax.spines["left"].set_visible(False)
    legend(ax, handles, loc="upper left", bbox_to_anchor=(1, 1), ncols=1)


def draw_picture(report: "WhyReport", ax: Axes, place: int) -> None:
    case = report.cases[place]
    ax.imshow(case.result.image, interpolation="nearest")
    ax.set_axis_off()
    ax.set_title(f"{letter(place)}: {case.kind}", fontweight="bold")
    _caption(
        ax, f"{literal(shortened(f'{case.set} {case.name}'))}\n{case.score:{report.spec}}, {decision(case.flagged)}"
    )


def _caption(ax: Axes, text: str, **style: str) -> None:
    ax.annotate(text, (0.5, 0), (0, -3), "axes fraction", "offset points", ha="center", va="top", size="small", **style)  # type: ignore[arg-type]


def draw_effects(report: "WhyReport", ax: Axes, place: int) -> None:
    case = report.cases[place]
    result, quality = case.result, fit_quality(case.result.faithfulness)
    draw_heat_map(ax, result, result.effects, sampled_links(result, _LINKS), "", keyed=False)
    single = f"\n{case.clear_share:.0%} is single patches" if case.clear_share is not None else ""
    _caption(
        ax, f"{quality} fit, R² {result.faithfulness:.2f}{single}", color="#B00020" if quality == "poor" else "black"
    )


def draw_flip(report: "WhyReport", ax: Axes, place: int) -> None:
    case: Case = report.cases[place]
    ax.set_axis_off()
    same, opposite = f"still {decision(case.flagged)}", decision(not case.flagged)
    outcome = same if case.baseline_agrees(report.facts["threshold"]) else opposite
    whole = f"all masked: {case.baseline_score:{report.spec}}, {outcome}"
    if case.flip is None or case.flipped_image is None:
        ax.imshow(np.full_like(case.result.image, 242))
        ax.text(0.5, 0.5, "no flip found", ha="center", va="center", transform=ax.transAxes, color="0.3")
        _caption(ax, f"\n{whole}")
        return
    ax.imshow(case.flipped_image, interpolation="nearest")
    masked = np.where(np.isin(case.result.players, case.flip), 0, -1)
    outline(ax, masked, "black", 2.6)
    outline(ax, masked, _MASKED, 1.2)
    _caption(ax, f"{len(case.flip)} masked: {case.flipped_score:{report.spec}}, {opposite}\n{whole}")


_ROWS = draw_picture, draw_effects, draw_flip


def _key(report: "WhyReport", ax: Axes) -> None:
    ax.set_axis_off()
    swatches = {"patch speaks for ID": "#C6413E", "patch speaks for OOD": "#3480B9"}
    handles = {
        text: Line2D([], [], marker="s", markersize=9, linestyle="", color=one) for text, one in swatches.items()
    }
    masking = literal(f"Masked patches show {report.masked_by}. Each heat map has its own scale.")
    legend(
        ax,
        handles | {"masked to flip": Line2D([], [], color=_MASKED)} | link_key(),
        loc="center",
        ncols=6 if len(on_slide(report)) > 2 else 2,
        title=masking,
        title_fontsize="small",
    )


def panels(report: "WhyReport") -> list[Panel]:
    places = on_slide(report)
    pictures = [partial(draw, place=place) for place in places for draw in _ROWS]
    return [partial(draw_scores, places=places), *pictures, *[_key] * bool(places)]


def _bands(figure: Figure, *heights: float) -> Any:
    return figure.subfigures(len(heights), 1, height_ratios=heights)


def slide_axes(report: "WhyReport", figure: Figure) -> list[Axes]:
    count = len(on_slide(report))
    figure.set_layout_engine(padded_layout())
    if not count:
        figure.set_size_inches(WIDTH, 2.4)
        return [figure.add_subplot()]
    if count <= 2:  # few cases are rows, and fit a paper's column
        figure.set_size_inches(WIDTH, 2.4 + 2.25 * count)
        top, middle, bottom = _bands(figure, 1.5, 2.25 * count, 0.9)
        return [top.add_subplot(), *middle.subplots(count, 3, squeeze=False).ravel(), bottom.add_subplot()]
    figure.set_size_inches(14.4 if count > 4 else 11, 8.1)
    top, middle, bottom = _bands(figure, 1.85, 6, 0.5)
    return [top.add_subplot(), *middle.subplots(3, count).T.ravel(), bottom.add_subplot()]


def case_figure(report: "WhyReport", place: int) -> Figure:
    """One case by itself, for the page."""
    figure = Figure(figsize=(10, 5.6), layout=padded_layout())
    top, middle, bottom = _bands(figure, 1.85, 3.4, 0.7)
    tidy(ax := top.add_subplot())
    draw_scores(report, ax, [place])
    for draw, ax in zip(_ROWS, middle.subplots(1, 3), strict=True):
        draw(report, ax, place)
    _key(report, bottom.add_subplot())
    return figure
