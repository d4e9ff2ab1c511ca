"""Loops and branches in code that is being written.

A kernel is a Python function that runs once, on `Value`s, and so writes its instructions. The body of
`for index in loop(...)` runs once too, and becomes a loop in the code. Python's own loops and branches choose what is
written, so they unroll and specialise for free. Numba compiles the result in a fraction of the time that it takes to
infer the types of the same function.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..jit import row_of as compiled_row_of
from .values import LANES, Value, Writer, as_code, from_numba, writer


class Variable:
    """What loops and branches change."""

    def __init__(self, value: Any) -> None:
        code = as_code(value)
        self._place, self._kind = cgutils.alloca_once_value(writer.get().builder, code), code.type

    def get(self) -> Value:
        return Value(writer.get().builder.load(self._place))

    def set(self, value: Any) -> None:
        writer.get().builder.store(as_code(value, self._kind), self._place)


@contextmanager
def as_long_as(condition: Callable[[], Value]) -> Iterator[None]:
    builder = writer.get().builder
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(condition().code, body, after)
    builder.position_at_end(body)
    yield
    builder.branch(test)
    builder.position_at_end(after)


def loop(start: Any, end: Any, step: Any = 1) -> Iterator[Value]:
    index = Variable(start)
    with as_long_as(lambda: index.get() < end):
        yield index.get()
        index.set(index.get() + step)


def when(condition: Value) -> Any:
    return writer.get().builder.if_then(condition.code)


def either(condition: Value) -> Iterator[bool]:
    """The body is written twice: for when the condition holds, and for when it does not."""
    with writer.get().builder.if_else(condition.code) as branches:
        for holds, branch in zip((True, False), branches, strict=True):
            with branch:
                yield holds


def vectors_of(channels: Value, start: Any = 0) -> Iterator[tuple[Value, Value | None]]:
    """Where each vector of a row starts; and for a last one that is not full, its number of floats."""
    whole = channels & -LANES
    for first in loop(start, whole, LANES):
        yield first, None
    with when(whole < channels):
        yield whole, channels - whole


def row_of(coalition: Value, mask: Value) -> Value:
    (context, builder), signature = writer.get(), types.int64(types.int64, types.int64)
    return Value(context.compile_internal(builder, _row_of, signature, [coalition.code, mask.code]))


def _row_of(coalition: int, mask: int) -> int:
    return compiled_row_of(coalition, mask)


def written(kernel: Callable[..., None]) -> Any:
    """For a compiled function to call, with the kernel's arguments as one tuple."""

    @intrinsic
    def call(_: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, codes: Any) -> None:
            builder.function.attributes.add("optsize")  # LLVM's own unrolling would cost seconds and gain nothing
            writer.set(Writer(context, builder))
            kernel(*from_numba(codes[0], arguments))

        return types.void(arguments), generate

    return call
