"""The figure of `why`: the scores' distributions, a strip for each group, and a column for each case."""

import textwrap
from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ...attribution.faithfulness import fit_quality
from ...attribution.heat_map import draw_colour_bar, draw_effects, link_key, sampled_links
from ...attribution.outlines import number_player, outline
from ...reports.layout import FIGURE_WIDTH
from ...reports.panels import Panel
from ...reports.style import COLOURS, add_legend, padded_layout
from ...reports.table import cell_text
from ...support.text import figure_literal, shortened
from .answer import labels_text, taken_for_text
from .cases import RANDOM_TRIES, Case
from .decisions import GIVEN, MISS
from .examination import Examination
from .gallery import square
from .groups import PICTURES, Group
from .resemblance import NEAREST, Example
from .wording import decision, error_verb, letter

FLIP_COLOUR = "#FF5FE0"

_MOST_CASES = 6
_MOST_GROUPS = 6
_MOST_LINKS = 3
_BINS = 70
_POOR_FIT_COLOUR = "#B00020"
_STRIP_SIDE = 128  # pixels of each picture of a group
_STRIP_GAP = 0.5  # pictures, between a group's own and the nearest known ones
_WIDE = 14.4  # inches
_FAIRLY_WIDE = 11.5


def _in_turns(sets: list[str], most: int) -> list[int]:
    """Return the places of the first few of each set, given the set at each place."""
    by_rank_in_set = sorted(range(len(sets)), key=lambda place: sets[:place].count(sets[place]))
    return sorted(by_rank_in_set[:most])


def _places_on_slide(examination: Examination) -> list[int]:
    return _in_turns([case.set for case in examination.cases], _MOST_CASES)


def _groups_on_slide(examination: Examination) -> list[Group]:
    groups = examination.groups
    # Beside few cases, the figure stays small enough for a paper's column.
    most = len(examination.surveys) if 0 < len(examination.cases) <= 2 else _MOST_GROUPS
    return [groups[place] for place in _in_turns([group.set_name for group in groups], most)]


def footnote(examination: Examination) -> str:
    """Say what the figure leaves out, if anything."""
    counts = {
        "groups": (len(_groups_on_slide(examination)), len(examination.groups)),
        "cases": (len(_places_on_slide(examination)), len(examination.cases)),
    }
    parts = [f"{shown} of the {total} {noun}" for noun, (shown, total) in counts.items() if shown < total]
    return f"This shows {' and '.join(parts)}. The page (.html) has all." if parts else ""


def _scores_by_set(examination: Examination) -> dict[str, np.ndarray]:
    """Return each set's scores by its name in the key, the ID images' first."""
    inside = [survey.name for survey in examination.surveys if survey.kind != MISS] or ["calibration"]
    label = "ID" if inside == ["ID"] else f"{inside[0]} (ID)"
    outside = {survey.name: survey.scores for survey in examination.surveys if survey.kind == MISS}
    return {label: examination.inside, **outside}


def _draw_scores(examination: Examination, ax: Axes, places: list[int]) -> None:
    """Draw each set's histogram, the threshold, and a mark for each of these cases."""
    threshold = examination.threshold
    by_set = _scores_by_set(examination)
    inside, *outside = by_set.values()
    landmarks = [threshold, *np.quantile(inside, [0.005, 0.995])]
    for scores in outside:
        landmarks.extend(np.quantile(scores, [0.05, 0.95]))
    # A long tail would squeeze all that is near the threshold, so cases far out in it stand at the edge.
    reach = 0.2 * np.ptp(landmarks)
    case_scores = [examination.cases[place].score for place in places]
    positions = np.clip(case_scores, min(landmarks) - reach, max(landmarks) + reach).tolist()
    edges = _bin_edges([*landmarks, *positions], threshold)

    handles = _draw_histograms(ax, by_set, edges)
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
            handles[name] = ax.stairs(heights, edges.tolist(), color="0.3", fill=True, alpha=0.3)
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


def _draw_strip(ax: Axes, examples: list[Example], start: float) -> None:
    for place, example in enumerate(examples):
        left = start + place
        picture = square(example.picture, min(_STRIP_SIDE, max(example.picture.shape[:2])))
        ax.imshow(picture, extent=(left + 0.02, left + 0.98, 0.02, 0.98), interpolation="nearest")


def _draw_group(examination: Examination, ax: Axes, group: Group) -> None:
    nearest_start = PICTURES + _STRIP_GAP
    _draw_strip(ax, group.pictures, 0)
    _draw_strip(ax, group.nearest, nearest_start)
    ax.set(xlim=(0, nearest_start + NEAREST), ylim=(-0.35, 1))
    ax.set_axis_off()
    for start, text in ((0, "typical errors"), (nearest_start, examination.nearest_words)):
        ax.text(start, -0.05, text, va="top", size="x-small", color="0.3")
    rate = f"{cell_text(group.error_rate, '.0%')} {error_verb(group.kind)}"
    heading = f"Group {group.number}: {len(group.members):,} images of {shortened(group.set_name)}, {rate}"
    description = ", ".join(filter(None, [labels_text(group), taken_for_text(group)]))
    lines = [heading, textwrap.shorten(description, 85, placeholder=" …")]
    ax.set_title(figure_literal("\n".join(lines).strip()), loc="left", size="small", pad=3)


