"""Stop cleanly at Ctrl-C."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import click

_EXIT_CODE = 130  # what shells report for SIGINT


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """End the program with a short message if the block is interrupted."""
    signals: list[int] = []
    try:
        with _repeating_lost_interrupts(), _noting_interrupts(signals):
            yield
    except BaseException as error:
        if not signals and not isinstance(error, KeyboardInterrupt):
            raise
        click.echo("\nStopped. Finished work is kept, and the same command carries on from it.", err=True)
        sys.exit(_EXIT_CODE)


@contextmanager
def _noting_interrupts(signals: list[int]) -> Iterator[None]:
    """Add each SIGINT to `signals`. Inside a compiled library, it can come out as any error, or as none."""

    def note(number: int, frame: object) -> None:
        signals.append(number)
        raise KeyboardInterrupt

    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield  # the signal is not ours to handle
        return
    try:
        signal.signal(signal.SIGINT, note)
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def _repeating_lost_interrupts() -> Iterator[None]:
    """Raise an interrupt again that came in a finaliser, where Python can only print it."""
    usual_hook = sys.unraisablehook

    def repeat(lost: "sys.UnraisableHookArgs") -> None:
        if isinstance(lost.exc_value, KeyboardInterrupt):
            threading.Timer(0.01, _thread.interrupt_main).start()
        else:
            usual_hook(lost)

    sys.unraisablehook = repeat
    try:
        yield
    finally:
        sys.unraisablehook = usual_hook
