"""What all figures share."""

from os import PathLike
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..errors import InputError

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
POSITIVE, NEGATIVE = "#E69F00", "#56B4E9"
FORMATS = (".png", ".pdf", ".svg")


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


def check_figure_path(path: str | PathLike[str]) -> None:
    if Path(path).suffix.lower() not in FORMATS:
        raise InputError(f"Cannot tell the figure's format from {path}: end it in {', '.join(FORMATS)}.")


def save(figure: Figure, path: str | PathLike[str]) -> None:
    check_figure_path(path)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(Path(path), dpi=150)
