"""The figure of `why`: the scores' distributions, and under them a column for each case."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D

from ...attribution.faithfulness import fit_quality
from ...attribution.heat_map import draw_heat_map, link_key, sampled_links
from ...attribution.outlines import outline
from ...reports.layout import FIGURE_WIDTH
from ...reports.panels import Panel
from ...reports.style import COLOURS, add_legend, padded_layout, tidy_axes
from ...support.text import figure_literal, shortened
from .examination import Examination
from .wording import decision, letter

_MOST_COLUMNS = 6
_MOST_LINKS = 3
_BINS = 70
_FLIP_COLOUR = "#FF5FE0"
_POOR_FIT_COLOUR = "#B00020"


def _places_on_slide(examination: Examination) -> list[int]:
    """Return the places of the first few cases of each kind."""
    kinds = [case.kind for case in examination.cases]

    def rank_in_kind(place: int) -> int:
        return kinds[:place].count(kinds[place])

    in_turns = sorted(range(len(kinds)), key=rank_in_kind)
    return sorted(in_turns[:_MOST_COLUMNS])


def _draw_scores(examination: Examination, ax: Axes, places: list[int]) -> None:
    """Draw each set's histogram, the threshold, and a mark for each of these cases."""
    threshold = examination.threshold
    inside, *outside = examination.by_set.values()
    landmarks = [threshold, *np.quantile(inside, [0.005, 0.995])]
    for scores in outside:
        landmarks.extend(np.quantile(scores, [0.05, 0.95]))
    # A long tail would squeeze all that is near the threshold, so cases far out in it stand at the edge.
    reach = 0.2 * np.ptp(landmarks)
    case_scores = [examination.cases[place].score for place in places]
    positions = np.clip(case_scores, min(landmarks) - reach, max(landmarks) + reach).tolist()
    edges = _bin_edges([*landmarks, *positions], threshold)

    handles = _draw_histograms(ax, examination.by_set, edges)
    top = ax.get_ylim()[1]
    span = np.ptp(edges)
    ax.axvline(threshold, color="black", linewidth=1.2)
    for text, side, shift in (("← flagged", "right", -4), ("accepted →", "left", 4)):
        ax.annotate(text, (threshold, 1.22 * top), (shift, 0), textcoords="offset points", ha=side, va="top")
    _draw_marks(ax, sorted(zip(positions, case_scores, places, strict=True)), top, span)

    ax.set(yticks=[], ylim=(0, 1.25 * top), xlim=(edges[0] - 0.03 * span, edges[-1] + 0.03 * span))
    scale = f"{examination.score_name}, higher for ID; threshold {examination.score_text(threshold)}"
    ax.set_xlabel(figure_literal(f"{scale}.\nEach set is drawn to its own peak."), fontsize="small")
    ax.spines["left"].set_visible(False)
    add_legend(ax, handles, loc="upper left", bbox_to_anchor=(1, 1), ncols=1)


def _bin_edges(covered: list[float], threshold: float) -> np.ndarray:
    """Return edges that cover these scores. No bin straddles the threshold."""
    width = (np.ptp(covered) or 1) / _BINS
    steps = (np.array(covered) - threshold) / width
    return threshold + width * np.arange(np.floor(steps.min()) - 1, np.ceil(steps.max()) + 2)


def _draw_histograms(ax: Axes, by_set: dict[str, np.ndarray], edges: np.ndarray) -> dict[str, Artist]:
    """Draw the ID set filled and the others as lines, and return the legend's entries."""
    handles: dict[str, Artist] = {}
    for place, (name, scores) in enumerate(by_set.items()):
        counts = np.histogram(scores, edges)[0]
        heights = counts / (counts.max() or 1)  # a narrow peak of one set would flatten the others
        if place == 0:
            label = name if name == "ID" else f"{name} (ID)"
            handles[label] = ax.stairs(heights, edges.tolist(), color="0.3", fill=True, alpha=0.3)
        else:
            handles[name] = ax.stairs(heights, edges.tolist(), color=COLOURS[(place - 1) % len(COLOURS)])
    return handles


def _draw_marks(ax: Axes, marks: list[tuple[float, float, int]], top: float, span: float) -> None:
    """Draw a letter for each (position, score, place), from left to right. Close ones stand at different heights."""
    previous = -np.inf
    level = 0
    for position, score, place in marks:
        is_crowded = position - previous < 0.03 * span
        level = (level + 1) % 4 if is_crowded else 0
        previous = position
        height = top * (0.22 + 0.24 * level)
        if position == score:
            shape = "circle"
            ax.vlines(position, 0, height, color="black", linewidth=0.7)
        else:
            shape = "larrow" if score < position else "rarrow"
        badge = {"boxstyle": f"{shape},pad=0.18", "facecolor": "white", "linewidth": 0.7}
        ax.text(position, height, letter(place), ha="center", va="center", fontsize="small", bbox=badge, zorder=5)


def _caption(ax: Axes, text: str, colour: str = "black") -> None:
    ax.annotate(
        text, (0.5, 0), (0, -3), "axes fraction", "offset points", ha="center", va="top", size="small", color=colour
    )


