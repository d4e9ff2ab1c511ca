"""Compile small loops with Numba."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

import numba
from llvmlite.binding import get_host_cpu_name
from numba.core import event
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, register_jitable

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def cache_key(engine: Path = Path(__file__).parent) -> str:
    """All that compiled code depends on. Numba itself notices only changes to a function's own file."""
    target = f"{get_host_cpu_name()} {get_host_cpu_features()} {bool(numba.config.BOUNDSCHECK)}".encode()
    return hashlib.sha256(b"".join([target, *map(Path.read_bytes, sorted(engine.rglob("*.py")))])).hexdigest()[:12]


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """A function that Python calls. It releases the GIL."""
    function.__qualname__ += f"_{cache_key()}"  # Numba names the files of its cache after this
    try:
        dispatcher = numba.njit(function, nogil=True, cache=True, **_OPTIONS, **options)
    except (RuntimeError, OSError):  # no folder is writable, so every process compiles anew
        return numba.njit(function, nogil=True, **_OPTIONS, **options)

    @wraps(dispatcher, updated=())
    def call(*arguments: Any) -> Any:
        try:
            return dispatcher(*arguments)
        except OSError:  # the cache is full. The code is compiled all the same, and has not run yet
            return dispatcher(*arguments)

    return call


def compiled_without_allocation(function: Callable[..., Any]) -> Any:
    """Does without the atomic reference count on every array that it passes on."""
    return compiled(function, _nrt=False)


def helper(function: Callable[..., Any]) -> Any:
    """A function that only compiled ones call, and whose options it inherits. It compiles sooner."""
    return register_jitable(**_OPTIONS)(function)


@contextmanager
def announcing_compilation(say: Callable[[str], Any]) -> Iterator[None]:
    class Listener(event.Listener):
        said = False

        def on_start(self, started: Any) -> None:
            if not self.said and started.data["dispatcher"].py_func.__module__.startswith(__package__):
                self.said = True
                say("Compiling the engine for this processor. That takes some seconds, once.")

        def on_end(self, ended: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


@intrinsic
def count_bits(_: Any, value: Any) -> Any:
    return numba.int64(numba.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


@helper
def row_of(coalition: int, mask: int) -> int:
    """The coalition's bits under the mask, packed together."""
    row, present = 0, coalition & mask
    while present:
        lowest = present & -present
        row |= 1 << count_bits(mask & (lowest - 1))
        present ^= lowest
    return row
