"""The comparison of methods with a baseline: from measures by method, seed and image, to effects and verdicts.

Nothing here reads a run, so measures that were stored serve as well.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..reports.intervals import LEVEL, corrected_level
from .measures import Measure, Values
from .statistics.statistic import IntervalRule, Statistic
from .statistics.verdicts import Effect, verdict, verdict_on_all

UP = 1
DOWN = -1


def effect_of(
    measure: Measure, direction: int, old: Statistic, new: Statistic, level: float, interval: IntervalRule = "widest"
) -> Effect:
    """Return a change in a measure. Its interval allows for other images, and for other seeds if there are several."""
    change, basis = new.change_and_basis(old, level, interval)
    return Effect(measure.name, measure.shown_change(change), direction, spec=measure.spec, basis=basis)


@dataclass(frozen=True)
class Claim:
    """The claim that a method moves each of some measures UP or DOWN.

    Where a method's averages are given, there is one for each measure, in the same order.
    """

    name: str
    measures: tuple[Measure, ...]
    directions: tuple[int, ...]

    def effects(self, old: Sequence[Statistic], new: Sequence[Statistic], level: float = LEVEL) -> list[Effect]:
        parts = zip(self.measures, self.directions, old, new, strict=True)
        return [effect_of(measure, direction, before, after, level) for measure, direction, before, after in parts]


@dataclass(frozen=True)
class Comparison:
    """Several methods against a baseline, on one claim.

    Attributes:
        averages: By method, the baseline first, the average of each of the claim's measures. What is no mean over
            images, such as an AUROC, can be given here directly.
    """

    claim: Claim
    averages: Mapping[str, Sequence[Statistic]]

    @property
    def baseline(self) -> str:
        return next(iter(self.averages))

    @property
    def methods(self) -> list[str]:
        """The names of all but the baseline."""
        return list(self.averages)[1:]

    @property
    def level(self) -> float:
        """The level of each method's intervals, at which those of all methods hold together at 95% (Bonferroni)."""
        return corrected_level(len(self.methods))

    @cached_property
    def effects(self) -> dict[str, list[Effect]]:
        """For each method, the effects by which the claim is judged of it."""
        old = self.averages[self.baseline]
        return {method: self.claim.effects(old, self.averages[method], self.level) for method in self.methods}

    def average_effects(self) -> list[Effect]:
        """Return the effects of the methods' average. That is one claim, so its intervals are at 95%."""
        by_measure = zip(*(self.averages[method] for method in self.methods), strict=True)
        average = [Statistic.average(of_methods) for of_methods in by_measure]
        return self.claim.effects(self.averages[self.baseline], average, LEVEL)

    def verdict_on_every_method(self) -> str:
        return verdict_on_all(map(verdict, self.effects.values()))


def compare_methods(claim: Claim, values: Mapping[str, Values], seed: int = 0) -> Comparison:
    """Compare each method with the first, on the same images.

    Args:
        claim: Its measures all have one source.
        values: Each method's rows of that source, by seed and image. Equally many seeds pair up in order.
        seed: Of the bootstrap. All methods get the same resamples, so changes are paired.
    """
    averages = {name: [measure.average(own, seed) for measure in claim.measures] for name, own in values.items()}
    return Comparison(claim, averages)
