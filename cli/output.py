"""Results go to stdout; warnings and one-line errors go to stderr."""

import json
import warnings
from typing import Any

import click

from interact_ood.analysis.tables import printable
from interact_ood.errors import InputError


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
