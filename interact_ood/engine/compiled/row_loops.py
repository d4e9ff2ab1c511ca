"""Every compiled operation but Winograd's: gather a block of rows, multiply it if there are filters, and finish it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..jit import compiled
from .ends import Finish, Start, finish_row, start_row
from .flow import Variable, as_long_as, either, loop, vectors_of, when, written
from .products import Memory, Wishes, multiply_rows
from .records import record
from .values import LANES, Array, Record, Value, at_least, at_most, call, fetch, multiply_add, select, total, vector

JOIN, SUM, LARGEST = range(3)  # what becomes of the rows that an output row reads
TABLE = record("address size channels")
# One such read: its input, and its column of `Reads.rows` (or NOWHERE, for zeros); the first float that it takes, and
# how many; where they go in the gathered row; and their first channel in `Start`.
TERM = record("table tap first count column channel")


class Reads(NamedTuple):
    """The arrays after `rows` have an entry for each output row, or are empty."""

    mode: Any
    terms: Any
    rows: Any  # (output rows, taps)
    kinds: Any  # of weights
    gate_rows: Any  # in the table after those of the terms
    skip_rows: Any  # in the last table
    targets: Any  # where each goes in the output, if they are not in its order
    n_taps: Any = 0
    steps: Any = (0, 0)  # of `rows` in memory, along its two axes

    def source(self, row: Value, tap: Value) -> Value:
        return self.rows[row * self.steps[0] + tap * self.steps[1]]


class Blocks(NamedTuple):
    rows: Any
    per_task: Any
    in_width: Any  # of a row in scratch memory
    out_width: Any


class _Block(NamedTuple):
    first: Value
    end: Value
    width: Value

    def rows(self) -> Iterator[tuple[Value, Value]]:
        """Each with its place in scratch memory."""
        for row in loop(self.first, self.end):
            yield row, (row - self.first) * self.width


def _floats(table: Record) -> tuple[Array, Value]:
    return Array.of_floats(table.address, table.size), table.channels


def _entry(rows: Array, row: Value, default: Value | int) -> Value:
    found = Variable(default)
    with when(rows.size > 0):
        found.set(rows[row])
    return found.get()


def _join(reads: Reads, block: _Block, tables: Array, start: Start, scratch: Array) -> None:
    for index in loop(0, reads.terms.size):
        term = reads.terms[index]
        (table, channels), tap, count = _floats(tables[term.table]), term.tap, term.count
        first, column, channel = term.first, term.column, term.channel
        for row, place in block.rows():
            source = reads.source(row, at_least(tap, 0))
            for is_padding in either(source | tap < 0):
                if is_padding:
                    for c in loop(0, count, LANES):
                        scratch.store(place + column + c, 0)
                else:
                    start_row(table, source * channels + first, count, start, channel, scratch, place + column)


def _mix(reads: Reads, block: _Block, head: Record, weights: Array, out: Array, scratch: Array) -> None:
    """Channels are the outer loop, so that their weights stay in cache."""
    (table, channels), taps, width = _floats(head), reads.n_taps, weights.shape[2]

    def mix(c: Value, n_vectors: int, count: Value | None, sums: bool) -> None:
        for row, place in block.rows():
            results = [Variable(vector(0 if sums else -np.inf)) for _ in range(n_vectors)]
            # What the next block reads for the first time, and where this one stores.
            coming = reads.source(at_most(row + block.end - block.first, out.shape[0] - 1), taps - 1)
            for array, at in ((table, coming), (out, _entry(reads.targets, row, row))):
                for k in range(n_vectors):
                    fetch(array.address + 4 * (at * channels + c + k * LANES))
            first_weight = _entry(reads.kinds, row, 0) * taps * width + c
            for tap in loop(0, taps):
                source = reads.source(row, tap)
                with when(source >= 0):
                    for k, result in enumerate(results):
                        value, old = table.load(source * channels + c + k * LANES, count), result.get()
                        if sums:
                            result.set(multiply_add(value, weights.load(first_weight + tap * width + k * LANES), old))
                        else:  # a NaN stays
                            result.set(select((old > value) | ~(old == old), old, value))
            for k, result in enumerate(results):
                scratch.store(place + c + k * LANES, result.get())

    for sums in either(reads.mode == SUM):
        for c in loop(0, done := channels & -(4 * LANES), 4 * LANES):  # each tap's bookkeeping serves four vectors
            mix(c, 4, None, sums)
        for c, count in vectors_of(channels, done):
            mix(c, 1, count, sums)


def _standardise(scratch: Array, place: Value, channels: Value, epsilon: Value) -> None:
    sums, squares = Variable(vector(0)), Variable(vector(0))
    for c, count in vectors_of(channels):
        sums.set(sums.get() + scratch.load(place + c, count))
    mean = total(sums.get()) / channels
    for c, count in vectors_of(channels):
        scratch.store(place + c, scratch.load(place + c) - mean)
        centred = scratch.load(place + c, count)
        squares.set(multiply_add(centred, centred, squares.get()))
    gain = 1 / call("sqrt", total(squares.get()) / channels + epsilon)
    for c in loop(place, place + channels, LANES):
        scratch.store(c, scratch.load(c) * gain)


def _wishes(reads: Reads, block: _Block, tables: Array, out: Array, memory: Memory) -> Value:
    """List the cache lines of this block's stores and of the next one's loads, and return their number."""
    wishes, (n_rows, channels) = Wishes(memory), out.shape
    wishes.add(out, block.first * channels, (block.end - block.first) * channels)
    with when(reads.skip_rows.size > 0):
        for row, _ in block.rows():
            wishes.add(_floats(tables[tables.size - 1])[0], reads.skip_rows[row] * channels, channels)
    for index in loop(0, reads.n_taps):
        table, width = _floats(tables[reads.terms[index].table])
        for row in loop(block.end, at_most(2 * block.end - block.first, n_rows)):
            wishes.add(table, reads.source(row, index) * width, width)
    return wishes.count.get()


def _work_through(
    reads: Reads,
    blocks: Blocks,
    start: Start,
    weights: Array,
    epsilon: Value,
    filters: Array,
    finish: Finish,
    tables: Array,
    out: Array,
    counter: Array,
    memory: Memory,
) -> None:
    """`weights` are (kinds, taps, channels). A negative `epsilon` is no LayerNorm.

    Each kind of `filters` serves one group: the next part of a gathered row, and of its product.
    """
    scratch, n_rows, task_rows = memory.scratch, out.shape[0], blocks.per_task * blocks.rows
    products, task = select(filters.size > 0, blocks.rows * blocks.in_width, 0), Variable(counter.take_next())
    with as_long_as(lambda: task.get() * task_rows < n_rows):
        for first in loop(task.get() * task_rows, at_most((task.get() + 1) * task_rows, n_rows), blocks.rows):
            block = _Block(first, at_most(first + blocks.rows, n_rows), blocks.in_width)
            with when(reads.mode == JOIN):
                _join(reads, block, tables, start, scratch)
            with when(reads.mode != JOIN):
                _mix(reads, block, tables[0], weights, out, scratch)
            with when(reads.gate_rows.size > 0):
                gate, channels = _floats(tables[tables.size - select(reads.skip_rows.size > 0, 2, 1)])
                for row, place in block.rows():
                    source = reads.gate_rows[row] * channels
                    for c, count in vectors_of(channels):
                        scratch.store(place + c, scratch.load(place + c) * gate.load(source + c, count))
            with when(epsilon >= 0):
                for _, place in block.rows():
                    _standardise(scratch, place, finish.channels, epsilon)
            with when(filters.size > 0):
                lines, (n_groups, n_panels, size) = _wishes(reads, block, tables, out, memory), filters.shape
                for group in loop(0, n_groups):
                    for index in loop(0, block.end - first):
                        memory.listed[2 * index] = index * blocks.in_width + group * size // LANES
                        memory.listed[2 * index + 1] = products + index * blocks.out_width + group * n_panels * LANES
                    share = lines * group // n_groups, lines * (group + 1) // n_groups
                    multiply_rows(memory, block.end - first, filters, group, *share)
            skip = _floats(tables[tables.size - 1])[0]
            for row, place in block._replace(width=blocks.out_width).rows():
                finish_row(
                    scratch,
                    products + place,
                    finish,
                    skip,
                    _entry(reads.skip_rows, row, -1),
                    out,
                    _entry(reads.targets, row, row),
                )
        task.set(counter.take_next())


_written = written(_work_through)


@compiled
def run_rows(*arguments: Any) -> None:
    """Take tasks until none is left. The arguments are those of `_work_through`."""
    _written(arguments)
