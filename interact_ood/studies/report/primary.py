"""The verdicts on a study's primary hypotheses.

Their intervals are widened for the number of hypotheses, ID sets and architectures, so that all hold together at 95%.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

from ...analysis.comparison import UP
from ...analysis.measures import ALL_LOGITS
from ...analysis.statistics.outlook import outlook
from ...analysis.statistics.verdicts import FAILS, HOLDS, INCONCLUSIVE, Effect, evidence_text, joint_verdict
from ...reports.intervals import Estimate, corrected_level
from ...reports.table import Row
from ...support.text import counted, listed
from ..definition import Study, degree_section, nulls
from ..hypothesis import AUROC, Hypothesis, reading_name
from .agreement import hypothesis_agreement
from .evidence import Contrast, Evidence, Quantity, auroc_of
from .judgement import NEGLIGIBLE, PENDING


def primary_level(study: Study) -> float:
    """Return the level for all that the file states, however much of it has been measured."""
    n_tests = sum(len(hypothesis.data) for hypothesis in study.hypotheses) * len(study.models)
    return corrected_level(n_tests)


def judge_hypotheses(evidence: Evidence) -> list[Row]:
    """Return a row for each hypothesis about this ID set. Their intervals become those of the whole report."""
    hypotheses = [hypothesis for hypothesis in evidence.study.hypotheses if evidence.data.label in hypothesis.data]
    return [_row(evidence, hypothesis) for hypothesis in hypotheses]


def _row(evidence: Evidence, hypothesis: Hypothesis) -> Row:
    row: Row = {
        "hypothesis": hypothesis.name,
        "says": hypothesis.says,
        "measure": hypothesis.measure.name,
        "reading": reading_name(hypothesis.reading),
        "methods": ", ".join(hypothesis.methods),
        "against": hypothesis.against,
        "of": hypothesis.of,
        "negligible": hypothesis.negligible,
        "verdict": PENDING,
        "evidence": "",
        "outlook": "",
        "level": None,
        "over": "",
        "effect": None,
        "null": _of_nulls(evidence, hypothesis),
        "provisional": False,
        "number": evidence.study.hypotheses.index(hypothesis) + 1,
        "test": _test_in_words(hypothesis),
    }
    row |= _agreement(evidence, hypothesis, PENDING, {hypothesis.methods: 0})
    if all(evidence.sides(_contrast(hypothesis, hypothesis.methods))):
        row |= _judged(evidence, hypothesis)
        involved = [arm for arm in evidence.study.arms if arm.label in (hypothesis.against, *hypothesis.methods)]
        row["provisional"] = any(len(evidence.methods[arm.label]) < len(arm.seeds) for arm in involved)
    return row


def _test_in_words(hypothesis: Hypothesis) -> str:
    """Say what a hypothesis tests, which its own sentence need not."""
    if hypothesis.measure is AUROC:
        quantity = f"the AUROC of the {hypothesis.reading} score"
    else:
        article = "" if hypothesis.reading == ALL_LOGITS else "the "
        quantity = f"the {hypothesis.measure.name} under {article}{reading_name(hypothesis.reading)}"
    if hypothesis.game:
        quantity += f', in the game named "{hypothesis.game}",'
    methods = listed(hypothesis.methods)
    if len(hypothesis.methods) > 1:
        scope = {"average": "the average", "every": "each", "some": "at least one"}[hypothesis.of]
        methods = f"{scope} of {methods}"
    side = "higher" if hypothesis.direction == UP else "lower"
    return f"Is {quantity} {side} for {methods} than for {hypothesis.against}?"


def _agreement(evidence: Evidence, hypothesis: Hypothesis, outcome: str, moves: dict[tuple[str, ...], int]) -> Row:
    agreement = hypothesis_agreement(evidence, hypothesis, outcome, moves)
    return agreement.cells() | {"leaning": agreement.leaning}


def _contrast(hypothesis: Hypothesis, methods: Sequence[str]) -> Contrast:
    if hypothesis.measure is AUROC:
        quantity = auroc_of(hypothesis.reading)
    else:
        quantity = Quantity(hypothesis.measure, hypothesis.reading, degree_section(hypothesis.game))
    return Contrast(quantity, hypothesis.against, frozenset(methods))


def _effects(evidence: Evidence, hypothesis: Hypothesis, methods: Sequence[str], level: float) -> list[Effect]:
    return [evidence.effect_at(_contrast(hypothesis, methods), hypothesis.direction, level, hypothesis.interval)]


def _fixed_effect(evidence: Evidence, hypothesis: Hypothesis, methods: Sequence[str], level: float) -> Effect:
    (effect,) = _effects(evidence, hypothesis, methods, level)
    evidence.fix(_contrast(hypothesis, methods), effect)
    return effect


def _judged(evidence: Evidence, hypothesis: Hypothesis) -> Row:
    level = primary_level(evidence.study)
    tested = {"": hypothesis.methods} if hypothesis.of == "average" else {name: (name,) for name in hypothesis.methods}
    is_of_every = hypothesis.of == "every"
    effects_at = {name: partial(_effects, evidence, hypothesis, methods) for name, methods in tested.items()}
    outcome = joint_verdict(effects_at, level, is_of_every)

    # Effects are shown at the level that decides, which is wider where any one method can.
    one_decides = outcome == FAILS if is_of_every else outcome in (HOLDS, INCONCLUSIVE)
    shown_level = corrected_level(len(tested), level) if one_decides else level
    effects = []
    for name, methods in tested.items():
        effect = _fixed_effect(evidence, hypothesis, methods, shown_level)
        effects.append(replace(effect, name=f"{name} {effect.name}".strip()))

    # The intervals of an open test of every method are too narrow for picking one of them.
    may_pick = not (is_of_every and outcome == INCONCLUSIVE)
    moves = {
        methods: effect.estimate.sign if may_pick else 0
        for methods, effect in zip(tested.values(), effects, strict=True)
    }

    is_small = all(_reach(effect) < hypothesis.negligible for effect in effects)
    if outcome != INCONCLUSIVE:
        remark = "too small to matter" if is_small else ""
    elif is_small:
        outcome = NEGLIGIBLE
        remark = ""
    else:
        remark = _outlook(effects, hypothesis.negligible)
    return {
        "verdict": outcome,
        "evidence": evidence_text(effects),
        "outlook": remark,
        "level": shown_level,
        "over": _over(evidence, _contrast(hypothesis, hypothesis.methods)),
        "effect": _mean_effect(effects),
        **_agreement(evidence, hypothesis, outcome, moves),
    }


def _mean_effect(effects: Sequence[Effect]) -> Estimate:
    """Return the one effect that is tested. The mean of several is not tested, and so gets no interval."""
    if len(effects) == 1:
        return effects[0].estimate
    return Estimate(fmean(effect.estimate.value for effect in effects))


def _reach(effect: Effect) -> float:
    """Return how far from zero an effect's interval goes."""
    estimate = effect.estimate
    if estimate.low is None or estimate.high is None:
        return float("inf")
    return max(abs(estimate.low), abs(estimate.high))


