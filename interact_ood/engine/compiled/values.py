"""Numbers, vectors of float32 and arrays in code that is being written. Arithmetic on them writes LLVM instructions.

LLVM lays vectors on whatever registers the processor has. Bounds are checked only under NUMBA_BOUNDSCHECK=1.
"""

from contextvars import ContextVar
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ..jit import call_llvm

LANES = 16  # floats of a vector: a cache line. Rows in scratch memory are padded to a multiple of it
LINE = 4 * LANES  # bytes

WHOLE, _INT, _FLOAT = ir.IntType(64), ir.IntType(32), ir.FloatType()
_VECTOR, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)


class Writer(NamedTuple):
    context: Any
    builder: Any


writer = ContextVar[Writer]("writer")


def _builder() -> Any:
    return writer.get().builder


def _repeated(scalar: Any) -> Any:
    empty = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    return _builder().shuffle_vector(_builder().insert_element(empty, scalar, _INT(0)), empty, _INTS(None))


def as_code(value: Any, kind: Any = None) -> Any:
    """Of a `Value` or a Python number; widened to floats or a vector if that is the `kind`."""
    if not isinstance(value, Value):
        kind = kind or (WHOLE if isinstance(value, int) else _FLOAT)
        return kind([float(value)] * LANES) if kind == _VECTOR else kind(value)
    code = value.code
    if code.type == WHOLE and kind in (_FLOAT, _VECTOR):
        code = _builder().sitofp(code, _FLOAT)
    return _repeated(code) if kind == _VECTOR and code.type != _VECTOR else code


def _alike(*values: Any) -> list[Any]:
    kinds = [as_code(value).type for value in values]
    return [as_code(value, next((kind for kind in (_VECTOR, _FLOAT) if kind in kinds), None)) for value in values]


def _operator(of_wholes: str, of_floats: str = "", *leading: str, turned: bool = False) -> Any:
    def method(first: "Value", second: Any) -> "Value":
        codes = _alike(second, first) if turned else _alike(first, second)
        name = of_wholes if isinstance(codes[0].type, ir.IntType) else of_floats
        return Value(getattr(_builder(), name)(*leading, *codes))

    return method


def _comparison(sign: str) -> Any:
    """It is false of a NaN."""
    return _operator("icmp_signed", "fcmp_ordered", sign)


class Value:
    """A whole number, a truth value, a float32 or a vector. Division of whole numbers rounds towards zero."""

    def __init__(self, code: Any) -> None:
        self.code = code

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__, __rsub__ = _operator("sub", "fsub"), _operator("sub", "fsub", turned=True)
    __truediv__, __rtruediv__ = _operator("", "fdiv"), _operator("", "fdiv", turned=True)
    __floordiv__, __rshift__ = _operator("sdiv"), _operator("ashr")
    __and__, __or__ = _operator("and_", "and_"), _operator("or_", "or_")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = _comparison("=="), _comparison("!=")

    def __invert__(self) -> "Value":
        return Value(_builder().not_(self.code))

    def __bool__(self) -> bool:
        raise TypeError("It has no value until the code runs: use `when`, `either` or `select`.")


def call(name: str, *arguments: Any) -> Value:
    """One of LLVM's functions whose arguments and result are of one kind."""
    codes = _alike(*arguments)
    suffix = {WHOLE: "i64", _FLOAT: "f32", _VECTOR: f"v{LANES}f32"}[codes[0].type]
    return Value(call_llvm(_builder(), f"llvm.{name}.{suffix}", codes[0].type, codes))


def vector(value: Any) -> Value:
    return Value(as_code(value, _VECTOR))


def multiply_add(first: Any, second: Any, addend: Any) -> Value:
    return call("fmuladd", first, second, addend)


def select(condition: Value, then: Any, otherwise: Any) -> Value:
    return Value(_builder().select(condition.code, *_alike(then, otherwise)))


def at_least(value: Value, floor: Any) -> Value:
    """A NaN in `value` stays, as in torch."""
    return select(value < floor, floor, value)


def at_most(value: Value, ceiling: Any) -> Value:
    return select(value > ceiling, ceiling, value)


def total(values: Value) -> Value:
    """Of the lanes."""
    builder, half = _builder(), LANES
    while half := half // 2:
        values += Value(builder.shuffle_vector(values.code, values.code, _INTS([lane ^ half for lane in range(LANES)])))
    return Value(builder.extract_element(values.code, _INT(0)))


