"""`indices`: tables of one image's values under an interaction index."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from ...attribution.explanation import Explanation
from ...attribution.faithfulness import fit_advice
from ...attribution.leading_effect import leading_effect_text
from ...attribution.sampled import INTERVALS_FOOTNOTE, NeedsDividendsError, SampledExplanation, fit_text
from ...attribution.summary import CONSTANT
from ...interactions import members
from ...reports.intervals import Estimate
from ...reports.report import Report
from ...reports.table import Table, table_columns
from ...reports.wording import Caution
from ...support.errors import InputError, input_error, require_known, spell
from .. import INDICES
from ..sources.opening import Contents, Source, contents_of, is_sampled
from .figure import effect_panels, index_panels
from .multi_order import multi_order

_TITLES = {
    "shapley": "Shapley values",
    "banzhaf": "Banzhaf values",
    "and": "Harsanyi dividends (AND interactions)",
    "or": "OR interactions",
    "and-or": "sparsest AND-OR split",
    "shapley-interaction": "Shapley interaction indices",
    "shapley-taylor": "Shapley-Taylor indices",
    "effects": "effects and pairs",
}
_MOST_IN_ANSWER = 8  # effects, and as many pairs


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
        raise InputError(f"{spell('top')} must be at least 1, not {top}.", setting="top")
    _require_index(source, index)
    if index == "multi-order":
        return multi_order(source, image)
    if index == "effects":
        return _effects_report(contents_of(source, image), top)
    return _index_report(contents_of(source, image), index, order, tolerance, top)


def _require_index(source: Source, index: str) -> None:
    """Refuse an index that cannot be had from this kind of game."""
    if is_sampled(source) == (index == "effects"):
        return
    if index == "effects":
        raise input_error("Effects are those of a sampled game. For an exact one,", "use {index}.", index="banzhaf")
    advice = (
        f"List this game's effects and pairs with {spell('index', 'effects')}. "
        "Game.to_shapiq() opens estimators of Shapley indices."
    )
    raise NeedsDividendsError(f"The index {index!r}", advice)


def _row(players: Iterable[int], value: float | Estimate) -> dict[str, Any]:
    numbers = list(map(str, players))
    return {"players": " ".join(numbers), "order": len(numbers), "value": value}


@dataclass(frozen=True)
class _IndexValues:
    """The values of some coalitions under an index, by the name of each of its parts. Only AND-OR has two."""

    coalitions: np.ndarray
    parts: dict[str, np.ndarray]
    notes: list[str] = field(default_factory=list)


def _values_of(explanation: Explanation, index: str, order: int, tolerance: float) -> _IndexValues:
    singles = 1 << np.arange(explanation.n_players)
    coalitions = np.arange(1, len(explanation.values))  # all but the empty one
    match index:
        case "shapley":
            return _IndexValues(singles, {index: explanation.shapley_values()})
        case "banzhaf":
            return _IndexValues(singles, {index: explanation.banzhaf_values()})
        case "and":
            return _IndexValues(coalitions, {index: explanation.dividends[1:]})
        case "or":
            return _IndexValues(coalitions, {index: explanation.or_interactions()[1:]})
        case "shapley-interaction":
            return _IndexValues(coalitions, {index: explanation.shapley_interactions()[1:]})
        case "shapley-taylor":
            small = coalitions[np.bitwise_count(coalitions) <= order]
            return _IndexValues(small, {index: explanation.shapley_taylor(order)[small]})
        case _:
            return _and_or_split(explanation, coalitions, tolerance)


def _and_or_split(explanation: Explanation, coalitions: np.ndarray, tolerance: float) -> _IndexValues:
    split = explanation.and_or(tolerance, progress=True)
    parts = {"and": split.and_effects[1:], "or": split.or_effects[1:]}
    note = (
        f"The total |effect| is {np.abs(list(parts.values())).sum():.6g}, against "
        f"{np.abs(explanation.dividends[1:]).sum():.6g} with AND alone, and proven within a fraction {split.gap:.0e} "
        f"of the least possible. Rewards are rebuilt within {np.abs(split.residual).max():.3g}. "
        "Other splits may be as sparse."
    )
    return _IndexValues(coalitions, parts, [note])


def _index_report(contents: Contents[Explanation], index: str, order: int, tolerance: float, top: int) -> Report:
    (explanation,) = contents.explanations
    values = _values_of(explanation, index, order, tolerance)
    title = f"{_TITLES[index]} of order {order}" if index == "shapley-taylor" else _TITLES[index]

    rows = []
    for name, part in values.parts.items():
        for coalition, value in zip(values.coalitions.tolist(), part.tolist(), strict=True):
            rows.append({"index": name, **_row(members(coalition), value)})
    largest = sorted(rows, key=lambda row: -abs(row["value"]))[:top]
    shown = table_columns("index") if len(values.parts) > 1 else {}
    shown |= table_columns(value="+.4g", order="d", players="")

    gain = explanation.values[-1] - explanation.values[0]
    leader = largest[0]
    noun = "players" if leader["order"] > 1 else "player"
    findings = [
        f"All players together change the reward by {gain:+.4g}. Among the {title}, the largest is "
        f"{leader['value']:+.4g}, that of {noun} {leader['players']}."
    ]
    if not np.ptp(explanation.values):
        findings.append(CONSTANT)
    return Report(
        "indices",
        findings,
        {"values": Table(title, {}, rows), "largest": Table(f"The {len(largest)} largest", shown, largest)},
        contents.notes + values.notes,
        contents.facts | {"index": index, "title": title, "n_players": explanation.n_players},
        panels=index_panels(explanation),
    )


def _effects_report(contents: Contents[SampledExplanation], top: int) -> Report:
    (explanation,) = contents.explanations
    n_players = explanation.n_players
    singles = [_row([player], effect) for player, effect in explanation.strongest_effects(n_players)]
    pairs = [_row(players, effect) for players, effect in explanation.strongest_pairs(n_players**2)]
    clear_pairs = [row for row in pairs if row["value"].sign]
    shown = table_columns("players", value="+.3g")
    largest = Table("The largest effects and clear pairs", shown, singles[:top] + clear_pairs[:top])
    n_in_answer = min(top, _MOST_IN_ANSWER)

    advice = fit_advice(explanation.faithfulness, explanation.keep)
    finding = f"{leading_effect_text(explanation)} Effects and pairs are from {fit_text(explanation)}. {advice}"
    notes = [
        *contents.notes,
        "An effect is the mean change in reward when a player appears, each other being present with chance "
        f"{explanation.keep:g}. A pair is how much more two add together than one by one. "
        "Faithfulness is the R^2 of the fit on coalitions that it has not seen.",
        Caution(
            f"Brackets are 95% intervals from {explanation.budget:,} passes. That of an effect holds for that one. "
            "Those of pairs hold for all pairs at once, so a pair counts as real only if its bracket excludes zero."
        ),
    ]
    facts = {
        "index": "effects",
        "title": _TITLES["effects"],
        "n_players": n_players,
        "keep": explanation.keep,
        "faithfulness": explanation.faithfulness,
        "faithfulness_interval": asdict(explanation.faithfulness_interval),
        "budget": explanation.budget,
    }
    return Report(
        "indices",
        [finding.strip()],
        {"values": Table("Effects and pairs", {}, singles + pairs), "largest": largest},
        notes,
        contents.facts | facts,
        panels=effect_panels(explanation, top),
        footnote=INTERVALS_FOOTNOTE,
        main_table=replace(largest, rows=singles[:n_in_answer] + clear_pairs[:n_in_answer]),
    )
