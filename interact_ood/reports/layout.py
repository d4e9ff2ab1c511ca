"""The frame of a figure: its size, a short title, one key for all panels, a footnote, and what it was made from."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import TYPE_CHECKING, cast

from ..support.text import figure_literal, printable

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.collections import Collection
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine
    from matplotlib.patches import Patch

# All lengths are in inches.
FIGURE_WIDTH = 6.0  # shrunk to a paper's column of 3.3, its 10-point text still has 5.5 points
_ROW_HEIGHT = 2.6
_SINGLE_PANEL_SIZE = (5, 3.2)
_LINE_HEIGHT = 0.17  # of small text
_LETTER_WIDTH = 0.066  # of small text, on average
_KEY_MARK_WIDTH = 0.42  # with the space around it


@dataclass(frozen=True)
class FigureText:
    """The words around a figure's panels. `provenance` is not drawn: it goes into the file's metadata."""

    title: str = ""
    footnote: str = ""
    provenance: str = ""


def grid_axes(figure: "Figure", count: int) -> list["Axes"]:
    """Return axes for `count` panels: two side by side, and an odd one out across the top.

    More than six take a page, with three in a row.
    """
    from .style import padded_layout

    n_columns = 2 if count <= 6 else 3
    n_full_rows, left_over = divmod(count, n_columns)
    row_lengths = [n_columns] * n_full_rows
    if left_over:
        row_lengths.insert(0, left_over)
    if count == 1:
        figure.set_size_inches(_SINGLE_PANEL_SIZE)
    else:
        figure.set_size_inches(FIGURE_WIDTH * n_columns / 2, _ROW_HEIGHT * len(row_lengths))
    figure.set_layout_engine(padded_layout())

    # Subfigures, so that one panel's long labels do not narrow those above it.
    rows = figure.subfigures(len(row_lengths), 1, squeeze=False)[:, 0]
    axes: list[Axes] = []
    for row, length in zip(rows, row_lengths, strict=True):
        axes.extend(row.subplots(1, length, squeeze=False)[0])
    return axes


def finish_figure(figure: "Figure", text: FigureText, keyed: Sequence["Axes"] = ()) -> "Figure":
    """Add the title above the panels, and below them the keys of the `keyed` axes and the footnote."""
    width, panels_height = figure.get_size_inches()
    key = _take_out_keys(keyed)
    key_rows = _key_rows(list(key), width)
    title_letters = int(width / (1.3 * _LETTER_WIDTH))
    title_lines = textwrap.wrap(printable(text.title), title_letters, max_lines=2, placeholder=" …")
    footnote_lines = textwrap.wrap(printable(text.footnote), int(width / _LETTER_WIDTH))

    title_height = 1.25 * _LINE_HEIGHT * len(title_lines) + 0.1 if title_lines else 0
    key_height = 1.15 * _LINE_HEIGHT * key_rows + 0.05 if key else 0
    footnote_height = _LINE_HEIGHT * len(footnote_lines)
    below_panels = footnote_height + key_height
    height = panels_height + below_panels + title_height
    figure.set_size_inches(width, height)
    engine = cast("ConstrainedLayoutEngine", figure.get_layout_engine())
    engine.set(rect=(0, below_panels / height, 1, panels_height / height))

    if title_lines:
        title = figure_literal("\n".join(title_lines))
        figure.text(0.5, 1 - 0.06 / height, title, ha="center", va="top", size=11, in_layout=False)
    if key:
        _draw_key(figure, key, key_rows, bottom=footnote_height / height)
    if footnote_lines:
        footnote = figure_literal("\n".join(footnote_lines))
        figure.text(0.5, 0.04 / height, footnote, ha="center", va="bottom", size="small", color="0.3")
    figure.set_label(printable(text.provenance))
    return figure


def _take_out_keys(axes: Sequence["Axes"]) -> dict[str, "Artist"]:
    """Remove the keys from the panels, where they cover data, and return their marks by label.

    The keys stay, and nothing is returned, if a label or a mark means different things in different panels.
    """
    legends = [ax.get_legend() for ax in axes]
    keys = [legend for legend in legends if legend and not legend.get_title().get_text()]
    marks: dict[str, Artist] = {}
    for key in keys:
        for label, mark in zip(key.texts, cast("list[Artist]", key.legend_handles), strict=True):
            first_mark = marks.setdefault(label.get_text(), mark)
            if _colour(first_mark) != _colour(mark):
                return {}
    looks = {(_colour(mark), _shape(mark)) for mark in marks.values()}
    if len(keys) > 1 and len(looks) < len(marks):
        return {}
    for key in keys:
        key.remove()
    return marks


def _colour(mark: "Artist") -> str:
    from matplotlib.colors import to_hex
    from matplotlib.lines import Line2D

    if isinstance(mark, Line2D):
        return to_hex(mark.get_color())
    area = cast("Patch | Collection", mark)
    return str((area.get_facecolor(), area.get_edgecolor()))


def _shape(mark: "Artist") -> str:
    from matplotlib.lines import Line2D

    if isinstance(mark, Line2D):
        return f"{mark.get_marker()} {mark.get_linestyle()}"
    return type(mark).__name__


def _key_rows(labels: list[str], width: float) -> int:
    """Return the fewest rows with which the key fits that width."""
    for n_rows in range(1, len(labels) + 1):
        columns = [labels[start : start + n_rows] for start in range(0, len(labels), n_rows)]
        column_widths = [_KEY_MARK_WIDTH + _LETTER_WIDTH * max(map(len, column)) for column in columns]
        if sum(column_widths) <= width:
            return n_rows
    return len(labels)


def _draw_key(figure: "Figure", marks: dict[str, "Artist"], n_rows: int, bottom: float) -> None:
    figure.legend(
        list(marks.values()),
        list(marks),
        ncols=ceil(len(marks) / n_rows),
        loc="lower center",
        bbox_to_anchor=(0.5, bottom),
        fontsize="small",
        frameon=False,
        columnspacing=1.2,
        handlelength=1.4,
        handletextpad=0.5,
        borderaxespad=0,
    )
