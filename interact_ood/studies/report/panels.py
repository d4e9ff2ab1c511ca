"""The panels that a study's figures are made of."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ...analysis.measures import HIGH_SHARE, REWARD, Measure
from ...interactions import high_orders, low_orders
from ...reports.intervals import Estimate
from ...reports.layout import FIGURE_WIDTH, FigureText, finish_figure
from ...reports.marks import draw_curve, draw_forest, log_axis, order_axis, percent_axis
from ...reports.style import COLOURS, add_legend, padded_layout, tidy_axes
from ...reports.table import Table
from ...support.text import figure_literal
from ...training.traits import method_styles
from ..hypothesis import EXACT_READINGS, SAMPLED_READINGS, reading_name
from .interaction_rows import height_key

Series = Mapping[str, Sequence[Estimate | None]]  # by its name in the key, an estimate for each method

MOST_BANDS = 4  # more would hide one another
_MARKERS = "os^DvP"


def side_by_side(height: float, *panels: Callable[[Axes], None], same_rows: bool = True) -> Figure:
    """Return a figure of panels with one key. With `same_rows`, only the first labels its y axis."""
    width = FIGURE_WIDTH if len(panels) > 1 else 5
    figure = Figure(figsize=(width, height), layout=padded_layout())
    axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for panel, ax in zip(panels, axes, strict=True):
        tidy_axes(ax)
        panel(ax)
        ax.title.set_fontsize("medium")
    if same_rows:
        for ax in axes[1:]:
            ax.set_ylabel("")
            ax.tick_params(labelleft=False)
    return finish_figure(figure, FigureText(), axes)


def draw_by_method(
    methods: list[str], series: Series, ax: Axes, title: str, xlabel: str, percent: bool = True, first_colour: int = 0
) -> None:
    """Draw a row for each method, and a mark for each estimate that there is."""
    styles = {}
    for place, name in enumerate(series, first_colour):
        styles[name] = {"color": COLOURS[place], "marker": _MARKERS[place]}
    measured = {name: estimates for name, estimates in series.items() if any(estimates)}
    draw_forest(ax, methods, measured, styles)
    ax.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    if percent:
        percent_axis(ax.xaxis, 3)
    ax.set(title=title, xlabel=xlabel)


def draw_changes(methods: list[str], series: Series, ax: Axes, title: str, xlabel: str, first_colour: int = 0) -> None:
    draw_by_method(methods, series, ax, title, xlabel, first_colour=first_colour)
    ax.axvline(0, color="0.2", linewidth=0.8)


def _with_value(table: Table, key: str) -> Table:
    return Table(table.title, table.columns, [row for row in table.rows if row[key] is not None])


def _by_reading(table: Table, key: str, readings: Sequence[str]) -> tuple[list[str], Series]:
    """Return the methods that have a value under a key, and those values under each reading."""
    rows = _with_value(table, key)
    names = [reading_name(reading) for reading in readings]
    return rows.where(reading=reading_name(REWARD))["method"], {name: rows.where(reading=name)[key] for name in names}


def _styles(table: Table) -> dict[str, dict[str, Any]]:
    return method_styles(list(dict.fromkeys(table["method"])))


def draw_profiles(profiles: Table, reading: str, ax: Axes) -> None:
    n_players = max(profiles["order"])
    for edge in (low_orders(n_players)[-1] + 0.5, high_orders(n_players)[0] - 0.5):
        ax.axvline(edge, color="0.5", linestyle=":", linewidth=1)
    styles = _styles(profiles)
    handles = {}
    for place, (name, style) in enumerate(styles.items()):
        rows = profiles.where(method=name, reading=reading_name(reading))
        has_band = place == 0 or len(styles) <= MOST_BANDS
        shares = rows["share"] if has_band else [Estimate(share.value) for share in rows["share"]]
        handles[name] = draw_curve(ax, rows["order"], shares, **style)
    order_axis(ax, n_players, "order")
    log_axis(ax, [share.value for share in profiles["share"]], percent=True)
    ax.set(ylabel="share of strength", title=reading_name(reading))
    add_legend(ax, handles)


def draw_share_changes(shares: Table, orders: str, baseline: str, ax: Axes) -> None:
    """Draw the change in the share of the "high" or the "low" orders."""
    methods, series = _by_reading(shares, f"{orders}_change", EXACT_READINGS)
    draw_changes(
        methods, series, ax, f"{orders.capitalize()} orders", figure_literal(f"change in share from {baseline}")
    )


def draw_degrees(degrees: Table, ax: Axes) -> None:
    methods, series = _by_reading(degrees, "degree", SAMPLED_READINGS)
    draw_by_method(methods, series, ax, "", "mean degree", percent=False)


def draw_degree_changes(degrees: Table, title: str, ax: Axes) -> None:
    methods, series = _by_reading(degrees, "change", SAMPLED_READINGS)
    draw_changes(methods, series, ax, figure_literal(title), "relative change")


def draw_pairs(pairs: Table, ax: Axes) -> None:
    handles = {}
    for name, style in _styles(pairs).items():
        rows = pairs.where(method=name)
        handles[name] = draw_curve(ax, rows["context"], rows["j"], **style)
    order_axis(ax, max(pairs["context"]), "other players present, m", 0)
    ax.set(ylabel="J(m)")
    add_legend(ax, handles)


def draw_auroc_against(models: Table, measure: Measure, reading: str, ax: Axes) -> None:
    """Draw a mark for each model: its AUROC against its high share or mean degree."""
    handles = {}
    for name, style in _styles(models).items():
        rows = _with_value(models.where(method=name), "auroc")
        (handles[name],) = ax.plot(rows[height_key(measure, reading)], rows["auroc"], linestyle="", **style)
    percent_axis(ax.yaxis)
    if measure is HIGH_SHARE:
        percent_axis(ax.xaxis)
    xlabel = "share at high orders" if measure is HIGH_SHARE else measure.name
    ax.set(xlabel=xlabel, ylabel="AUROC", title=reading_name(reading))
    add_legend(ax, handles)
