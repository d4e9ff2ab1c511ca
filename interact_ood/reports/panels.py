"""Lay a result's panels out on axes. Matplotlib is imported only once something is drawn."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..support.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Panel = Callable[[Any, "Axes"], Any]  # draws the result that it is given


class Plottable(ABC):
    @abstractmethod
    def _panels(self) -> Sequence[Panel]:
        """The main one first."""

    def _axes(self, figure: "Figure") -> list["Axes"]:
        """One for each panel."""
        return _grid(figure, len(self._panels()))

    def plot(self, axes: "Axes | Sequence[Axes] | None" = None) -> Any:
        """Draw the result's panels, and return the axes.

        Given one axes, draws the main panel; given several, as many panels; given none, makes a figure.
        """
        from .style import tidy

        panels = self._panels()
        if axes is None:
            import matplotlib.pyplot as plt

            grid = self._axes(plt.figure())
            axes = grid[0] if len(grid) == 1 else grid
        given = np.array(axes, dtype=object).ravel()
        if len(given) > len(panels):
            raise InputError(f"This result has {len(panels)} panels, but {len(given)} axes were given.")
        for panel, ax in zip(panels, given, strict=False):
            tidy(ax)
            panel(self, ax)
            ax.title.set_fontsize("medium")
        return axes


def figure_of(result: Plottable) -> "Figure":
    """With all its panels. It needs no display."""
    from matplotlib.figure import Figure

    result.plot(result._axes(figure := Figure()))
    return figure


def _grid(figure: "Figure", count: int) -> list["Axes"]:
    from .style import padded_layout

    columns = 2 if count % 2 == 0 else min(count, 3)
    rows = -(-count // columns)
    figure.set_size_inches((8, 4.2) if count == 1 else ((5.2 if columns == 2 else 4.3) * columns, 3.6 * rows))
    figure.set_layout_engine(padded_layout())
    # Subfigures, so that one panel's long labels do not narrow those above it.
    return [cell.add_subplot() for cell in figure.subfigures(rows, columns, squeeze=False).ravel()[:count]]
