"""The verdict on each claim of Cheng, Jiang and Li and of Du, Sun and Li, for one ID set and architecture."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.stats import norm, rankdata

from ..analysis.effects import HOLDS, INCONCLUSIVE, REVERSED, Statistic, verdict
from ..analysis.probes import AUXILIARY, KNN, SEEN
from ..analysis.report import estimate_text
from ..intervals import LEVEL, Estimate, corrected_level
from . import readings
from .definition import Study
from .readings import CENTRED, MATCHED, PLAIN, Seeds

FAILS, PENDING = "fails", "not measured"
PENALISED = ("low-order", "high-order", "order")
SPECTRAL = ("spectral-unlabeled", "spectral-labeled")
_PROFILE_READINGS = (PLAIN, CENTRED, MATCHED)
_FEWEST_METHODS = 5  # for an interval on a correlation

Row = dict[str, Any]


@dataclass
class Effect:
    """A claim says that this estimate lies above (1) or below (-1) a threshold."""

    name: str
    estimate: Estimate
    direction: int
    threshold: float = 0
    spec: str = "+.1%"
    by_set: dict[str, float] = field(default_factory=dict)  # if it is a mean over OOD sets

    def __post_init__(self) -> None:
        """With few seeds, a t interval can reach beyond all that a difference of fractions can be."""
        self.estimate = self.estimate.clipped(min(-1, self.estimate.value), max(1, self.estimate.value))

    @property
    def support(self) -> int:
        value, low, high = (end if end is None else end - self.threshold for end in vars(self.estimate).values())
        return self.direction * Estimate(value or 0, low, high).sign

    @property
    def sets_disagree(self) -> bool:
        """Whether a clear mean hides a set that lies on the other side."""
        return any(self.support * self.direction * (value - self.threshold) < 0 for value in self.by_set.values())

    def __str__(self) -> str:
        text = f"{self.name} {estimate_text(self.estimate, self.spec)}"
        sets = ", ".join(f"{name} {value:{self.spec}}" for name, value in self.by_set.items())
        return f"{text}, but the sets disagree: {sets}" if self.sets_disagree else text


def _judged(effects: Sequence[Effect]) -> Row:
    return {
        "verdict": verdict(*(effect.support for effect in effects)).replace(REVERSED, FAILS),
        "evidence": "; ".join(map(str, effects)),
        "sets_disagree": any(effect.sets_disagree for effect in effects),
    }


def _survival(main: str, controls: list[str]) -> str:
    if main == INCONCLUSIVE or not controls:
        return ""
    return "yes" if set(controls) == {main} else "partly" if main in controls else "no"


def _gain_by_set(old: Seeds, new: Seeds, section: str, score: str) -> dict[str, float]:
    before, after = (readings.auroc_by_set(side, section, score) for side in (old, new))
    return {name: after[name] - before[name] for name in before}


def paired(first: Seeds, second: Seeds) -> tuple[Seeds, Seeds]:
    """Narrowed to the seeds that both have, if there are any: models of one seed may share their start."""
    common = {one.cell.seed for one in first} & {one.cell.seed for one in second}
    if not common:
        return first, second
    old, new = (
        sorted((one for one in side if one.cell.seed in common), key=lambda one: one.cell.seed)
        for side in (first, second)
    )
    return old, new


def over(*sides: Seeds) -> str:
    counts = sorted({len(side) for side in sides})
    return "images (one seed)" if counts == [1] else f"{' and '.join(map(str, counts))} seeds"


def rank_correlation(first: np.ndarray, second: np.ndarray) -> Estimate:
    """Spearman's, with the interval of Bonett and Wright."""
    if not (np.ptp(first) and np.ptp(second)):
        return Estimate(0.0)
    value = float(np.corrcoef(rankdata(first), rankdata(second))[0, 1])
    if len(first) < _FEWEST_METHODS:
        return Estimate(value)
    # A perfect ranking of a few methods is no certainty: it counts as if one neighbouring pair were swapped.
    nearest = 1 - 12 / (len(first) * (len(first) ** 2 - 1))
    centre = np.clip(value, -nearest, nearest)
    half = norm.ppf((1 + LEVEL) / 2) * np.sqrt((1 + centre**2 / 2) / (len(first) - 3))
    low, high = np.tanh(np.arctanh(centre) + np.array([-half, half]))
    return Estimate(value, min(value, float(low)), max(value, float(high)))


