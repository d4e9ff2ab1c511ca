"""The frame of a figure: its size, a short title, one key for all panels, a footnote, and what it was made from."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import TYPE_CHECKING, Any

from ..support.text import literal, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Inches. Shrunk to a paper's column of 3.3, the 10-point text of a figure this wide still has 5.5 points.
WIDTH, ROW_HEIGHT = 6.0, 2.6
_LINE, _LETTER = 0.17, 0.066  # the height of a line of small text, and the mean width of its letters


@dataclass(frozen=True)
class FigureText:
    """`provenance` is not drawn: it goes into the file's metadata."""

    title: str = ""
    footnote: str = ""
    provenance: str = ""


def grid_axes(figure: "Figure", count: int) -> list["Axes"]:
    """Two panels side by side, and an odd one out across the top. More than six take a page, with three a row."""
    from .style import padded_layout

    columns = 2 if count <= 6 else 3
    sizes = [count % columns] * bool(count % columns) + [columns] * (count // columns)
    figure.set_size_inches((5, 3.2) if count == 1 else (WIDTH * columns / 2, ROW_HEIGHT * len(sizes)))
    figure.set_layout_engine(padded_layout())
    # Subfigures, so that one panel's long labels do not narrow those above it.
    rows = figure.subfigures(len(sizes), 1, squeeze=False)[:, 0]
    return [ax for row, size in zip(rows, sizes, strict=True) for ax in row.subplots(1, size, squeeze=False)[0]]


def _look(handle: Any) -> tuple[str, ...]:
    """Its colour first."""
    from matplotlib.colors import to_hex
    from matplotlib.lines import Line2D

    if isinstance(handle, Line2D):
        return to_hex(handle.get_color()), str(handle.get_marker()), str(handle.get_linestyle())
    return str((handle.get_facecolor(), handle.get_edgecolor())), type(handle).__name__


def _gathered_keys(axes: Sequence["Axes"]) -> dict[str, Any]:
    """Takes the keys out of the panels, where they cover data, unless a mark means different things in them."""
    keys = [key for ax in axes if (key := ax.get_legend()) and not key.get_title().get_text()]
    handles: dict[str, Any] = {}
    for key in keys:
        for text, handle in zip(key.texts, key.legend_handles, strict=True):
            if _look(handles.setdefault(text.get_text(), handle))[0] != _look(handle)[0]:
                return {}
    if len(keys) > 1 and len(set(map(_look, handles.values()))) < len(handles):
        return {}
    for key in keys:
        key.remove()
    return handles


def _key_rows(labels: list[str], width: float) -> int:
    """The fewest at which its columns fit."""
    for rows in range(1, len(labels) + 1):
        columns = [labels[start : start + rows] for start in range(0, len(labels), rows)]
        if sum(0.42 + _LETTER * max(map(len, column)) for column in columns) <= width:
            return rows
    return len(labels)


def finish(figure: "Figure", text: FigureText, keyed: Sequence["Axes"] = ()) -> "Figure":
    """Adds room for the title above the panels, and below them for the keys of the `keyed` axes and the footnote."""
    key, (width, height) = _gathered_keys(keyed), figure.get_size_inches()
    key_rows = _key_rows(list(key), width)
    lines = textwrap.wrap(printable(text.footnote), int(width / _LETTER))
    titles = textwrap.wrap(printable(text.title), int(width / (1.3 * _LETTER)), max_lines=2, placeholder=" …")
    under, above = _LINE * len(lines), 1.25 * _LINE * len(titles) + 0.1 * bool(titles)
    below = under + (1.15 * _LINE * key_rows + 0.05) * bool(key)
    total = height + below + above
    figure.set_size_inches(width, total)
    engine: Any = figure.get_layout_engine()
    engine.set(rect=(0, below / total, 1, height / total))
    if titles:
        figure.text(0.5, 1 - 0.06 / total, literal("\n".join(titles)), ha="center", va="top", size=11, in_layout=False)
    if key:
        spacing: dict[str, Any] = {"columnspacing": 1.2, "handlelength": 1.4, "handletextpad": 0.5, "borderaxespad": 0}
        place: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, under / total)}
        columns = ceil(len(key) / key_rows)
        figure.legend(key.values(), key, ncols=columns, fontsize="small", frameon=False, **place, **spacing)
    if lines:
        figure.text(0.5, 0.04 / total, literal("\n".join(lines)), ha="center", va="bottom", size="small", color="0.3")
    figure.set_label(printable(text.provenance))
    return figure
