"""The claims of Cheng, Jiang and Li and of Du, Sun and Li, as a study judges them for each ID set and architecture:

- A method detects better: the change in mean AUROC with its own score. Control: the energy score.
- It shifts strength to high orders, and raises the log ratio: as in `compare`. Controls, here and wherever profiles are
  judged: the centred logit and the common scale.
- It raises the mean degree: the relative change, for each entry of `[degrees]`. Control: all centred logits.
- Penalising high orders ruins detection, and penalising low orders does not: the change in AUROC, against `margin`.
  Control: the energy score.
- The penalties moved the profile: the change in the penalised share.
- Near-OOD resembles ID more, and methods lower both similarities: the Jaccard similarity of mean strengths. One more
  control takes their shares alone, so that a difference of size does not count.
- Profiles are stable: the Jaccard similarity of the baseline's profiles, against `stable`.
- Labels help, most on near-OOD: the change in AUROC of the probe fitted on the same set. Controls: the probe on
  outliers, and kNN. Whether labels shift the profile is our own question.
- The high share predicts AUROC: Spearman's correlation over methods, with seeds averaged, and from five methods with
  Bonett and Wright's interval. One more control leaves the spectral pair out.

The three claims on the shift are also judged of the methods' average, and of every method. An entry with the baseline's
own `method` is a null, and is left out of both. Where an OOD set lies on the other side of a verdict on the mean AUROC,
the effect lists every set.

So that each model's result is independent of the others, the common scale is one fixed number. Similarities use all ID
images, and of OOD sets that differ in size one sample of the smallest size.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import norm, rankdata

from ..analysis.ood.claims import less_similar, near_is_closer
from ..analysis.shift.claims import higher_degree, higher_ratio, shift
from ..analysis.statistics.averages import HighAndLow
from ..analysis.statistics.outlook import outlook
from ..analysis.statistics.statistic import Statistic
from ..analysis.statistics.verdicts import FAILS, HOLDS, INCONCLUSIVE, Effect, joint_verdict, verdict
from ..reports.intervals import LEVEL, Estimate, corrected_level
from ..spectral.probes import AUXILIARY, KNN, SEEN
from ..training.traits import trait
from . import readings
from .definition import ID_PROFILE, Study, degree_section, detectors
from .hypothesis import EXACT_READINGS, PLAIN
from .readings import SAMPLED_READINGS, SHAPE, Seeds, claim_over, on_common_seeds

PENDING, NEGLIGIBLE = "not measured", "negligible"
AVERAGE, EVERY = "average of the methods", "every method"
_SCORES = ("own score", "energy score")
_FEWEST_METHODS = 5  # for an interval on a correlation

Row = dict[str, Any]
Change = Callable[..., list[Effect]]  # of a level, a view, the baseline's seeds and those of some methods


def bounded(effect: Effect) -> Effect:
    """With few seeds, a t interval can reach beyond all that a difference of fractions can be."""
    value = effect.estimate.value
    if effect.name in ("mean degree", "log ratio"):  # these are no differences of fractions
        return effect
    return replace(effect, estimate=effect.estimate.clipped(min(-1, value), max(1, value)))


def _judged(effects: Sequence[Effect]) -> Row:
    shown = list(map(bounded, effects))
    evidence, disagree = "; ".join(map(str, shown)), any(one.sets_disagree for one in effects)
    return {"verdict": verdict(effects), "evidence": evidence, "sets_disagree": disagree, "outlook": outlook(shown)}


def _survival(main: str, controls: list[str]) -> str:
    if main == INCONCLUSIVE or not controls:
        return ""
    return "yes" if set(controls) == {main} else "partly" if main in controls else "no"


def _gain_by_set(old: Seeds, new: Seeds, section: str, score: str) -> dict[str, float]:
    before, after = (readings.auroc_by_set(side, section, score) for side in (old, new))
    return {name: after[name] - before[name] for name in before}


def _share_change(level: float, view: str, old: Seeds, *new: Seeds) -> list[Effect]:
    """Like the next two, from the baseline to the average of some methods."""
    after = HighAndLow.average([readings.shares(side, view).ends for side in new])
    return shift(readings.shares(old, view), after, level)


def _ratio_change(level: float, view: str, old: Seeds, *new: Seeds) -> list[Effect]:
    after = Statistic.average([readings.ratio(side, view) for side in new])
    return higher_ratio(readings.ratio(old, view), after, level)


def _degree_change(level: float, view: str, old: Seeds, *new: Seeds, section: str = ID_PROFILE) -> list[Effect]:
    after = Statistic.average([readings.degree(side, view, section) for side in new])
    return higher_degree(readings.degree(old, view, section), after, level)


def _of_every(measure: Change, view: str, pairs: dict[str, list[Seeds]]) -> Row:
    def effects(label: str, level: float) -> list[Effect]:
        return measure(level, view, *pairs[label])

    alone = {label: verdict(effects(label, LEVEL)) for label in pairs}
    named = {found: [label for label in alone if alone[label] == found] for found in (HOLDS, FAILS, INCONCLUSIVE)}
    evidence = "; ".join(f"{found}: {', '.join(labels)}" for found, labels in named.items() if labels)
    found = joint_verdict({label: partial(effects, label) for label in pairs}, LEVEL, every=True)
    return {"verdict": found, "evidence": f"each for itself, {evidence}", "sets_disagree": False, "outlook": ""}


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
        self.enhanced = [label for label in self._with(role="detector") if label != self.base]
        self.views = SAMPLED_READINGS if study.sampling else EXACT_READINGS
        self.data = next(seeds[0].cell.data for seeds in methods.values() if seeds)

    def __iter__(self) -> Iterator[Row]:
        for topic in (self._detection, self._shift, self._penalties, self._similarity, self._stability, self._labels):
            yield from topic()
        yield from self._prediction()

    def _row(
        self,
        claim: str,
        label: str,
        needs: Sequence[str],
        measure: Callable[..., list[Effect]],
        views: Sequence[str] = (),
    ) -> Row:
        """`measure` takes a view and the seeds of each method it `needs`. The views after the first are controls."""
        views = views or self.views
        row: Row = {"claim": claim, "method": label, "verdict": PENDING, "evidence": "", "over": "", "survives": ""}
        row |= {"sets_disagree": False, "effect": None, "second_effect": None, "controls": [], "outlook": ""}

        def sides(view: str) -> list[Seeds]:
            found = [self.methods[name] for name in needs]
            found = [readings.scored(side, view.split()[0]) for side in found] if view in _SCORES else found
            return on_common_seeds(*found) if len(found) == 2 or label == AVERAGE else found

        if not all(sides(views[0])):
            return row
        main = measure(views[0], *sides(views[0]))
        controls = [{"control": view} | _judged(measure(view, *sides(view))) for view in views[1:] if all(sides(view))]
        row |= _judged(main) | {"over": claim_over(*sides(views[0])), "controls": controls}
        row |= dict(zip(("effect", "second_effect"), (bounded(effect).estimate for effect in main), strict=False))
        return row | {"survives": _survival(row["verdict"], [control["verdict"] for control in controls])}

    def _with(self, **traits: Any) -> list[str]:
        """The entries whose methods declare these."""
        return [arm.label for arm in self.study.arms if all(trait(arm.method, key) == traits[key] for key in traits)]

    def _auroc_change(self, direction: int, threshold: float, level: float) -> Callable[..., list[Effect]]:
        def measure(view: str, old: Seeds, new: Seeds) -> list[Effect]:
            score = view.split()[0]
            before, after = (readings.metric(side, "detection", score, "auroc", "all") for side in (old, new))
            by_set = _gain_by_set(old, new, "detection", score)
            return [
                Effect(
                    "AUROC",
                    after.change(before, level),
                    direction,
                    threshold,
                    by_set=by_set,
                    basis=after.basis(level, before),
                )
            ]

        return measure

    def _detection(self) -> Iterator[Row]:
        measure = self._auroc_change(1, 0, corrected_level(len(self.enhanced)))
        for label in self.enhanced:
            row = self._row(f"Detects OOD better than {self.base}", label, (self.base, label), measure, _SCORES)
            exposed = row["evidence"] and any(result.saw_outliers for result in self.methods[label])
            yield row | {"evidence": f"{row['evidence']}; saw outliers"} if exposed else row

    def _profile_change(self, lowered: str = "") -> Callable[..., list[Effect]]:
        """The shift to high orders, or only that one of its two shares is lowered."""

        def measure(view: str, old: Seeds, new: Seeds) -> list[Effect]:
            if self.study.sampling:
                (effect,) = _degree_change(LEVEL, view, old, new)
                return [replace(effect, direction=-1) if lowered == "high" else effect]
            effects = _share_change(LEVEL, view, old, new)
            return [replace(effects[lowered == "low"], direction=-1)] if lowered else effects

        return measure

    def _of_the_methods(self, claim: str, measure: Change, views: Sequence[str] = ()) -> Iterator[Row]:
        """A row for each method. The papers claim one thing of them all, so it is also judged as one claim."""
        level, together = corrected_level(len(self.enhanced)), detectors(self.study.arms)
        for label in self.enhanced:
            yield self._row(claim, label, (self.base, label), partial(measure, level), views)
        if len(together) < 2:
            return
        yield (average := self._row(claim, AVERAGE, (self.base, *together), partial(measure, LEVEL), views))
        row: Row = average | {"method": EVERY, "outlook": "", "effect": None, "second_effect": None, "controls": []}
        if average["verdict"] != PENDING:
            pairs = {label: on_common_seeds(self.methods[self.base], self.methods[label]) for label in together}
            main, *controls = (_of_every(measure, view, pairs) for view in views or self.views)
            row |= main | {"over": claim_over(*(side for pair in pairs.values() for side in pair))}
            row["controls"] = [
                {"control": view} | one for view, one in zip((views or self.views)[1:], controls, strict=True)
            ]
            row["survives"] = _survival(main["verdict"], [one["verdict"] for one in controls])
        yield row

    def _shift(self) -> Iterator[Row]:
        sampled = self.study.sampling
        yield from self._of_the_methods("Shifts strength to high orders", _degree_change if sampled else _share_change)
        if not sampled:
            yield from self._of_the_methods("Raises the log ratio of high to low orders", _ratio_change)
        for game in self.study.degrees:
            measure = partial(_degree_change, section=degree_section(game))
            yield from self._of_the_methods(f"Raises the whole-image mean degree ({game})", measure, SAMPLED_READINGS)

    def _penalties(self) -> Iterator[Row]:
        margin = self.study.margin
        for part, verb, direction in (("high", "ruins", -1), ("low", "does not ruin", 1)):
            for label in self._with(penalises=part):
                if any(result.confounded for result in self.methods[label]):
                    continue  # its losses are not the penalty's alone, as the notes say
                claim = f"Penalising {part} orders {verb} detection (a loss of over {100 * margin:g} points)"
                measure = self._auroc_change(direction, -margin, LEVEL)
                yield self._row(claim, label, (self.base, label), measure, _SCORES)
                moved = f"{'lowers' if part == 'high' else 'raises'} the mean degree"
                claim = f"Penalising {part} orders {moved if self.study.sampling else 'lowers their share'}"
                yield self._row(claim, label, (self.base, label), self._profile_change(part))

    def _similarity(self) -> Iterator[Row]:
        n_kinds, count = len({self.data.kinds[name] for name in self.data.explained}), len(self.enhanced)

        def gap(view: str, seeds: Seeds) -> list[Effect]:
            return near_is_closer(readings.similarity(seeds, view), corrected_level(1 + count))

        def change(view: str, old: Seeds, new: Seeds) -> list[Effect]:
            return less_similar(readings.similarity(old, view), readings.similarity(new, view), corrected_level(count))

        views = self.views if self.study.sampling else (*self.views, SHAPE)
        for label in (self.base, *self.enhanced) if n_kinds == 2 else ():
            yield self._row("Near-OOD interactions resemble ID more than far-OOD do", label, (label,), gap, views)
        for label in self.enhanced if n_kinds else ():
            claim = "Lowers the similarity of OOD to ID interactions"
            yield self._row(claim, label, (self.base, label), change, views)

    def _stability(self) -> Iterator[Row]:
        stable = self.study.stable
        measured, drawn = ("mean degree", "coalitions") if self.study.sampling else ("profile", "players")
        for variation, what in (
            (("players", f"draws of {drawn}"), ("grid", "patch sizes")) if self.study.images.stability else ()
        ):

            def measure(view: str, seeds: Seeds, variation: str = variation) -> list[Effect]:
                found = readings.profile_stability(seeds, view, variation)
                return [
                    Effect("similarity", found.interval_over_both().clipped(), 1, stable, ".2f", basis=found.basis())
                ]

            claim = f"The {measured} is stable over {what} (similarity above {stable:g})"
            yield self._row(claim, self.base, (self.base,), measure)

    def _labels(self) -> Iterator[Row]:
        probes = {"probe on the same set": SEEN, "probe on outliers": AUXILIARY, "kNN": KNN}
        views = [view for view, detector in probes.items() if detector != AUXILIARY or self.data.outliers]
        kinds = [kind for kind in ("near", "far") if kind in self.data.kinds.values()]

        def auroc(view: str, seeds: Seeds, kind: str) -> Statistic:
            return readings.metric(seeds, "probes", probes[view], "auroc", kind)

        def gain(view: str, old: Seeds, new: Seeds) -> list[Effect]:
            before, after = auroc(view, old, "all"), auroc(view, new, "all")
            by_set = _gain_by_set(old, new, "probes", probes[view])
            return [Effect("AUROC", after.change(before), 1, by_set=by_set, basis=after.basis(LEVEL, before))]

        def extra_gain(view: str, old: Seeds, new: Seeds) -> list[Effect]:
            before, after = (auroc(view, side, "near") - auroc(view, side, "far") for side in (old, new))
            gains, kind_of = _gain_by_set(old, new, "probes", probes[view]), self.data.kinds
            near_gain = float(np.mean([gains[name] for name in gains if kind_of[name] == "near"]))
            by_set = {name: near_gain - gains[name] for name in gains if kind_of[name] == "far"}
            return [
                Effect(
                    "near gain minus far gain", after.change(before), 1, by_set=by_set, basis=after.basis(LEVEL, before)
                )
            ]

        for without in self._with(role="representation", uses_labels=False)[:1]:
            for label in self._with(role="representation", uses_labels=True):
                yield self._row("Labels help a probe detect OOD", label, (without, label), gain, views)
                if len(kinds) == 2:
                    yield self._row("Labels help most on near-OOD", label, (without, label), extra_gain, views)
                claim = "Our question: labels shift strength to high orders"
                yield self._row(claim, label, (without, label), self._profile_change())

    def _prediction(self) -> Iterator[Row]:
        """Seeds of a method resemble one another, so each method counts once."""
        done = [label for label, seeds in self.methods.items() if readings.scored(seeds)]
        supervised = [label for label in done if label not in self._with(role="representation")]
        without_spectral = "without the spectral pair"

        def measure(view: str, *_: Seeds) -> list[Effect]:
            chosen = [
                readings.scored(self.methods[label]) for label in (supervised if view == without_spectral else done)
            ]
            high = [readings.height(seeds, PLAIN if view == without_spectral else view) for seeds in chosen]
            auroc = [readings.metric(seeds, "detection", "own", "auroc", "all").value for seeds in chosen]
            return [Effect("rank correlation", rank_correlation(np.array(high), np.array(auroc)), 1, spec="+.2f")]

        views = [*self.views, *([without_spectral] if 2 < len(supervised) < len(done) else [])]
        if len(done) > 2:
            predictor = "mean degree" if self.study.sampling else "high-order share"
            row = self._row(f"The {predictor} predicts AUROC", "all", done, measure, views)
            yield row | {"over": f"{len(done)} methods"}


def tally(rows: Sequence[Row], heading: str = "Verdicts") -> str:
    counts = {
        name: sum(row["verdict"] == name for row in rows) for name in (HOLDS, FAILS, NEGLIGIBLE, INCONCLUSIVE, PENDING)
    }
    return f"{heading}: " + ", ".join(f"{name} ({count})" for name, count in counts.items() if count) + "."
