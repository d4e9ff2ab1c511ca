"""The figure of `compare`. All its intervals are at the level of the verdicts."""

from functools import partial

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ...reports.intervals import Estimate
from ...reports.marks import draw_curve, draw_forest, log_axis, order_axis, percent_axis
from ...reports.panels import Panel
from ...reports.report import Report
from ...reports.style import COLOURS, add_legend
from ...support.text import figure_literal, shortened
from ...training.traits import method_styles
from ..measures import SCALE_FREE, STRENGTH
from ..statistics.averages import Shares
from .claims import Shifts
from .tables import DEGREE_KEYS

_MOST_BANDS = 2  # more would hide one another


def share_panels(shifts: Shifts) -> list[Panel]:
    shares = {name: values.shares(shifts.seed) for name, values in shifts.measurements.of(STRENGTH).items()}
    return [
        _draw_profiles,
        partial(_draw_changes_by_order, shares=shares),
        partial(_draw_side, side="high", claimed="up"),
        partial(_draw_side, side="low", claimed="down"),
    ]


def degree_panels() -> list[Panel]:
    return [_draw_degree_changes, _draw_degrees]


def _draw_by_order(report: Report, ax: Axes, curves: dict[str, list[Estimate]]) -> None:
    facts = report.facts
    for orders in (facts["low_orders"], facts["high_orders"]):
        if orders:
            ax.axvspan(orders[0] - 0.5, orders[-1] + 0.5, color="0.95", zorder=0)
    styles = method_styles(list(facts["seeds"]))
    every_order = range(1, facts["n_players"] + 1)
    add_legend(ax, {name: draw_curve(ax, every_order, estimates, **styles[name]) for name, estimates in curves.items()})
    order_axis(ax, facts["n_players"])


def _without_intervals(estimates: list[Estimate]) -> list[Estimate]:
    return [Estimate(estimate.value) for estimate in estimates]


def _draw_profiles(report: Report, ax: Axes) -> None:
    table = report["orders"]
    shares = {name: _without_intervals(table.where(method=name)["share"]) for name in report.facts["seeds"]}
    _draw_by_order(report, ax, shares)
    log_axis(ax, [share.value for share in table["share"]], percent=True)
    ax.set(ylabel="share of strength", title="Profiles")


def _draw_changes_by_order(report: Report, ax: Axes, shares: dict[str, Shares]) -> None:
    baseline, *methods = shares
    orders = range(1, report.facts["n_players"] + 1)
    level = report.facts["level"]
    curves = {}
    for name in methods:
        changes = [shares[name].at([order]).change(shares[baseline].at([order]), level) for order in orders]
        curves[name] = changes if len(methods) <= _MOST_BANDS else _without_intervals(changes)
    _draw_by_order(report, ax, curves)
    ax.axhline(0, color="0.2", linewidth=0.8)
    percent_axis(ax.yaxis)
    ax.set(ylabel="change in share", title=figure_literal(f"Change from {shortened(baseline, 18)}"))


def _draw_side(report: Report, ax: Axes, side: str, claimed: str) -> None:
    """Draw the change in the high or the low share, under the reward and under each scale-free control."""
    key = f"{side}_change"
    verdicts = report["verdicts"]
    controls = report["controls"]
    readings = [reading for reading in SCALE_FREE if reading in controls["control"]]
    series = {}
    for name, change in zip(verdicts["method"], verdicts[key], strict=True):
        under_controls = [controls.where(method=name, control=reading)[key][0] for reading in readings]
        series[name] = [change, *under_controls]
    labels = [report.facts.get("reward", "reward"), *(reading.replace(" ", "\n") for reading in readings)]
    draw_forest(ax, labels, series, method_styles(list(report.facts["seeds"])))
    ax.axvline(0, color="0.2", linewidth=0.8)
    percent_axis(ax.xaxis)
    heading, _ = verdicts.columns[key]
    ax.set(xlabel=heading, title=f"{side.capitalize()} orders (claim: {claimed})")


def _draw_by_reading(ax: Axes, methods: list[str], by_reading: dict[str, list[Estimate]]) -> None:
    series = {f"of {reading}": estimates for reading, estimates in by_reading.items()}
    styles = {label: {"color": COLOURS[place], "marker": "os"[place]} for place, label in enumerate(series)}
    draw_forest(ax, methods, series, styles)


def _draw_degree_changes(report: Report, ax: Axes) -> None:
    verdicts = report["verdicts"]
    baseline, *methods = report.facts["seeds"]
    _draw_by_reading(
        ax, methods, {reading: verdicts.where(reading=reading)["change"] for reading in verdicts["reading"]}
    )
    ax.axvline(0, color="0.2", linewidth=0.8)
    percent_axis(ax.xaxis)
    ax.set(xlabel=figure_literal(f"change from {shortened(baseline, 18)}"), title="Shift (claim: up)")


def _draw_degrees(report: Report, ax: Axes) -> None:
    table = report["degrees"]
    degrees = {reading: _without_intervals(table[key]) for reading, key in DEGREE_KEYS.items() if key in table.columns}
    _draw_by_reading(ax, table["method"], degrees)
    ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.set(xlabel="mean degree", title="Interaction of patches")
