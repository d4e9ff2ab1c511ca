"""The one place where results reach `plots`, so that they can offer `.plot()` without importing matplotlib."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FIGURE_FORMATS = (".png", ".pdf", ".svg")
SIGNATURE = "interact-ood"  # in the PNG files we write


class Plottable:
    def plot(self, axes: "Axes | Sequence[Axes] | None" = None) -> Any:
        """Draw the result's panels, and return the axes.

        Given one axes, draws the main panel; given several, as many panels; given none, makes a figure.
        """
        from .plots.panels import draw

        return draw(self, axes)

    def _save_figure(self: Any, path: Path) -> None:
        from .plots import plot

        plot(self, path)


def default_figure(stem: Path) -> Path:
    """A PNG for when the user names none. It replaces an earlier figure of ours, but never another file."""
    from PIL import Image

    for suffix in chain([""], (f"-{number}" for number in count(2))):
        path = stem.with_name(f"{stem.name}{suffix}.png")
        if not path.exists():
            break
        with suppress(OSError), Image.open(path, formats=["PNG"]) as image:
            if image.info.get("Software") == SIGNATURE:
                break
    return path