def _draw_picture(examination: Examination, ax: Axes, place: int) -> None:
    case = examination.cases[place]
    ax.imshow(case.result.image, interpolation="nearest")
    ax.set_axis_off()
    ax.set_title(f"{letter(place)}: {case.kind}", fontweight="bold")
    name = figure_literal(shortened(f"{case.set} {case.name}"))
    _caption(ax, f"{name}\n{examination.score_text(case.score)}, {decision(case.flagged)}")


def _draw_effects(examination: Examination, ax: Axes, place: int) -> None:
    case = examination.cases[place]
    result = case.result
    draw_heat_map(ax, result, result.effects, sampled_links(result, _MOST_LINKS), "", keyed=False)
    quality = fit_quality(result.faithfulness)
    text = f"{quality} fit, R² {result.faithfulness:.2f}"
    if case.clear_share is not None:
        text += f"\n{case.clear_share:.0%} is single patches"
    _caption(ax, text, _POOR_FIT_COLOUR if quality == "poor" else "black")


def _draw_flip(examination: Examination, ax: Axes, place: int) -> None:
    case = examination.cases[place]
    ax.set_axis_off()
    opposite = decision(not case.flagged)
    outcome = f"still {decision(case.flagged)}" if case.baseline_agrees(examination.threshold) else opposite
    all_masked = f"all masked: {examination.score_text(case.baseline_score)}, {outcome}"
    if case.flip is None or case.flipped_image is None:
        ax.imshow(np.full_like(case.result.image, 242))
        ax.text(0.5, 0.5, "no flip found", ha="center", va="center", transform=ax.transAxes, color="0.3")
        _caption(ax, f"\n{all_masked}")
        return
    ax.imshow(case.flipped_image, interpolation="nearest")
    masked = np.where(np.isin(case.result.players, case.flip), 0, -1)
    outline(ax, masked, "black", 2.6)
    outline(ax, masked, _FLIP_COLOUR, 1.2)
    _caption(ax, f"{len(case.flip)} masked: {examination.score_text(case.flipped_score)}, {opposite}\n{all_masked}")


_CASE_PANELS = (_draw_picture, _draw_effects, _draw_flip)


def _swatch(colour: str) -> Line2D:
    return Line2D([], [], marker="s", markersize=9, linestyle="", color=colour)


def _draw_key(examination: Examination, ax: Axes) -> None:
    ax.set_axis_off()
    handles = {
        "patch speaks for ID": _swatch("#C6413E"),
        "patch speaks for OOD": _swatch("#3480B9"),
        "masked to flip": Line2D([], [], color=_FLIP_COLOUR),
        **link_key(),
    }
    title = figure_literal(f"Masked patches show {examination.masked_by}. Each heat map has its own scale.")
    is_wide = len(_places_on_slide(examination)) > 2
    add_legend(ax, handles, loc="center", ncols=6 if is_wide else 2, title=title, title_fontsize="small")


def panels(examination: Examination) -> list[Panel]:
    places = _places_on_slide(examination)
    drawings: list[Callable[[Axes], None]] = [partial(_draw_scores, examination, places=places)]
    for place in places:
        drawings += [partial(draw, examination, place=place) for draw in _CASE_PANELS]
    if places:
        drawings.append(partial(_draw_key, examination))
    return [_as_panel(drawing) for drawing in drawings]


def _as_panel(drawing: Callable[[Axes], None]) -> Panel:
    return lambda _report, ax: drawing(ax)


def _bands(figure: Figure, *heights: float) -> list[SubFigure]:
    return list(figure.subfigures(len(heights), 1, squeeze=False, height_ratios=heights)[:, 0])


def slide_axes(examination: Examination, figure: Figure) -> list[Axes]:
    """Lay out axes for the `panels`, in their order."""
    count = len(_places_on_slide(examination))
    figure.set_layout_engine(padded_layout())
    if not count:
        figure.set_size_inches(FIGURE_WIDTH, 2.4)
        return [figure.add_subplot()]
    if count <= 2:  # few cases are rows, and fit a paper's column
        figure.set_size_inches(FIGURE_WIDTH, 2.4 + 2.25 * count)
        top, middle, bottom = _bands(figure, 1.5, 2.25 * count, 0.9)
        return [top.add_subplot(), *middle.subplots(count, 3, squeeze=False).ravel(), bottom.add_subplot()]
    figure.set_size_inches(14.4 if count > 4 else 11, 8.1)
    top, middle, bottom = _bands(figure, 1.85, 6, 0.5)
    return [top.add_subplot(), *middle.subplots(3, count).T.ravel(), bottom.add_subplot()]


def case_figure(examination: Examination, place: int) -> Figure:
    """Return a figure of one case by itself, for the page."""
    figure = Figure(figsize=(10, 5.6), layout=padded_layout())
    top, middle, bottom = _bands(figure, 1.85, 3.4, 0.7)
    scores_ax = top.add_subplot()
    tidy_axes(scores_ax)
    _draw_scores(examination, scores_ax, [place])
    for draw, ax in zip(_CASE_PANELS, middle.subplots(1, 3), strict=True):
        draw(examination, ax, place)
    _draw_key(examination, bottom.add_subplot())
    return figure
