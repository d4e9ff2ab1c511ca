"""Make a command, with --out, --json and --verbose, of a function that returns a report."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import interact_ood

from .command import Command
from .figures import draw_default_figure
from .options import json_option, verbose_option
from .output import echo_json, echo_report
from .value_types import PATH

if TYPE_CHECKING:
    from interact_ood.reports.report import Report

_outputs_option = click.option(
    "--out",
    "outputs",
    type=PATH,
    metavar="FILE",
    multiple=True,
    help="A figure (.png, .pdf, .svg), tables (.csv, .json, .tex) or a page (.html); may be repeated.  "
    "[default: a .png]",
)


def report_command(answer: Callable[..., tuple["Report", Path]]) -> click.Command:
    """Return a command for a function that returns a report and its figure's default name, without the suffix."""

    @wraps(answer)
    def callback(outputs: tuple[Path, ...], as_json: bool, verbose: bool, **options: Any) -> None:
        check_outputs(outputs, options)
        report, stem = answer(**options)
        finish_report(report, outputs, stem, as_json, verbose)

    command = click.command(cls=Command)(callback)
    for add_option in (_outputs_option, json_option, verbose_option):
        add_option(command)
    return command


def finish_report(
    report: "Report", outputs: tuple[Path, ...], stem: Path, as_json: bool, verbose: bool, *lines: str
) -> None:
    """Write a report's files, or else its default figure, and print it. `lines` say where other files are."""
    files = _write_files(report, outputs, stem, verbose)
    if as_json:
        echo_json(report.to_dict() | {"files": files})
    elif files:
        echo_report(report, verbose, *lines, f"Wrote    {', '.join(files)}")
    else:
        echo_report(report, verbose, *lines)


def _input_paths(options: dict[str, Any]) -> set[Path]:
    """Return every file that a value of the options could name."""
    values: list[object] = []
    for value in options.values():
        values += value if isinstance(value, tuple) else [value]
    return {Path(value).resolve() for value in values if isinstance(value, str | Path)}


def check_outputs(outputs: tuple[Path, ...], options: dict[str, Any]) -> None:
    """Refuse, before any work, the files that a report cannot be written to."""
    from interact_ood.reports.report import check_output_path

    inputs = _input_paths(options)
    for path in outputs:
        check_output_path(path)
        if path.exists() and (path.resolve() in inputs or _is_table_of_a_run(path, inputs)):
            raise click.UsageError(f"--out would replace {path}, which is an input.")


def _is_table_of_a_run(path: Path, inputs: set[Path]) -> bool:
    """Return whether `path` is the CSV file that lists the images of a run among the inputs."""
    from interact_ood.store.paths import has_run_suffix

    if path.suffix.lower() != ".csv":
        return False
    for run_path in filter(has_run_suffix, inputs):
        source = interact_ood.open_run(run_path).header.description.source
        if f"{source} ".startswith(f"{path.resolve()} "):  # a split's name may follow
            return True
    return False


def _write_files(report: "Report", outputs: tuple[Path, ...], stem: Path, details: bool) -> list[str]:
    if not outputs:
        figure = draw_default_figure(report, stem, details)
        return [figure] if figure else []
    files = []
    for path in outputs:
        files += report.save(path, details=details)
    return [str(file) for file in files]
