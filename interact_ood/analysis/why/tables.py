"""The tables of the cases of `why`."""

from typing import Any

from ...attribution.faithfulness import fit_quality
from ...reports.table import Table, table_columns
from .cases import Case
from .choice import GIVEN
from .examination import Examination
from .wording import decision, letter

_STRONGEST = 5


def _case_row(place: int, case: Case) -> dict[str, Any]:
    return {
        "case": letter(place),
        "kind": case.kind,
        "set": case.set,
        "index": case.index,
        "name": case.name,
        "score": case.score,
        "flagged": case.flagged,
        "predicted": case.predicted,
        "decision": decision(case.flagged),
        "flip": case.flip,
        "flip_size": case.flip and len(case.flip),
        "flipped_score": case.flipped_score,
        "baseline_score": case.baseline_score,
        "single_share": case.single_share,
        "mean_degree": case.result.mean_degree,
        "faithfulness": case.result.faithfulness_interval,
        "fit": fit_quality(case.result.faithfulness),
    }


def case_facts(cases: list[Case]) -> list[dict[str, Any]]:
    """Return the cases in JSON's types."""
    rows = [_case_row(place, case) for place, case in enumerate(cases)]
    return list(Table("", {}, rows).flat_rows())


def _worded_row(place: int, case: Case) -> dict[str, Any]:
    faithfulness = case.result.faithfulness
    return {
        **_case_row(place, case),
        "flip": " ".join(map(str, case.flip or ())),
        "flips": str(len(case.flip)) if case.flip else "none found",
        "what": decision(case.flagged) if case.kind == GIVEN else case.kind,
        "fit_text": f"{faithfulness:.2f} {fit_quality(faithfulness)}",
    }


def _strongest_rows(place: int, case: Case) -> list[dict[str, Any]]:
    rows = []
    for player, effect in case.result.strongest_effects(_STRONGEST):
        rows.append({"case": letter(place), "of": "patch", "patches": str(player), "effect": effect})
    for (first, second), effect in case.result.clear_pairs(_STRONGEST):
        rows.append({"case": letter(place), "of": "pair", "patches": f"{first} and {second}", "effect": effect})
    return rows


def case_tables(examination: Examination) -> dict[str, Table]:
    case_rows = []
    strongest_rows = []
    for place, case in enumerate(examination.cases):
        case_rows.append(_worded_row(place, case))
        strongest_rows += _strongest_rows(place, case)
    case_headings = table_columns(
        case=("", ""),
        what=("", ""),
        set="",
        name=("image", ""),
        score=examination.number_format,
        baseline_score=("all masked", examination.number_format),
        flips=("to flip", ""),
        single_share=("single patches", ".0%"),
        fit_text=("fit, R^2", ""),
    )
    strongest_headings = table_columns("case", "of", "patches", effect=("effect on the score", "+.3g"))
    title = "The cases, and how many patches must be masked to flip each decision"
    return {
        "cases": Table(title, case_headings, case_rows),
        "strongest": Table("Strongest effects", strongest_headings, strongest_rows),
    }
