"""Run a study's cells, and write its report."""

import shutil
import sys
import traceback
import warnings
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..reports.report import Report
from ..support.errors import InputError, advised, brief, occupied, size_text, spell, spelled
from ..support.safe_files import sole_writer, write_text
from ..support.shards import Shard, check_shard
from ..support.text import counted, printable
from .definition import Cell, Study, read_study
from .pages import write_report
from .results import Sections, finished_results, read_sections, result_path, write_sections
from .study_file import as_key
from .tables import study_report

if TYPE_CHECKING:
    from .inputs import Inputs


@spelled(as_key)
def study(
    file: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    dry_run: bool = False,
    report_only: bool = False,
    shard: Shard | None = None,
    data_root: str | PathLike[str] | None = None,
    download: bool = True,
    device: Any = None,
    memory: float | None = None,
    allow_code: bool = False,
    progress: bool = True,
) -> Report:
    """Train, evaluate and explain the models of a study file, skipping what is recorded, and judge the claims.

    A model that fails is listed in `facts["failures"]`, and does not stop the others.

    Args:
        file: The TOML file.
        out: The folder for checkpoints, runs and `report/`; by default runs/ and the file's name.
        dry_run: Only check the file and its data, and return the plan.
        report_only: Only write the report, from the results so far. That needs neither data nor models.
        shard: (i, n): do the i-th of n shares of the models, counted from 0.
        data_root, download: As for `load_dataset`.
        device, memory: As for `load_model` and `explain`.
        allow_code: Let the file name models and methods as "module:name", which runs that code.
    """
    if dry_run and report_only:
        raise advised("{dry_run} and {report_only} contradict each other: give one.")

    def say(text: str) -> None:
        if progress:
            print("\n".join(map(printable, text.split("\n"))), file=sys.stderr)

    definition = read_study(Path(file))
    folder = Path("runs", Path(file).stem) if out is None else Path(out)
    if folder.is_file():
        raise InputError(f"{spell('out')} names a folder, but {folder} is a file.", setting="out")
    results = definition.results or folder / "results"
    if not report_only:
        from ..models.devices import find_device
        from .estimate import plan_report
        from .inputs import Inputs

        index, count = check_shard(shard)
        inputs, place = Inputs(definition, folder, data_root, download, progress), find_device(device)
        inputs.check(allow_code)
        cells = _share(definition, index, count)
        kept = [(cell, inputs.kept(cell, read_sections(result_path(results, cell)))) for cell in cells]
        _warn_of_unchecked(inputs, kept)
        plan = plan_report(inputs, kept, place)
        if dry_run:
            return plan
        folder.mkdir(parents=True, exist_ok=True)
        if (needed := plan.facts["bytes"]) > (free := shutil.disk_usage(folder).free):
            raise occupied(f"The study needs {size_text(needed)}, and {folder} has {size_text(free)} free.")
        say(f"{plan}\n")
        todo = [(cell, sections) for cell, sections in kept if len(sections) < len(definition.sections(cell))]
        for number, (cell, sections) in enumerate(todo, start=1):
            say(f"Model {number} of {len(todo)}: {cell}")
            _failure_file(folder, cell).unlink(missing_ok=True)
            if error := _run_cell(inputs, cell, sections, result_path(results, cell), place, memory, progress):
                write_text(_failure_file(folder, cell), error)
                say(f"It failed, and the others go on. {error.splitlines()[0]}")

    with sole_writer(folder / "report", wait=True):  # so that the last shard's view is the one that stays
        finished = finished_results(definition, results)
        if report_only and not finished and not (folder / "failures").exists():
            raise InputError(f"{results} holds no finished result of this study, so there is nothing to report.")
        measured = [result.cell for result in finished]
        files = {str(cell): _failure_file(folder, cell) for cell in definition.cells if cell not in measured}
        failures = {
            cell: file.read_text(encoding="utf-8").splitlines()[0] for cell, file in files.items() if file.exists()
        }
        report = study_report(definition, finished, failures)
        report.facts["report"] = str(write_report(definition, report, finished, folder))
    return report


def _warn_of_unchecked(inputs: "Inputs", kept: list[tuple[Cell, Sections]]) -> None:
    old = [cell for cell, sections in kept if sections and "checks" not in sections["model"]]
    if cells := [str(cell) for cell in old if inputs.checks(cell)["model"]]:
        warnings.warn(
            f"An earlier version recorded {counted(len(cells), 'model')}, such as {cells[0]}, with a lighter check of "
            "the image files. Their names, labels and sizes are as they were, and so is a sample of their pixels. If "
            "you edited one in place, move the result files and their folders in models/ away.",
            stacklevel=3,
        )


def _failure_file(folder: Path, cell: Cell) -> Path:
    return folder / "failures" / f"{cell.stem}.txt"


def _share(definition: Study, index: int, count: int) -> list[Cell]:
    """Decided by the file alone, so that workers agree without talking. Each gets every kind of method in turn."""
    cells = definition.cells
    by_method = sorted(range(len(cells)), key=lambda place: definition.arms.index(cells[place].arm))
    return [cells[place] for place in sorted(by_method[index::count])]


def _run_cell(
    inputs: "Inputs", cell: Cell, kept: Sections, path: Path, device: Any, memory: float | None, progress: bool
) -> str:
    """Returns what went wrong, if anything."""
    from ..training.distributed import alone
    from .measure import Measurer

    stored = read_sections(path)

    def save_early(sections: Sections) -> None:
        """Unless that would replace anything: an old result stays whole until the new one is."""
        if all(sections.get(name) == section for name, section in stored.items()):
            write_sections(path, cell, sections)

    try:
        with alone():
            write_sections(path, cell, Measurer(inputs, cell, device, memory, progress, kept).complete(save_early))
    except (InputError, OSError) as error:
        return str(error)
    except Exception as error:  # hours of other cells should not wait on one surprise
        return f"{brief(error)}. The traceback is in {_failure_file(inputs.out, cell)}.\n\n{traceback.format_exc()}"
    return ""
