"""Theorem 2 of Cheng, Jiang and Li on stored games."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from ..attribution.coalitions import sign_key
from ..attribution.summary import CONSTANT
from ..interactions import mean_by_order
from ..interactions.score_change import order_weights, player_fraction, score_change
from ..reports.intervals import clear_leader, mean_interval
from ..reports.report import Report
from ..reports.style import NEGATIVE, POSITIVE, legend
from ..reports.table import Table, cell_text, show
from ..reports.wording import Caution
from ..support.errors import InputError
from .score_change import change_of_game, change_of_samples
from .sources import Source, Which, is_sampled, results_of

if TYPE_CHECKING:
    from ..attribution.game import Game

_CANCELLED = 0.5  # of the largest part; if parts of the other sign undo this much, it explains little


def decompose(source: "Source | Game", m1: float, m2: float, *, image: Which = None) -> Report:
    """Split the gain in reward from a fraction `m1` of the players to `m2` into one term for each order.

    This is Theorem 2 of Cheng, Jiang and Li (2025): the mean reward of k2 players minus that of k1 is the sum over
    orders m of (C(k2, m) - C(k1, m)) times the mean signed dividend of order m. The two sides are computed
    independently, and the residual is shown. The answer names an order only if its part is clearly the largest over
    the images, and parts of the other sign undo less than half of it.

    Of a sampled run or a `Game`, which can have any number of players, it estimates the gain alone. A run needs
    a budget of 137 or more, and for one image's interval 265. Between whole tenths of the players it interpolates,
    and the interval then spans the neighbouring tenths.

    Args:
        source: A run, its file, one explanation, or a `Game`, which is played 512 times.
        m1, m2: Fractions with 0 <= m1 <= m2 <= 1. They round down to counts of players.
        image: Only the image at this place of the run, or with this name; by default the mean over all.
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
    limits = [CONSTANT] * (not varies) + ["Both fractions give the same count, so every weight is zero."] * (k1 == k2)
    answer = [
        f"Showing {k2} of the {n_players} players in place of {k1} changes the reward by {cell_text(measured, '+.3g')}."
    ]
    if terms.any():
        answer.append(_origin(terms))
    rows = [
        {"order": m, "weight": int(weight), "mean_dividend": float(dividends.mean()), "term": mean_interval(term)}
        for m, (weight, dividends, term) in enumerate(zip(weights, signed.T, terms.T, strict=True))
    ]
    columns = show(order="d", weight=("sets added", "d"), mean_dividend=("mean I(S)", "+.4g"), term=("part", "+.4g"))
    notes = [
        *about,
        "The sets added at order m are C(k2, m) - C(k1, m). The change is measured from the rewards, the terms from "
        "the dividends.",
        Caution("Brackets are 95% t intervals over images." if len(changes) > 1 else "One image gives no interval."),
    ]
    facts = used | {"m1": m1, "m2": m2, "k1": k1, "k2": k2, "n_players": n_players, "n_images": len(changes)}
    facts |= {"sum": total, "measured": measured.value, "residual": total - measured.value, "largest_residual": worst}
    tables = {
        "orders": Table("The part of each order: its mean dividend times the number of sets added", columns, rows)
    }
    return Report(
        "decompose",
        findings + limits,
        tables,
        notes,
        facts,
        panels=[_waterfall],
        answer=[*answer, *limits],
        footnote="Pale bars have a 95% interval that includes zero." if len(changes) > 1 else "",
    )


def _origin(terms: np.ndarray) -> str:
    """Where the change comes from, as far as the (images, n + 1) terms can tell."""
    means = terms.mean(axis=0)
    largest = int(np.abs(means).argmax())
    opposed = np.abs(means[means * means[largest] < 0]).sum()
    if opposed > 0 and opposed >= _CANCELLED * abs(means[largest]):
        text = "No one order accounts for that, since parts of opposite sign cancel."
    # Zero stands among the candidates as the term of order 0, so a leader is also clear of it.
    elif clear_leader(terms * np.sign(means)) == largest:
        source = "single players" if largest == 1 else f"sets of {largest} players"
        return f"The largest part, {cell_text(mean_interval(terms[:, largest]), '+.3g')}, comes from {source}."
    else:
        text = "It is unclear which order gives the largest part."
    single = cell_text(mean_interval(terms[:, 1]), "+.3g")
    joint = cell_text(mean_interval(terms[:, 2:].sum(axis=1)), "+.3g")
    return f"{text} Single players give {single}, and all larger sets together {joint}."


def _waterfall(report: Report, ax: Axes) -> None:
    facts = report.facts
    terms = np.array([term.value for term in report["orders"]["term"][1 : facts["k2"] + 1]])
    orders, tops = np.arange(1, len(terms) + 1), terms.cumsum()
    ax.use_sticky_edges = False
    steps = ax.bar(orders, terms, 0.7, tops - terms, color=np.where(terms > 0, POSITIVE, NEGATIVE).tolist())
    for bar, term in zip(steps, report["orders"]["term"][1:], strict=False):
        if term.low is not None and not term.sign:
            bar.set_alpha(0.3)
    ax.hlines(tops, orders + 0.35, orders + 0.65, color="0.4", linewidth=0.8)
    totals = ax.bar([len(terms) + 1, len(terms) + 2], [facts["sum"], facts["measured"]], 0.7, color=["0.35", "0.65"])
    for bars, heights in ((steps, terms), (totals, [facts["sum"], facts["measured"]])):
        ax.bar_label(
            bars, [f"{height:+.3g}" for height in heights], fontsize=7, padding=2, rotation=90 * (len(terms) > 7)
        )
    ax.axhline(0, color="0.2", linewidth=0.8)
    ax.set_xticks(range(1, len(terms) + 3), [*map(str, orders), "\nsum", "direct"], fontsize="small")
    ax.margins(y=0.25)
    legend(ax, sign_key("raises the reward", "lowers it"))
    title = f"From {facts['k1']} to {facts['k2']} of {facts['n_players']} players"
    title += "" if terms.any() else ": every term is zero"
    ax.set(xlabel="order (patches together)", ylabel="running change in reward", title=title)
