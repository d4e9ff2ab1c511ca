"""Put a study's tables, answer and notes together."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from ...reports.report import Report
from ...reports.table import Row, Table
from ...support.text import counted
from ..definition import Study
from ..results import Result
from .agreement import claim_agreement
from .answer import main_table, study_answer, tally
from .claims import judged_claims
from .cue_rows import study_cue_rows
from .detection_rows import NamedRows, detection_rows, set_key
from .evidence import Evidence, evidence_by_group
from .figures import study_panels
from .interaction_rows import interaction_rows
from .kinds import KINDS
from .layouts import GROUP_COLUMNS, table_layouts
from .notes import study_notes
from .penalty_rows import penalty_rows
from .primary import judge_hypotheses
from .terms import definitions_for

_BY_READING = ("degrees", "shares", "ratios", "whole_image", "penalties")  # their methods stand side by side


def study_report(study: Study, results: list[Result], failures: dict[str, str]) -> Report:
    """Judge a study by its finished results. `failures` has the error of each model that has failed."""
    planned = evidence_by_group(study, results)
    measured = [evidence for evidence in planned if evidence.finished]
    tables = _tables(study, planned)

    findings = [f"Measured: {len(results)} of {counted(len(study.cells), 'model')}."]
    if study.hypotheses:
        findings.append(tally(tables["hypotheses"], "Primary hypotheses"))
        tables["claims"] = replace(tables["claims"], title="Exploratory claims")
    if tables["claims"].rows:
        findings.append(tally(tables["claims"], "Exploratory claims" if study.hypotheses else "Verdicts"))
    failed = [f"Failed: {cell}. {error}" for cell, error in failures.items()]

    finished = {result.cell.stem for result in results}
    groups = [(evidence.data.label, evidence.model) for evidence in measured]
    sampled = study.sampling is not None
    facts = {
        "title": study.title,
        "baseline": study.arms[0].label,
        "n_players": study.players.n_players,
        "sampled": sampled,
        "groups": [list(group) for group in groups],
        "missing": [str(cell) for cell in study.cells if cell.stem not in finished],
        "failures": failures,
    }
    remarks = [study.remarks] if study.remarks else []
    return Report(
        "study",
        findings + failed,
        tables,
        remarks + study_notes(study, measured) + definitions_for(study, tables),
        facts,
        panels=study_panels(groups, sampled),
        answer=study_answer(study, tables) + failed,
        main_table=main_table(tables),
        footnote="Lines and bands: 95% intervals.",
    )


def _rows(evidence: Evidence) -> NamedRows:
    for row in judge_hypotheses(evidence):  # first, since they fix the intervals of the effects that they test
        yield "hypotheses", row
    if not evidence.finished:
        return
    for claim in judged_claims(evidence):
        yield "claims", claim.row() | claim_agreement(evidence, KINDS[claim.kind], claim).cells()
        for row in claim.control_rows():
            yield "controls", row
    for method in evidence.finished:
        topics = (detection_rows, interaction_rows, penalty_rows)
        for name, row in chain.from_iterable(topic(evidence, method) for topic in topics):
            yield name, {"method": method} | row
    yield from study_cue_rows(evidence)


def _tables(study: Study, planned: Sequence[Evidence]) -> dict[str, Table]:
    rows: dict[str, list[Row]] = defaultdict(list)
    for evidence in planned:
        for name, row in _rows(evidence):
            rows[name].append({"dataset": evidence.data.label, "model": evidence.model} | row)
    for name in _BY_READING:
        rows[name] = _gathered(rows[name], "dataset", "model", "game", "reading", "range")

    tables = {}
    for name, (title, columns) in table_layouts(study.sampling is not None).items():
        varying = {key: form for key, form in GROUP_COLUMNS.items() if len({row[key] for row in rows[name]}) > 1}
        tables[name] = Table(title, varying | columns if columns else {}, rows[name])
    tables["by_set"] = _with_set_columns(tables["by_set"], study)
    hypotheses = tables["hypotheses"]
    if not any(hypotheses["null"]):
        columns = {key: form for key, form in hypotheses.columns.items() if key != "null"}
        tables["hypotheses"] = replace(hypotheses, columns=columns)
    return tables


def _gathered(rows: list[Row], *keys: str) -> list[Row]:
    """Put the rows that agree in the keys together, in the order of their first."""
    by_kind: dict[tuple[object, ...], list[Row]] = defaultdict(list)
    for row in rows:
        by_kind[tuple(map(row.get, keys))].append(row)
    return list(chain.from_iterable(by_kind.values()))


def _with_set_columns(table: Table, study: Study) -> Table:
    """Add a column for every OOD set of the study, of which an ID set may have only some."""
    columns = {set_key(name): (name, ".1%") for data in study.data for name in data.kinds}
    rows = [row | {key: row.get(key) for key in columns} for row in table.rows]
    return Table(table.title, table.columns | columns, sorted(rows, key=lambda row: row["score"] != "own"))
