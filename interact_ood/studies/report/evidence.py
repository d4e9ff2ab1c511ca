"""The results of one ID set and architecture, as the averages and effects of `analysis/`.

Every table, claim and figure takes its effects from here, so that each has one interval.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...analysis.comparison import UP, effect_of
from ...analysis.measures import MEAN_DEGREE, REWARD, STRENGTH, Key, Measure, Values, values_of_seeds
from ...analysis.ood.views import Similarities, similarity_views
from ...analysis.stability.likeness import likeness_of_means
from ...analysis.statistics.statistic import FRACTION, IntervalRule, Statistic
from ...analysis.statistics.verdicts import Effect
from ...reports.intervals import LEVEL, corrected_level
from ...support.errors import InputError, spell
from ..definition import ID_PROFILE, Data, Study
from ..hypothesis import AUROC, EXACT_READINGS, SAMPLED_READINGS
from ..migration import same_data
from ..results import Result
from ..stored import measures_as_predicted, noise_floor, section_measures, varied_measures

Seeds = Sequence[Result]  # of one method


@dataclass(frozen=True)
class Quantity:
    """A measure under one reading, in one section of the results. The reading of an AUROC is its score."""

    measure: Measure
    reading: str = REWARD
    section: str = ID_PROFILE


def auroc_of(score: str, section: str = "detection") -> Quantity:
    return Quantity(AUROC, score, section)


@dataclass(frozen=True)
class Contrast:
    """The change in a quantity from one method to another, or to the average of several."""

    quantity: Quantity
    against: str
    methods: frozenset[str]


def metric(seeds: Seeds, score: Quantity, name: str = "auroc", kind: str = "all") -> Statistic:
    """Return the mean "auroc" or "fpr95" of a score over the OOD sets of a kind."""
    draws = np.array([result.array(score.section, score.reading, name, kind) for result in seeds]).T
    return Statistic(draws, seeds[0].sections[score.section][score.reading]["images"], bounds=FRACTION)


def auroc_by_set(seeds: Seeds, score: Quantity) -> dict[str, float]:
    """Return the AUROC on each OOD set, averaged over the seeds."""
    return {
        name: float(np.mean([result.array(score.section, score.reading, "sets", name, "auroc") for result in seeds]))
        for name in seeds[0].cell.data.kinds
    }


def over_seeds(*sides: Seeds) -> str:
    """Say what the interval of a method's own figure is over."""
    counts = sorted({len(side) for side in sides})
    return "images (one seed)" if counts == [1] else f"{' or '.join(map(str, counts))} seeds"


def over_seeds_and_images(*sides: Seeds) -> str:
    """Say what the interval of an effect is over."""
    has_several = max(map(len, sides)) > 1
    return f"{over_seeds(*sides)} and images" if has_several else over_seeds(*sides)


