"""Numbers, vectors of float32 and arrays in code that is being written. Arithmetic on them writes LLVM instructions.

LLVM lays vectors on whatever registers the processor has. Bounds are checked only under NUMBA_BOUNDSCHECK=1.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext

from ...jit import call_llvm

LANES = 16  # floats of a vector: a cache line. Rows in scratch memory are padded to a multiple of it
FLOAT_BYTES = 4
LINE_BYTES = FLOAT_BYTES * LANES

_WHOLE = ir.IntType(64)
_INT = ir.IntType(32)
_FLOAT = ir.FloatType()
_VECTOR = ir.VectorType(_FLOAT, LANES)
_INTS = ir.VectorType(_INT, LANES)

Operand: TypeAlias = "Value | float"
# The fields of the named tuples that Python passes to a kernel have one type on each side.
ArrayField: TypeAlias = Any  # a NumPy array in Python, and an `Array` in the kernel
NumberField: TypeAlias = Any  # a number in Python, and a `Value` in the kernel


class Writer(NamedTuple):
    """Where instructions are being written."""

    context: BaseContext
    builder: ir.IRBuilder


writer = ContextVar[Writer]("writer")


def current_builder() -> ir.IRBuilder:
    return writer.get().builder


def _in_every_lane(scalar: ir.Value, n_lanes: int = LANES) -> ir.Value:
    builder = current_builder()
    empty = ir.VectorType(scalar.type, n_lanes)(ir.Undefined)
    in_first_lane = builder.insert_element(empty, scalar, _INT(0))
    return builder.shuffle_vector(in_first_lane, empty, ir.VectorType(_INT, n_lanes)(None))


def _constant(number: float, wanted: ir.Type | None) -> ir.Value:
    if wanted is None:
        wanted = _WHOLE if isinstance(number, int) else _FLOAT
    if wanted == _VECTOR:
        return _VECTOR([float(number)] * LANES)
    return wanted(number)


def as_code(value: Operand, wanted: ir.Type | None = None) -> ir.Value:
    """Return LLVM's form of a `Value` or a Python number, widened to a float or a vector if that is `wanted`."""
    if not isinstance(value, Value):
        return _constant(value, wanted)
    code = value.code
    if code.type == _WHOLE and wanted in (_FLOAT, _VECTOR):
        code = current_builder().sitofp(code, _FLOAT)
    if wanted == _VECTOR and code.type != _VECTOR:
        code = _in_every_lane(code)
    return code


def _of_one_type(*values: Operand) -> list[ir.Value]:
    """Return the code of the values, all widened to the widest of their types."""
    own_types = [as_code(value).type for value in values]
    widest = next((candidate for candidate in (_VECTOR, _FLOAT) if candidate in own_types), None)
    return [as_code(value, widest) for value in values]


def _operator(
    of_wholes: str, of_floats: str = "", *leading: str, reflected: bool = False
) -> Callable[["Value", Operand], "Value"]:
    """Return a method that writes one of two instructions, by the names of the builder's methods."""

    def method(self: "Value", other: Operand) -> "Value":
        operands = _of_one_type(other, self) if reflected else _of_one_type(self, other)
        name = of_wholes if isinstance(operands[0].type, ir.IntType) else of_floats
        write = getattr(current_builder(), name)
        return Value(write(*leading, *operands))

    return method


def _comparison(sign: str) -> Callable[["Value", Operand], "Value"]:
    """Return a method that writes a comparison, which is false of a NaN."""
    return _operator("icmp_signed", "fcmp_ordered", sign)


class Value:
    """A whole number, a truth value, a float32 or a vector. Division of whole numbers rounds towards zero."""

    def __init__(self, code: ir.Value) -> None:
        self.code = code

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__ = _operator("sub", "fsub")
    __rsub__ = _operator("sub", "fsub", reflected=True)
    __truediv__ = _operator("", "fdiv")
    __rtruediv__ = _operator("", "fdiv", reflected=True)
    __floordiv__ = _operator("sdiv")
    __rlshift__ = _operator("shl", reflected=True)
    __rshift__ = _operator("ashr")
    __and__ = _operator("and_", "and_")
    __or__ = _operator("or_", "or_")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    __eq__ = _comparison("==")  # type: ignore[assignment]
    __ne__ = _comparison("!=")  # type: ignore[assignment]

    def __invert__(self) -> "Value":
        return Value(current_builder().not_(self.code))

    def __bool__(self) -> bool:
        raise TypeError("It has no value until the code runs: use `when`, `either` or `select`.")


