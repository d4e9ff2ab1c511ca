"""The files of a study's report: one page that holds everything, and its figures and tables apart."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..attribution.run import open_run
from ..reports.figure_files import embedded_png, save_figure
from ..reports.report import Report, full_answer
from ..reports.table import Table
from ..support.errors import InputError
from ..support.safe_files import write_text
from ..support.text import printable
from ..support.text_files import read_text
from .definition import ID_PROFILE, Study, file_name
from .figures import effects_figure, example_figure, study_figures
from .readings import runs_folder
from .results import Result

_EXAMPLE_METHODS = 4


def _examples(results: list[Result], out: Path) -> dict[str, Any]:
    """The first ID image under the first methods, as far as their runs are here."""
    found: dict[str, Any] = {}
    for result in results:
        if len(found) < _EXAMPLE_METHODS and result.cell.arm.label not in found:
            with suppress(InputError):
                path = runs_folder(out, result.cell) / Path(result.sections[ID_PROFILE]["run"]).name
                found[result.cell.arm.label] = open_run(path)[0]
    return found


def _by_claim(claims: Table) -> list[tuple[str, list[dict[str, Any]]]]:
    return [(claim, claims.where(claim=claim).rows) for claim in dict.fromkeys(claims["claim"])]


def write_report(study: Study, report: Report, results: list[Result], out: Path) -> Path:
    folder, groups = out / "report", []
    for suffix in ("csv", "tex"):
        report.save(folder / "tables" / f"study.{suffix}")
    report.save(folder / "tables" / "study.json")
    for dataset, model in report.facts["groups"]:
        figures = study_figures(report, dataset, model)
        members = [result for result in results if (result.cell.data.label, result.cell.model) == (dataset, model)]
        if (examples := _examples(members, out)) and study.sampling:
            figures["examples"] = effects_figure(examples), "The effects and strongest pairs of the first ID image."
        elif examples:
            figures["examples"] = example_figure(examples), "The strongest coalitions of the first ID image."
        for name, (figure, caption) in figures.items():
            figure.set_label(printable(f"{study.title}: {model} on {dataset}. {caption}"))  # for the file's metadata
            save_figure(figure, folder / "figures" / f"{file_name(dataset)}_{file_name(model)}_{name}.pdf")
        tables = {name: table.where(dataset=dataset, model=model) for name, table in report.tables.items()}
        group = {
            "name": f"{model} on {dataset}",
            "hypotheses": tables.pop("hypotheses").rows,
            "claims": _by_claim(tables.pop("claims")),
            "controls": tables.pop("controls"),
        }
        pictures = [(embedded_png(figure), caption) for figure, caption in figures.values()]
        shown = [table for table in tables.values() if table.columns and table.rows]
        groups.append(group | {"lacks_examples": not examples, "figures": pictures, "tables": shown})
    recipes = {
        f"{result.cell.arm.label}, {result.cell.model} on {result.cell.data.label}": json.dumps(trained["constants"])
        for result in results
        if (trained := result.sections["model"]["trained_as"])
    }
    sets = {
        section["settings"]["set"]: section["data"]
        for result in results
        for section in result.sections.values()
        if "set" in section["settings"]
    }
    versions = {
        ", ".join(f"{key} {value}" for key, value in result.sections["model"]["provenance"].items())
        for result in results
    }
    templates = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    page = templates.get_template("report.html").render(
        report=report,
        answer=full_answer(report),
        groups=groups,
        file=study.path.name,
        source=read_text(study.path),
        recipes=recipes,
        sets=sets,
        versions=sorted(versions),
    )
    write_text(folder / "report.html", page)
    return folder / "report.html"
