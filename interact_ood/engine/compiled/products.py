"""Rows in scratch memory times packed filters."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..jit import call_llvm, compiled, helper
from ..workspace import Workspace, aligned_floats
from .records import record
from .vectors import FLOATS, LANES, WIDE, address_of, element, fetch, prefetch, repeated

SPAN = record("start end")  # of addresses
MULTIPLICATION = record("factor product")  # their places in scratch memory

LINE = 4 * LANES  # bytes
# A block has as many sums as the registers hold: rows, times panels of LANES outputs.
_ROWS, _PANELS = (8, 3) if WIDE else (6, 1)
_FEWER_ROWS = 4
SPARE_ROWS = _ROWS  # a list of multiplications needs room for this many more


def _emit_block(context: Any, builder: Any, signature: Any, args: Any, n_rows: int, n_panels: int) -> None:
    rows, at, filters, weights, depth, scratch, column, ahead = args[:8]
    kinds, number = signature.args, at.type

    def places(field: int, shift: Any, count: Any) -> list[Any]:
        first = builder.bitcast(address_of(context, builder, kinds[0], rows, at, n_rows), number.as_pointer())
        found = (builder.load(builder.gep(first, [number(2 * row + field)]), typ=number) for row in range(n_rows))
        return [address_of(context, builder, kinds[5], scratch, builder.add(place, shift), count) for place in found]

    def vector_at(address: Any, offset: Any) -> Any:
        return builder.bitcast(builder.gep(address, [offset]), FLOATS.as_pointer())

    panel_size, factors = builder.mul(depth, number(LANES)), places(0, number(0), depth)
    start = address_of(context, builder, kinds[2], filters, weights, builder.mul(panel_size, number(n_panels)))
    *panels, following = (builder.gep(start, [builder.mul(panel_size, number(k))]) for k in range(n_panels + 1))
    sums = [[cgutils.alloca_once_value(builder, FLOATS(None)) for _ in panels] for _ in factors]
    coming = builder.gep(following, [builder.mul(builder.mul(ahead, depth), args[8])])
    with cgutils.for_range(builder, depth) as loop:
        offset = builder.mul(loop.index, number(LANES))
        vectors = [builder.load(vector_at(panel, offset), align=4, typ=FLOATS) for panel in panels]
        fetch(builder, builder.gep(coming, [builder.mul(loop.index, ahead)]))
        for factor, row in zip(factors, sums, strict=True):
            value = repeated(builder, builder.load(builder.gep(factor, [loop.index]), typ=ir.FloatType()))
            for vector, place in zip(vectors, row, strict=True):
                terms = value, vector, builder.load(place)
                builder.store(call_llvm(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, terms), place)
    for product, row in zip(places(1, column, n_panels * LANES), sums, strict=True):
        for panel, place in enumerate(row):
            builder.store(builder.load(place), vector_at(product, number(panel * LANES)), align=4)


@intrinsic
def _block(
    _: Any,
    rows: Any,
    at: Any,
    filters: Any,
    weights: Any,
    depth: Any,
    scratch: Any,
    column: Any,
    ahead: Any,
    turn: Any,
    n_rows: Any,
    n_panels: Any,
) -> Any:
    """Some rows from `at` on, times some panels from `weights` on, into their products from `column` on.

    It also fetches its share of the panels that follow: `ahead` floats for each input, the `turn`-th such stretch.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for shape in ((count, panels + 1) for count in (_ROWS, _FEWER_ROWS) for panels in range(_PANELS)):
            matches = (builder.icmp_signed("==", given, given.type(n)) for given, n in zip(args[9:], shape, strict=True))
            with builder.if_then(builder.and_(*matches)):
                _emit_block(context, builder, signature, args, *shape)

    whole = types.int64
    return types.void(rows, whole, filters, whole, whole, scratch, *[whole] * 5), generate


@helper
def multiply_rows(
    rows: np.ndarray,
    count: int,
    filters: np.ndarray,
    kind: int,
    scratch: np.ndarray,
    wanted: np.ndarray,
    first_span: int,
    end_span: int,
) -> None:
    """The first `count` rows times one kind's filters.

    Memory is idle meanwhile, so some spans of addresses in `wanted` are fetched, a few at a time.
    """
    panels, depth = filters.shape[1], filters.shape[2] // LANES
    for extra in range(count, count + SPARE_ROWS if count else 0):  # the last block is filled up with repeats
        rows[extra].factor, rows[extra].product = element(rows, count - 1).factor, element(rows, count - 1).product
    blocks = count // _ROWS + (count < _ROWS)
    per_block, panel = (end_span - first_span) // (blocks * ((panels + _PANELS - 1) // _PANELS)) + 1, 0
    while panel < panels:
        left = panels - panel
        n_panels = left if left <= _PANELS else 2 if left == 4 and WIDE else _PANELS
        weights, ahead, done = (kind * panels + panel) * depth * LANES, n_panels * LANES // blocks + 1, 0
        while done < count:
            last = first_span + per_block
            while first_span < last and first_span < end_span:
                address = element(wanted, first_span).start
                while address < element(wanted, first_span).end:
                    prefetch(address)
                    address += LINE
                first_span += 1
            left = count - done
            n_rows = _FEWER_ROWS if left <= _FEWER_ROWS or _ROWS < left <= 2 * _FEWER_ROWS else _ROWS
            _block(rows, done, filters, weights, depth, scratch, panel * LANES, ahead, done // _ROWS, n_rows, n_panels)
            done += n_rows
        panel += n_panels


@compiled
def _pack(weight: np.ndarray, mix: np.ndarray, first: int, end: int, spare: np.ndarray, out: np.ndarray) -> None:
    """`spare` has a row for each tap and one more, as long as a whole number of vectors."""
    (outputs, inputs, n_taps), block = weight.shape, spare.shape[1] // LANES
    for panel in range(first, end):
        for start in range(0, inputs, block):
            count = block if start + block < inputs else inputs - start
            for lane in range(LANES):
                channel = panel * LANES + lane
                for k in range(count):
                    for tap in range(n_taps):
                        spare[tap, k * LANES + lane] = weight[channel, start + k, tap] if channel < outputs else 0
            for kind in range(len(mix)):
                total, packed = spare[n_taps], out[kind, panel, start * LANES :]
                for index in range(count * LANES):
                    total[index] = 0
                for tap in range(n_taps):
                    factor, row = mix[kind, tap], spare[tap]
                    for index in range(count * LANES if factor else 0):
                        total[index] += factor * row[index]
                for index in range(count * LANES):
                    packed[index] = total[index]


def padded(channels: int) -> int:
    return -(-channels // LANES) * LANES


def pack_filters(weight: np.ndarray, mix: np.ndarray, workspace: Workspace) -> np.ndarray:
    """(kinds, panels of LANES outputs, inputs x LANES): the taps of (outputs, inputs, taps), mixed in float64."""
    shape = len(mix), padded(len(weight)) // LANES, weight.shape[1] * LANES
    filters, bounds = aligned_floats(int(np.prod(shape))).reshape(shape), np.linspace(0, shape[1], workspace.threads + 1)
    arrays = np.ascontiguousarray(weight), np.ascontiguousarray(mix)

    def pack(thread: int) -> None:
        spare = np.empty((weight.shape[2] + 1, 17 * LANES))
        _pack(*arrays, int(bounds[thread]), int(bounds[thread + 1]), spare, filters)

    workspace.in_parallel(pack, range(workspace.threads))
    return filters
