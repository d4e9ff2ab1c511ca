"""Print results to stdout, and warnings to stderr."""

import json
from typing import TYPE_CHECKING, Any

import click

from interact_ood.support.text import printable

if TYPE_CHECKING:
    from interact_ood.reports.report import Report


def echo_warning(message: str) -> None:
    click.echo(f"Warning: {printable(message)}", err=True)


def echo_json(result: dict[str, Any]) -> None:
    click.echo(json.dumps(result, allow_nan=False))


def echo_report(report: "Report", verbose: bool, *lines: str) -> None:
    """Print a report, and below it `lines`, which say where the files are."""
    from interact_ood.reports.report import has_details

    ending = [printable(line) for line in lines]
    if not verbose and has_details(report):
        ending.append("More     with --verbose")
    blocks = [report.details() if verbose else str(report), "\n".join(ending)]
    click.echo("\n\n".join(block for block in blocks if block))
