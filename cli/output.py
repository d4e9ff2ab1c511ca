"""Results go to stdout; warnings and one-line errors go to stderr."""

import _thread
import hashlib
import json
import shlex
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from itertools import pairwise
from pathlib import Path
from typing import Any

import click

import interact_ood
from interact_ood.support.errors import InputError, brief, is_out_of_memory, spelled
from interact_ood.support.text import printable

from .help import GroupedHelp
from .options import PATH, json_option, verbose_option

# The library's settings whose flags have other names, and those that train mentions but has no flag for.
_FLAGS = {"count": "--players", "shared": "--shared-players", "training_images": "--train-dataset"}
_ONE_AT_A_TIME = ("--checkpoint", "--model", "--dataset", "--method", "--outliers", "--labeled", "--unlabeled")
_NOT_CONSTANTS = ("classes", "split", "untrained")


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    click.echo(f"Warning: {printable(str(message))}", err=True)


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Ctrl-C inside a compiled library can come out as any error, or as none, so the signal itself is noted."""
    interrupted = False

    def note(*_: Any) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    def raise_again(lost: Any) -> None:
        if isinstance(lost.exc_value, KeyboardInterrupt):  # in a finaliser, where Python can only print it
            threading.Timer(0.01, _thread.interrupt_main).start()
        else:
            hook(lost)

    ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    hook, sys.unraisablehook = sys.unraisablehook, raise_again
    try:
        if ours:
            signal.signal(signal.SIGINT, note)
        yield
    except BaseException as error:
        if not (interrupted or isinstance(error, KeyboardInterrupt)):
            raise
        click.echo("\nStopped. Finished work is kept, and the same command carries on from it.", err=True)
        sys.exit(130)
    finally:
        sys.unraisablehook = hook
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _as_flag(name: str, value: Any) -> str:
    command, flag = click.get_current_context().command, _FLAGS.get(name, f"--{name.replace('_', '-')}")
    flags = {flag for parameter in command.params for flag in parameter.opts}
    if isinstance(value, dict):
        settings = (f"{key}={str(one).lower() if isinstance(one, bool) else one}" for key, one in value.items())
        return " ".join(f"{flag} {shlex.quote(setting)}" for setting in settings)
    text = ",".join(f"{number:g}" for number in value) if isinstance(value, list) else value
    if flag not in flags and "--set" in flags and name not in _NOT_CONSTANTS:
        return f"--set {name}={'...' if value is None else text}"
    return flag if value is None or value is True else f"{flag} {shlex.quote(str(text))}"


class PlainErrors(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _stopping_cleanly(), warnings.catch_warnings(), spelled(_as_flag):
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except click.UsageError as error:
            # Without its context, click leaves out the lines of usage.
            raise click.UsageError(error.format_message()) from error
        except BrokenPipeError:
            raise
        except (InputError, OSError) as error:
            raise click.ClickException(printable(str(error))) from error
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            advice = "Finished work is kept. Use fewer players or a smaller batch or input, or allow more memory."
            raise click.ClickException(f"Out of memory ({brief(error)}). {advice}") from error


class Command(GroupedHelp):
    """Lets an option that may be repeated take several values at once, as in `--ood svhn textures`.

    Of any other option, click would keep the last value without a word.
    """

    def _check_repeats(self, args: list[str]) -> None:
        single = [one for one in self.params if isinstance(one, click.Option) and not (one.multiple or one.is_flag)]
        words = [part for word in args for part in (word.split("=", 1) if word.startswith("--") else [word])]
        for option in single:
            flag, values = option.opts[0], [value for word, value in pairwise(words) if word in option.opts]
            if len(set(values)) > 1 and flag in _ONE_AT_A_TIME:
                raise click.UsageError(
                    f"{flag} is given as {' and '.join(values)}, but takes one: run the command for each."
                )
            if len(set(values)) > 1:
                _show_warning(f"{flag} is given {len(values)} times, and only the last counts: {values[-1]}.")

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        self._check_repeats(args)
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


def echo_report(report: Any, verbose: bool, *lines: str) -> None:
    """`lines` say where the files are."""
    more = ["More     with --verbose"] * (not verbose and report._has_details())
    ending = "\n".join([*map(printable, lines), *more])
    click.echo("\n\n".join(filter(None, [report.details() if verbose else str(report), ending])))


def drawn_if_possible(result: Any, stem: Path, details: bool = False) -> str | None:
    """The figure that nobody asked for by name. A folder that cannot take it must not cost the result."""
    from interact_ood.reports.figure_files import default_figure, save
    from interact_ood.reports.panels import figure_of

    try:
        save(figure_of(result, True) if details else interact_ood.plot(result), figure := default_figure(stem))
    except OSError as error:
        warnings.warn(f"There is no figure. {error}", stacklevel=1)
        return None
    return str(figure)


def figure_stem(report: Any) -> Path:
    """A name that changes with the result, so that no earlier figure is overwritten by another."""
    return Path("runs", f"{report.kind}-{hashlib.sha256(report.details().encode()).hexdigest()[:8]}")


def _is_table_of_a_run(path: Path, inputs: set[Path]) -> bool:
    from interact_ood.store.format import has_run_suffix

    runs = [run for run in inputs if path.suffix.lower() == ".csv" and has_run_suffix(run)]
    sources = (interact_ood.open_run(run).header.about["source"] for run in runs)
    return any(f"{source} ".startswith(f"{path.resolve()} ") for source in sources)  # a split's name may follow


def report_command(answer: Callable[..., tuple[Any, Path]]) -> click.Command:
    """A command from a function that returns a report and its figure's default name, without the suffix."""

    @wraps(answer)
    def callback(outputs: tuple[Path, ...], as_json: bool, verbose: bool, **options: Any) -> None:
        from interact_ood.reports.report import check_output_path

        given = [one for value in options.values() for one in (value if isinstance(value, tuple) else [value])]
        inputs = {Path(one).resolve() for one in given if isinstance(one, str | Path)}
        for path in outputs:
            check_output_path(path)
            if path.exists() and (path.resolve() in inputs or _is_table_of_a_run(path, inputs)):
                raise click.UsageError(f"--out would replace {path}, which is an input.")
        report, stem = answer(**options)
        files = [str(file) for path in outputs for file in report.save(path, details=verbose)]
        if not outputs and (figure := drawn_if_possible(report, stem, verbose)):
            files = [figure]
        if as_json:
            echo_json(report.to_dict() | {"files": files})
        else:
            echo_report(report, verbose, *[f"Wrote    {', '.join(files)}"] * bool(files))

    text = (
        "A figure (.png, .pdf, .svg), tables (.csv, .json, .tex) or a page (.html); may be repeated.  [default: a .png]"
    )
    command = click.command(cls=Command)(callback)
    click.option("--out", "outputs", type=PATH, metavar="FILE", multiple=True, help=text)(command)
    json_option(command)
    verbose_option(command)
    return command
