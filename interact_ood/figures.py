"""The one place where results reach `plots`, so that they can offer `.plot()` without importing matplotlib."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FIGURE_FORMATS = (".png", ".pdf", ".svg")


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