class Claims:
    """`methods` has the finished seeds of every entry of the study, perhaps none."""

    def __init__(self, study: Study, methods: dict[str, Seeds]) -> None:
        self.study, self.methods, self.base = study, methods, study.arms[0].label
        self.kinds = {arm.label: arm.method for arm in study.arms}
        others = [arm for arm in study.arms[1:] if arm.method not in (*PENALISED, *SPECTRAL)]
        self.enhanced = [arm.label for arm in others]
        self.data = next(seeds[0].cell.data for seeds in methods.values() if seeds)

    def __iter__(self) -> Iterator[Row]:
        for topic in (self._detection, self._shift, self._penalties, self._similarity, self._stability, self._labels):
            yield from topic()
        yield from self._prediction()

    def _row(
        self, claim: str, label: str, needs: Sequence[str], measure: Callable[..., list[Effect]], views: Sequence[str]
    ) -> Row:
        """`measure` takes a view and the seeds of each method it `needs`. The views after the first are controls."""
        row: Row = {"claim": claim, "method": label, "verdict": PENDING, "evidence": "", "over": "", "survives": ""}
        row |= {"sets_disagree": False, "effect": None, "second_effect": None, "controls": []}
        sides = [self.methods[name] for name in needs]
        if not all(sides):
            return row
        sides = list(paired(*sides)) if len(sides) == 2 else sides
        main = measure(views[0], *sides)
        controls = [{"control": view} | _judged(measure(view, *sides)) for view in views[1:]]
        row |= _judged(main) | {"over": over(*sides), "controls": controls}
        row |= dict(zip(("effect", "second_effect"), (effect.estimate for effect in main), strict=False))
        return row | {"survives": _survival(row["verdict"], [control["verdict"] for control in controls])}

    def _labelled(self, method: str) -> list[str]:
        return [label for label, kind in self.kinds.items() if kind == method]

    def _auroc_change(self, direction: int, threshold: float, level: float) -> Callable[..., list[Effect]]:
        def measure(view: str, old: Seeds, new: Seeds) -> list[Effect]:
            score = view.split()[0]
            before, after = (readings.metric(side, "detection", score, "auroc", "all") for side in (old, new))
            by_set = _gain_by_set(old, new, "detection", score)
            return [Effect("AUROC", after.change(before, level), direction, threshold, by_set=by_set)]

        return measure

    def _detection(self) -> Iterator[Row]:
        measure = self._auroc_change(1, 0, corrected_level(len(self.enhanced)))
        for label in self.enhanced:
            row = self._row(
                f"Detects OOD better than {self.base}",
                label,
                (self.base, label),
                measure,
                ("own score", "energy score"),
            )
            exposed = any(result.saw_outliers for result in self.methods[label])
            yield row | {"evidence": f"{row['evidence']}; saw outliers"} if exposed else row

    def _share_change(self, directions: dict[str, int], level: float = LEVEL) -> Callable[..., list[Effect]]:
        def measure(view: str, old: Seeds, new: Seeds) -> list[Effect]:
            before, after = (readings.shares(side, view) for side in (old, new))
            return [
                Effect(f"{part} share", getattr(after, part).change(getattr(before, part), level), direction)
                for part, direction in directions.items()
            ]

        return measure

    def _shift(self) -> Iterator[Row]:
        measure = self._share_change({"high": 1, "low": -1}, corrected_level(len(self.enhanced)))
        for label in self.enhanced:
            yield self._row("Shifts strength to high orders", label, (self.base, label), measure, _PROFILE_READINGS)

    def _penalties(self) -> Iterator[Row]:
        margin = self.study.margin
        for method, part, verb, direction in (
            ("low-order", "high", "ruins", -1),
            ("high-order", "low", "does not ruin", 1),
        ):
            for label in self._labelled(method):
                claim = f"Penalising {part} orders {verb} detection (a loss of over {100 * margin:g} points)"
                measure = self._auroc_change(direction, -margin, LEVEL)
                yield self._row(claim, label, (self.base, label), measure, ("own score", "energy score"))
                claim = f"Penalising {part} orders lowers their share"
                yield self._row(claim, label, (self.base, label), self._share_change({part: -1}), _PROFILE_READINGS)

    def _similarity(self) -> Iterator[Row]:
        kinds = [kind for kind in ("near", "far") if kind in map(self.data.kinds.get, self.data.explained)]

        def gap(view: str, seeds: Seeds) -> list[Effect]:
            near, far = (readings.similarity(seeds, view, kind) for kind in kinds)
            estimate = replace(near, draws=near.draws - far.draws).interval(corrected_level(1 + len(self.enhanced)))
            return [Effect("near minus far", estimate, 1, spec="+.2f")]

        def change(view: str, old: Seeds, new: Seeds) -> list[Effect]:
            level = corrected_level(len(self.enhanced))
            pairs = {kind: [readings.similarity(side, view, kind) for side in (new, old)] for kind in kinds}
            return [
                Effect(kind, after.change(before, level), -1, spec="+.2f") for kind, (after, before) in pairs.items()
            ]

        for label in (self.base, *self.enhanced) if len(kinds) == 2 else ():
            yield self._row(
                "Near-OOD interactions resemble ID more than far-OOD do", label, (label,), gap, _PROFILE_READINGS
            )
        for label in self.enhanced if kinds else ():
            yield self._row(
                "Lowers the similarity of OOD to ID interactions", label, (self.base, label), change, _PROFILE_READINGS
            )

    def _stability(self) -> Iterator[Row]:
        stable = self.study.stable
        for variation, what in (
            (("players", "draws of players"), ("grid", "patch sizes")) if self.study.images["stability"] else ()
        ):

            def measure(view: str, seeds: Seeds, variation: str = variation) -> list[Effect]:
                estimate = readings.profile_stability(seeds, view, variation).interval().clipped()
                return [Effect("similarity", estimate, 1, stable, ".2f")]

            claim = f"The profile is stable over {what} (similarity above {stable:g})"
            yield self._row(claim, self.base, (self.base,), measure, _PROFILE_READINGS)

    def _labels(self) -> Iterator[Row]:
        detectors = {"probe on the same set": SEEN, "probe on outliers": AUXILIARY, "kNN": KNN}
        views = [view for view, detector in detectors.items() if detector != AUXILIARY or self.data.outliers]
        kinds = [kind for kind in ("near", "far") if kind in self.data.kinds.values()]

        def auroc(view: str, seeds: Seeds, kind: str) -> Statistic:
            return readings.metric(seeds, "probes", detectors[view], "auroc", kind)

        def gain(view: str, old: Seeds, new: Seeds) -> list[Effect]:
            change = auroc(view, new, "all").change(auroc(view, old, "all"))
            return [Effect("AUROC", change, 1, by_set=_gain_by_set(old, new, "probes", detectors[view]))]

        def extra_gain(view: str, old: Seeds, new: Seeds) -> list[Effect]:
            before, after = (
                replace(near := auroc(view, side, "near"), draws=near.draws - auroc(view, side, "far").draws)
                for side in (old, new)
            )
            gains, kind_of = _gain_by_set(old, new, "probes", detectors[view]), self.data.kinds
            near_gain = float(np.mean([gains[name] for name in gains if kind_of[name] == "near"]))
            by_set = {name: near_gain - gains[name] for name in gains if kind_of[name] == "far"}
            return [Effect("near gain minus far gain", after.change(before), 1, by_set=by_set)]

        for without in self._labelled(SPECTRAL[0])[:1]:
            for label in self._labelled(SPECTRAL[1]):
                yield self._row("Labels help a probe detect OOD", label, (without, label), gain, views)
                if len(kinds) == 2:
                    yield self._row("Labels help most on near-OOD", label, (without, label), extra_gain, views)
                measure = self._share_change({"high": 1, "low": -1})
                yield self._row(
                    "Our question: labels shift strength to high orders",
                    label,
                    (without, label),
                    measure,
                    _PROFILE_READINGS,
                )

    def _prediction(self) -> Iterator[Row]:
        """Seeds of a method resemble one another, so each method counts once."""
        done = [label for label, seeds in self.methods.items() if seeds]
        supervised = [label for label in done if self.kinds[label] not in SPECTRAL]
        without_spectral = "without the spectral pair"

        def measure(view: str, *_: Seeds) -> list[Effect]:
            chosen = [self.methods[label] for label in (supervised if view == without_spectral else done)]
            high = [readings.shares(seeds, PLAIN if view == without_spectral else view).high.value for seeds in chosen]
            auroc = [readings.metric(seeds, "detection", "own", "auroc", "all").value for seeds in chosen]
            return [Effect("rank correlation", rank_correlation(np.array(high), np.array(auroc)), 1, spec="+.2f")]

        views = [*_PROFILE_READINGS, *([without_spectral] if 2 < len(supervised) < len(done) else [])]
        if len(done) > 2:
            yield self._row("The high-order share predicts AUROC", "all", done, measure, views) | {
                "over": f"{len(done)} methods"
            }


def tally(rows: Sequence[Row]) -> str:
    counts = {name: sum(row["verdict"] == name for row in rows) for name in (HOLDS, FAILS, INCONCLUSIVE, PENDING)}
    return "Verdicts: " + ", ".join(f"{name} ({count})" for name, count in counts.items() if count) + "."