def _outlook(effects: Sequence[Effect], negligible: float) -> str:
    unclear = [effect for effect in effects if not effect.support and effect.estimate.low is not None]
    text = ". ".join(outlook([effect]) for effect in unclear)
    if unclear and negligible:
        ratio = max(map(_reach, unclear)) / negligible
        text += f". The interval still allows a change {ratio:.1f} times as large as a negligible one"
    return text


def _over(evidence: Evidence, contrast: Contrast) -> str:
    images = counted(evidence.average(contrast.against, contrast.quantity).n_images, "image")
    counts = sorted(set(map(len, evidence.sides(contrast))))
    if counts == [1]:
        return f"{images} (one seed)"
    return f"{' or '.join(map(str, counts))} seeds and {images}"


def _of_nulls(evidence: Evidence, hypothesis: Hypothesis) -> str | None:
    """Return the same effect for the baseline's other models: how much two models differ without the method."""
    if hypothesis.against != evidence.baseline:
        return None
    effects = []
    for label in nulls(evidence.study.arms):
        if label not in hypothesis.methods and all(evidence.sides(_contrast(hypothesis, [label]))):
            effect = _fixed_effect(evidence, hypothesis, [label], primary_level(evidence.study))
            effects.append(replace(effect, name=label))
    return evidence_text(effects) or None
