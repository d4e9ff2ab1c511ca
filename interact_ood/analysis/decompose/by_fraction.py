"""The gain between two fractions of any number of players, estimated from random orders of them."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ...attribution.sampled import SampledExplanation
from ...games.sampling import OTHER_PASSES
from ...interactions.sampling import FIRST_LADDER, TENTHS, hashed_uniform, ladders, rung_sizes
from ...interactions.score_change import player_fraction
from ...reports.intervals import Estimate, mean_interval
from ...reports.marks import draw_curve
from ...reports.report import Report
from ...reports.style import COLOURS
from ...reports.table import Table, cell_text, table_columns
from ...reports.wording import Caution
from ...support.errors import input_error
from ...support.text import counted
from ..sources.opening import Contents

if TYPE_CHECKING:
    from ...attribution.game import Game

_CHAINS = 256


def change_of_game(game: "Game", m1: float, m2: float) -> Report:
    """Play random orders of a game's players, each up to both fractions."""
    k1 = player_fraction(m1, game.n_players)
    k2 = player_fraction(m2, game.n_players)
    ranks = hashed_uniform("score change", _CHAINS, game.n_players).argsort(axis=1)
    before = game(ranks < k1)
    after = game(ranks < k2)
    notes = [
        f"The {game.reward} of class {game.target}, on one image.",
        f"Brackets are 95% t intervals over {_CHAINS} random orders of the players, each shown up to both fractions.",
    ]
    facts = {"m1": m1, "m2": m2, "k1": k1, "k2": k2, "n_players": game.n_players, "n_images": 1, "images_used": {}}
    return _report(mean_interval(after - before), np.stack([before, after], axis=1), (m1, m2), notes, facts)


def change_of_samples(contents: Contents[SampledExplanation], m1: float, m2: float) -> Report:
    """Read the ladders of sampled games: random orders of the players, with a reward at every tenth of them."""
    rewards = []  # for each image, (ladders, rungs)
    changes = []  # for each image, (ladders, 5)
    counts = set()
    is_interpolated = False
    for explanation in contents.explanations:
        n_players = explanation.n_players
        k1 = player_fraction(m1, n_players)
        k2 = player_fraction(m2, n_players)
        rungs = np.asarray(rung_sizes(n_players))
        rewards.append(_ladder_rewards(explanation))
        changes.append(np.array([_changes(ladder, rungs, k1, k2) for ladder in rewards[-1]]))
        counts.add((k1, k2, n_players))
        is_interpolated |= k1 not in rungs or k2 not in rungs

    if len(rewards) > 1:
        units = "images"
    else:
        units = f"{counted(len(rewards[0]), 'random order')} of the players; a larger budget has more"
    notes = [*contents.notes, Caution(f"Brackets are 95% t intervals over {units}.")]
    if is_interpolated:
        notes.append(
            Caution(
                "A run has rewards at whole tenths of the players. Other fractions are interpolated between those, "
                "and the interval spans the tenths on either side. Given a Game, decompose measures any fraction."
            )
        )

    facts = contents.facts | {"m1": m1, "m2": m2, "n_images": len(rewards), "interpolated": is_interpolated}
    common_counts = counts.pop() if len(counts) == 1 else (None, None, None)  # superpixels differ in number
    facts |= zip(("k1", "k2", "n_players"), common_counts, strict=True)
    change = _spanning(_independent_rows(changes))
    return _report(change, _independent_rows(rewards), np.arange(TENTHS + 1) / TENTHS, notes, facts)


def _ladder_rewards(explanation: SampledExplanation) -> np.ndarray:
    passes = ladders(len(explanation.values))
    if not len(passes):
        problem = f"A budget below {FIRST_LADDER + OTHER_PASSES} has no passes for fixed fractions of the players."
        raise input_error(problem, "Run attribute again with a larger one, such as {budget}.", budget=1024)
    return explanation.values[passes]


def _independent_rows(by_image: Sequence[np.ndarray]) -> np.ndarray:
    """Return the mean over the ladders of each image, or the ladders of a single one."""
    if len(by_image) == 1:
        return by_image[0]
    return np.array([rows.mean(axis=0) for rows in by_image])


def _changes(rewards: np.ndarray, rungs: np.ndarray, k1: int, k2: int) -> list[float]:
    """Return the interpolated change between two sizes, then those between the rungs on either side of each."""

    def on_either_side(size: int) -> np.ndarray:
        return np.interp([rungs[rungs <= size].max(), rungs[rungs >= size].min()], rungs, rewards)

    before, after = np.interp([k1, k2], rungs, rewards)
    corners = np.subtract.outer(on_either_side(k2), on_either_side(k1)).ravel()
    if k1 == k2:
        corners[:] = 0
    return [after - before, *corners]


def _spanning(changes: np.ndarray) -> Estimate:
    """Return the mean of the first column, with an interval that holds those of all columns."""
    estimates = [mean_interval(column) for column in changes.T]
    lows = [estimate.low for estimate in estimates if estimate.low is not None]
    highs = [estimate.high for estimate in estimates if estimate.high is not None]
    return Estimate(estimates[0].value, min(lows, default=None), max(highs, default=None))


def _report(
    change: Estimate, rewards: np.ndarray, fractions: Iterable[float], notes: list[str], facts: dict[str, Any]
) -> Report:
    """Report a change. `rewards` has independent rows, and a column for each of the `fractions`."""
    counts = "" if facts["k1"] is None else f" ({facts['k1']} and {facts['k2']} of {facts['n_players']})"
    finding = (
        f"From {100 * facts['m1']:g}% to {100 * facts['m2']:g}% of the players{counts}, the mean reward changes by "
        f"{cell_text(change, '+.4g')}."
    )
    rows = [
        {"fraction": float(fraction), "reward": mean_interval(column)}
        for fraction, column in zip(fractions, rewards.T, strict=True)
    ]
    table = Table("Mean reward by the fraction of players shown", table_columns(fraction=".0%", reward="+.4g"), rows)
    return Report(
        "decompose",
        [finding],
        {"fractions": table},
        [*notes, "Splitting the change into orders needs all dividends, which only an exact game has."],
        facts | {"measured": change.value, "measured_low": change.low, "measured_high": change.high},
        panels=[_draw_rewards],
        footnote="Band: 95% interval.",
    )


def _draw_rewards(report: Report, ax: Axes) -> None:
    table = report["fractions"]
    facts = report.facts
    ax.axvspan(facts["m1"], facts["m2"], color="0.94", zorder=0)
    draw_curve(ax, table["fraction"], table["reward"], color=COLOURS[0])
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    change = Estimate(facts["measured"], facts["measured_low"], facts["measured_high"])
    title = f"Change across the grey band: {cell_text(change, '+.3g')}"
    ax.set(xlabel="players shown", ylabel="mean reward", title=title)