def call(name: str, *arguments: Operand) -> Value:
    """Call one of LLVM's functions whose arguments and result are of one type."""
    codes = _of_one_type(*arguments)
    result_type = codes[0].type
    suffix = {_WHOLE: "i64", _FLOAT: "f32", _VECTOR: f"v{LANES}f32"}[result_type]
    return Value(call_llvm(current_builder(), f"llvm.{name}.{suffix}", result_type, codes))


def vector(value: Operand) -> Value:
    return Value(as_code(value, _VECTOR))


def multiply_add(first: Operand, second: Operand, addend: Operand) -> Value:
    return call("fmuladd", first, second, addend)


def select(condition: Value, then: Operand, otherwise: Operand) -> Value:
    return Value(current_builder().select(condition.code, *_of_one_type(then, otherwise)))


def at_least(value: Value, floor: Operand) -> Value:
    """Return the larger of the two. A NaN in `value` stays, as in torch."""
    return select(value < floor, floor, value)


def at_most(value: Value, ceiling: Operand) -> Value:
    """Return the smaller of the two. A NaN in `value` stays, as in torch."""
    return select(value > ceiling, ceiling, value)


def sum_of_lanes(values: Value) -> Value:
    builder = current_builder()
    distance = LANES // 2
    while distance:
        partners = _INTS([lane ^ distance for lane in range(LANES)])
        values += Value(builder.shuffle_vector(values.code, values.code, partners))
        distance //= 2
    return Value(builder.extract_element(values.code, _INT(0)))


def live_lanes(vectors: Sequence[Value]) -> Value:
    """Return a bit for each lane in which some vector is not zero. A NaN is not zero."""
    builder = current_builder()
    merged = reduce(builder.or_, [builder.bitcast(values.code, _INTS) for values in vectors])
    is_live = builder.fcmp_unordered("!=", builder.bitcast(merged, _VECTOR), as_code(0, _VECTOR))
    return Value(builder.zext(builder.bitcast(is_live, ir.IntType(LANES)), _WHOLE))


def power_of_two(exponents: Value) -> Value:
    """Return 2^n for the whole numbers n in the lowest bits of a vector's floats."""
    builder = current_builder()
    biased = builder.add(builder.bitcast(exponents.code, _INTS), _INTS([127] * LANES))
    bits = builder.shl(biased, _INTS([23] * LANES))
    return Value(builder.bitcast(bits, _VECTOR))


def prefetch(address: Value) -> None:
    """Ask for a cache line ahead of its use. Any address is harmless."""
    builder = current_builder()
    pointer = builder.inttoptr(address.code, ir.IntType(8).as_pointer())
    for_reading = _INT(0)
    locality = _INT(2)
    data_cache = _INT(1)
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, for_reading, locality, data_cache])


def _read(pointer: ir.Value, numba_type: types.Type) -> Value:
    context, builder = writer.get()
    return from_numba(builder.load(pointer, typ=context.get_data_type(numba_type)), numba_type)


class Record:
    """An entry of an array of records. Reading a field as an attribute writes a load."""

    def __init__(self, pointer: ir.Value, numba_type: types.Record) -> None:
        self._pointer = pointer
        self._type = numba_type

    def __getattr__(self, name: str) -> Value:
        context, builder = writer.get()
        field_type = self._type.typeof(name)
        offset = self._type.offset(name)
        pointer = cgutils.get_record_member(builder, self._pointer, offset, context.get_data_type(field_type))
        return _read(pointer, field_type)


