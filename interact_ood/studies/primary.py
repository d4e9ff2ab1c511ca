"""The verdicts on a study's primary hypotheses.

Their intervals are over seeds and images at once: the two variances add. They are widened for the number of hypotheses,
ID sets and architectures, so that all hold together at 95%.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ..analysis.statistics.outlook import outlook
from ..analysis.statistics.statistic import Statistic
from ..analysis.statistics.verdicts import FAILS, INCONCLUSIVE, Effect, joint_verdict
from ..attribution.degrees import unlogged
from ..reports.intervals import corrected_level
from ..support.text import counted
from . import readings
from .claims import NEGLIGIBLE, PENDING, bounded
from .definition import Study, degree_section, nulls
from .hypothesis import AUROC, DEGREE, Hypothesis
from .readings import Seeds


def primary_level(study: Study) -> float:
    """By what the file states, however much of it has been measured."""
    return corrected_level(sum(len(hypothesis.data) for hypothesis in study.hypotheses) * len(study.models))


def _statistic(hypothesis: Hypothesis, seeds: Seeds) -> Statistic:
    measure, reading = hypothesis.measure, hypothesis.reading
    if measure == AUROC:
        return readings.metric(seeds, "detection", reading, "auroc", "all")
    if measure == DEGREE:
        return readings.degree(seeds, reading, degree_section(hypothesis.game))
    if measure == "log ratio":
        return readings.ratio(seeds, reading)
    shares = readings.shares(seeds, reading)
    return shares.high if measure == "high share" else shares.low


def _effects(hypothesis: Hypothesis, old: Statistic, new: Statistic, level: float) -> list[Effect]:
    change, basis = new.change_over_both(old, level)
    change = unlogged(change, 1) if hypothesis.measure == DEGREE else change
    spec = "+.2f" if hypothesis.measure == "log ratio" else "+.1%"
    return [bounded(Effect(hypothesis.measure, change, hypothesis.direction, spec=spec, basis=basis))]


def _is_within(effect: Effect, bound: float) -> bool:
    return all(end is not None and abs(end) < bound for end in (effect.estimate.low, effect.estimate.high))


def _paired_sides(hypothesis: Hypothesis, methods: Mapping[str, Seeds]) -> list[Seeds]:
    """The side that it is held against comes first. Sides without a seed in common pair up in order."""
    sides = [methods[label] for label in (hypothesis.against, *hypothesis.methods)]
    if hypothesis.measure == AUROC:
        sides = [readings.scored(side, hypothesis.reading) for side in sides]
    sides = readings.on_common_seeds(*sides)
    return [side[: min(map(len, sides))] for side in sides]


def _judged(hypothesis: Hypothesis, sides: list[Seeds], level: float) -> dict[str, Any]:
    old, *new = (_statistic(hypothesis, side) for side in sides)
    averaged, every = hypothesis.of == "average", hypothesis.of == "every"
    tested = {"": Statistic.average(new)} if averaged else dict(zip(hypothesis.methods, new, strict=True))
    methods = {name: partial(_effects, hypothesis, old, one) for name, one in tested.items()}
    found = joint_verdict(methods, level, every)
    # Shown at the level that decides: the wider one where a single method does.
    by_one = found != INCONCLUSIVE and every == (found == FAILS)
    shown = corrected_level(len(methods), level) if by_one or (found == INCONCLUSIVE and not every) else level
    effects = [replace(at(shown)[0], name=f"{name} {hypothesis.measure}".strip()) for name, at in methods.items()]
    small = all(_is_within(effect, hypothesis.negligible) for effect in effects)
    found = NEGLIGIBLE if small and found == INCONCLUSIVE else found
    unclear = [effect for effect in effects if not effect.support and found == INCONCLUSIVE]
    remark = "too small to matter" if small and found != NEGLIGIBLE else ". ".join(outlook([one]) for one in unclear)
    if unclear and hypothesis.negligible and unclear[0].estimate.low is not None:
        reach = max(abs(end or 0) for one in unclear for end in (one.estimate.low, one.estimate.high))
        remark += f"; it reaches {reach / hypothesis.negligible:.1f} times what counts as negligible"
    seeds, images = counted(len(sides[0]), "seed"), counted(old.n_images, "image")
    row = {"verdict": found, "evidence": "; ".join(map(str, effects)), "outlook": remark, "level": shown}
    row |= {"over": f"{seeds} and {images}" if len(sides[0]) > 1 else f"{images} (one seed)"}
    return row | {"effect": _effects(hypothesis, old, Statistic.average(new), level)[0].estimate}


def _of_nulls(study: Study, hypothesis: Hypothesis, methods: Mapping[str, Seeds]) -> str | None:
    """The same effect for the baseline's other models: how much two models differ without the method."""
    found = []
    for label in nulls(study.arms) if hypothesis.against == study.arms[0].label else ():
        sides = _paired_sides(replace(hypothesis, methods=(label,)), methods)
        if all(sides) and label not in hypothesis.methods:
            old, new = (_statistic(hypothesis, side) for side in sides)
            found.append(str(replace(_effects(hypothesis, old, new, primary_level(study))[0], name=label)))
    return "; ".join(found) or None


def hypothesis_rows(study: Study, dataset: str, methods: Mapping[str, Seeds]) -> Iterator[dict[str, Any]]:
    """For one ID set and architecture. `effect` is the average over the hypothesis's methods."""
    for hypothesis in (one for one in study.hypotheses if dataset in one.data):
        row: dict[str, Any] = {"hypothesis": hypothesis.name, "says": hypothesis.says, "measure": hypothesis.measure}
        row |= {"reading": hypothesis.reading, "methods": ", ".join(hypothesis.methods), "against": hypothesis.against}
        pending = {"verdict": PENDING, "evidence": "", "outlook": "", "level": None, "over": "", "effect": None}
        sides = _paired_sides(hypothesis, methods)
        found = _judged(hypothesis, sides, primary_level(study)) if all(sides) else pending
        row |= {"of": hypothesis.of, "negligible": hypothesis.negligible} | found
        involved = (arm for arm in study.arms if arm.label in (hypothesis.against, *hypothesis.methods))
        lacks_seeds = all(sides) and any(len(methods[arm.label]) < len(arm.seeds) for arm in involved)
        yield row | {"null": _of_nulls(study, hypothesis, methods), "provisional": lacks_seeds}
