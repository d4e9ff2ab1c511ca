"""A claim with its verdict, and the verdicts of its controls."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ...analysis.statistics.outlook import outlook
from ...analysis.statistics.verdicts import FAILS, HOLDS, INCONCLUSIVE, Effect, evidence_text, verdict
from ...reports.intervals import level_text
from ...reports.table import Row

PENDING = "not measured"
NEGLIGIBLE = "negligible"
VERDICTS = (HOLDS, FAILS, NEGLIGIBLE, INCONCLUSIVE, PENDING)

# In place of a method's name.
AVERAGE = "average of the methods"
EVERY = "every method"
ALL = "all"  # of a claim that relates the methods to one another


def levels_text(effects: Iterable[Effect]) -> str:
    """Return the level of some intervals, or that of each in turn if they differ."""
    return ", ".join(dict.fromkeys(level_text(effect.level) for effect in effects))


@dataclass(frozen=True)
class Judgement:
    """A verdict under one reading, and what it rests on."""

    verdict: str = PENDING
    evidence: str = ""
    effects: Sequence[Effect] = ()

    @staticmethod
    def of(effects: Sequence[Effect]) -> "Judgement":
        return Judgement(verdict(effects), evidence_text(effects), effects)

    def cells(self) -> Row:
        return {
            "verdict": self.verdict,
            "evidence": self.evidence,
            "level": levels_text(self.effects),
            "sets_disagree": any(effect.sets_disagree for effect in self.effects),
            "outlook": outlook(self.effects) if self.effects else "",
        }


@dataclass(frozen=True)
class JudgedClaim:
    """A claim about one method. Without results it has no more than its text, and is "not measured"."""

    claim: str
    method: str
    main: Judgement = field(default_factory=Judgement)
    controls: Mapping[str, Judgement] = field(default_factory=dict)
    over: str = ""
    kind: str = ""

    @staticmethod
    def of(claim: str, method: str, by_reading: Mapping[str, Judgement], over: str) -> "JudgedClaim":
        """Make one from its judgements. The first gives the verdict, and the others are its controls."""
        (_, main), *controls = by_reading.items()
        return JudgedClaim(claim, method, main, dict(controls), over)

    @property
    def survives(self) -> str:
        """Whether the controls give its verdict: "yes", "partly" or "no". It is empty if there is none to give."""
        verdicts = {control.verdict for control in self.controls.values()}
        if self.main.verdict == INCONCLUSIVE or not verdicts:
            return ""
        if verdicts == {self.main.verdict}:
            return "yes"
        return "partly" if self.main.verdict in verdicts else "no"

    def row(self) -> Row:
        first, second, *_ = [*(effect.estimate for effect in self.main.effects), None, None]
        cells = {"over": self.over, "survives": self.survives, "effect": first, "second_effect": second}
        return {"claim": self.claim, "method": self.method} | self.main.cells() | cells | {"kind": self.kind}

    def control_rows(self) -> list[Row]:
        names = {"claim": self.claim, "method": self.method}
        return [names | {"control": name} | control.cells() for name, control in self.controls.items()]
