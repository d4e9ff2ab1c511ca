"""What all figures share."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any
from zlib import crc32

from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from ..errors import InputError
from ..figures import FIGURE_FORMATS, SIGNATURE
from ..safe_files import replacing

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
POSITIVE, NEGATIVE = "#E69F00", "#56B4E9"

# A method looks the same in every figure. There are more methods than safe colours, so markers differ too.
_METHODS = {
    "ce": ("#000000", "o"),
    "logitnorm": ("#0072B2", "s"),
    "t2fnorm": ("#009E73", "^"),
    "csi": ("#D55E00", "D"),
    "oe": ("#E69F00", "v"),
    "dal": ("#CC79A7", "P"),
    "low-order": ("#56B4E9", "<"),
    "high-order": ("#999999", ">"),
    "spectral-labeled": ("#332288", "X"),
    "spectral-unlabeled": ("#882255", "*"),
}


def method_styles(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """A known method has its own look. Another name picks a colour by its spelling, or the next that is free."""
    pairs = {name: _METHODS[name] for name in names if name in _METHODS}
    for name in sorted(set(names) - set(pairs)):
        first, taken = crc32(name.encode()) % len(COLOURS), [colour for colour, _ in pairs.values()]
        index = min(range(first, first + len(COLOURS)), key=lambda i: taken.count(COLOURS[i % len(COLOURS)]))
        colour = COLOURS[index % len(COLOURS)]
        pairs[name] = (COLOURS[0], "o") if len(names) == 1 else (colour, "os^Dv<>PX"[(index + taken.count(colour)) % 9])
    return {name: {"color": pairs[name][0], "marker": pairs[name][1]} for name in names}


def legend(ax: Axes, handles: Mapping[str, Artist], **placement: Any) -> None:
    if handles:
        options: dict[str, Any] = {
            "fontsize": "small",
            "edgecolor": "none",
            "ncols": 1 + (len(handles) > 6),
        } | placement
        ax.legend(list(handles.values()), [literal(label) for label in handles], **options)


def padded_layout() -> ConstrainedLayoutEngine:
    return ConstrainedLayoutEngine(w_pad=0.08, h_pad=0.06)


def literal(text: str) -> str:
    """Users' text as matplotlib must be given it: dollar signs would start mathematics."""
    return text.replace("$", r"\$")


def new_axes(ax: Axes | None, width: float = 5.5, height: float = 3.6) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=(width, height), layout="constrained").add_subplot()
    return ax


def tidy(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", color="0.92")
    ax.set_axisbelow(True)


def save(figure: Figure, path: str | PathLike[str]) -> None:
    if Path(path).suffix.lower() not in FIGURE_FORMATS:
        raise InputError(f"Cannot tell the figure's format from {path}: end it in {', '.join(FIGURE_FORMATS)}.")
    path, kind = Path(path), Path(path).suffix.lower()[1:]
    path.parent.mkdir(parents=True, exist_ok=True)
    # Publishers refuse the default, Type 3 fonts.
    with rc_context({"pdf.fonttype": 42}), replacing(path, shared=True) as stream:
        figure.savefig(stream, format=kind, dpi=150, metadata={"Software": SIGNATURE} if kind == "png" else None)
