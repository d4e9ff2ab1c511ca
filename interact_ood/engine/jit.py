"""Compile small loops with Numba."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from llvmlite.binding import get_host_cpu_name
from numba.core import cgutils, event
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, register_jitable

# Compiled code allocates nothing. Without Numba's reference counts it compiles in half the time, and runs faster.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def _features() -> str:
    return get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES


def has_feature(name: str) -> bool:
    """Of the processor that Numba compiles for."""
    return f"+{name}" in _features().split(",")


def call_llvm(builder: Any, name: str, result: Any, args: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), list(args))


def cache_key(engine: Path = Path(__file__).parent) -> str:
    """All that compiled code depends on. Numba itself notices only changes to a function's own file."""
    target = f"{get_host_cpu_name()} {_features()} {bool(numba.config.BOUNDSCHECK)}".encode()
    return hashlib.sha256(b"".join([target, *map(Path.read_bytes, sorted(engine.rglob("*.py")))])).hexdigest()[:12]


def compiled(function: Callable[..., Any]) -> Any:
    """A function that Python calls. It releases the GIL."""
    function.__qualname__ += f"_{cache_key()}"  # Numba names the files of its cache after this
    try:
        dispatcher = numba.njit(function, nogil=True, cache=True, **_OPTIONS)
    except (RuntimeError, OSError):  # no folder is writable, so every process compiles anew
        return numba.njit(function, nogil=True, **_OPTIONS)

    @wraps(dispatcher, updated=())
    def call(*arguments: Any) -> Any:
        try:
            return dispatcher(*arguments)
        except OSError:  # the cache is full. The code is compiled all the same, and has not run yet
            return dispatcher(*arguments)

    return call


def helper(function: Callable[..., Any]) -> Any:
    """A function that only compiled ones call. It compiles sooner."""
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
def _packed(coalition: int, mask: int) -> int:
    row, present = 0, coalition & mask
    while present:
        lowest = present & -present
        row |= 1 << count_bits(mask & (lowest - 1))
        present ^= lowest
    return row


@intrinsic
def _extract_bits(_: Any, coalition: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call_llvm(builder, "llvm.x86.bmi.pext.64", args[0].type, args)

    return numba.int64(numba.int64, numba.int64), generate


# The coalition's bits under the mask, packed together. Most x86 processors have an instruction for just that.
row_of = _extract_bits if has_feature("bmi2") else _packed