class Evidence:
    """What a study has measured of one ID set and architecture.

    Attributes:
        methods: The finished seeds of every entry of [methods], which may be none, in the order of their numbers.
        main: The measure that stands for the interactions of an image.
        readings: Those under which claims on it are judged. All but the first are controls.
    """

    def __init__(self, study: Study, data: Data, model: str, methods: Mapping[str, Seeds]) -> None:
        self.study = study
        self.data = data
        self.model = model
        self.methods = {label: sorted(seeds, key=lambda result: result.cell.seed) for label, seeds in methods.items()}
        self.baseline = study.arms[0].label
        self.main = MEAN_DEGREE if study.sampling else STRENGTH
        self.readings: tuple[str, ...] = SAMPLED_READINGS if study.sampling else EXACT_READINGS
        self._values: dict[tuple[str, str], dict[Key, Values]] = {}
        self._averages: dict[tuple[str, Quantity], Statistic] = {}
        self._fixed: dict[Contrast, Effect] = {}
        _require_same_images(self.results)

    @property
    def results(self) -> list[Result]:
        return [result for seeds in self.methods.values() for result in seeds]

    @property
    def finished(self) -> list[str]:
        """The methods that have a result."""
        return [label for label, seeds in self.methods.items() if seeds]

    def seeds(self, method: str, quantity: Quantity) -> Seeds:
        """Return a method's results that have a quantity. The figures of a score may have been withdrawn."""
        if quantity.section == "detection":
            return [result for result in self.methods[method] if result.has_score(quantity.reading)]
        return self.methods[method]

    def values(self, method: str, quantity: Quantity) -> Values:
        """Return the rows that a quantity is computed from."""
        if (method, quantity.section) not in self._values:
            self._values[method, quantity.section] = self._read_values(self.methods[method], quantity.section)
        source = quantity.measure.source or quantity.measure
        return self._values[method, quantity.section][source, quantity.reading]

    def _read_values(self, seeds: Seeds, section: str) -> dict[Key, Values]:
        players = self.study.players_of(section)
        floors = [noise_floor(result, section) for result in seeds]
        by_seed = [section_measures(result, section) for result in seeds]
        return values_of_seeds(by_seed, players.n_players, [floor for floor in floors if floor is not None])

    def average(self, method: str, quantity: Quantity) -> Statistic:
        if (method, quantity) not in self._averages:
            if quantity.measure is AUROC:
                average = metric(self.seeds(method, quantity), quantity)
            else:
                average = quantity.measure.average(self.values(method, quantity), 0)
            self._averages[method, quantity] = average
        return self._averages[method, quantity]

    def sides(self, contrast: Contrast) -> list[Seeds]:
        """Return the results behind a contrast, first those that it is held against. A side may have none."""
        return [self.seeds(method, contrast.quantity) for method in (contrast.against, *self._in_order(contrast))]

    def _in_order(self, contrast: Contrast) -> list[str]:
        return [method for method in self.methods if method in contrast.methods]

    def effect(self, contrast: Contrast, direction: int = UP) -> Effect:
        """Return a contrast's effect with its one interval: that of a primary hypothesis, or else `compare`'s."""
        if contrast in self._fixed:
            return replace(self._fixed[contrast], direction=direction)
        is_one_of_many = contrast.against == self.baseline and len(contrast.methods) == 1
        return self.effect_at(contrast, direction, self.level if is_one_of_many else LEVEL)

    @property
    def level(self) -> float:
        """The level at which the changes of all methods from the baseline hold together, finished or not."""
        return corrected_level(len(self.methods) - 1)

    def effect_at(self, contrast: Contrast, direction: int, level: float, interval: IntervalRule = "widest") -> Effect:
        quantity = contrast.quantity
        old = self.average(contrast.against, quantity)
        new = Statistic.average([self.average(method, quantity) for method in self._in_order(contrast)])
        return effect_of(quantity.measure, direction, old, new, level, interval)

    def fix(self, contrast: Contrast, effect: Effect) -> None:
        """Make the interval of a primary hypothesis the one that its contrast has everywhere."""
        self._fixed.setdefault(contrast, effect)

    @cached_property
    def similarities(self) -> dict[str, Similarities]:
        """The similarities of `ood`, by view, method and set."""
        models = {method: list(map(measures_as_predicted, self.methods[method])) for method in self.finished}
        return similarity_views(models, self.main)

    def stability_pair(self, method: str, reading: str, variation: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of the first ID images in the usual game, and under other "players" or another "grid"."""
        varied = np.array([varied_measures(result, variation)[self.main, reading] for result in self.methods[method]])
        usual = self.values(method, Quantity(self.main, reading)).rows
        return usual[:, : varied.shape[1]], varied

    def stability(self, method: str, reading: str, variation: str) -> Statistic:
        return likeness_of_means(self.main, *self.stability_pair(method, reading, variation))


def _require_same_images(results: Sequence[Result]) -> None:
    for result in results[1:]:
        first = results[0]
        for name in result.sections.keys() & first.sections.keys() - {"model"}:
            section = result.sections[name]
            other = first.sections[name]
            if not same_data(section, other) or section.get("images") != other.get("images"):
                raise InputError(
                    f"The {name} of {result.cell} is from other images than that of {first.cell}. "
                    f"Run the study to its end with one {spell('data_root')}, which measures the odd one again."
                )


def evidence_by_group(study: Study, results: Sequence[Result]) -> list[Evidence]:
    """Return the evidence on every ID set and architecture that the study plans, with or without results."""
    groups = []
    for data in study.data:
        for model in study.models:
            of_group = [result for result in results if (result.cell.data, result.cell.model) == (data, model)]
            methods = {arm.label: [result for result in of_group if result.cell.arm == arm] for arm in study.arms}
            groups.append(Evidence(study, data, model, methods))
    return groups
