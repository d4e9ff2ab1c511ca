"""Theorem 2 at full size: the change in reward between two fractions of all players, by sampling."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ..attribution.sampled import SampledExplanation
from ..games.sampling import OTHER_PASSES
from ..interactions.sampling import FIRST_LADDER, TENTHS, ladders, rung_sizes, uniform
from ..interactions.score_change import player_fraction
from ..reports.intervals import Estimate, mean_interval
from ..reports.marks import curve
from ..reports.report import Report
from ..reports.style import COLOURS
from ..reports.table import Table, cell_text, show
from ..reports.wording import Caution
from ..support.errors import advised
from ..support.text import counted

if TYPE_CHECKING:
    from ..attribution.game import Game

_CHAINS = 256
_BY_ORDER = "Splitting the change into orders needs all dividends, which only an exact game has."


def _report(
    change: Estimate, curves: np.ndarray, fractions: Iterable[float], notes: list[str], facts: dict[str, Any]
) -> Report:
    """`curves` has independent rows, and a column for each of the `fractions`."""
    counts = f" ({facts['k1']} and {facts['k2']} of {facts['n_players']})" * (facts["k1"] is not None)
    finding = (
        f"From {100 * facts['m1']:g}% to {100 * facts['m2']:g}% of the players{counts}, the mean reward changes by "
        f"{cell_text(change, '+.4g')}."
    )
    rows = [{"fraction": float(at), "reward": mean_interval(one)} for at, one in zip(fractions, curves.T, strict=True)]
    table = Table("Mean reward by the fraction of players shown", show(fraction=".0%", reward="+.4g"), rows)
    facts |= {"measured": change.value, "measured_low": change.low, "measured_high": change.high}
    return Report(
        "decompose",
        [finding],
        {"fractions": table},
        [*notes, _BY_ORDER],
        facts,
        panels=[_curve],
        footnote="Band: 95% interval.",
    )


def change_of_game(game: "Game", m1: float, m2: float) -> Report:
    sizes = [player_fraction(fraction, game.n_players) for fraction in (m1, m2)]
    ranks = uniform("score change", _CHAINS, game.n_players).argsort(axis=1)
    rewards = np.stack([game(ranks < size) for size in sizes], axis=1)
    notes = [
        f"The {game.reward} of class {game.target}, on one image.",
        f"Brackets are 95% t intervals over {_CHAINS} random orders of the players, each shown up to both fractions.",
    ]
    facts = {"m1": m1, "m2": m2, "k1": sizes[0], "k2": sizes[1], "n_players": game.n_players, "n_images": 1}
    change = mean_interval(rewards[:, 1] - rewards[:, 0])
    return _report(change, rewards, (m1, m2), notes, facts | {"images_used": {}})


def _changes(rewards: np.ndarray, rungs: np.ndarray, sizes: list[int]) -> list[float]:
    """The interpolated change between two sizes, then those between the measured sizes on either side of each."""

    def around(size: int) -> np.ndarray:
        return np.interp([rungs[rungs <= size].max(), rungs[rungs >= size].min()], rungs, rewards)

    before, after = np.interp(sizes, rungs, rewards)
    corners = np.subtract.outer(around(sizes[1]), around(sizes[0])).ravel()
    if sizes[0] == sizes[1]:
        corners[:] = 0
    return [after - before, *corners]


def _spanning(changes: np.ndarray) -> Estimate:
    """The mean of the first column, with an interval that holds those of all columns."""
    estimates = [mean_interval(column) for column in changes.T]
    lows = [estimate.low for estimate in estimates if estimate.low is not None]
    highs = [estimate.high for estimate in estimates if estimate.high is not None]
    return Estimate(estimates[0].value, min(lows, default=None), max(highs, default=None))


def change_of_samples(
    results: Iterable[SampledExplanation], m1: float, m2: float, about: list[str], used: dict[str, Any]
) -> Report:
    curves, changes, counts, between = [], [], set(), False
    for result in results:
        n, passes = result.n_players, ladders(len(result.values))
        if not len(passes):
            problem = f"A budget below {FIRST_LADDER + OTHER_PASSES} has no passes for fixed fractions of the players."
            raise advised(problem, "Run attribute again with a larger one, such as {budget}.", budget=1024)
        sizes, rungs = [player_fraction(fraction, n) for fraction in (m1, m2)], rung_sizes(n)
        curves.append(result.values[passes])
        changes.append([_changes(row, np.asarray(rungs), sizes) for row in curves[-1]])
        counts.add((*sizes, n))
        between |= not set(sizes) <= set(rungs)
    several = len(curves) > 1
    over = (
        "images" if several else f"{counted(len(curves[0]), 'random order')} of the players; a larger budget has more"
    )
    notes = [*about, Caution(f"Brackets are 95% t intervals over {over}.")]
    if between:
        notes.append(
            Caution(
                "A run has rewards at whole tenths of the players. Other fractions are interpolated between those, "
                "and the interval spans the tenths on either side. Given a Game, decompose measures any fraction."
            )
        )
    facts = used | {"m1": m1, "m2": m2, "n_images": len(curves), "interpolated": between}
    facts |= zip(("k1", "k2", "n_players"), counts.pop() if len(counts) == 1 else [None] * 3, strict=True)
    rows = (np.array([np.mean(one, axis=0) for one in found] if several else found[0]) for found in (changes, curves))
    return _report(_spanning(next(rows)), next(rows), np.arange(TENTHS + 1) / TENTHS, notes, facts)


def _curve(report: Report, ax: Axes) -> None:
    table, facts = report["fractions"], report.facts
    ax.axvspan(facts["m1"], facts["m2"], color="0.94", zorder=0)
    curve(ax, table["fraction"], table["reward"], color=COLOURS[0])
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    change = Estimate(facts["measured"], facts["measured_low"], facts["measured_high"])
    title = f"Change across the grey band: {cell_text(change, '+.3g')}"
    ax.set(xlabel="players shown", ylabel="mean reward", title=title)
