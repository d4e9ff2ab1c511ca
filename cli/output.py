"""Results go to stdout; warnings and one-line errors go to stderr."""

import json
import warnings
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from interact_ood.analysis.tables import printable
from interact_ood.errors import InputError

from .options import PATH, json_option


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    click.echo(f"Warning: {printable(str(message))}", err=True)


class PlainErrors(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except click.UsageError as error:
            # Without its context, click leaves out the lines of usage.
            raise click.UsageError(error.format_message()) from error
        except BrokenPipeError:
            raise
        except (InputError, OSError) as error:
            raise click.ClickException(printable(str(error))) from error
        except KeyboardInterrupt:
            click.echo("\nStopped. Finished work is kept, and the same command carries on from it.", err=True)
            ctx.exit(130)


def echo_json(result: dict[str, Any]) -> None:
    click.echo(json.dumps(result, allow_nan=False))


def report_command(answer: Callable[..., tuple[Any, Path]]) -> click.Command:
    """A command from a function that returns a report and its figure's default name, without the suffix."""

    @wraps(answer)
    def callback(outputs: tuple[Path, ...], as_json: bool, **options: Any) -> None:
        from interact_ood.analysis.report import check_output_path

        for path in outputs:
            check_output_path(path)
        report, stem = answer(**options)
        files = [str(file) for path in outputs or [f"{stem}.png"] for file in report.save(path)]
        if as_json:
            echo_json(report.to_dict() | {"files": files})
        else:
            click.echo(f"{report}\n\nWrote {', '.join(files)}")

    text = "A figure (.png, .pdf, .svg) or the tables (.csv, .json); may be repeated.  [default: a .png]"
    command = click.command()(callback)
    click.option("--out", "outputs", type=PATH, metavar="FILE", multiple=True, help=text)(command)
    json_option(command)
    return command
