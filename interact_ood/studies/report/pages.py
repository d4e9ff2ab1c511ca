"""The files of a study's report: one page that holds everything, and its figures and tables apart."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ...attribution.run import open_run
from ...reports.figure_files import embedded_png, save_figure
from ...reports.intervals import level_text
from ...reports.report import Report, full_answer
from ...reports.table import Row, Table
from ...support.errors import InputError
from ...support.safe_files import write_text
from ...support.text import printable
from ...support.text_files import read_text
from ..definition import ID_PROFILE, Study, file_name
from ..results import Result
from ..stored import runs_folder
from .figures import coalitions_figure, effects_figure, group_tables, study_figures

_EXAMPLE_METHODS = 4


@dataclass(frozen=True)
class _Group:
    """What the page shows of one ID set and architecture."""

    name: str
    hypotheses: list[Row]
    claims: list[tuple[str, list[Row]]]  # each claim, with a row for each method
    controls: Table
    lacks_examples: bool
    figures: list[tuple[str, str]]  # each as an embedded PNG, with its caption
    tables: list[Table]


def write_report(study: Study, report: Report, results: list[Result], out: Path) -> Path:
    """Write all files of the report, and return the page."""
    folder = out / "report"
    for suffix in ("csv", "tex", "json"):
        report.save(folder / "tables" / f"study.{suffix}")
    groups = []
    for dataset, model in report.facts["groups"]:
        members = [result for result in results if (result.cell.data.label, result.cell.model) == (dataset, model)]
        groups.append(_write_group(study, report, members, out))

    templates = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters["level"] = lambda level: level_text(level) if level else ""
    page = templates.get_template("report.html").render(
        report=report,
        answer=full_answer(report),
        groups=groups,
        file=study.path.name,
        source=read_text(study.path),
        recipes=_recipes(results),
        sets=_explained_sets(results),
        versions=_versions(results),
    )
    write_text(folder / "report.html", page)
    return folder / "report.html"


def _write_group(study: Study, report: Report, results: list[Result], out: Path) -> _Group:
    """Write the figures of one ID set and architecture, and return its part of the page."""
    dataset = results[0].cell.data.label
    model = results[0].cell.model
    figures = study_figures(report, dataset, model)
    examples = _examples(results, out)
    if examples:
        figures["examples"] = effects_figure(examples) if study.sampling else coalitions_figure(examples)
    for name, (figure, caption) in figures.items():
        figure.set_label(printable(f"{study.title}: {model} on {dataset}. {caption}"))  # for the file's metadata
        save_figure(figure, out / "report" / "figures" / f"{file_name(dataset)}_{file_name(model)}_{name}.pdf")

    tables = group_tables(report, dataset, model)
    hypotheses = tables.pop("hypotheses")
    claims = tables.pop("claims")
    controls = tables.pop("controls")
    return _Group(
        name=f"{model} on {dataset}",
        hypotheses=hypotheses.rows,
        claims=[(claim, claims.where(claim=claim).rows) for claim in dict.fromkeys(claims["claim"])],
        controls=controls,
        lacks_examples=not examples,
        figures=[(embedded_png(figure), caption) for figure, caption in figures.values()],
        tables=[table for table in tables.values() if table.columns and table.rows],
    )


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
