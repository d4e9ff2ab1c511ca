"""Compile small loops with Numba.

Compiled code is cached under a digest of the engine's source and the processor, so an edit compiles anew. The loops
check no bounds unless NUMBA_BOUNDSCHECK=1 is set; one test runs them that way.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from pathlib import Path

import numba
from llvmlite import ir
from llvmlite.binding import get_host_cpu_name
from numba.core import cgutils, event, types
from numba.core.base import BaseContext
from numba.core.codegen import get_host_cpu_features
from numba.core.typing import Signature
from numba.extending import intrinsic, register_jitable

# Compiled code allocates nothing. Without Numba's reference counts it compiles in half the time, and runs faster.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

# What an intrinsic returns: its signature, and a function that writes its instructions.
Intrinsic = tuple[Signature, Callable[[BaseContext, ir.IRBuilder, Signature, Sequence[ir.Value]], ir.Value]]


def _features() -> str:
    if numba.config.CPU_FEATURES is None:
        return get_host_cpu_features()
    return numba.config.CPU_FEATURES


def has_feature(name: str) -> bool:
    """Return whether the processor that Numba compiles for has this extension, such as `avx512f`."""
    return f"+{name}" in _features().split(",")


def call_llvm(builder: ir.IRBuilder, name: str, result_type: ir.Type, arguments: Sequence[ir.Value]) -> ir.Value:
    """Write a call of one of LLVM's own functions."""
    function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, list(arguments))


def cache_key(engine: Path = Path(__file__).parent) -> str:
    """Return a digest of all that compiled code depends on. Numba notices only changes to a function's own file."""
    target = f"{get_host_cpu_name()} {_features()} {bool(numba.config.BOUNDSCHECK)}"
    hasher = hashlib.sha256(target.encode())
    for source in sorted(engine.rglob("*.py")):
        hasher.update(source.read_bytes())
    return hasher.hexdigest()[:12]


_CACHE_KEY = cache_key()


def compiled(function: Callable[..., None]) -> Callable[..., None]:
    """Compile a function that Python calls. It releases the GIL."""
    function.__qualname__ += f"_{_CACHE_KEY}"  # Numba names the files of its cache after this
    try:
        dispatcher = numba.njit(function, nogil=True, cache=True, **_OPTIONS)
    except (RuntimeError, OSError):  # no folder is writable, so every process compiles anew
        return numba.njit(function, nogil=True, **_OPTIONS)

    @wraps(dispatcher, updated=())
    def call(*arguments: object) -> None:
        try:
            dispatcher(*arguments)
        except OSError:  # the cache is full. The code is compiled all the same, and has not run yet
            dispatcher(*arguments)

    return call


class _Announcer(event.Listener):
    """Says once that a function of the engine is being compiled."""

    def __init__(self, say: Callable[[str], object]) -> None:
        self._say = say
        self._has_spoken = False

    def on_start(self, started: event.Event) -> None:
        module = started.data["dispatcher"].py_func.__module__
        if not self._has_spoken and module.startswith(__package__):
            self._has_spoken = True
            self._say("Compiling the engine for this processor. That takes some seconds, once.")

    def on_end(self, ended: event.Event) -> None:
        pass


@contextmanager
def announcing_compilation(say: Callable[[str], object]) -> Iterator[None]:
    with event.install_listener("numba:compile", _Announcer(say)):
        yield


@intrinsic
def count_bits(_: object, value: types.Type) -> Intrinsic:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.ctpop(args[0])

    return numba.int64(numba.int64), generate


@register_jitable(**_OPTIONS)  # only compiled functions call it, and it compiles sooner this way
def _pack_bits(coalition: int, mask: int) -> int:
    row = 0
    present = coalition & mask
    while present:
        lowest = present & -present
        row |= 1 << count_bits(mask & (lowest - 1))
        present ^= lowest
    return row


@intrinsic
def _extract_bits(_: object, coalition: types.Type, mask: types.Type) -> Intrinsic:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return call_llvm(builder, "llvm.x86.bmi.pext.64", args[0].type, args)

    return numba.int64(numba.int64, numba.int64), generate


# The coalition's bits under the mask, packed together. Most x86 processors have an instruction for just that.
row_of = _extract_bits if has_feature("bmi2") else _pack_bits
