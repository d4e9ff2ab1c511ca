"""The files of a study's report: one page that holds everything, and its figures and tables apart."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ...attribution.run import open_run
from ...reports.figure_files import embedded_png, save_figure
from ...reports.intervals import level_text
from ...reports.report import Report
from ...reports.table import Row, Table, cell_text
from ...reports.wording import Caution
from ...support.errors import InputError
from ...support.safe_files import write_text
from ...support.text import listed, printable
from ...support.text_files import read_text
from ..definition import ID_PROFILE, Study, file_name
from ..results import Result
from ..stored import runs_folder
from .conclusion import named_methods, study_conclusion, study_questions, verdict_counts
from .figures import coalitions_figure, effects_figure, study_figures
from .judgement import EVERY
from .kinds import KINDS, MAIN_KINDS, Kind
from .names import group_name, introductions, short_name
from .sections import SECTIONS, Section
from .terms import Definition, Glossary

_EXAMPLE_METHODS = 4
_INTERVAL_COLUMNS = {"level": "The intervals of changes are at {}.", "over": "Intervals are over {}."}


@dataclass(frozen=True)
class _Figure:
    png: str  # in base 64
    caption: str
    pdf: str  # its address from the page


@dataclass(frozen=True)
class _Claim:
    """One claim, with a row for each method, ID set and architecture."""

    text: str
    kind: Kind
    rows: list[Row]
    summary: str


@dataclass(frozen=True)
class _ShownTable:
    name: str
    table: Table
    explanation: str
    footnote: str


@dataclass(frozen=True)
class _FilledSection:
    section: Section
    figures: list[_Figure]
    tables: list[_ShownTable]


def write_report(study: Study, report: Report, results: list[Result], out: Path) -> Path:
    """Write all files of the report, and return the page."""
    folder = out / "report"
    table_files = _write_tables(report, folder)
    figures = _write_figures(study, report, results, out)
    sections = [_filled(section, report, figures) for section in SECTIONS]
    claims = _claims(study, report["claims"])
    notes = [note for note in report.notes if not isinstance(note, Definition) and note != study.remarks]

    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        level=level_text, listed=listed, name=partial(short_name, study), group=partial(group_name, study)
    )
    page = templates.get_template("report.html").render(
        study=study,
        report=report,
        glossary=Glossary(study),
        questions=study_questions(study, report.tables),
        methods=introductions(study),
        conclusion=study_conclusion(study, report.tables),
        main_claims=[claim for claim in claims if claim.kind in MAIN_KINDS],
        further_claims=[claim for claim in claims if claim.kind not in MAIN_KINDS],
        sections=[section for section in sections if section.figures or section.tables],
        lacks_examples="examples" not in figures,
        table_files=table_files,
        cautions=[note for note in notes if isinstance(note, Caution)],
        notes=[note for note in notes if not isinstance(note, Caution)],
        source=read_text(study.path),
        recipes=_recipes(results),
        sets=_explained_sets(results),
        versions=_versions(results),
    )
    write_text(folder / "report.html", page)
    return folder / "report.html"


def _write_tables(report: Report, folder: Path) -> dict[str, str]:
    """Write all tables, and return the address of each from the page, without its suffix."""
    report.save(folder / "tables" / "study.json")
    report.save(folder / "tables" / "study.tex")
    files = report.save(folder / "tables" / "study.csv")
    names = [name for name, table in report.tables.items() if table.rows]
    # Without any rows, the one file holds the findings.
    return {name: f"tables/{file.stem}" for name, file in zip(names, files, strict=False)}


def _write_figures(study: Study, report: Report, results: list[Result], out: Path) -> dict[str, list[_Figure]]:
    """Write the figures, and return them by name, with one for each ID set and architecture that has it."""
    written = defaultdict(list)
    for dataset, model in report.facts["groups"]:
        figures = study_figures(report, dataset, model)
        members = [result for result in results if (result.cell.data.label, result.cell.model) == (dataset, model)]
        examples = _examples(members, out)
        if examples:
            figures["examples"] = effects_figure(examples) if study.sampling else coalitions_figure(examples)

        for name, (figure, caption) in figures.items():
            figure.set_label(printable(f"{study.title}: {model} on {dataset}. {caption}"))  # for the file's metadata
            pdf = f"figures/{file_name(dataset)}_{file_name(model)}_{name}.pdf"
            save_figure(figure, out / "report" / pdf)
            group = f"{model} on {dataset}. " if len(study.data) * len(study.models) > 1 else ""
            written[name].append(_Figure(embedded_png(figure), group + caption, pdf))
    return dict(written)


def _claims(study: Study, table: Table) -> list[_Claim]:
    claims = []
    for kind in KINDS.values():
        of_kind = table.where(kind=kind.name)
        for text in dict.fromkeys(of_kind["claim"]):
            rows = of_kind.where(claim=text).rows
            claims.append(_Claim(text, kind, rows, _summary(study, rows)))
    return claims


def _summary(study: Study, rows: Sequence[Row]) -> str:
    """Say for which methods a claim has each verdict. The verdict on every method adds nothing to that."""
    rows = [row for row in rows if row["method"] != EVERY]
    sentences = []
    for verdict in verdict_counts(rows):
        who = named_methods(study, [row for row in rows if row["verdict"] == verdict])
        sentences.append(f"{verdict.capitalize()} for {who}.")
    return " ".join(sentences)


def _filled(section: Section, report: Report, figures: dict[str, list[_Figure]]) -> _FilledSection:
    own_figures = [figure for name in section.figures for figure in figures.get(name, [])]
    tables = [_shown(name, report[name], text) for name, text in section.tables.items() if report[name].rows]
    return _FilledSection(section, own_figures, tables)


def _shown(name: str, table: Table, explanation: str) -> _ShownTable:
    """Drop empty columns, and say below the table what all its intervals have in common."""
    columns = {}
    footnotes = []
    for key, (heading, spec) in table.columns.items():
        texts = {cell_text(value, spec) for value in table[key] if value is not None}
        if key in _INTERVAL_COLUMNS and len(texts) == 1:
            footnotes.append(_INTERVAL_COLUMNS[key].format(*texts))
        elif texts:
            columns[key] = (heading, spec)
    return _ShownTable(name, replace(table, columns=columns), explanation, " ".join(footnotes))


def _examples(results: list[Result], out: Path) -> dict[str, Any]:
    """Return the explanation of the first ID image under the first methods, as far as their runs are here."""
    examples: dict[str, Any] = {}
    for result in results:
        method = result.cell.arm.label
        if len(examples) < _EXAMPLE_METHODS and method not in examples:
            path = runs_folder(out, result.cell) / Path(result.sections[ID_PROFILE]["run"]).name
            with suppress(InputError):
                examples[method] = open_run(path)[0]
    return examples


def _recipes(results: list[Result]) -> dict[str, str]:
    recipes = {}
    for result in results:
        cell = result.cell
        if result.constants:
            recipes[f"{cell.arm.label}, {cell.model} on {cell.data.label}"] = json.dumps(result.constants)
    return recipes


def _explained_sets(results: list[Result]) -> dict[str, str]:
    """Return the digest of each set whose images were explained."""
    sections = [section for result in results for section in result.sections.values()]
    return {section["settings"]["set"]: section["data"] for section in sections if "set" in section["settings"]}


def _versions(results: list[Result]) -> list[str]:
    provenances = [result.sections["model"]["provenance"] for result in results]
    return sorted({", ".join(f"{key} {value}" for key, value in provenance.items()) for provenance in provenances})