def power_of_two(exponents: Value) -> Value:
    """Of the whole numbers in the lowest bits of a vector's floats."""
    builder = _builder()
    biased = builder.add(builder.bitcast(exponents.code, _INTS), _INTS([127] * LANES))
    return Value(builder.bitcast(builder.shl(biased, _INTS([23] * LANES)), _VECTOR))


def fetch(address: Value) -> None:
    """Ask for a cache line ahead of its use. Any address is harmless."""
    pointer = _builder().inttoptr(address.code, ir.IntType(8).as_pointer())
    call_llvm(_builder(), "llvm.prefetch.p0", ir.VoidType(), [pointer, _INT(0), _INT(2), _INT(1)])


def _read(pointer: Any, kind: Any) -> Value:
    return from_numba(_builder().load(pointer, typ=writer.get().context.get_data_type(kind)), kind)


class Record:
    """Its fields are read as attributes."""

    def __init__(self, pointer: Any, kind: Any) -> None:
        self._pointer, self._kind = pointer, kind

    def __getattr__(self, name: str) -> Value:
        field, offset = self._kind.typeof(name), self._kind.offset(name)
        storage = writer.get().context.get_data_type(field)
        return _read(cgutils.get_record_member(_builder(), self._pointer, offset, storage), field)


class Array:
    """It is indexed as if it were flat."""

    def __init__(self, data: Any, shape: list[Value], size: Value, kind: Any) -> None:
        self._data, self.shape, self.size, self._kind = data, shape, size, kind

    @staticmethod
    def of_floats(address: Value, size: Value) -> "Array":
        return Array(_builder().inttoptr(address.code, _FLOAT.as_pointer()), [size], size, types.float32)

    @property
    def address(self) -> Value:
        return Value(_builder().ptrtoint(self._data, WHOLE))

    def _pointer(self, index: Any, count: Any = 1) -> Any:
        context, builder = writer.get()
        for place in (index, index + count - 1) if context.enable_boundscheck else ():
            cgutils.do_boundscheck(context, builder, as_code(place), self.size.code)
        return builder.gep(self._data, [as_code(index)])

    def part(self, start: Any, size: Any) -> "Array":
        return Array(self._pointer(start, size), [], Value(as_code(size)), self._kind)

    def __getitem__(self, index: Any) -> Any:
        pointer = self._pointer(index)
        return Record(pointer, self._kind) if isinstance(self._kind, types.Record) else _read(pointer, self._kind)

    def __setitem__(self, index: Any, value: Any) -> None:
        _builder().store(as_code(value), self._pointer(index))

    def take_next(self) -> Value:
        """The first number, which is then increased: atomically, so that threads share out work."""
        return Value(_builder().atomic_rmw("add", self._data, WHOLE(1), "monotonic"))

    def _lanes(self, index: Any, count: Value | None) -> list[Any]:
        pointer = _builder().bitcast(self._pointer(index, LANES if count is None else count), _VECTOR.as_pointer())
        if count is None:
            return [pointer]
        used = _builder().icmp_signed("<", _INTS(list(range(LANES))), _repeated(_builder().trunc(count.code, _INT)))
        return [pointer, _INT(4), used]

    def load(self, index: Any, count: Value | None = None) -> Value:
        """A vector; or only its first `count` floats, and zeros after them."""
        lanes = self._lanes(index, count)
        if count is None:
            return Value(_builder().load(*lanes, align=4, typ=_VECTOR))
        return Value(call_llvm(_builder(), f"llvm.masked.load.v{LANES}f32.p0", _VECTOR, [*lanes, _VECTOR(None)]))

    def store(self, index: Any, value: Any, count: Value | None = None) -> None:
        arguments = as_code(value, _VECTOR), *self._lanes(index, count)
        if count is None:
            _builder().store(*arguments, align=4)
        else:
            call_llvm(_builder(), f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), arguments)


def from_numba(code: Any, kind: Any) -> Any:
    """A `Value`, an `Array` or a tuple of those, for one of Numba's."""
    context, builder = writer.get()
    if isinstance(kind, types.BaseTuple):
        parts = map(from_numba, cgutils.unpack_tuple(builder, code, len(kind)), kind)
        return kind.instance_class(*parts) if isinstance(kind, types.BaseNamedTuple) else tuple(parts)
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, code)
        shape = [Value(length) for length in cgutils.unpack_tuple(builder, array.shape, kind.ndim)]
        return Array(array.data, shape, Value(array.nitems), kind.dtype)
    wanted = (
        types.int64 if isinstance(kind, types.Integer) else types.float32 if isinstance(kind, types.Float) else kind
    )
    return Value(context.cast(builder, code, kind, wanted))
