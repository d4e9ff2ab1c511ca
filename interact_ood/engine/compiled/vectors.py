"""Vectors of float32 for compiled code. LLVM lays them on whatever registers the processor has.

Memory is addressed in floats from the start of an array. Bounds are checked only under NUMBA_BOUNDSCHECK=1.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16  # a cache line; rows in scratch memory are padded to a multiple of it

_INT = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Vector({lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.FloatType(), kind.lanes))


def _address(context: Any, builder: Any, signature: Any, args: Any, count: int) -> Any:
    """Of `count` elements of the array `args[0]`, from element `args[1]` on."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    for offset in (0, count - 1) if context.enable_boundscheck else ():
        cgutils.do_boundscheck(context, builder, builder.add(args[1], args[1].type(offset)), array.nitems)
    return builder.gep(array.data, [args[1]])


def _call(builder: Any, name: str, result: Any, args: list[Any]) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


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
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            empty = context.get_value_type(signature.return_type)(ir.Undefined)
            first = builder.insert_element(empty, args[0], _INT(0))
            return builder.shuffle_vector(first, empty, ir.VectorType(_INT, lanes)(None))

        return Vector(lanes)(types.float32), generate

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
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, vector.lanes)
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=4)

    return types.void(array, types.intp, vector), generate


@intrinsic
def add(_: Any, first: Any, second: Any) -> Any:
    return first(first, first), lambda context, builder, signature, args: builder.fadd(*args)


@intrinsic
def multiply(_: Any, first: Any, second: Any) -> Any:
    return first(first, first), lambda context, builder, signature, args: builder.fmul(*args)


@intrinsic
def multiply_add(_: Any, first: Any, second: Any, addend: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.v{addend.lanes}f32", args[0].type, list(args))

    return addend(addend, addend, addend), generate


@intrinsic
def at_least(_: Any, vector: Any, floor: Any) -> Any:
    """The maximum. A NaN in `vector` stays, as in torch."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", args[1], args[0]), args[1], args[0])

    return vector(vector, vector), generate


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Ask for a cache line ahead of its use. Any address is harmless."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.inttoptr(args[0], ir.IntType(8).as_pointer())
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, _INT(0), _INT(2), _INT(1)])

    return types.void(types.int64), generate


@intrinsic
def take_next(_: Any, counter: Any) -> Any:
    """`counter[0]`, which is then increased: atomically, so that threads share out work."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(counter)(context, builder, args[0]).data
        return builder.atomic_rmw("add", data, ir.IntType(64)(1), "monotonic")

    return types.int64(counter), generate
