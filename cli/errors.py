"""Show the library's warnings and errors as single lines on stderr."""

import warnings
from typing import Any

import click

from interact_ood.support.errors import InputError, using_spelling
from interact_ood.support.text import printable

from .help import CommandsByJob
from .interrupts import stopping_cleanly
from .output import echo_warning
from .spelling import as_flag


class PlainErrors(CommandsByJob):
    """A group whose commands end in one line, without a traceback, at any fault that the user can mend."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with stopping_cleanly(), warnings.catch_warnings(), using_spelling(as_flag):
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except click.UsageError as error:
            # Without its context, click leaves out the lines of usage.
            raise click.UsageError(error.format_message()) from error
        except BrokenPipeError:  # click ends quietly at this one
            raise
        except (InputError, OSError) as error:
            raise click.ClickException(printable(str(error))) from error


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    echo_warning(str(message))
