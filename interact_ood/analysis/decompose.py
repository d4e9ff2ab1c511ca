"""Theorem 2 of Cheng, Jiang and Li on stored games."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from ..interactions import mean_by_order
from ..interactions.score_change import order_weights, player_fraction, score_change
from ..reports.intervals import mean_interval
from ..reports.report import Report
from ..reports.style import NEGATIVE, POSITIVE
from ..reports.table import Table, cell_text, show
from ..support.errors import InputError
from .score_change import change_of_game, change_of_samples
from .sources import CONSTANT, Source, is_sampled, results_of

if TYPE_CHECKING:
    from ..attribution.game import Game


def decompose(source: "Source | Game", m1: float, m2: float, *, image: int | None = None) -> Report:
    """Split the gain in reward from a fraction `m1` of the players to `m2` into one term for each order.

    Of a sampled run or a `Game`, which can have any number of players, it estimates the gain alone.

    Args:
        source: A run, its file, one explanation, or a `Game`, which is played 512 times.
        m1, m2: Fractions with 0 <= m1 <= m2 <= 1. They round down to counts of players.
        image: Only this image of the run; by default the mean over all.
    """
    if not 0 <= m1 <= m2 <= 1:
        raise InputError(f"The fractions must satisfy 0 <= m1 <= m2 <= 1, but are {m1:g} and {m2:g}.")
    if callable(source):
        return change_of_game(source, m1, m2)
    results, about, used = results_of(source, image)
    if is_sampled(source):
        return change_of_samples(results, m1, m2, about, used)
    means, changes, varies = [], [], False
    for result in results:
        n_players = result.n_players
        k1, k2 = (player_fraction(fraction, n_players) for fraction in (m1, m2))
        means.append(mean_by_order(result.dividends))
        changes.append(score_change(result.values, k1, k2))
        varies |= bool(np.ptp(result.values))
    signed, weights = np.array(means), order_weights(n_players, k1, k2)
    terms, measured = signed * weights + 0.0, mean_interval(np.array(changes))
    total = float(terms.sum(axis=1).mean())
    worst = float(np.abs(terms.sum(axis=1) - changes).max())

    findings = [
        f"From {k1} to {k2} of {n_players} players ({m1:g} and {m2:g}, rounded down), the mean reward changes by "
        f"{cell_text(measured, '+.6g')}.",
        f"The terms sum to {total:+.6g}; the residual is {total - measured.value:.1e} "
        f"(at most {worst:.1e} in an image).",
    ]
    findings += [] if varies else [CONSTANT]
    findings += ["Both fractions give the same count, so every weight is zero."] if k1 == k2 else []
    rows = [
        {"order": m, "weight": int(weight), "mean_dividend": float(dividends.mean()), "term": mean_interval(term)}
        for m, (weight, dividends, term) in enumerate(zip(weights, signed.T, terms.T, strict=True))
    ]
    columns = show(order="d", weight=("w(m)", "d"), mean_dividend=("mean I(S)", "+.4g"), term=("product", "+.4g"))
    notes = [
        about,
        "w(m) = C(k2, m) - C(k1, m). The change is measured from the rewards, the terms from the dividends.",
        "Brackets are 95% t intervals over images." if len(changes) > 1 else "One image gives no interval.",
        "Terms can be far larger than their sum: signed means of neighbouring orders cancel.",
    ]
    facts = used | {"m1": m1, "m2": m2, "k1": k1, "k2": k2, "n_players": n_players, "n_images": len(changes)}
    facts |= {"sum": total, "measured": measured.value, "residual": total - measured.value, "largest_residual": worst}
    return Report(
        "decompose", findings, {"orders": Table("Terms by order", columns, rows)}, notes, facts, panels=[_waterfall]
    )


def _waterfall(report: Report, ax: Axes) -> None:
    facts = report.facts
    terms = np.array([term.value for term in report["orders"]["term"][1 : facts["k2"] + 1]])
    orders, tops = np.arange(1, len(terms) + 1), terms.cumsum()
    ax.use_sticky_edges = False
    steps = ax.bar(orders, terms, 0.7, tops - terms, color=np.where(terms > 0, POSITIVE, NEGATIVE).tolist())
    ax.hlines(tops, orders + 0.35, orders + 0.65, color="0.4", linewidth=0.8)
    totals = ax.bar([len(terms) + 1, len(terms) + 2], [facts["sum"], facts["measured"]], 0.7, color=["0.35", "0.65"])
    for bars, heights in ((steps, terms), (totals, [facts["sum"], facts["measured"]])):
        ax.bar_label(bars, [f"{height:+.3g}" for height in heights], fontsize=8, padding=2)
    ax.axhline(0, color="0.2", linewidth=0.8)
    ax.set_xticks(range(1, len(terms) + 3), [*map(str, orders), "sum", "direct"])
    ax.margins(y=0.12)
    title = f"From {facts['k1']} to {facts['k2']} of {facts['n_players']} players"
    title += "" if terms.any() else ": every term is zero"
    ax.set(xlabel="order m", ylabel="running sum of w(m) mean I(S)", title=title)
