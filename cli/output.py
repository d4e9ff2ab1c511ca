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
from interact_ood.figures import default_figure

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


class Command(click.Command):
    """Lets an option that may be repeated take several values at once, as in `--ood svhn textures`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if any(isinstance(parameter, click.Argument) for parameter in self.params):
            return super().parse_args(ctx, args)
        repeatable = {flag for parameter in self.params if parameter.multiple for flag in parameter.opts}
        spelt_out, flag = list[str](), None
        for argument in args:
            if argument.startswith("-"):
                flag = argument if argument in repeatable else None
            elif flag is not None and spelt_out[-1] != flag:
                spelt_out.append(flag)
            spelt_out.append(argument)
        return super().parse_args(ctx, spelt_out)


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
        files = [str(file) for path in outputs or [default_figure(stem)] for file in report.save(path)]
        if as_json:
            echo_json(report.to_dict() | {"files": files})
        else:
            click.echo(f"{report}\n\nWrote {', '.join(files)}")

    text = "A figure (.png, .pdf, .svg) or the tables (.csv, .json, .tex); may be repeated.  [default: a .png]"
    command = click.command(cls=Command)(callback)
    click.option("--out", "outputs", type=PATH, metavar="FILE", multiple=True, help=text)(command)
    json_option(command)
    return command
