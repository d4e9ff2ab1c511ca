"""The tables of `why`."""

from typing import Any

from ...attribution.faithfulness import fit_quality
from ...reports.intervals import Estimate
from ...reports.table import Table, table_columns, table_without_blanks
from .cases import RANDOM_TRIES, Case
from .decisions import GIVEN
from .examination import Examination, Survey
from .groups import Group
from .rates import Alternative, Part
from .wording import decision, letter


def _case_row(place: int, case: Case) -> dict[str, Any]:
    return {
        "case": letter(place),
        "kind": case.kind,
        "set": case.set,
        "index": case.index,
        "name": case.name,
        "score": case.score,
        "flagged": case.flagged,
        "group": case.group,
        "label": case.label,
        "predicted": case.predicted,
        "nearest": [example.name for example in case.nearest],
        "decision": decision(case.flagged),
        "top_patch": case.top_patch,
        "flip": case.flip,
        "flip_size": case.flip and len(case.flip),
        "flipped_score": case.flipped_score,
        "control": case.control and f"{case.control.set} {case.control.name}",
        "control_score": case.control and case.control.score,
        "control_flip_size": case.control and case.control.flip_size,
        "random_flips": None if case.random_flips is None else case.random_flips / RANDOM_TRIES,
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
        "nearest": ", ".join(example.name for example in case.nearest),
        "flips": str(len(case.flip)) if case.flip else "none found",
        "control_flips": case.control and str(case.control.flip_size or "none found"),
        "what": decision(case.flagged) if case.kind == GIVEN else case.kind,
        "fit_text": f"{faithfulness:.2f} {fit_quality(faithfulness)}",
    }


def _strongest_rows(place: int, case: Case) -> list[dict[str, Any]]:
    rows = []
    for player, effect in case.strongest_effects:
        rows.append({"case": letter(place), "of": "patch", "patches": str(player), "effect": effect})
    for (first, second), effect in case.clear_pairs:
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
        control_flips=("control", ""),
        single_share=("single patches", ".0%"),
        fit_text=("fit, R^2", ""),
    )
    strongest_headings = table_columns("case", "of", "patches", effect=("effect on the score", "+.3g"))
    title = "The cases, and how many patches must be masked to flip each decision"
    return {
        "cases": Table(title, case_headings, case_rows),
        "strongest": Table("Strongest effects", strongest_headings, strongest_rows),
    }


def _group_row(group: Group, compared: list[Alternative]) -> dict[str, Any]:
    better = [f"{other.score} {other.error_rate.value:.0%}" for other in compared if other.verdict == "better"]
    return {
        "set": group.set_name,
        "group": group.number,
        "kind": group.kind,
        "images": len(group.members),
        "errors": len(group.typical),
        "measured_on": len(group.measured),
        "error_rate": group.error_rate,
        "rest_rate": group.rest_rate,
        "share_of_errors": group.share,
        "share": group.share.value,
        "predicted": group.predicted and group.predicted.name,
        "predicted_share": group.predicted and group.predicted.share,
        "labels": ", ".join(label.name for label in group.labels) or None,
        "labels_share": sum(label.share for label in group.labels) or None,
        "better": ", ".join(better) or None,
        "typical": ", ".join(example.name for example in group.pictures),
        "nearest": ", ".join(example.name for example in group.nearest),
    }


def _groups_table(examination: Examination) -> Table:
    headings = table_columns(
        group="d",
        set="",
        images=",d",
        error_rate=".0%",
        share=("of errors", ".0%"),
        predicted=("taken for", ""),
        labels=("commonest labels", ""),
        better=("does better", ""),
    )
    rows = []
    for survey in examination.surveys:
        rows += [_group_row(group, survey.group_alternatives[group.number]) for group in survey.groups]
    title = "Groups of similar images with more errors than the rest of their set"
    return table_without_blanks(title, headings, rows) if rows else Table(title, headings, [])


def _part_rows(survey: Survey, key: str, parts: list[Part]) -> list[dict[str, Any]]:
    return [
        {"set": survey.name, key: part.name, "images": len(part.places), "error_rate": part.error_rate}
        for part in parts
    ]


def _alternative_rows(survey: Survey) -> list[dict[str, Any]]:
    def rows(about: dict[str, Any], own: Estimate, compared: list[Alternative]) -> list[dict[str, Any]]:
        return [
            {
                "set": survey.name,
                "group": None,
                "label": None,
                **about,
                "score": other.score,
                "own_rate": own.value,
                "error_rate": other.error_rate,
                "difference": other.difference,
                "verdict": other.verdict,
            }
            for other in compared
        ]

    all_rows = rows({"of": "all"}, survey.error_rate, survey.alternatives)
    for group in survey.groups:
        about = {"of": f"group {group.number}", "group": group.number}
        all_rows += rows(about, group.error_rate, survey.group_alternatives[group.number])
    for part in survey.by_label:
        all_rows += rows({"of": part.name, "label": part.name}, part.error_rate, survey.label_alternatives[part.name])
    return all_rows


def survey_tables(examination: Examination) -> dict[str, Table]:
    label_rows = []
    class_rows = []
    alternative_rows = []
    copy_rows = []
    for survey in examination.surveys:
        label_rows += _part_rows(survey, "label", survey.by_label)
        class_rows += _part_rows(survey, "predicted", survey.by_predicted)
        alternative_rows += _alternative_rows(survey)
        copy_rows += [
            {"set": copy.set_name, "name": copy.name, "original": copy.original} for copy in survey.near_copies
        ]
    alternative_headings = table_columns(
        "set",
        of=("images", ""),
        own_rate=(examination.short_name, ".0%"),
        score=("other score", ""),
        error_rate=("its error rate", ".0%"),
        difference="+.0%",
        verdict=("it is", ""),
    )
    copy_headings = table_columns("set", name=("image", ""), original=("training image", ""))
    return {
        "groups": _groups_table(examination),
        "labels": Table("Errors by label", table_columns("set", "label", images=",d", error_rate=".0%"), label_rows),
        "predicted": Table(
            "Errors by predicted class", table_columns("set", "predicted", images=",d", error_rate=".0%"), class_rows
        ),
        "alternatives": Table("Error rates of other scores", alternative_headings, alternative_rows),
        "copies": Table("Misses that are near-copies of training images", copy_headings, copy_rows),
    }


def worst_of_each_set(table: Table, count: int) -> Table:
    """Return the first rows of each set, under a title that says if there are more."""
    rows = [row for name in dict.fromkeys(table["set"]) for row in table.where(set=name).rows[:count]]
    title = table.title if len(rows) == len(table.rows) else f"{table.title} (the first {count} of each set)"
    return Table(title, table.columns, rows)
