"""Lay a result's panels out on axes. Matplotlib is imported only once something is drawn."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..support.errors import InputError
from .layout import FigureText, finish, grid_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Panel = Callable[[Any, "Axes"], Any]  # draws the result that it is given


class Plottable(ABC):
    @abstractmethod
    def _panels(self) -> Sequence[Panel]:
        """The main one first."""

    def _main_panels(self) -> Sequence[Panel]:
        return self._panels()

    def _axes(self, figure: "Figure", count: int) -> list["Axes"]:
        """For that many of the panels."""
        return grid_axes(figure, count)

    def _figure_text(self) -> FigureText:
        return FigureText()

    def plot(self, axes: "Axes | Sequence[Axes] | None" = None) -> Any:
        """Draw the result's panels, and return the axes.

        Given one axes, draws the main panel; given several, as many panels; given none, makes a figure.
        """
        from .style import tidy

        panels = self._panels()
        if axes is None:
            import matplotlib.pyplot as plt

            grid = _drawn_on(plt.figure(), self)
            return grid[0] if len(grid) == 1 else grid
        given = np.array(axes, dtype=object).ravel()
        if len(given) > len(panels):
            raise InputError(f"This result has {len(panels)} panels, but {len(given)} axes were given.")
        for panel, ax in zip(panels, given, strict=False):
            tidy(ax)
            panel(self, ax)
            ax.title.set_fontsize("medium")
        return axes


def figure_of(result: Plottable, details: bool = False) -> "Figure":
    """With its main panels, or all. It needs no display."""
    from matplotlib.figure import Figure

    _drawn_on(figure := Figure(), result, details)
    return figure


def _drawn_on(figure: "Figure", result: Plottable, details: bool = False) -> list["Axes"]:
    axes = result._axes(figure, len(result._panels() if details else result._main_panels()))
    result.plot(axes)
    finish(figure, result._figure_text(), axes)
    return axes
