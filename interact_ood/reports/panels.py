"""Lay a result's panels out on axes. Matplotlib is imported only once something is drawn."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..support.errors import InputError
from .layout import FigureText, finish_figure, grid_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Panel = Callable[[Any, "Axes"], object]  # draws the result that it is given


class Plottable(ABC):
    """A result with a figure.

    A subclass gives `_panels`, and may override the other methods that begin with an underscore. They have it to stay
    out of the interface that users see.
    """

    @abstractmethod
    def _panels(self) -> Sequence[Panel]:
        """Return all panels, the main one first."""

    def _main_panels(self) -> Sequence[Panel]:
        """Return the first panels, which the figure has unless details are asked for."""
        return self._panels()

    def _axes(self, figure: "Figure", count: int) -> list["Axes"]:
        """Return new axes on the figure for the first `count` panels."""
        return grid_axes(figure, count)

    def _figure_text(self) -> FigureText:
        return FigureText()

    def plot(self, axes: "Axes | Sequence[Axes] | None" = None) -> Any:
        """Draw the result's panels, and return the axes.

        Given one axes, draws the main panel; given several, as many panels; given none, makes a figure.
        """
        from .style import tidy_axes

        panels = self._panels()
        if axes is None:
            import matplotlib.pyplot as plt

            new_axes = _draw_figure(plt.figure(), self)
            return new_axes[0] if len(new_axes) == 1 else new_axes
        flat_axes = np.array(axes, dtype=object).ravel()
        if len(flat_axes) > len(panels):
            raise InputError(f"This result has {len(panels)} panels, but {len(flat_axes)} axes were given.")
        for panel, ax in zip(panels, flat_axes, strict=False):
            tidy_axes(ax)
            panel(self, ax)
            ax.title.set_fontsize("medium")
        return axes


def figure_of(result: Plottable, details: bool = False) -> "Figure":
    """Return a figure of a result's main panels, or with `details` of all. It needs no display."""
    from matplotlib.figure import Figure

    figure = Figure()
    _draw_figure(figure, result, details)
    return figure


def _draw_figure(figure: "Figure", result: Plottable, details: bool = False) -> list["Axes"]:
    panels = result._panels() if details else result._main_panels()
    axes = result._axes(figure, len(panels))
    result.plot(axes)
    finish_figure(figure, result._figure_text(), axes)
    return axes
