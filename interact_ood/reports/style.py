"""What all figures share."""

from collections.abc import Mapping, Sequence
from typing import Any
from zlib import crc32

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine

from ..support.text import literal

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
POSITIVE, NEGATIVE = "#E69F00", "#56B4E9"


def series_styles(
    names: Sequence[str], looks: Mapping[str, tuple[str, str]] | None = None
) -> dict[str, dict[str, Any]]:
    """`looks` gives some names a colour and marker. Another picks a colour by its spelling, or the next free one."""
    pairs = dict(looks or {})
    for name in sorted(set(names) - set(pairs)):
        first, taken = crc32(name.encode(errors="replace")) % len(COLOURS), [colour for colour, _ in pairs.values()]
        index = min(range(first, first + len(COLOURS)), key=lambda i: taken.count(COLOURS[i % len(COLOURS)]))
        colour = COLOURS[index % len(COLOURS)]
        pairs[name] = (COLOURS[0], "o") if len(names) == 1 else (colour, "os^Dv<>PX"[(index + taken.count(colour)) % 9])
    return {name: {"color": pairs[name][0], "marker": pairs[name][1]} for name in names}


def legend(ax: Axes, handles: Mapping[str, Artist], **placement: Any) -> None:
    if handles:
        usual: dict[str, Any] = {"fontsize": "small", "edgecolor": "none", "ncols": 1 + (len(handles) > 6)}
        ax.legend(list(handles.values()), [literal(label) for label in handles], **usual | placement)


def padded_layout() -> ConstrainedLayoutEngine:
    return ConstrainedLayoutEngine(w_pad=0.08, h_pad=0.06)


def tidy(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", color="0.92")
    ax.set_axisbelow(True)
