"""Lay a result's panels out on axes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..analysis.report import Report
from ..errors import InputError
from .orders import plot_orders
from .reports import report_panels
from .style import padded_layout, tidy


def _panels(result: Any) -> Sequence[Callable[[Axes], Any]]:
    if isinstance(result, Report):
        return report_panels(result)
    return [partial(plot_orders, result, shares=shares) for shares in (False, True)]


def new_grid(result: Any, figure: Figure) -> list[Axes]:
    count = len(_panels(result))
    columns = 2 if count % 2 == 0 else min(count, 3)
    rows = -(-count // columns)
    size = (8, 4.2) if count == 1 else ((5.2 if columns == 2 else 4.3) * columns, 3.6 * rows)
    figure.set_size_inches(size)
    figure.set_layout_engine(padded_layout())
    # Subfigures, so that one panel's long labels do not narrow those above it.
    cells = figure.subfigures(rows, columns, squeeze=False).ravel()
    return [cell.add_subplot() for cell in cells[:count]]


def draw(result: Any, axes: Axes | Sequence[Axes] | None) -> Any:
    panels = _panels(result)
    if axes is None:
        import matplotlib.pyplot as plt

        grid = new_grid(result, plt.figure())
        return draw(result, grid[0] if len(grid) == 1 else grid)
    given = np.array(axes, dtype=object).ravel()
    if len(given) > len(panels):
        raise InputError(f"This result has {len(panels)} panels, but {len(given)} axes were given.")
    for panel, ax in zip(panels, given, strict=False):
        tidy(ax)
        panel(ax)
        ax.title.set_fontsize("medium")
    return axes
