"""What all figures share."""

from collections.abc import Mapping, Sequence
from typing import Any
from zlib import crc32

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine

from ..support.text import figure_literal

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
POSITIVE_COLOUR = "#E69F00"
NEGATIVE_COLOUR = "#56B4E9"
_MARKERS = "os^Dv<>PX"

Look = tuple[str, str]  # a colour and a marker


def series_styles(names: Sequence[str], looks: Mapping[str, Look] | None = None) -> dict[str, dict[str, Any]]:
    """Return matplotlib's `color` and `marker` for each name. `looks` fixes those of some names."""
    chosen = dict(looks or {})
    for name in sorted(set(names) - set(chosen)):
        if len(names) == 1:
            chosen[name] = (COLOURS[0], _MARKERS[0])
        else:
            chosen[name] = _free_look(name, taken=[colour for colour, _ in chosen.values()])
    return {name: {"color": chosen[name][0], "marker": chosen[name][1]} for name in names}


def _free_look(name: str, taken: list[str]) -> Look:
    """Pick a colour by the name's spelling, or else the next of those that are taken least often."""
    first = crc32(name.encode(errors="replace")) % len(COLOURS)
    indices = range(first, first + len(COLOURS))
    index = min(indices, key=lambda index: taken.count(COLOURS[index % len(COLOURS)]))
    colour = COLOURS[index % len(COLOURS)]
    marker = _MARKERS[(index + taken.count(colour)) % len(_MARKERS)]
    return colour, marker


def add_legend(ax: Axes, handles: Mapping[str, Artist], **placement: Any) -> None:
    """Add a key for the marks, if there are any. `placement` goes to matplotlib."""
    if not handles:
        return
    labels = [figure_literal(label) for label in handles]
    placement.setdefault("fontsize", "small")
    placement.setdefault("edgecolor", "none")
    placement.setdefault("ncols", 2 if len(handles) > 6 else 1)
    ax.legend(list(handles.values()), labels, **placement)


def padded_layout() -> ConstrainedLayoutEngine:
    return ConstrainedLayoutEngine(w_pad=0.08, h_pad=0.06)


def tidy_axes(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", color="0.92")
    ax.set_axisbelow(True)
