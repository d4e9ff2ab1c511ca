"""What `compare` says of its verdicts: the answer, and a finding for each method."""

from collections.abc import Mapping
from typing import Any

from ...support.text import listed
from ..measures import REWARD
from ..statistics.outlook import data_needed, has_intervals
from ..statistics.verdicts import FAILS, HOLDS, INCONCLUSIVE, Effect, verdict, verdict_text
from .claims import Shifts

_GROUPS = {HOLDS: "larger groups", FAILS: "smaller groups"}

# What the controls say of some methods, by the set of their verdicts.
_OF_ONE_CONTROL = {
    frozenset({HOLDS}): "It shows larger groups for {}.",
    frozenset({FAILS}): "It shows smaller groups for {}.",
    frozenset({INCONCLUSIVE}): "It is inconclusive for {}.",
}
_OF_TWO_CONTROLS = {
    frozenset({HOLDS}): "Both show larger groups for {}.",
    frozenset({FAILS}): "Both show smaller groups for {}.",
    frozenset({HOLDS, INCONCLUSIVE}): "For {}, one shows larger groups and the other is inconclusive.",
    frozenset({FAILS, INCONCLUSIVE}): "For {}, one shows smaller groups and the other is inconclusive.",
    frozenset({HOLDS, FAILS}): "For {}, they contradict each other.",
    frozenset({INCONCLUSIVE}): "Both are inconclusive for {}.",
}


def shift_answer(shifts: Shifts) -> list[str]:
    """Answer in two paragraphs: under the runs' reward, and under the controls for the size of the logits."""
    if not shifts.scale_free_readings:
        return [_main_answer(shifts)]
    return [_main_answer(shifts), _answer_of_controls(shifts)]


def _main_answer(shifts: Shifts) -> str:
    methods: dict[str, list[str]] = {HOLDS: [], FAILS: [], INCONCLUSIVE: []}
    for method, effects in shifts.main.effects.items():
        methods[verdict(effects)].append(method)
    opening = f"By the {shifts.label(REWARD)},"
    comparison = f"of patches than the baseline, {shifts.main.baseline}"
    undecided = methods.pop(INCONCLUSIVE)
    clauses = [_reliance(names, outcome) for outcome, names in methods.items() if names]
    if not clauses:
        return f"{opening} it is unclear whether {_reliance(undecided, HOLDS)} {comparison}."

    text = f"{opening} {clauses[0]} {comparison}"
    if len(clauses) > 1:
        text += f", and {clauses[1]}"
    if undecided:
        text += f". The result is inconclusive for {listed(undecided)}"
    return f"{text}."


def _reliance(methods: list[str], outcome: str) -> str:
    verb = "rely" if len(methods) > 1 else "relies"
    return f"{listed(methods)} {verb} on {_GROUPS[outcome]}"


def _answer_of_controls(shifts: Shifts) -> str:
    sentences = ["That measure can also change with the mere size of a model's logits (its raw outputs)."]
    if len(shifts.scale_free_readings) == 1:
        sentences.append("A control corrects for the size.")
        wordings = _OF_ONE_CONTROL
    else:
        sentences.append("Two controls correct for the size.")
        wordings = _OF_TWO_CONTROLS
    for outcomes, wording in wordings.items():
        methods = [name for name in shifts.main.methods if set(shifts.scale_free_verdicts(name).values()) == outcomes]
        if methods:
            sentences.append(wording.format(listed(methods)))
    return " ".join(sentences)


def method_finding(shifts: Shifts, method: str) -> str:
    """Give a method's verdicts in words, each with its own numbers."""
    sentences = [f"{method} against the baseline, {shifts.main.baseline}."]
    for reading in (REWARD, *shifts.scale_free_readings):
        sentences.append(_verdict_sentence(shifts.label(reading), shifts.by_reading[reading].effects[method]))

    is_decided = verdict(shifts.main.effects[method]) != INCONCLUSIVE
    if is_decided and set(shifts.scale_free_verdicts(method).values()) == {INCONCLUSIVE}:
        sentences.append("No control confirms the first verdict, so it may come from the size of the logits.")
    return " ".join(sentences)


def _verdict_sentence(label: str, effects: list[Effect]) -> str:
    outcome = verdict(effects)
    sentence = f"By the {label}, the claim {verdict_text(outcome)} ({', '.join(map(str, effects))})"
    amount = data_needed(effects)
    if amount:
        return f"{sentence}, and would take {amount} to settle."
    if outcome == INCONCLUSIVE and has_intervals(effects):
        return f"{sentence}, and more data may not settle it."
    return f"{sentence}."


def joint_finding(row: Mapping[str, Any], n_methods: int) -> str:
    """Put a row of the table "together" into words."""
    return (
        f"For the average of the {n_methods} methods, the claim {verdict_text(row['verdict'])} ({row['evidence']}). "
        f"The claim that every one of them relies on larger groups {verdict_text(row['every'])}."
    )
