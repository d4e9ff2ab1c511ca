"""Tables of the other interaction indices of one image."""

import textwrap
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from ..attribution.explanation import Explanation
from ..attribution.heat_map import draw_shapley_map
from ..attribution.sampled import NeedsDividendsError
from ..attribution.summary import CONSTANT
from ..interactions import members
from ..reports.report import Report
from ..reports.style import tidy
from ..reports.table import Table, show
from ..support.errors import InputError, advised, require_known, spell
from . import INDICES
from .effects import effects_report
from .multi_order import multi_order
from .sources import Source, explanations, is_sampled

_TITLES = {
    "shapley": "Shapley values",
    "banzhaf": "Banzhaf values",
    "and": "Harsanyi dividends (AND interactions)",
    "or": "OR interactions",
    "and-or": "sparsest AND-OR split",
    "shapley-interaction": "Shapley interaction indices",
    "shapley-taylor": "Shapley-Taylor indices",
}


def indices(
    source: Source, index: str = "shapley", *, image: int | str = 0, order: int = 2, tolerance: float = 0, top: int = 12
) -> Report:
    """List one image's values under an interaction index. `Explanation` has the same as arrays.

    Args:
        source: A run, its file, or one explanation.
        index: "shapley", "banzhaf", "and", "or", "and-or", "shapley-interaction" or "shapley-taylor". Or
            for a sampled game its "effects" and pairs. Or "multi-order" for J(m) of Deng et al. (2022), over all images
            too: the mean size of a pair's second difference beside m other players, over its mean across m.
        image: Which image of the run, by its place or its name.
        order: Of the Shapley-Taylor index.
        tolerance: Of the AND-OR split; see `Explanation.and_or`.
        top: How many of the largest to show. Exports have all.
    """
    require_known("index", index, INDICES)
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}.")
    if is_sampled(source):
        if index != "effects":
            advice = f"List this game's effects and pairs with {spell('index', 'effects')}. Game.to_shapiq() opens "
            raise NeedsDividendsError(f"The index {index!r}", advice + "estimators of Shapley indices.")
        return effects_report(source, image, top)
    if index == "effects":
        raise advised("Effects are those of a sampled game. For an exact one,", "use {index}.", index="banzhaf")
    if index == "multi-order":
        return multi_order(source, image)
    results, about, used = explanations(source, image)
    (result,), notes, title = results, about, _TITLES[index]
    coalitions = np.arange(1, len(result.values))
    if index in ("shapley", "banzhaf"):
        coalitions = 1 << np.arange(result.n_players)
        effects = {index: result.shapley_values() if index == "shapley" else result.banzhaf_values()}
    elif index == "and-or":
        split = result.and_or(tolerance, progress=True)
        effects = {"and": split.and_effects[1:], "or": split.or_effects[1:]}
        notes.append(
            f"The total |effect| is {np.abs(list(effects.values())).sum():.6g}, against "
            f"{np.abs(result.dividends[1:]).sum():.6g} with AND alone, and proven within a fraction {split.gap:.0e} "
            f"of the least possible. Rewards are rebuilt within {np.abs(split.residual).max():.3g}. "
            "Other splits may be as sparse."
        )
    elif index == "shapley-taylor":
        coalitions, title = coalitions[np.bitwise_count(coalitions) <= order], f"{title} of order {order}"
        effects = {index: result.shapley_taylor(order)[coalitions]}
    elif index == "shapley-interaction":
        effects = {index: result.shapley_interactions()[1:]}
    else:
        effects = {index: (result.dividends if index == "and" else result.or_interactions())[1:]}

    rows = [
        {"index": name, "players": " ".join(map(str, players)), "order": len(players), "value": value}
        for name, values in effects.items()
        for players, value in zip(map(members, coalitions.tolist()), values.tolist(), strict=True)
    ]
    largest = sorted(rows, key=lambda row: -abs(row["value"]))[:top]
    columns = show("index") if len(effects) > 1 else {}
    columns |= show(value="+.4g", order="d", players="")
    tables = {"values": Table(title, {}, rows), "largest": Table(f"The {len(largest)} largest", columns, largest)}
    gain = result.values[-1] - result.values[0]
    first = largest[0]
    findings = [
        f"All players together change the reward by {gain:+.4g}. Among the {title}, the largest is "
        f"{first['value']:+.4g}, that of player{'s' * (first['order'] > 1)} {first['players']}."
    ]
    findings += [] if np.ptp(result.values) else [CONSTANT]
    facts = used | {"index": index, "title": title, "n_players": result.n_players}
    return Report("indices", findings, tables, notes, facts, panels=[partial(_picture_and_bars, result=result)])


def _picture_and_bars(report: Report, ax: Axes, result: Explanation) -> None:
    ax.set_axis_off()
    picture, bars = ax.inset_axes((0, 0.05, 0.42, 0.87)), ax.inset_axes((0.7, 0.15, 0.3, 0.77))
    draw_shapley_map(result, picture, 5)
    picture.set_title("Shapley values and pairs", fontsize="medium")
    tidy(bars)
    _largest(report, bars)


def _largest(report: Report, ax: Axes) -> None:
    rows, mixed = report["largest"].rows, report.facts["index"] == "and-or"
    values = np.array([row["value"] for row in rows])
    ax.barh(range(len(rows)), values, color="0.4")
    ax.set_yticks(
        range(len(rows)), [f"{row['index'].upper()}: {row['players']}" if mixed else row["players"] for row in rows]
    )
    ax.axvline(0, color="0.2", linewidth=0.8)
    ax.grid(axis="y", visible=False)
    title = report.facts["title"] + ("" if values.any() else ": all are zero")
    ax.set_title(textwrap.fill(title[0].upper() + title[1:], 20), fontsize="medium")
    ax.tick_params(axis="y", labelsize="small")
    ax.set(xlabel="effect on the reward", ylim=(len(rows) - 0.4, -0.6))