class Array:
    """An array of numbers or records, which is indexed as if it were flat."""

    def __init__(self, data: ir.Value, shape: list[Value], size: Value, entry_type: types.Type) -> None:
        self._data = data
        self.shape = shape
        self.size = size
        self._entry_type = entry_type

    @staticmethod
    def of_floats(address: Value, size: Value) -> "Array":
        data = current_builder().inttoptr(address.code, _FLOAT.as_pointer())
        return Array(data, [size], size, types.float32)

    @property
    def address(self) -> Value:
        return Value(current_builder().ptrtoint(self._data, _WHOLE))

    def part(self, start: Value, size: Value | int) -> "Array":
        return Array(self._pointer(start, size), [], Value(as_code(size)), self._entry_type)

    def __getitem__(self, index: Value | int) -> Any:
        """Return a `Value`, or a `Record` if the array holds those."""
        pointer = self._pointer(index)
        if isinstance(self._entry_type, types.Record):
            return Record(pointer, self._entry_type)
        return _read(pointer, self._entry_type)

    def __setitem__(self, index: Value | int, value: Operand) -> None:
        current_builder().store(as_code(value), self._pointer(index))

    def take_next(self) -> Value:
        """Return the first number and increase it: atomically, so that threads share out work."""
        return Value(current_builder().atomic_rmw("add", self._data, _WHOLE(1), "monotonic"))

    def load(self, index: Value, count: Value | None = None) -> Value:
        """Return a vector; or only its first `count` floats, and zeros after them."""
        builder = current_builder()
        pointer = self._vector_pointer(index, count)
        if count is None:
            return Value(builder.load(pointer, align=FLOAT_BYTES, typ=_VECTOR))
        arguments = [pointer, _INT(FLOAT_BYTES), _first_lanes(count), _VECTOR(None)]
        return Value(call_llvm(builder, f"llvm.masked.load.v{LANES}f32.p0", _VECTOR, arguments))

    def store(self, index: Value, value: Operand, count: Value | None = None) -> None:
        """Write a vector, or only its first `count` floats."""
        builder = current_builder()
        code = as_code(value, _VECTOR)
        pointer = self._vector_pointer(index, count)
        if count is None:
            builder.store(code, pointer, align=FLOAT_BYTES)
        else:
            arguments = [code, pointer, _INT(FLOAT_BYTES), _first_lanes(count)]
            call_llvm(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), arguments)

    def copy_wholes(self, index: Value, source: "Array", start: Value, count: int, plus: Value) -> None:
        """Copy so many int32 from `start` in the source, and add a number to each."""
        builder = current_builder()
        wholes = ir.VectorType(_INT, count)
        pointer = builder.bitcast(source._pointer(start, count), wholes.as_pointer())
        addends = _in_every_lane(builder.trunc(plus.code, _INT), count)
        sums = builder.add(builder.load(pointer, align=4, typ=wholes), addends)
        builder.store(sums, builder.bitcast(self._pointer(index, count), wholes.as_pointer()), align=4)

    def _pointer(self, index: Value | int, count: Value | int = 1) -> ir.Value:
        context, builder = writer.get()
        if context.enable_boundscheck:
            for place in (index, index + count - 1):
                cgutils.do_boundscheck(context, builder, as_code(place), self.size.code)
        return builder.gep(self._data, [as_code(index)])

    def _vector_pointer(self, index: Value, count: Value | None) -> ir.Value:
        pointer = self._pointer(index, LANES if count is None else count)
        return current_builder().bitcast(pointer, _VECTOR.as_pointer())


def _first_lanes(count: Value) -> ir.Value:
    """Return a vector of truth values, of which the first `count` are true."""
    builder = current_builder()
    counts = _in_every_lane(builder.trunc(count.code, _INT))
    return builder.icmp_signed("<", _INTS(list(range(LANES))), counts)


def from_numba(code: ir.Value, numba_type: types.Type) -> Any:
    """Return one of Numba's values as a `Value`, an `Array` or a tuple of those."""
    context, builder = writer.get()
    if isinstance(numba_type, types.BaseTuple):
        parts = map(from_numba, cgutils.unpack_tuple(builder, code, len(numba_type)), numba_type)
        if isinstance(numba_type, types.BaseNamedTuple):
            return numba_type.instance_class(*parts)
        return tuple(parts)
    if isinstance(numba_type, types.Array):
        array = context.make_array(numba_type)(context, builder, code)
        shape = [Value(length) for length in cgutils.unpack_tuple(builder, array.shape, numba_type.ndim)]
        return Array(array.data, shape, Value(array.nitems), numba_type.dtype)
    if isinstance(numba_type, types.Integer):
        return Value(context.cast(builder, code, numba_type, types.int64))
    if isinstance(numba_type, types.Float):
        return Value(context.cast(builder, code, numba_type, types.float32))
    return Value(code)