def _draw_picture(examination: Examination, ax: Axes, place: int) -> None:
    case = examination.cases[place]
    ax.imshow(case.result.image, interpolation="nearest")
    ax.set_axis_off()
    group = f", group {case.group}" if case.group else ""
    ax.set_title(f"{letter(place)}: {case.kind}", fontweight="bold")
    classes = [shortened(case.label, 14), f"taken for {shortened(case.predicted, 14)}" if case.predicted else ""]
    lines = [
        shortened(case.name if case.kind == GIVEN else f"{case.set} {case.name}"),
        ", ".join(filter(None, classes)),
        f"{examination.score_text(case.score)}, {decision(case.flagged)}{group}",
    ]
    _caption(ax, figure_literal("\n".join(filter(None, lines))))


def draw_case_effects(ax: Axes, case: Case, limit: float) -> None:
    result = case.result
    draw_effects(ax, result, result.effects, sampled_links(result, _MOST_LINKS), limit)


def _draw_effects(examination: Examination, ax: Axes, place: int) -> None:
    case = examination.cases[place]
    result = case.result
    draw_case_effects(ax, case, examination.colour_limit)
    for player in case.named_players:
        number_player(ax, result.players, player, size=6)
    if place == _places_on_slide(examination)[-1]:
        draw_colour_bar(ax, examination.colour_limit, "")
    quality = fit_quality(result.faithfulness)
    _caption(ax, f"{quality} fit, R² {result.faithfulness:.2f}", _POOR_FIT_COLOUR if quality == "poor" else "black")


def draw_flipped(ax: Axes, case: Case) -> None:
    """Draw the image with the patches of its flip masked and outlined."""
    assert case.flip is not None and case.flipped_image is not None
    ax.imshow(case.flipped_image, interpolation="nearest")
    masked = np.where(np.isin(case.result.players, case.flip), 0, -1)
    outline(ax, masked, "black", 2.6)
    outline(ax, masked, FLIP_COLOUR, 1.2)
    ax.set_axis_off()


def _draw_flip(examination: Examination, ax: Axes, place: int) -> None:
    case = examination.cases[place]
    if case.flip is None:
        ax.set_axis_off()
        ax.imshow(np.full_like(case.result.image, 242))
        ax.text(0.5, 0.5, "no flip found", ha="center", va="center", transform=ax.transAxes, color="0.3")
        _caption(ax, f"all masked: {examination.score_text(case.baseline_score)}")
        return
    draw_flipped(ax, case)
    lines = [f"{len(case.flip)} masked: {examination.score_text(case.flipped_score)}, {decision(not case.flagged)}"]
    if case.control:
        size = case.control.flip_size
        lines.append(f"its control needs {size}" if size else "no flip for its control")
    lines.append(f"{case.random_flips} of {RANDOM_TRIES} random sets flip it")
    _caption(ax, "\n".join(lines))


_CASE_PANELS = (_draw_picture, _draw_effects, _draw_flip)


def _swatch(colour: str) -> Line2D:
    return Line2D([], [], marker="s", markersize=9, linestyle="", color=colour)


def _draw_key(examination: Examination, ax: Axes) -> None:
    ax.set_axis_off()
    handles = {
        "patch speaks for ID": _swatch("#C6413E"),
        "patch speaks for OOD": _swatch("#3480B9"),
        "masked to flip": Line2D([], [], color=FLIP_COLOUR),
        **link_key(),
    }
    title = figure_literal(f"Masked patches show {examination.masked_by}. The heat maps share one scale.")
    is_wide = len(_places_on_slide(examination)) > 2
    add_legend(ax, handles, loc="center", ncols=6 if is_wide else 2, title=title, title_fontsize="small")


def panels(examination: Examination) -> list[Panel]:
    places = _places_on_slide(examination)
    drawings: list[Callable[[Axes], None]] = [partial(_draw_scores, examination, places=places)]
    drawings += [partial(_draw_group, examination, group=group) for group in _groups_on_slide(examination)]
    for place in places:
        drawings += [partial(draw, examination, place=place) for draw in _CASE_PANELS]
    if places:
        drawings.append(partial(_draw_key, examination))
    return [_as_panel(drawing) for drawing in drawings]


def _as_panel(drawing: Callable[[Axes], None]) -> Panel:
    return lambda _report, ax: drawing(ax)


def slide_axes(examination: Examination, figure: Figure) -> list[Axes]:
    """Lay out axes for the `panels`, in their order. Up to two cases are rows, and more are columns."""
    n_cases = len(_places_on_slide(examination))
    n_groups = len(_groups_on_slide(examination))
    is_wide = n_cases > 2
    group_columns = 2 if is_wide else 1
    group_rows = -(-n_groups // group_columns)
    heights = {"scores": 1.85}
    if n_groups:
        heights["groups"] = 1.15 * group_rows
    if n_cases:
        heights["cases"] = 6.6 if is_wide else 2.45 * n_cases
        heights["key"] = 0.5 if is_wide else 0.9
    figure.set_layout_engine(padded_layout())
    width = _WIDE if n_cases > 4 else _FAIRLY_WIDE
    figure.set_size_inches(width if is_wide else FIGURE_WIDTH, sum(heights.values()))
    parts = figure.subfigures(len(heights), 1, squeeze=False, height_ratios=list(heights.values()))[:, 0]
    bands = dict(zip(heights, parts, strict=True))

    axes = [bands["scores"].add_subplot()]
    axes += [bands["groups"].add_subplot(group_rows, group_columns, number + 1) for number in range(n_groups)]
    if n_cases:
        grid = bands["cases"].subplots(3, n_cases).T if is_wide else bands["cases"].subplots(n_cases, 3)
        axes += [*grid.ravel(), bands["key"].add_subplot()]
    return axes
