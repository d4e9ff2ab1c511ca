"""Loops and branches in code that is being written.

A kernel is a Python function that runs once, on `Value`s, and so writes its instructions. The body of
`for index in loop(...)` runs once too, and becomes a loop in the code. Python's own loops and branches choose what is
written, so they unroll and specialise for free. Numba compiles the result in a fraction of the time that it takes to
infer the types of the same function.

Each read of a `Variable`, an `Array` or a `Record` writes a load at that place. So a value that is given a name before
a loop is loaded once, and moving a statement changes the code.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from ... import jit
from .values import LANES, Operand, Value, Writer, as_code, current_builder, from_numba, writer


class Variable:
    """A value that loops and branches can change."""

    def __init__(self, value: Operand) -> None:
        code = as_code(value)
        self._place = cgutils.alloca_once_value(current_builder(), code)
        self._type = code.type

    def get(self) -> Value:
        return Value(current_builder().load(self._place))

    def set(self, value: Operand) -> None:
        current_builder().store(as_code(value, self._type), self._place)


@contextmanager
def as_long_as(condition: Callable[[], Value]) -> Iterator[None]:
    """Write the body as a `while` loop."""
    builder = current_builder()
    test = builder.append_basic_block()
    body = builder.append_basic_block()
    after = builder.append_basic_block()
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(condition().code, body, after)
    builder.position_at_end(body)
    yield
    builder.branch(test)
    builder.position_at_end(after)


def loop(start: Value | int, end: Value | int, step: Value | int = 1) -> Iterator[Value]:
    """Write the body as a loop over a range."""
    index = Variable(start)
    with as_long_as(lambda: index.get() < end):
        yield index.get()
        index.set(index.get() + step)


def when(condition: Value) -> AbstractContextManager[object]:
    """Write the body as an `if`."""
    return current_builder().if_then(condition.code)


def either(condition: Value) -> Iterator[bool]:
    """Write the body twice: for when the condition holds, and for when it does not."""
    with current_builder().if_else(condition.code) as (then, otherwise):
        with then:
            yield True
        with otherwise:
            yield False


def vectors_of(channels: Value, start: Value | int = 0) -> Iterator[tuple[Value, Value | None]]:
    """Loop over where each vector of a row starts. A last one that is not full comes with its number of floats."""
    whole = channels & -LANES
    for first in loop(start, whole, LANES):
        yield first, None
    with when(whole < channels):
        yield whole, channels - whole


def _row_of(coalition: int, mask: int) -> int:
    return jit.row_of(coalition, mask)


def row_of(coalition: Value, mask: Value) -> Value:
    """Return the coalition's bits under the mask, packed together."""
    context, builder = writer.get()
    signature = types.int64(types.int64, types.int64)
    return Value(context.compile_internal(builder, _row_of, signature, [coalition.code, mask.code]))


def as_intrinsic(kernel: Callable[..., None]) -> Callable[[tuple[object, ...]], None]:
    """Return the kernel as a function that compiled code can call, with the kernel's arguments as one tuple."""

    @intrinsic
    def call(_: object, arguments: types.Type) -> jit.Intrinsic:
        def generate(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, codes: Sequence[ir.Value]
        ) -> None:
            builder.function.attributes.add("optsize")  # LLVM's own unrolling would cost seconds and gain nothing
            writer.set(Writer(context, builder))
            kernel(*from_numba(codes[0], arguments))

        return types.void(arguments), generate

    return call
