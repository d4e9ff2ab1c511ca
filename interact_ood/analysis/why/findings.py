"""From the examined cases to the answer of `why`, and its cautions."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from ...attribution.faithfulness import POOR_FIT, fit_advice
from ...detection.metrics import proportion
from ...detection.report import metric_rows, model_facts, score_note
from ...detection.scoring import Scoring
from ...models.classifier import Classifier
from ...reports.intervals import Estimate
from ...reports.report import Report
from ...reports.table import Table, cell_text
from ...reports.wording import Caution
from ...support.errors import spell
from ...support.text import counted
from . import TYPICAL
from .cases import Case
from .choice import FALSE_ALARM, GIVEN, MISS
from .examination import Examination
from .report import WhyReport
from .tables import case_facts, case_tables
from .wording import decision, letter, patches

_FEW = 100  # ID images, below which a threshold at 5% is rough
_PLURALS = {FALSE_ALARM: "false alarms", MISS: "misses", GIVEN: "images"}


def why_report(
    model: Classifier,
    scoring: Scoring,
    evaluated: Report,
    examination: Examination,
    facts: dict[str, Any],
    method: str,
    is_probability: bool,
) -> Report:
    """Return the report. `is_probability` says that the examination has the probabilities of evaluated log-odds."""
    (score,) = scoring.scores
    cases = examination.cases
    miss_rates = _miss_rates(scoring, evaluated)
    cautions = _cautions(examination, facts["baseline"], facts["keep"])
    for caution in cautions:
        warnings.warn(caution, stacklevel=3)

    notes = [
        Caution(f"Masked patches show {examination.masked_by}. {method}"),
        "To flip: the fewest patches that a search found, confirmed by running the model. Single "
        "patches: the part of the score's variance over the masks that adds up patch by patch. "
        "Brackets are 95% intervals.",
    ]
    if score_note(score):
        notes.append(score_note(score))
    if score.formula == "msp" and not is_probability:
        notes.append("msp is given as its log-odds.")
    notes += model_facts(model, scoring.inside.images)[1]

    tables = {
        **case_tables(examination),
        "decisions": _decision_table(scoring, examination, miss_rates),
        "metrics": evaluated["metrics"],
        "scores": _as_probabilities(evaluated["scores"], score.name) if is_probability else evaluated["scores"],
    }
    findings = [_decision_text(examination, miss_rates), *_case_answers(cases)]
    all_facts = {**evaluated.facts, **facts, "cases": case_facts(cases), "warnings": cautions}
    return WhyReport("why", findings, tables, notes, all_facts, _arrays(cases), examination=examination)


def _as_probabilities(table: Table, key: str) -> Table:
    return replace(table, rows=[{**row, key: float(expit(row[key]))} for row in table.rows])


def _arrays(cases: list[Case]) -> dict[str, np.ndarray]:
    arrays = {}
    for place, case in enumerate(cases):
        arrays[f"effects of {letter(place)}"] = case.result.effects
        arrays[f"pairs of {letter(place)}"] = case.result.pairs
        arrays[f"players of {letter(place)}"] = case.result.players
    return arrays


def _miss_rates(scoring: Scoring, evaluated: Report) -> dict[str, Estimate]:
    """Return each set's ID-positive FPR95. Its interval also allows for the threshold being set on a sample."""
    (score,) = scoring.scores
    if evaluated.facts["fpr95_convention"] == "id-positive":
        rows = evaluated["metrics"].rows
    else:
        kinds = dict.fromkeys(scoring.outside, "other")
        rows = metric_rows(scoring.inside.scores[score.name], scoring.by_set(score), kinds, "id")
    return {name: row["fpr95"] for name, row in zip(scoring.outside, rows, strict=False)}


def _false_alarm_count(examination: Examination) -> int:
    return int((examination.inside < examination.threshold).sum())


def _decision_table(scoring: Scoring, examination: Examination, miss_rates: dict[str, Estimate]) -> Table:
    n_inside = len(examination.inside)
    accepted = proportion(n_inside - _false_alarm_count(examination), n_inside)
    rows = [{"set": scoring.inside.images.name, "images": n_inside, "accepted": accepted}]
    for name, rate in miss_rates.items():
        rows.append({"set": name, "images": len(scoring.outside[name].index), "accepted": rate})
    return Table("Accepted at the threshold", {}, rows)


