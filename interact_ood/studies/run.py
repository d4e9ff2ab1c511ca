"""Run a study, and write its report."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ..reports.report import Report
from ..support.errors import InputError, input_error, spell, using_spelling
from ..support.locks import sole_writer
from ..support.shards import Shard, check_shard
from .definition import Study
from .parsing import read_study
from .report.pages import write_report
from .report.report import study_report
from .results import FAILURES, Result, failure_path, finished_results
from .study_file import as_key

if TYPE_CHECKING:
    import torch


@using_spelling(as_key)
def study(
    file: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    dry_run: bool = False,
    report_only: bool = False,
    shard: Shard | None = None,
    data_root: str | PathLike[str] | None = None,
    download: bool = True,
    device: "str | torch.device | None" = None,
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
        raise input_error("{dry_run} and {report_only} contradict each other: give one.")
    definition = read_study(Path(file))
    folder = Path("runs", Path(file).stem) if out is None else Path(out)
    if folder.is_file():
        raise InputError(f"{spell('out')} names a folder, but {folder} is a file: choose another.", setting="out")
    results_folder = definition.results or folder / "results"

    if not report_only:
        # These import torch, which a report does not need.
        from ..models.devices import find_device
        from .estimate import plan_report
        from .preflight import check_study
        from .reuse import reusable_results
        from .schedule import Worker, cells_of_shard
        from .workspace import Workspace

        cells = cells_of_shard(definition, *check_shard(shard))
        chosen_device = find_device(device)
        workspace = Workspace(definition, folder, data_root, download, progress)
        check_study(workspace, allow_code)
        kept = reusable_results(workspace, cells, results_folder)
        plan = plan_report(workspace, kept, chosen_device)
        if dry_run:
            return plan
        Worker(workspace, results_folder, chosen_device, memory, progress).carry_out(plan, kept)

    # Shards write in turn, so that the last one's view is the one that stays.
    with sole_writer(folder / "report", wait=True):
        finished = finished_results(definition, results_folder)
        if report_only and not finished and not (folder / FAILURES).exists():
            raise input_error(
                f"{results_folder} holds no finished result of this study, so there is nothing to report.",
                "Run the study without {report_only}, or give the {out} that it was run with.",
            )
        report = study_report(definition, finished, _failures(definition, finished, folder))
        report.facts["report"] = str(write_report(definition, report, finished, folder))
    return report


def _failures(definition: Study, finished: list[Result], out: Path) -> dict[str, str]:
    """Return the first line of the error of each model that has failed and has no result."""
    measured = [result.cell for result in finished]
    failures = {}
    for cell in definition.cells:
        file = failure_path(out, cell)
        if cell not in measured and file.exists():
            failures[str(cell)] = file.read_text(encoding="utf-8").splitlines()[0]
    return failures
