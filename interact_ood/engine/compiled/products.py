"""Rows in scratch memory times packed filters."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..jit import call_llvm, compiled, helper, inlined
from ..workspace import Workspace, aligned_floats
from .records import record
from .vectors import FLOATS, LANES, WIDE, address_of, element, fetch, put, repeated

MULTIPLICATION = record("factor product")  # their places in scratch memory

LINE = 4 * LANES  # bytes
# A block has as many sums as the registers hold: rows, times panels of LANES outputs.
_ROWS, _PANELS = (8, 3) if WIDE else (6, 1)
_FEWER_ROWS = 4
WANTED_LINES = 12 << 10  # at a time; more would leave the cache before they are used
_STRETCH = LANES  # inputs between two rounds of fetching
SPARE_ROWS = _ROWS  # a list of multiplications needs room for this many more


def _emit_block(context: Any, builder: Any, kinds: Any, args: Any, n_rows: int, n_panels: int) -> None:
    rows, at, filters, weights, depth, scratch, column, coming, ahead, wanted, line, lines = args[:12]
    number = at.type

    def places(field: int, shift: Any, count: Any) -> list[Any]:
        first = builder.bitcast(address_of(context, builder, kinds[0], rows, at, n_rows), number.as_pointer())
        found = (builder.load(builder.gep(first, [number(2 * row + field)]), typ=number) for row in range(n_rows))
        return [address_of(context, builder, kinds[5], scratch, builder.add(place, shift), count) for place in found]

    def vector_at(address: Any, offset: Any) -> Any:
        return builder.bitcast(builder.gep(address, [offset]), FLOATS.as_pointer())

    panel_size, factors = builder.mul(depth, number(LANES)), places(0, number(0), depth)
    start = address_of(context, builder, kinds[2], filters, weights, builder.mul(panel_size, number(n_panels)))
    panels = [builder.gep(start, [builder.mul(panel_size, number(panel))]) for panel in range(n_panels)]
    sums = [[cgutils.alloca_once_value(builder, FLOATS(None)) for _ in panels] for _ in factors]
    with cgutils.for_range_slice(builder, number(0), depth, number(_STRETCH)) as (first, stretch):
        fetched = builder.gep(start, [builder.add(coming, builder.mul(first, ahead))])
        with cgutils.for_range(builder, ahead) as loop:
            fetch(builder, builder.gep(fetched, [builder.mul(loop.index, number(_STRETCH))]))
        low = builder.add(line, builder.mul(stretch, lines))
        with cgutils.for_range(builder, lines) as loop:
            listed = address_of(context, builder, kinds[9], wanted, builder.add(low, loop.index), 1)
            fetch(builder, builder.load(listed, typ=number))
        end = builder.add(first, number(_STRETCH))
        end = builder.select(builder.icmp_signed("<", end, depth), end, depth)
        with cgutils.for_range(builder, end, start=first) as loop:
            offset = builder.mul(loop.index, number(LANES))
            vectors = [builder.load(vector_at(panel, offset), align=4, typ=FLOATS) for panel in panels]
            for factor, row in zip(factors, sums, strict=True):
                value = repeated(builder, builder.load(builder.gep(factor, [loop.index]), typ=ir.FloatType()))
                for vector, place in zip(vectors, row, strict=True):
                    terms = value, vector, builder.load(place)
                    builder.store(call_llvm(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, terms), place)
    for product, row in zip(places(1, column, n_panels * LANES), sums, strict=True):
        for panel, place in enumerate(row):
            builder.store(builder.load(place), vector_at(product, number(panel * LANES)), align=4)


@intrinsic
def _block(_: Any, arguments: Any, n_rows: Any, n_panels: Any) -> Any:
    """Multiply the rows from `at` on by the panels from `weights` on, into their products from `column` on.

    In each stretch of inputs it also fetches cache lines: `ahead` of the filters, from `coming` floats further on,
    and `lines` of those `wanted`, from `line` on.
    """
    kinds = types.Tuple([types.unliteral(kind) for kind in arguments])

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for shape in ((count, panels + 1) for count in (_ROWS, _FEWER_ROWS) for panels in range(_PANELS)):
            matches = (builder.icmp_signed("==", given, given.type(n)) for given, n in zip(args[1:], shape, strict=True))
            with builder.if_then(builder.and_(*matches)):
                _emit_block(context, builder, kinds, cgutils.unpack_tuple(builder, args[0]), *shape)

    return types.void(kinds, types.int64, types.int64), generate


@inlined
def want(address: int, size: int, wanted: np.ndarray, count: int) -> int:
    """List the cache lines of so many bytes after the first `count`, as far as there is room. Returns the new count."""
    line = address & -LINE
    line += LINE * (element(wanted, count - 1) == line)
    while line < address + size and count < len(wanted):
        put(wanted, count, line)
        line, count = line + LINE, count + 1
    return count


@helper
def multiply_rows(
    rows: np.ndarray,
    count: int,
    filters: np.ndarray,
    kind: int,
    scratch: np.ndarray,
    wanted: np.ndarray,
    first_line: int,
    end_line: int,
) -> None:
    """The first `count` rows times one kind's filters. Memory is idle meanwhile, so some lines of `wanted` are fetched."""
    if not count:
        return
    panels, depth = filters.shape[1], filters.shape[2] // LANES
    for extra in range(count, count + SPARE_ROWS):  # the last block is filled up with repeats
        rows[extra].factor, rows[extra].product = element(rows, count - 1).factor, element(rows, count - 1).product
    blocks, groups = (count + _ROWS - 1) // _ROWS, (panels + _PANELS - 1) // _PANELS
    stretches = (depth + _STRETCH - 1) // _STRETCH
    line, each = first_line, (end_line - first_line) // (blocks * groups * stretches) + 1
    for group in range(groups):
        panel = panels * group // groups
        n_panels = panels * (group + 1) // groups - panel
        weights, coming, done = (kind * panels + panel) * depth * LANES, n_panels * depth * LANES, 0
        ahead = n_panels * LANES // blocks + 1
        while done < count:
            left = count - done
            n_rows = _FEWER_ROWS if left <= _FEWER_ROWS or _ROWS < left <= 2 * _FEWER_ROWS else _ROWS
            lines = each if line + each * stretches <= end_line else (end_line - line) // stretches
            arguments = rows, done, filters, weights, depth, scratch, panel * LANES, coming, ahead, wanted, line, lines
            _block(arguments, n_rows, n_panels)
            done, coming, line = done + n_rows, coming + ahead * depth, line + lines * stretches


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
