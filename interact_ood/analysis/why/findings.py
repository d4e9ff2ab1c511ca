"""From cases to the answer of `why`, and its cautions."""

import warnings
from collections.abc import Sequence
from itertools import compress
from typing import Any

from ...attribution.sampled import POOR_FIT
from ...attribution.sampled_summary import fit_advice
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
from .cases import FALSE_ALARM, GIVEN, MISS, Case
from .report import WhyReport, case_row, case_tables
from .wording import decision, letter, number_format, patches, score_words

_FEW = 100  # ID images, below which a threshold at 5% is rough


def _miss_rates(scoring: Scoring, metrics: Table, convention: str) -> dict[str, Estimate]:
    """The miss rate is the ID-positive FPR95. Its interval also allows for the threshold being set on a sample."""
    (score,) = scoring.scores
    rows = metrics.rows
    if convention != "id-positive":
        kinds = dict.fromkeys(scoring.outside, "other")
        rows = metric_rows(scoring.inside.scores[score.name], scoring.by_set(score), kinds, "id")
    return {name: row["fpr95"] for name, row in zip(scoring.outside, rows, strict=False)}


def _decisions(scoring: Scoring, evaluated: Report, threshold: float, spec: str) -> tuple[list[str], Table]:
    (score,) = scoring.scores
    count = len(scoring.inside.index)
    flagged = int((scoring.inside.scores[score.name] < threshold).sum())
    rows: list[dict[str, Any]] = [
        {"set": scoring.inside.images.name, "images": count, "accepted": proportion(count - flagged, count)}
    ]
    for name, rate in _miss_rates(scoring, evaluated["metrics"], evaluated.facts["fpr95_convention"]).items():
        rows.append({"set": name, "images": len(scoring.outside[name].index), "accepted": rate})
    text = (
        f"The detector flags an image if its {score_words(score.record())} is below {threshold:{spec}}. That wrongly "
        f"flags {flagged:,} of the {counted(count, 'in-distribution (ID) image')}."
    )
    if misses := [f"{cell_text(row['accepted'], '.1%')} of {row['set']}" for row in rows[1:]]:
        text += f" It misses {', '.join(misses)}."
    else:
        text += f" To see what it misses, give an OOD set with {spell('ood')}."
    return [text], Table("Accepted at the threshold", {}, rows)


def _single_patches(cases: list[Case]) -> str:
    """A sentence on the cases whose share of single patches is clear. For several, it spans all their intervals."""
    shares = [case.single_share for case in cases if case.single_share and case.clear_share is not None]
    if not shares:
        return ""
    if len(shares) == 1:
        size = cell_text(shares[0], ".0%")
    else:
        ends = [end for share in shares for end in (share.low, share.high) if end is not None]
        size = " to ".join(dict.fromkeys([f"{min(ends):.0%}", f"{max(ends):.0%}"]))
    subject = "Single patches" if len(shares) == len(cases) else f"In {len(shares)} of them, single patches"
    return f" {subject} make {size} of the score's variation, and interactions any rest."


def _answers(cases: list[Case]) -> list[str]:
    answers = []
    for kind, plural in ((FALSE_ALARM, "false alarms"), (MISS, "misses"), (GIVEN, "images")):
        if not (own := [case for case in cases if case.kind == kind]):
            continue
        sizes = sorted(len(case.flip) for case in own if case.flip)
        subject = f"the {len(own)} worst {plural}" if len(own) > 1 else f"the worst {kind}"
        if kind == GIVEN:
            flagged = sum(case.flagged for case in own)
            subject = (
                f"your {len(own)} images ({flagged} flagged)"
                if len(own) > 1
                else f"your image ({decision(flagged == 1)})"
            )
        flips = "no flip was found"
        if sizes:
            count = patches(sizes[0]) if sizes[0] == sizes[-1] else f"{sizes[0]} to {patches(sizes[-1])}"
            which = "the decision" if len(own) == 1 else "each" if len(sizes) == len(own) else f"{len(sizes)} of them"
            flips = f"masking {count} flips {which}"
        answers.append(f"For {subject}, {flips}.{_single_patches(own)}")
    return answers or ["It makes no error on these images, so there is nothing to explain."]


def _cautions(cases: list[Case], facts: dict[str, Any], n_inside: int) -> list[str]:
    def listing(which: Sequence[bool]) -> str:
        return ", ".join(letter(place) for place, one in enumerate(which) if one)

    cautions, threshold = [], facts["threshold"]
    stuck = [case.baseline_agrees(threshold) for case in cases]
    if names := listing(stuck):
        # The typical image is never flagged, and blur and colours usually are. But blur fits best where it can flip.
        to_flag = "grey" if facts["baseline"] == "blur" else "blur" if facts["baseline"] == TYPICAL else "black"
        other = spell("baseline", TYPICAL if any(case.flagged for case in compress(cases, stuck)) else to_flag)
        unflipped = any(case.flip is None for case in compress(cases, stuck))
        cautions.append(
            f"With all patches masked, the baseline alone gets the same decision as {names}. So masking may show only "
            "part of its cause." + f" Try another, such as {other}." * (unflipped or facts["baseline"] != "blur")
        )
    if names := listing([case.result.faithfulness < POOR_FIT for case in cases]):
        cautions.append(f"The heat map of {names} is a poor fit. {fit_advice(0, facts['keep'])}")
    if names := listing([case.clear_share is None and case.result.values.std() > 0 for case in cases]):
        cautions.append(f"Telling single patches from interactions in {names} needs a larger {spell('budget')}.")
    if n_inside < _FEW:
        cautions.append(f"The threshold rests on only {counted(n_inside, 'ID image')}, so it is rough.")
    return cautions


def why_report(
    model: Classifier,
    scoring: Scoring,
    evaluated: Report,
    cases: list[Case],
    facts: dict[str, Any],
    method: str,
    masked_by: str,
) -> Report:
    (score,), images = scoring.scores, scoring.inside.images
    by_set = {images.name: scoring.inside.scores[score.name]} | scoring.by_set(score)
    spec = number_format(by_set[images.name])
    findings, decisions = _decisions(scoring, evaluated, facts["threshold"], spec)
    for caution in (cautions := _cautions(cases, facts, len(scoring.inside.index))):
        warnings.warn(caution, stacklevel=3)
    notes = [
        Caution(f"Masked patches show {masked_by}. {method}"),
        "To flip: the fewest patches that a search found, confirmed by running the model. Single "
        "patches: the part of the score's variance over the masks that adds up patch by patch. "
        "Brackets are 95% intervals.",
        *filter(None, [score_note(score), "msp is given as its log-odds." * (score.formula == "msp")]),
        *model_facts(model, images)[1],
    ]
    tables = (
        case_tables(cases, spec) | {"decisions": decisions} | {name: evaluated[name] for name in ("metrics", "scores")}
    )
    rows = list(Table("", {}, [case_row(place, case) for place, case in enumerate(cases)]).flat_rows())
    arrays = {
        f"{name} of {letter(place)}": getattr(case.result, name)
        for place, case in enumerate(cases)
        for name in ("effects", "pairs", "players")
    }
    facts = evaluated.facts | facts | {"cases": rows, "warnings": cautions}
    return WhyReport(
        "why", findings + _answers(cases), tables, notes, facts, arrays, cases=cases, by_set=by_set, masked_by=masked_by
    )
