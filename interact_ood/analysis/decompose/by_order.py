"""The gain between two fractions of the players, split exactly into a term for each order."""

import numpy as np
from matplotlib.axes import Axes

from ...attribution.coalitions import sign_key
from ...attribution.explanation import Explanation
from ...attribution.summary import CONSTANT
from ...interactions import mean_by_order
from ...interactions.score_change import order_weights, player_fraction, score_change
from ...reports.intervals import clear_leader, mean_interval
from ...reports.report import Report
from ...reports.style import NEGATIVE_COLOUR, POSITIVE_COLOUR, add_legend
from ...reports.table import Table, cell_text, table_columns
from ...reports.wording import Caution
from ..sources.opening import Contents

_CANCELLED = 0.5  # of the largest part; if parts of the other sign undo this much, it explains little
_MOST_LEVEL_LABELS = 7  # the labels of more bars stand upright


def change_by_order(contents: Contents[Explanation], m1: float, m2: float) -> Report:
    mean_dividends = []
    changes = []
    is_constant = True
    for explanation in contents.explanations:
        n_players = explanation.n_players
        k1 = player_fraction(m1, n_players)
        k2 = player_fraction(m2, n_players)
        mean_dividends.append(mean_by_order(explanation.dividends))
        changes.append(score_change(explanation.values, k1, k2))
        is_constant &= not np.ptp(explanation.values)

    weights = order_weights(n_players, k1, k2)
    terms = np.array(mean_dividends) * weights + 0.0  # adding zero turns -0 into 0
    measured = mean_interval(np.array(changes))
    total = float(terms.sum(axis=1).mean())
    residual = total - measured.value
    largest_residual = float(np.abs(terms.sum(axis=1) - changes).max())

    limits = []
    if is_constant:
        limits.append(CONSTANT)
    if k1 == k2:
        limits.append("Both fractions round down to the same number of players, so nothing changes.")
    answer = [
        f"Showing {k2} of the {n_players} players in place of {k1} changes the reward by {cell_text(measured, '+.3g')}."
    ]
    if terms.any():
        answer.append(_origin(terms))
    findings = [
        f"From {k1} to {k2} of {n_players} players ({m1:g} and {m2:g}, rounded down), the mean reward changes by "
        f"{cell_text(measured, '+.6g')}.",
        f"The terms sum to {total:+.6g}; the residual is {residual:.1e} (at most {largest_residual:.1e} in an image).",
    ]

    has_intervals = len(changes) > 1
    notes = [
        *contents.notes,
        "The sets added at order m are C(k2, m) - C(k1, m). The change is measured from the rewards, the terms from "
        "the dividends.",
        Caution("Brackets are 95% t intervals over images." if has_intervals else "One image gives no interval."),
    ]
    facts = {"m1": m1, "m2": m2, "k1": k1, "k2": k2, "n_players": n_players, "n_images": len(changes)}
    facts |= {"sum": total, "measured": measured.value, "residual": residual, "largest_residual": largest_residual}
    return Report(
        "decompose",
        findings + limits,
        {"orders": _orders_table(weights, np.array(mean_dividends), terms)},
        notes,
        contents.facts | facts,
        panels=[_draw_waterfall],
        answer=answer + limits,
        footnote="Pale bars have a 95% interval that includes zero." if has_intervals else "",
    )


def _orders_table(weights: np.ndarray, mean_dividends: np.ndarray, terms: np.ndarray) -> Table:
    rows = [
        {
            "order": order,
            "weight": int(weight),
            "mean_dividend": float(mean_dividends[:, order].mean()),
            "term": mean_interval(terms[:, order]),
        }
        for order, weight in enumerate(weights)
    ]
    shown = table_columns(
        order="d", weight=("sets added", "d"), mean_dividend=("mean interaction", "+.4g"), term=("part", "+.4g")
    )
    return Table(
        "The part of each order (players in a set): its mean interaction times the number of sets added", shown, rows
    )


def _origin(terms: np.ndarray) -> str:
    """Say where the change comes from, as far as the (images, n + 1) terms can tell."""
    means = terms.mean(axis=0)
    largest = int(np.abs(means).argmax())
    opposed = np.abs(means[means * means[largest] < 0]).sum()
    if opposed > 0 and opposed >= _CANCELLED * abs(means[largest]):
        opening = "No one order accounts for that, since parts of opposite sign cancel."
    # Zero stands among the candidates as the term of order 0, so a leader is also clear of it.
    elif clear_leader(terms * np.sign(means)) == largest:
        source = "single players" if largest == 1 else f"sets of {largest} players"
        return f"The largest part, {cell_text(mean_interval(terms[:, largest]), '+.3g')}, comes from {source}."
    else:
        opening = "It is unclear which order gives the largest part."
    single = cell_text(mean_interval(terms[:, 1]), "+.3g")
    joint = cell_text(mean_interval(terms[:, 2:].sum(axis=1)), "+.3g")
    return f"{opening} Single players give {single}, and all larger sets together {joint}."


def _draw_waterfall(report: Report, ax: Axes) -> None:
    facts = report.facts
    estimates = report["orders"]["term"][1 : facts["k2"] + 1]
    terms = np.array([estimate.value for estimate in estimates])
    orders = np.arange(1, len(terms) + 1)
    tops = terms.cumsum()

    ax.use_sticky_edges = False
    steps = ax.bar(
        orders, terms, 0.7, tops - terms, color=np.where(terms > 0, POSITIVE_COLOUR, NEGATIVE_COLOUR).tolist()
    )
    for bar, estimate in zip(steps, estimates, strict=True):
        if estimate.low is not None and not estimate.sign:
            bar.set_alpha(0.3)
    ax.hlines(tops, orders + 0.35, orders + 0.65, color="0.4", linewidth=0.8)
    totals = [facts["sum"], facts["measured"]]
    total_bars = ax.bar([len(terms) + 1, len(terms) + 2], totals, 0.7, color=["0.35", "0.65"])

    rotation = 90 if len(terms) > _MOST_LEVEL_LABELS else 0
    for bars, heights in ((steps, terms), (total_bars, totals)):
        ax.bar_label(bars, [f"{height:+.3g}" for height in heights], fontsize=7, padding=2, rotation=rotation)
    ax.axhline(0, color="0.2", linewidth=0.8)
    ax.set_xticks(range(1, len(terms) + 3), [*map(str, orders), "\nsum", "direct"], fontsize="small")
    ax.margins(y=0.25)
    add_legend(ax, sign_key("raises the reward", "lowers it"))
    title = f"From {facts['k1']} to {facts['k2']} of {facts['n_players']} players"
    if not terms.any():
        title += ": every term is zero"
    ax.set(xlabel="order (patches together)", ylabel="running change in reward", title=title)
