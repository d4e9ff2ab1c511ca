"""Whether a result agrees with the papers.

That is another question than whether it holds: a hypothesis may state the opposite of what the papers claim. It is
decided by what was tested, and never by the sentence that a study file gives for it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...analysis.comparison import DOWN, UP
from ...analysis.measures import HIGH_SHARE, LOW_SHARE, REWARD, Measure
from ...analysis.statistics.verdicts import FAILS, HOLDS
from ...reports.table import Row
from ...support.text import listed
from ...training.traits import TRAITS, trait
from ..definition import detectors
from ..hypothesis import AUROC, Hypothesis
from .evidence import Evidence
from .judgement import AVERAGE, EVERY, NEGLIGIBLE, JudgedClaim
from .kinds import Kind
from .names import short_name
from .published import PENALTY_WEIGHT

AGREES = "agrees"
AGREES_IN_PART = "agrees in part"
CONTRADICTS = "contradicts"
NO_SUPPORT = "no support"
CANNOT_TELL = "cannot tell"
NO_CLAIM = "no claim"

# How a result by a measure of our own stands to the papers' explanation.
SAME_WAY = "same way"
OTHER_WAY = "other way"

_OUR_MEASURE = "The papers claim nothing about this measure, which is our own."
_PAPERS_MEASURES = ((HIGH_SHARE, REWARD), (LOW_SHARE, REWARD), (AUROC, "own"))
# By the orders that a method penalises, if any: where the papers expect each measure to go.
_EXPECTED: dict[str, dict[Measure, int]] = {"high": {AUROC: DOWN, HIGH_SHARE: DOWN}, "low": {LOW_SHARE: DOWN}}


@dataclass(frozen=True)
class Agreement:
    stance: str
    reason: str = ""
    leaning: str | None = None

    def cells(self) -> Row:
        return {"papers": self.stance, "papers_reason": self.reason}


def claim_agreement(evidence: Evidence, kind: Kind, claim: JudgedClaim) -> Agreement:
    if kind.authors is None or (kind.needs_profiles and evidence.study.sampling):
        return Agreement(NO_CLAIM, _OUR_MEASURE)
    if kind.is_change:
        methods = detectors(evidence.study.arms) if claim.method in (AVERAGE, EVERY) else [claim.method]
        reason = _why_no_claim(evidence, methods, evidence.baseline)
        if reason:
            return Agreement(NO_CLAIM, reason)
    stances = {HOLDS: AGREES, FAILS: CONTRADICTS}
    return Agreement(stances.get(claim.main.verdict, CANNOT_TELL))


def _why_no_claim(evidence: Evidence, methods: Sequence[str], against: str) -> str | None:
    """Say why the papers claim nothing about a comparison. A baseline of the user's own is taken to be ordinary."""
    study = evidence.study
    reference = study.arm(against).method
    is_ordinary = reference == "ce" or (against == evidence.baseline and reference not in TRAITS)
    if not is_ordinary:
        return f"The papers compare methods with ordinary training, and not with {short_name(study, against)}."
    for label in methods:
        method = study.arm(label).method
        if method in ("ce", reference):
            return f"The papers claim nothing about {label}, which is trained without any method for detection."
        if trait(method, "penalises"):
            weights = {result.constants.get("weight", PENALTY_WEIGHT) for result in evidence.methods[label]}
            if weights - {PENALTY_WEIGHT}:
                return f"The papers claim nothing about a penalty whose weight is not {PENALTY_WEIGHT}."
        elif trait(method, "role") != "detector":
            return f"The papers do not compare {label} with ordinary training."
    return None


def hypothesis_agreement(
    evidence: Evidence, hypothesis: Hypothesis, outcome: str, moves: Mapping[tuple[str, ...], int]
) -> Agreement:
    """Hold a hypothesis against the papers.

    `moves` has, for each method or average of methods that it tests, UP or DOWN if the change is clear, and else 0.
    """
    reason = _why_no_claim(evidence, hypothesis.methods, hypothesis.against)
    if reason:
        return Agreement(NO_CLAIM, reason)
    expected = _expected_direction(evidence, hypothesis)
    if expected is None:
        return Agreement(NO_CLAIM, "The papers claim no one direction for these methods by this measure.")

    opposed = [methods for methods, move in moves.items() if move == -expected]
    in_line = [methods for methods, move in moves.items() if move == expected]
    if (hypothesis.measure, hypothesis.reading) not in _PAPERS_MEASURES:
        if opposed:
            return Agreement(NO_CLAIM, f"{_OUR_MEASURE} The result goes against their explanation.", OTHER_WAY)
        if in_line:
            return Agreement(NO_CLAIM, f"{_OUR_MEASURE} The result points the way of their explanation.", SAME_WAY)
        return Agreement(NO_CLAIM, _OUR_MEASURE)

    if opposed:
        finding = _finding(evidence, hypothesis, opposed, -expected)
        return Agreement(CONTRADICTS, f"{finding} The papers claim the opposite.")
    if len(in_line) == len(moves):
        return Agreement(AGREES, _finding(evidence, hypothesis, in_line, expected))
    if in_line:
        finding = _finding(evidence, hypothesis, in_line, expected)
        return Agreement(AGREES_IN_PART, f"{finding} For the other methods, the data cannot tell.")
    if outcome == NEGLIGIBLE:
        return Agreement(NO_SUPPORT, "The papers claim a change, and any change here is too small to matter.")
    return Agreement(CANNOT_TELL)


def _expected_direction(evidence: Evidence, hypothesis: Hypothesis) -> int | None:
    """Return where the papers' explanation takes the measure, if that is the same for all methods of a hypothesis."""
    directions = set()
    for label in hypothesis.methods:
        penalised = trait(evidence.study.arm(label).method, "penalises")
        if penalised:
            directions.add(_EXPECTED[penalised].get(hypothesis.measure))
        else:
            directions.add(DOWN if hypothesis.measure is LOW_SHARE else UP)
    return directions.pop() if len(directions) == 1 else None


def _finding(evidence: Evidence, hypothesis: Hypothesis, movers: Sequence[tuple[str, ...]], move: int) -> str:
    names = listed([short_name(evidence.study, label) for methods in movers for label in methods])
    on_average = " on average" if len(movers[0]) > 1 else ""
    if hypothesis.measure is AUROC:
        return f"OOD images were detected {'better' if move == UP else 'worse'} by {names}{on_average}."
    orders = "high" if hypothesis.measure is HIGH_SHARE else "low"
    amount = "more" if move == UP else "less"
    return f"By the papers' own measure, {names} relied {amount} on {orders} orders than the baseline{on_average}."
