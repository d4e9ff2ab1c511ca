"""The figure of `compare`. All its intervals are at the level of the verdicts."""

from functools import partial

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from ...reports.intervals import Estimate
from ...reports.marks import draw_curve, draw_forest, log_axis, order_axis, percent_axis
from ...reports.panels import Panel
from ...reports.report import Report
from ...reports.style import COLOURS, add_legend
from ...support.text import figure_literal, listed, shortened
from ...training.traits import method_styles
from ..measures import REWARD, STRENGTH
from ..statistics.averages import Shares
from .claims import Shifts
from .tables import DEGREE_KEYS
from .wording import group_sizes

_MOST_BANDS = 2  # more would hide one another


def share_panels(shifts: Shifts) -> list[Panel]:
    shares = {name: values.shares(shifts.seed) for name, values in shifts.measurements.of(STRENGTH).items()}
    return [
        _draw_profiles,
        partial(_draw_changes_by_order, shares=shares),
        partial(_draw_side, shifts=shifts, kind="large"),
        partial(_draw_side, shifts=shifts, kind="small"),
    ]


def degree_panels(shifts: Shifts) -> list[Panel]:
    return [partial(_draw_degree_changes, shifts=shifts), partial(_draw_degrees, shifts=shifts)]


def share_footnote(shifts: Shifts) -> str:
    return (
        "An interaction is an effect that appears only when a whole group of patches is shown. "
        f"Grey marks the small and the large groups.{_controls_text(shifts)}"
    )


def degree_footnote(shifts: Shifts) -> str:
    return f"The mean degree is 1 if the effects of patches only add up.{_controls_text(shifts)}"


def _controls_text(shifts: Shifts) -> str:
    controls = [shifts.label(reading) for reading in shifts.scale_free_readings]
    if not controls:
        return ""
    role = "are controls, which correct" if len(controls) > 1 else "is a control, which corrects"
    return f" {listed([repr(control) for control in controls])} {role} for the size of the model's logits."


def _points_axis(axis: Axis) -> None:
    """Label an axis of changes in share in percentage points."""
    percent_axis(axis)
    axis.set_major_formatter(lambda share, _: _points_label(share))


def _points_label(share: float) -> str:
    points = round(100 * share, 6)
    return f"{points:+g}".replace("-", "\N{MINUS SIGN}") if points else "0"


def _draw_by_order(report: Report, ax: Axes, curves: dict[str, list[Estimate]]) -> None:
    facts = report.facts
    for orders in (facts["low_orders"], facts["high_orders"]):
        if orders:
            ax.axvspan(orders[0] - 0.5, orders[-1] + 0.5, color="0.95", zorder=0)
    styles = method_styles(list(facts["seeds"]))
    every_order = range(1, facts["n_players"] + 1)
    add_legend(ax, {name: draw_curve(ax, every_order, estimates, **styles[name]) for name, estimates in curves.items()})
    order_axis(ax, facts["n_players"], "patches in the group (order)")


def _without_intervals(estimates: list[Estimate]) -> list[Estimate]:
    return [Estimate(estimate.value) for estimate in estimates]


def _draw_profiles(report: Report, ax: Axes) -> None:
    table = report["orders"]
    shares = {name: _without_intervals(table.where(method=name)["share"]) for name in report.facts["seeds"]}
    _draw_by_order(report, ax, shares)
    log_axis(ax, [share.value for share in table["share"]], percent=True)
    ax.set(ylabel="share of the strength", title="Interactions by size of group")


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
    _points_axis(ax.yaxis)
    ax.set(ylabel="change in share (points)", title=figure_literal(f"Change from {shortened(baseline, 18)}"))


def _draw_side(report: Report, ax: Axes, shifts: Shifts, kind: str) -> None:
    """Draw the change in the share of "large" or "small" groups, under the reward and each scale-free control."""
    place, claimed = (0, "gain") if kind == "large" else (1, "lose")
    readings = [REWARD, *shifts.scale_free_readings]
    series = {}
    for name in shifts.main.methods:
        series[name] = [shifts.by_reading[reading].effects[name][place].estimate for reading in readings]
    labels = [shifts.label(reading).replace(" ", "\n") for reading in readings]
    draw_forest(ax, labels, series, method_styles(list(report.facts["seeds"])))
    ax.axvline(0, color="0.2", linewidth=0.8)
    _points_axis(ax.xaxis)
    sizes = group_sizes(shifts.n_players).get(kind, "none")
    title = f"{kind.capitalize()} groups ({sizes})\nThe claim: they {claimed}"
    ax.set(xlabel="change in share (points)", title=title)


def _draw_by_reading(ax: Axes, shifts: Shifts, methods: list[str], by_reading: dict[str, list[Estimate]]) -> None:
    series = {shifts.label(reading): estimates for reading, estimates in by_reading.items()}
    styles = {label: {"color": COLOURS[place], "marker": "os"[place]} for place, label in enumerate(series)}
    draw_forest(ax, methods, series, styles)


def _draw_degree_changes(report: Report, ax: Axes, shifts: Shifts) -> None:
    verdicts = report["verdicts"]
    baseline, *methods = report.facts["seeds"]
    changes = {reading: verdicts.where(reading=reading)["change"] for reading in verdicts["reading"]}
    _draw_by_reading(ax, shifts, methods, changes)
    ax.axvline(0, color="0.2", linewidth=0.8)
    percent_axis(ax.xaxis)
    title = figure_literal(f"Change from {shortened(baseline, 18)}\nThe claim: it rises")
    ax.set(xlabel="change in mean degree", title=title)


def _draw_degrees(report: Report, ax: Axes, shifts: Shifts) -> None:
    table = report["degrees"]
    degrees = {reading: _without_intervals(table[key]) for reading, key in DEGREE_KEYS.items() if key in table.columns}
    _draw_by_reading(ax, shifts, table["method"], degrees)
    ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.set(xlabel="mean degree", title="How many patches\nact together")
