"""What `compare` says of its verdicts: the answer, and a finding for each method."""

from collections.abc import Mapping
from typing import Any

from ...reports.table import cell_text
from ...support.text import listed
from ..measures import ALL_LOGITS
from ..statistics.outlook import outlook
from ..statistics.verdicts import FAILS, HOLDS, INCONCLUSIVE, verdict, verdict_text
from .claims import Shifts

_MIXED = "mixed"  # the scale-free controls give different verdicts


def shift_answer(shifts: Shifts) -> list[str]:
    """Answer in two sentences: under the runs' reward, and without the effect of the logits' scale."""
    plain = {method: verdict(shifts.main.effects[method]) for method in shifts.main.methods}
    scale_free = {}
    for method in shifts.main.methods:
        outcomes = set(shifts.scale_free_verdicts(method).values())
        if outcomes:
            scale_free[method] = outcomes.pop() if len(outcomes) == 1 else _MIXED

    opening = _clauses(plain, f"than {shifts.main.baseline} on many patches acting together")
    if set(plain.values()) == {INCONCLUSIVE}:  # otherwise it starts with a method's name
        opening = opening[0].upper() + opening[1:]
    answer = [f"{opening}."]
    if scale_free:
        outcome = "the answer is the same" if scale_free == plain else _clauses(scale_free, "")
        answer.append(f"The mere size of the logits can affect this. With that taken out, {outcome}.")
    return answer


def _clauses(verdicts: Mapping[str, str], complement: str) -> str:
    """Return a clause on the methods of each verdict. The `complement` ends only the first."""
    clauses: list[str] = []
    for outcome in (HOLDS, FAILS, _MIXED, INCONCLUSIVE):
        names = [name for name in verdicts if verdicts[name] == outcome]
        if names:
            clauses.append(_clause(outcome, names, "" if clauses else complement))
    return "; ".join(clauses)


def _clause(outcome: str, names: list[str], complement: str) -> str:
    who = listed(names)
    rely = "rely" if len(names) > 1 else "relies"
    if outcome == HOLDS:
        return f"{who} {rely} more {complement}".strip()
    if outcome == FAILS:
        return f"{who} {rely} less {complement}".strip()
    if outcome == _MIXED:
        return f"for {who} it depends on how"
    return f"it is unclear whether {who} {rely} more {complement}" if complement else f"for {who} it is unclear"


def _opening(shifts: Shifts, method: str, evidence: str) -> str:
    outcome = verdict_text(verdict(shifts.main.effects[method]))
    return f"{method} against {shifts.main.baseline}: the claimed shift to high orders {outcome} ({evidence})."


def share_finding(shifts: Shifts, method: str) -> str:
    effects = shifts.main.effects[method]
    sentences = [_opening(shifts, method, ", ".join(map(str, effects)))]
    prospects = outlook(effects)
    if prospects.startswith("rules out"):
        sentences.append(f"It {prospects}.")

    outcome = verdict(effects)
    scale_free = shifts.scale_free_verdicts(method)
    if outcome != INCONCLUSIVE and set(scale_free.values()) == {INCONCLUSIVE}:
        sentences.append("Neither scale-free control confirms this: it may come from the scale of the logits.")
    elif scale_free and set(scale_free.values()) != {outcome}:
        parts = [f"{verdict_text(scale_free[reading])} under the {reading}" for reading in scale_free]
        sentences.append(f"Without the effect of scale, it {' and '.join(parts)}.")
    return " ".join(sentences)


def degree_finding(shifts: Shifts, method: str) -> str:
    (effect,) = shifts.main.effects[method]
    sentences = [_opening(shifts, method, f"mean degree of the reward {cell_text(effect.estimate, effect.spec)}")]
    prospects = outlook([effect])
    if prospects:
        sentences.append(f"It {prospects}.")
    if ALL_LOGITS in shifts.by_reading:
        (control,) = shifts.by_reading[ALL_LOGITS].effects[method]
        change = cell_text(control.estimate, control.spec)
        sentences.append(f"Without the effect of scale, it {verdict_text(verdict([control]))} ({change}).")
    return " ".join(sentences)


def joint_finding(row: Mapping[str, Any], n_methods: int) -> str:
    """Put a row of the table "together" into words."""
    return (
        f"On average over the {n_methods} methods, the shift {verdict_text(row['verdict'])} ({row['evidence']}). "
        f"That every one of them shifts {verdict_text(row['every'])}."
    )
