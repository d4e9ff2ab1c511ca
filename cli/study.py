"""The command that runs a study."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

import interact_ood
from interact_ood.support.shards import gathered_at_first

from .command import Command
from .inputs import take_share
from .options import data_root_options, device_option, json_option, memory_option, shard_option, verbose_option
from .output import echo_json, echo_report
from .value_types import PATH


@click.command(cls=Command)
@click.argument("file", metavar="FILE.toml", type=PATH)
@click.option("--out", type=PATH, metavar="DIR", help="For models, runs and the report.  [default: runs/FILE]")
@click.option("--dry-run", is_flag=True, help="Check the file and its data, print the plan, and stop.")
@click.option("--report-only", is_flag=True, help="Write the report from the results so far.")
@shard_option
@data_root_options
@device_option
@memory_option
@click.option("--allow-code", is_flag=True, help="Let the file name models and methods as module:name.")
@json_option
@verbose_option
def study(file: Path, out: Path | None, as_json: bool, verbose: bool, **options: Any) -> None:
    """Train, evaluate and explain the models of a study file, and judge the papers' claims.

    What is recorded is not done again, so the same command carries on after an interruption.

    Example:
        interact-ood study mine.toml --dry-run
    """
    under_torchrun = take_share(options)
    progress = os.environ.get("LOCAL_RANK", "0") == "0"
    with redirect_stdout(sys.stderr):
        report = interact_ood.study(file, out, progress=progress, **options)
        if under_torchrun and not options["dry_run"]:
            # The first process waits for the others, and reports on the work of all.
            with gathered_at_first(None) as everyone:
                if everyone is None:
                    return
                report = interact_ood.study(file, out, report_only=True)
    if as_json:
        echo_json(report.to_dict())
    elif options["dry_run"]:
        echo_report(report, verbose)
    else:
        echo_report(report, verbose, f"Report   {report.facts['report']}")
    failures = report.facts.get("failures")
    if failures:
        raise click.ClickException(f"{len(failures)} of the models failed. The same command tries them again.")
