"""The figure of `compare` for exact runs. All its intervals are at the level of the verdicts."""

from functools import partial

from matplotlib.axes import Axes

from ..reports.intervals import Estimate
from ..reports.marks import curve, forest, log_axis, order_axis, percent_axis
from ..reports.panels import Panel
from ..reports.report import Report
from ..reports.style import legend
from ..support.text import literal, shortened
from ..training.traits import method_styles
from .controls import CONTROLS, SCALE_FREE
from .verdicts import Shares

_MOST_BANDS = 2  # more would hide one another


def shift_panels(shares: dict[str, Shares]) -> list[Panel]:
    """The baseline comes first."""
    sides = [partial(_sides, side=side) for side in ("high", "low")]
    return [_profiles, partial(_changes, shares=shares), *sides]


def _by_order(report: Report, ax: Axes, curves: dict[str, list[Estimate]]) -> None:
    n_players, styles = report.facts["n_players"], method_styles(list(report.facts["seeds"]))
    for orders in filter(None, (report.facts["low_orders"], report.facts["high_orders"])):
        ax.axvspan(orders[0] - 0.5, orders[-1] + 0.5, color="0.95", zorder=0)
    legend(ax, {name: curve(ax, range(1, n_players + 1), found, **styles[name]) for name, found in curves.items()})
    order_axis(ax, n_players)


def _profiles(report: Report, ax: Axes) -> None:
    table = report["orders"]
    shares = {
        name: [Estimate(one.value) for one in table.where(method=name)["share"]] for name in report.facts["seeds"]
    }
    _by_order(report, ax, shares)
    log_axis(ax, [share.value for share in table["share"]], percent=True)
    ax.set(ylabel="share of strength", title="Profiles")


def _changes(report: Report, ax: Axes, shares: dict[str, Shares]) -> None:
    (base, old), *others = shares.items()
    orders, level = [[order] for order in range(1, report.facts["n_players"] + 1)], report.facts["level"]
    changes = {name: [new.at(one).change(old.at(one), level) for one in orders] for name, new in others}
    if len(changes) > _MOST_BANDS:
        changes = {name: [Estimate(one.value) for one in found] for name, found in changes.items()}
    _by_order(report, ax, changes)
    ax.axhline(0, color="0.2", linewidth=0.8)
    percent_axis(ax.yaxis)
    ax.set(ylabel="change in share", title=literal(f"Change from {shortened(base, 18)}"))


def _sides(report: Report, ax: Axes, side: str) -> None:
    key, verdicts, controls = f"{side}_change", report["verdicts"], report["controls"]
    free = [control for control in SCALE_FREE if control in controls["control"]]
    series = {
        name: [change, *(controls.where(method=name, control=control)[key][0] for control in free)]
        for name, change in zip(verdicts["method"], verdicts[key], strict=True)
    }
    labels = [report.facts.get("reward", "reward"), *(CONTROLS[control].replace(" ", "\n") for control in free)]
    forest(ax, labels, series, method_styles(list(report.facts["seeds"])))
    ax.axvline(0, color="0.2", linewidth=0.8)
    percent_axis(ax.xaxis)
    title = f"{side.capitalize()} orders (claim: {'up' if side == 'high' else 'down'})"
    ax.set(xlabel=verdicts.columns[key][0], title=title)
