"""The one rule by which `compare`, `ood` and `study` judge a claim."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ...reports.intervals import LEVEL, Estimate, corrected_level
from ...reports.table import cell_text
from .statistic import Basis

HOLDS = "holds"
FAILS = "fails"
INCONCLUSIVE = "inconclusive"


@dataclass
class Effect:
    """An estimate that a claim says lies above or below a threshold.

    Attributes:
        direction: 1 for above, and -1 for below.
        spec: The format of its numbers.
        by_set: What each OOD set gives, if it is a mean over sets.
    """

    name: str
    estimate: Estimate
    direction: int
    threshold: float = 0
    spec: str = "+.1%"
    by_set: dict[str, float] = field(default_factory=dict)
    basis: Basis | None = None

    @property
    def level(self) -> float:
        """The confidence of its interval."""
        return self.basis.level if self.basis else LEVEL

    @property
    def support(self) -> int:
        """1 if the interval lies on the claimed side, -1 if it lies on the other, and otherwise 0."""
        estimate = self.estimate
        if estimate.low is None or estimate.high is None:
            return 0
        margin = Estimate(*(end - self.threshold for end in (estimate.value, estimate.low, estimate.high)))
        return self.direction * margin.sign

    @property
    def sets_disagree(self) -> bool:
        """Whether a clear mean hides a set that lies on the other side."""
        return any(self.support * self.direction * (value - self.threshold) < 0 for value in self.by_set.values())

    def __str__(self) -> str:
        text = f"{self.name} {cell_text(self.estimate, self.spec)}"
        if not self.sets_disagree:
            return text
        sets = ", ".join(f"{name} {value:{self.spec}}" for name, value in self.by_set.items())
        return f"{text}, but the sets disagree: {sets}"


EffectsAt = Callable[[float], Sequence[Effect]]  # of one method, with intervals at a level


def verdict(effects: Iterable[Effect]) -> str:
    """Judge a claim: it holds if every interval lies on the claimed side, and fails if every one lies on the other."""
    sides = {effect.support for effect in effects}
    if sides == {1}:
        return HOLDS
    if sides == {-1}:
        return FAILS
    return INCONCLUSIVE


def verdict_on_all(verdicts: Iterable[str]) -> str:
    """Judge the claim about every method by their own verdicts, so that it can never contradict one of them."""
    distinct = set(verdicts)
    if distinct == {HOLDS}:
        return HOLDS
    return FAILS if FAILS in distinct else INCONCLUSIVE


def joint_verdict(methods: Mapping[str, EffectsAt], level: float, every: bool) -> str:
    """Judge one hypothesis about every method, or else about at least one.

    That all methods lie on one side needs no correction, since each must show it (an intersection-union test). That
    any one does is a choice among them, and takes Bonferroni's.
    """
    plain = {verdict(effects_at(level)) for effects_at in methods.values()}
    corrected = {verdict(effects_at(corrected_level(len(methods), level))) for effects_at in methods.values()}
    if every:
        holds = plain == {HOLDS}
        fails = FAILS in corrected
    else:
        holds = HOLDS in corrected
        fails = plain == {FAILS}
    if holds:
        return HOLDS
    return FAILS if fails else INCONCLUSIVE


def verdict_text(outcome: str) -> str:
    """Return a verdict as the verb of a sentence."""
    return f"is {outcome}" if outcome == INCONCLUSIVE else outcome


def evidence_text(effects: Iterable[Effect]) -> str:
    return "; ".join(map(str, effects))
