"""From an examination to the report of `why`, with its notes and cautions."""

import warnings
from typing import Any

import numpy as np

from ...attribution.faithfulness import POOR_FIT, fit_advice
from ...detection.metrics import proportion
from ...reports.intervals import Estimate
from ...reports.table import Table
from ...reports.wording import Caution
from ...support.errors import spell
from ...support.text import counted
from .answer import answer_of, case_texts, label_text
from .cases import Case
from .decisions import MISS
from .examination import Examination, Survey
from .report import WhyReport
from .tables import case_facts, case_tables, survey_tables
from .wording import letter

_FEW = 100  # ID images, below which a threshold at 5% is rough

_GROUPS_NOTE = (
    "Groups are sought in one half of a set. Their error rates come from the other half, so the search cannot "
    "inflate them. "
    "Brackets are 95% intervals."
)
_CONTROL_NOTE = "A case's control is the image with the nearest score that rightly gets the same decision."
_FLIP_NOTE = (
    "The column 'to flip' has the fewest patches that a search found whose masking changes the decision, confirmed by "
    "running the model. The column 'single patches' has the part of the score's variance that patches explain one by "
    "one, without any interaction."
)
_ALTERNATIVES_NOTE = (
    "Each other score has a threshold that flags as many ID images. Differences are paired, and their intervals hold "
    "for all the other scores at once."
)


def why_report(
    examination: Examination, tables: dict[str, Table], notes: list[str], facts: dict[str, Any], method: str
) -> WhyReport:
    """Return the report. `tables`, `notes` and `facts` are those of the detector, and `method` describes the games."""
    cases = examination.cases
    cautions = _cautions(examination, facts["keep"])
    for caution in cautions:
        warnings.warn(caution, stacklevel=3)
    answer = answer_of(examination)
    label_texts = [f"{survey.name}: {text}" for survey in examination.surveys if (text := label_text(survey))]
    return WhyReport(
        "why",
        list(dict.fromkeys([*answer, *label_texts, *case_texts(examination)])),
        {**case_tables(examination), **survey_tables(examination), "decisions": _decision_table(examination), **tables},
        [*_notes(examination, method), *notes],
        {**facts, "cases": case_facts(cases), "warnings": cautions},
        _arrays(cases),
        answer=answer,
        examination=examination,
    )


def _notes(examination: Examination, method: str) -> list[str]:
    notes: list[str] = []
    if examination.groups:
        notes.append(Caution(_GROUPS_NOTE))
    if any(survey.alternatives for survey in examination.surveys):
        notes.append(_ALTERNATIVES_NOTE)
    if examination.cases:
        control = f" {_CONTROL_NOTE}" if any(case.control for case in examination.cases) else ""
        notes += [Caution(f"Masked patches show {examination.masked_by}.{control}"), method, _FLIP_NOTE]
    if examination.n_calibration is None and not examination.has_training:
        advice = f"For the nearest training images, and to find near-copies of them, give {spell('training_images')}."
        notes.append(Caution(advice))
    return notes


def _arrays(cases: list[Case]) -> dict[str, np.ndarray]:
    arrays = {}
    for place, case in enumerate(cases):
        arrays[f"effects of {letter(place)}"] = case.result.effects
        arrays[f"pairs of {letter(place)}"] = case.result.pairs
        arrays[f"players of {letter(place)}"] = case.result.players
    return arrays


def _accepted(survey: Survey) -> Estimate:
    if survey.kind == MISS:
        return survey.error_rate
    return proportion(len(survey.scores) - survey.n_errors, len(survey.scores))


def _decision_table(examination: Examination) -> Table:
    inside_first = sorted(examination.surveys, key=lambda survey: survey.kind == MISS)
    rows = [
        {"set": survey.name, "images": len(survey.scores), "accepted": _accepted(survey)} for survey in inside_first
    ]
    return Table("Accepted at the threshold", {}, rows)


def _cautions(examination: Examination, keep: float) -> list[str]:
    by_letter = {letter(place): case for place, case in enumerate(examination.cases)}
    poor = [name for name, case in by_letter.items() if case.result.faithfulness < POOR_FIT]
    cautions = []
    if poor:
        cautions.append(f"The heat map of {', '.join(poor)} is a poor fit. {fit_advice(0, keep)}")
    n_images = examination.n_calibration or len(examination.inside)
    if n_images < _FEW:
        cautions.append(f"The threshold rests on only {counted(n_images, 'ID image')}, so it is rough.")
    return cautions