def _decision_text(examination: Examination, miss_rates: dict[str, Estimate]) -> str:
    threshold = examination.score_text(examination.threshold)
    inside = counted(len(examination.inside), "in-distribution (ID) image")
    text = (
        f"The detector flags an image if its {examination.score_name} is below {threshold}. That wrongly "
        f"flags {_false_alarm_count(examination):,} of the {inside}."
    )
    if not miss_rates:
        return f"{text} To see what it misses, give an OOD set with {spell('ood')}."
    misses = [f"{cell_text(rate, '.1%')} of {name}" for name, rate in miss_rates.items()]
    return f"{text} It misses {', '.join(misses)}."


def _case_answers(cases: list[Case]) -> list[str]:
    """Return an answer for each kind of case."""
    answers = []
    for kind in _PLURALS:
        of_kind = [case for case in cases if case.kind == kind]
        if of_kind:
            sentences = [f"For {_subject(kind, of_kind)}, {_flips_text(of_kind)}.", _single_patches_text(of_kind)]
            answers.append(" ".join(filter(None, sentences)))
    return answers or ["It makes no error on these images, so there is nothing to explain."]


def _subject(kind: str, cases: list[Case]) -> str:
    if kind != GIVEN:
        return f"the {len(cases)} worst {_PLURALS[kind]}" if len(cases) > 1 else f"the worst {kind}"
    if len(cases) == 1:
        return f"your image ({decision(cases[0].flagged)})"
    return f"your {len(cases)} {_PLURALS[kind]} ({sum(case.flagged for case in cases)} flagged)"


def _flips_text(cases: list[Case]) -> str:
    sizes = [len(case.flip) for case in cases if case.flip]
    if not sizes:
        return "no flip was found"
    how_many = patches(max(sizes))
    if min(sizes) < max(sizes):
        how_many = f"{min(sizes)} to {how_many}"
    if len(cases) == 1:
        return f"masking {how_many} flips the decision"
    which = "each" if len(sizes) == len(cases) else f"{len(sizes)} of them"
    return f"masking {how_many} flips {which}"


def _single_patches_text(cases: list[Case]) -> str:
    """Return a sentence on the cases whose share of single patches is clear. For several, it spans their intervals."""
    shares = [case.single_share for case in cases if case.single_share and case.clear_share is not None]
    if not shares:
        return ""
    if len(shares) == 1:
        size = cell_text(shares[0], ".0%")
    else:
        lowest = f"{min(share.low for share in shares if share.low is not None):.0%}"
        highest = f"{max(share.high for share in shares if share.high is not None):.0%}"
        size = lowest if lowest == highest else f"{lowest} to {highest}"
    subject = "Single patches" if len(shares) == len(cases) else f"In {len(shares)} of them, single patches"
    return f"{subject} make {size} of the score's variation, and interactions any rest."


def _cautions(examination: Examination, baseline: object, keep: float) -> list[str]:
    by_letter = {letter(place): case for place, case in enumerate(examination.cases)}
    stuck = {name: case for name, case in by_letter.items() if case.baseline_agrees(examination.threshold)}
    poor = [name for name, case in by_letter.items() if case.result.faithfulness < POOR_FIT]
    unclear = [name for name, case in by_letter.items() if case.clear_share is None and case.result.values.std() > 0]
    cautions = []
    if stuck:
        cautions.append(_baseline_caution(stuck, baseline))
    if poor:
        cautions.append(f"The heat map of {', '.join(poor)} is a poor fit. {fit_advice(0, keep)}")
    if unclear:
        names = ", ".join(unclear)
        cautions.append(f"Telling single patches from interactions in {names} needs a larger {spell('budget')}.")
    if len(examination.inside) < _FEW:
        cautions.append(f"The threshold rests on only {counted(len(examination.inside), 'ID image')}, so it is rough.")
    return cautions


def _baseline_caution(stuck: dict[str, Case], baseline: object) -> str:
    """Word the caution on cases, by their letters, that the baseline alone would decide in the same way."""
    text = (
        f"With all patches masked, the baseline alone gets the same decision as {', '.join(stuck)}. So masking may "
        "show only part of its cause."
    )
    if baseline == "blur" and all(case.flip is not None for case in stuck.values()):
        return text  # blur fits best where it can flip
    # The typical image is never flagged, and blur and colours usually are.
    if any(case.flagged for case in stuck.values()):
        other = TYPICAL
    elif baseline == "blur":
        other = "grey"
    elif baseline == TYPICAL:
        other = "blur"
    else:
        other = "black"
    return f"{text} Try another, such as {spell('baseline', other)}."
