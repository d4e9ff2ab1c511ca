"""Judge the papers' claims, and our own questions, for one ID set and architecture.

docs/reference/study-files.md lists each with its effect and its controls.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...analysis.comparison import DOWN, UP, Claim, effect_of
from ...analysis.measures import HIGH_SHARE, LOW_SHARE, MEAN_DEGREE, REWARD, STRENGTH, Measure
from ...analysis.ood.claims import NEAR_IS_CLOSER, judge_claims
from ...analysis.ood.views import LOGIT_SHAPE, SHAPE, SIMILARITY
from ...analysis.shift.claims import BY_DEGREE, BY_RATIO, BY_SHARES
from ...analysis.statistics.correlation import rank_correlation
from ...analysis.statistics.statistic import Statistic
from ...analysis.statistics.verdicts import Effect, verdict_on_all
from ...reports.intervals import LEVEL
from ...spectral.probe_names import AUXILIARY, KNN, SEEN
from ...training.traits import trait
from ..definition import ID_PROFILE, degree_section, detectors
from ..hypothesis import DETECTION_SCORES, SAMPLED_READINGS, reading_name
from . import kinds
from .evidence import Contrast, Evidence, Quantity, auroc_by_set, auroc_of, metric, over_seeds_and_images
from .judgement import ALL, AVERAGE, EVERY, PENDING, VERDICTS, JudgedClaim, Judgement

PROBE_NAMES = {SEEN: "probe on the same set", AUXILIARY: "probe on outliers", KNN: "kNN"}

KindsAndClaims = Iterator[tuple[kinds.Kind, JudgedClaim]]

_SCORES = {f"{score} score": auroc_of(score) for score in DETECTION_SCORES}
_VIEW_NAMES = {SIMILARITY: "similarity", SHAPE: "shape alone", LOGIT_SHAPE: "the logits' shape"}
_EXTRA_GAIN = Measure("near gain minus far gain", spec="+.1%")


def judged_claims(evidence: Evidence) -> list[JudgedClaim]:
    topics = (_detection, _shift, _penalties, _similarity, _stability, _labels, _prediction)
    return [replace(claim, kind=kind.name) for topic in topics for kind, claim in topic(evidence)]


def _entries(evidence: Evidence, **traits: object) -> list[str]:
    """Return the entries of [methods] whose method has these traits."""
    arms = evidence.study.arms
    return [arm.label for arm in arms if all(trait(arm.method, key) == value for key, value in traits.items())]


def _enhanced(evidence: Evidence) -> list[str]:
    return [label for label in _entries(evidence, role="detector") if label != evidence.baseline]


def _judge_change(
    evidence: Evidence,
    text: str,
    against: str,
    methods: Sequence[str],
    quantities: Mapping[str, Quantity],
    effects_of: Callable[[Contrast], list[Effect]],
) -> JudgedClaim:
    """Judge a claim about one method or an average, under each of the named quantities that has been measured."""
    subject = methods[0] if len(methods) == 1 else AVERAGE
    contrasts = {name: Contrast(quantity, against, frozenset(methods)) for name, quantity in quantities.items()}
    sides = evidence.sides(next(iter(contrasts.values())))
    if not all(sides):
        return JudgedClaim(text, subject)
    measured = {name: contrast for name, contrast in contrasts.items() if all(evidence.sides(contrast))}
    judgements = {name: Judgement.of(effects_of(contrast)) for name, contrast in measured.items()}
    return JudgedClaim.of(text, subject, judgements, over_seeds_and_images(*sides))


def _judge_profile(
    evidence: Evidence, text: str, claim: Claim, against: str, methods: Sequence[str], section: str = ID_PROFILE
) -> JudgedClaim:
    def effects_of(contrast: Contrast) -> list[Effect]:
        effects = []
        for measure, direction in zip(claim.measures, claim.directions, strict=True):
            of_measure = replace(contrast, quantity=replace(contrast.quantity, measure=measure))
            effects.append(evidence.effect(of_measure, direction))
        return effects

    readings = evidence.readings if section == ID_PROFILE else SAMPLED_READINGS
    quantities = {reading_name(reading): Quantity(claim.measures[0], reading, section) for reading in readings}
    return _judge_change(evidence, text, against, methods, quantities, effects_of)


def _gain_by_set(evidence: Evidence, contrast: Contrast) -> dict[str, float]:
    before, after = (auroc_by_set(side, contrast.quantity) for side in evidence.sides(contrast))
    return {name: after[name] - before[name] for name in before}


def _auroc_effects(evidence: Evidence, direction: int, threshold: float = 0) -> Callable[[Contrast], list[Effect]]:
    def effects_of(contrast: Contrast) -> list[Effect]:
        effect = evidence.effect(contrast, direction)
        return [replace(effect, threshold=threshold, by_set=_gain_by_set(evidence, contrast))]

    return effects_of


def _detection(evidence: Evidence) -> KindsAndClaims:
    text = f"Detects OOD better than {evidence.baseline}"
    for label in _enhanced(evidence):
        judged = _judge_change(evidence, text, evidence.baseline, [label], _SCORES, _auroc_effects(evidence, UP))
        if judged.main.effects and any(result.saw_outliers for result in evidence.methods[label]):
            judged = replace(judged, main=replace(judged.main, evidence=f"{judged.main.evidence}; saw outliers"))
        yield kinds.DETECTION, judged


def _shift_claim(evidence: Evidence) -> Claim:
    return BY_DEGREE if evidence.main is MEAN_DEGREE else BY_SHARES


def _shift(evidence: Evidence) -> KindsAndClaims:
    main_kind = kinds.SHIFT if evidence.main is STRENGTH else kinds.SHIFT_BY_DEGREE
    for claim in _of_the_methods(evidence, "Shifts strength to high orders", _shift_claim(evidence)):
        yield main_kind, claim
    if evidence.main is STRENGTH:
        for claim in _of_the_methods(evidence, "Raises the log ratio of high to low orders", BY_RATIO):
            yield kinds.SHIFT_BY_RATIO, claim
    for game in evidence.study.degrees:
        text = f"Raises the whole-image mean degree ({game})"
        for claim in _of_the_methods(evidence, text, BY_DEGREE, degree_section(game)):
            yield kinds.WHOLE_IMAGE, claim


def _of_the_methods(evidence: Evidence, text: str, claim: Claim, section: str = ID_PROFILE) -> Iterator[JudgedClaim]:
    """Judge each method. The papers claim one thing of them all, so it is also judged as one claim."""
    baseline = evidence.baseline
    each = {label: _judge_profile(evidence, text, claim, baseline, [label], section) for label in _enhanced(evidence)}
    yield from each.values()
    together = detectors(evidence.study.arms)
    if len(together) < 2:
        return
    average = _judge_profile(evidence, text, claim, baseline, together, section)
    yield average
    if average.main.verdict == PENDING:
        yield JudgedClaim(text, EVERY)
        return
    main = _of_every({label: each[label].main for label in together})
    controls = {name: _of_every({label: each[label].controls[name] for label in together}) for name in average.controls}
    yield JudgedClaim(text, EVERY, main, controls, average.over)


def _of_every(by_method: Mapping[str, Judgement]) -> Judgement:
    parts = []
    for outcome in VERDICTS:
        labels = [label for label, judgement in by_method.items() if judgement.verdict == outcome]
        if labels:
            parts.append(f"{outcome}: {', '.join(labels)}")
    return Judgement(verdict_on_all(judgement.verdict for judgement in by_method.values()), "; ".join(parts))


def _penalties(evidence: Evidence) -> KindsAndClaims:
    baseline = evidence.baseline
    margin = evidence.study.margin
    penalties = ((kinds.HIGH_PENALTY, "high", "ruins", DOWN), (kinds.LOW_PENALTY, "low", "does not ruin", UP))
    for kind, orders, verb, direction in penalties:
        for label in _entries(evidence, penalises=orders):
            if any(result.confounded for result in evidence.methods[label]):
                continue  # its losses are not the penalty's alone, as the notes say
            text = f"Penalising {orders} orders {verb} detection (a loss of over {100 * margin:g} points)"
            effects_of = _auroc_effects(evidence, direction, -margin)
            yield kind, _judge_change(evidence, text, baseline, [label], _SCORES, effects_of)
            aim = _aim_of_penalty(evidence, orders)
            text = f"Penalising {orders} orders {aim.name}"
            yield kinds.PENALTY_AIM, _judge_profile(evidence, text, aim, baseline, [label])


def _aim_of_penalty(evidence: Evidence, orders: str) -> Claim:
    if evidence.main is not MEAN_DEGREE:
        return Claim("lowers their share", (HIGH_SHARE if orders == "high" else LOW_SHARE,), (DOWN,))
    if orders == "high":
        return Claim("lowers the mean degree", (MEAN_DEGREE,), (DOWN,))
    return Claim("raises the mean degree", (MEAN_DEGREE,), (UP,))


def _similarity(evidence: Evidence) -> KindsAndClaims:
    kinds_of_sets = {evidence.data.kinds[name] for name in evidence.data.explained}
    if not kinds_of_sets:
        return
    baseline = evidence.baseline
    judged = judge_claims(evidence.similarities) if baseline in evidence.finished else []
    by_views = {(claim.model, claim.claim == NEAR_IS_CLOSER): claim.by_view for claim in judged}

    def restated(text: str, label: str, is_gap: bool) -> JudgedClaim:
        if (label, is_gap) not in by_views:
            return JudgedClaim(text, label)
        judgements = {_VIEW_NAMES[view]: Judgement.of(effects) for view, effects in by_views[label, is_gap].items()}
        sides = [evidence.methods[name] for name in ([label] if is_gap else [baseline, label])]
        return JudgedClaim.of(text, label, judgements, over_seeds_and_images(*sides))

    if len(kinds_of_sets) == 2:
        text = "Near-OOD interactions resemble ID more than far-OOD do"
        for label in (baseline, *_enhanced(evidence)):
            yield kinds.NEAR_AND_FAR, restated(text, label, is_gap=True)
    for label in _enhanced(evidence):
        yield kinds.LESS_SIMILAR, restated("Lowers the similarity of OOD to ID interactions", label, is_gap=False)


def _stability(evidence: Evidence) -> KindsAndClaims:
    if not evidence.study.images.stability:
        return
    baseline = evidence.baseline
    stable = evidence.study.stable
    subject, drawn = ("mean degree", "coalitions") if evidence.main is MEAN_DEGREE else ("profile", "players")
    for variation, varied in (("players", f"draws of {drawn}"), ("grid", "patch sizes")):
        text = f"The {subject} is stable over {varied} (similarity above {stable:g})"
        if baseline not in evidence.finished:
            yield kinds.STABILITY, JudgedClaim(text, baseline)
            continue
        judgements = {}
        for reading in evidence.readings:
            likeness = evidence.stability(baseline, reading, variation)
            effect = Effect("similarity", likeness.interval_over_both(), UP, stable, ".2f", basis=likeness.basis())
            judgements[reading_name(reading)] = Judgement.of([effect])
        over = over_seeds_and_images(evidence.methods[baseline])
        yield kinds.STABILITY, JudgedClaim.of(text, baseline, judgements, over)


def _labels(evidence: Evidence) -> KindsAndClaims:
    unlabelled = _entries(evidence, role="representation", uses_labels=False)
    if not unlabelled:
        return
    against = unlabelled[0]
    probes = {name: auroc_of(probe, "probes") for probe, name in PROBE_NAMES.items()}
    if not evidence.data.outliers:
        del probes[PROBE_NAMES[AUXILIARY]]

    for label in _entries(evidence, role="representation", uses_labels=True):
        text = "Labels help a probe detect OOD"
        yield kinds.LABELS, _judge_change(evidence, text, against, [label], probes, _auroc_effects(evidence, UP))
        if len(set(evidence.data.kinds.values())) == 2:
            text = "Labels help most on near-OOD"
            judged = _judge_change(evidence, text, against, [label], probes, lambda pair: [_extra_gain(evidence, pair)])
            yield kinds.LABELS_NEAR, judged
        text = "Our question: labels shift strength to high orders"
        yield kinds.LABELS_SHIFT, _judge_profile(evidence, text, _shift_claim(evidence), against, [label])


def _extra_gain(evidence: Evidence, contrast: Contrast) -> Effect:
    """Return how much more the AUROC gains on near-OOD than on far-OOD, with what each far set gives."""
    score = contrast.quantity
    before, after = (
        metric(side, score, kind="near") - metric(side, score, kind="far") for side in evidence.sides(contrast)
    )
    gains = _gain_by_set(evidence, contrast)
    kind_of_set = evidence.data.kinds
    near_gain = float(np.mean([gain for name, gain in gains.items() if kind_of_set[name] == "near"]))
    by_set = {name: near_gain - gain for name, gain in gains.items() if kind_of_set[name] == "far"}
    return replace(effect_of(_EXTRA_GAIN, UP, before, after, LEVEL), by_set=by_set)


def _prediction(evidence: Evidence) -> KindsAndClaims:
    """Judge whether high orders go with detection. Seeds of a method resemble one another, so it counts once."""
    own_score = auroc_of("own")
    scored = [label for label in evidence.methods if evidence.seeds(label, own_score)]
    if len(scored) < 3:
        return
    predictor = _shift_claim(evidence).measures[0]

    def correlation(labels: Sequence[str], reading: str) -> Judgement:
        heights = _values([evidence.average(label, Quantity(predictor, reading)) for label in labels])
        aurocs = _values([evidence.average(label, own_score) for label in labels])
        return Judgement.of([Effect("rank correlation", rank_correlation(heights, aurocs), UP, spec="+.2f")])

    judgements = {reading_name(reading): correlation(scored, reading) for reading in evidence.readings}
    supervised = [label for label in scored if label not in _entries(evidence, role="representation")]
    if 2 < len(supervised) < len(scored):
        judgements["without the spectral pair"] = correlation(supervised, REWARD)
    subject = "mean degree" if predictor is MEAN_DEGREE else "high-order share"
    yield kinds.PREDICTION, JudgedClaim.of(f"The {subject} predicts AUROC", ALL, judgements, f"{len(scored)} methods")


def _values(averages: Sequence[Statistic]) -> np.ndarray:
    return np.array([average.value for average in averages])
