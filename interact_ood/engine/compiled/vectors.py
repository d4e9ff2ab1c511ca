"""Vectors of float32 for compiled code. LLVM lays them on whatever registers the processor has.

Memory is addressed in floats from the start of an array. Bounds are checked only under NUMBA_BOUNDSCHECK=1.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from ..jit import call_llvm, has_feature

LANES = 16  # a cache line; rows in scratch memory are padded to a multiple of it

WIDE = has_feature("avx512f")  # 32 registers that each hold a whole vector

FLOATS, _INT = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Vector({lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.FloatType(), kind.lanes))


def address_of(context: Any, builder: Any, kind: Any, array: Any, index: Any, count: Any) -> Any:
    """Of `count` elements of an array, from element `index` on."""
    array = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        end = builder.add(index, index.type(count) if isinstance(count, int) else count)
        for place in (index, builder.sub(end, index.type(1))):
            cgutils.do_boundscheck(context, builder, place, array.nitems)
    return builder.gep(array.data, [index])


def _address(context: Any, builder: Any, signature: Any, args: Any, count: Any) -> Any:
    return address_of(context, builder, signature.args[0], *args[:2], count)


def repeated(builder: Any, value: Any, lanes: int = LANES) -> Any:
    empty = ir.VectorType(value.type, lanes)(ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, value, _INT(0)), empty, ir.VectorType(_INT, lanes)(None))


def fetch(builder: Any, address: Any) -> None:
    """Ask for a cache line ahead of its use, by a pointer or a number. Any address is harmless."""
    cast = builder.inttoptr if isinstance(address.type, ir.IntType) else builder.bitcast
    byte = cast(address, ir.IntType(8).as_pointer())
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [byte, _INT(0), _INT(2), _INT(1)])


def _loader(lanes: int) -> Any:
    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            vector = context.get_value_type(signature.return_type)
            address = builder.bitcast(_address(context, builder, signature, args, lanes), vector.as_pointer())
            return builder.load(address, align=4, typ=vector)

        return Vector(lanes)(array, types.intp), generate

    return load


def _repeater(lanes: int) -> Any:
    @intrinsic
    def repeat(_: Any, value: Any) -> Any:
        return Vector(lanes)(types.float32), lambda context, builder, signature, args: repeated(builder, args[0], lanes)

    return repeat


load, load_2, load_4 = (_loader(count * LANES) for count in (1, 2, 4))
repeat, repeat_2, repeat_4 = (_repeater(count * LANES) for count in (1, 2, 4))


@intrinsic
def element(_: Any, array: Any, index: Any) -> Any:
    """`array.flat[index]`, without Numba's test for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.unpack_value(builder, array.dtype, _address(context, builder, signature, args, 1))

    return array.dtype(array, types.intp), generate


@intrinsic
def put(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, 1))

    return types.void(array, types.intp, array.dtype), generate


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, vector.lanes)
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=4)

    return types.void(array, types.intp, vector), generate


def _first_lanes(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any, Any]:
    """The address of up to a vector of the next `args[2]` floats, their lanes, and whether to do without those."""
    whole = builder.icmp_signed(">=", args[2], args[2].type(LANES))
    count = builder.select(whole, args[2].type(LANES), args[2])
    numbers = ir.VectorType(_INT, LANES)(list(range(LANES)))
    lanes = builder.icmp_signed("<", numbers, repeated(builder, builder.trunc(count, _INT)))
    address = builder.bitcast(_address(context, builder, signature, args, count), FLOATS.as_pointer())
    return address, lanes, whole


@intrinsic
def load_up_to(_: Any, array: Any, index: Any, count: Any) -> Any:
    """A vector from a row that ends after `count` more floats. Beyond that it holds zeros."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, lanes, whole = _first_lanes(context, builder, signature, args)
        vector = cgutils.alloca_once(builder, FLOATS)
        with builder.if_else(whole, likely=True) as (plain, masked):
            with plain:
                builder.store(builder.load(address, align=4, typ=FLOATS), vector)
            with masked:
                arguments = address, _INT(4), lanes, FLOATS(None)
                builder.store(call_llvm(builder, f"llvm.masked.load.v{LANES}f32.p0", FLOATS, arguments), vector)
        return builder.load(vector)

    return Vector(LANES)(array, types.intp, types.intp), generate


@intrinsic
def store_up_to(_: Any, array: Any, index: Any, count: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, lanes, whole = _first_lanes(context, builder, signature, args)
        with builder.if_else(whole, likely=True) as (plain, masked):
            with plain:
                builder.store(args[3], address, align=4)
            with masked:
                call_llvm(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), [args[3], address, _INT(4), lanes])

    return types.void(array, types.intp, types.intp, vector), generate


@intrinsic
def floats_at(_: Any, address: Any, count: Any) -> Any:
    """The array at an address. Its owner must keep it alive."""
    kind = types.float32[::1]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array, size = context.make_array(kind)(context, builder), args[1].type(4)
        data = builder.inttoptr(args[0], array.data.type)
        context.populate_array(array, data=data, shape=[args[1]], strides=[size], itemsize=size, meminfo=None)
        return array._getvalue()

    return kind(types.int64, types.int64), generate


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, half = args[0], LANES
        while half := half // 2:
            others = ir.VectorType(_INT, LANES)([lane ^ half for lane in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, others))
        return builder.extract_element(sums, _INT(0))

    return types.float32(vector), generate


@intrinsic
def add(_: Any, first: Any, second: Any) -> Any:
    return first(first, first), lambda context, builder, signature, args: builder.fadd(*args)


@intrinsic
def multiply(_: Any, first: Any, second: Any) -> Any:
    return first(first, first), lambda context, builder, signature, args: builder.fmul(*args)


@intrinsic
def multiply_add(_: Any, first: Any, second: Any, addend: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call_llvm(builder, f"llvm.fmuladd.v{addend.lanes}f32", args[0].type, args)

    return addend(addend, addend, addend), generate


@intrinsic
def at_least(_: Any, vector: Any, floor: Any) -> Any:
    """The maximum. A NaN in `vector` stays, as in torch."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", args[1], args[0]), args[1], args[0])

    return vector(vector, vector), generate


@intrinsic
def larger(_: Any, first: Any, second: Any) -> Any:
    """The maximum. A NaN in either stays."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        keep = builder.or_(builder.fcmp_ordered(">", *args), builder.fcmp_unordered("uno", args[0], args[0]))
        return builder.select(keep, *args)

    return first(first, first), generate


@intrinsic
def take_next(_: Any, counter: Any) -> Any:
    """`counter[0]`, which is then increased: atomically, so that threads share out work."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(counter)(context, builder, args[0]).data
        return builder.atomic_rmw("add", data, ir.IntType(64)(1), "monotonic")

    return types.int64(counter), generate
