"""Most compiled operations: gather a block of rows, multiply it if there are filters, and finish it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...jit import compiled
from .ends import Finish, Start, finish_row, start_row
from .flow import Variable, as_intrinsic, as_long_as, either, loop, vectors_of, when
from .products import Memory, PrefetchList, multiply_rows
from .records import record_type
from .values import (
    FLOAT_BYTES,
    LANES,
    Array,
    ArrayField,
    NumberField,
    Record,
    Value,
    at_least,
    at_most,
    call,
    multiply_add,
    prefetch,
    select,
    sum_of_lanes,
    vector,
)

# What becomes of the rows that an output row reads.
JOIN = 0
SUM = 1
LARGEST = 2

TABLE = record_type("address size channels")
# One read of a JOIN: its input, and its column of `Reads.rows` (or NOWHERE, for zeros); the first float that it takes,
# and how many; where they go in the gathered row; and their first channel in `Start`.
TERM = record_type("table tap first count column channel")
NO_ROWS = np.empty(0, np.int32)


class Reads(NamedTuple):
    """What each output row reads. The arrays after `rows` have an entry for each output row, or are empty."""

    mode: NumberField
    terms: ArrayField
    rows: ArrayField  # (output rows, taps)
    kinds: ArrayField = NO_ROWS  # of weights
    gate_rows: ArrayField = NO_ROWS  # in the table after those of the terms
    skip_rows: ArrayField = NO_ROWS  # in the last table
    targets: ArrayField = NO_ROWS  # where each goes in the output, if they are not in its order
    n_taps: NumberField = 0
    steps: tuple[NumberField, ...] = (0, 0)  # of `rows` in memory, along its two axes

    def flattened(self) -> "Reads":
        """Return these reads as compiled code takes them."""
        steps = tuple(stride // self.rows.itemsize for stride in self.rows.strides)
        return self._replace(rows=self.rows.ravel("K"), n_taps=self.rows.shape[1], steps=steps)

    def source(self, row: Value, tap: Value) -> Value:
        return self.rows[row * self.steps[0] + tap * self.steps[1]]


class Blocks(NamedTuple):
    """How the output rows are cut into blocks, and those into tasks."""

    rows: NumberField
    per_task: NumberField
    in_width: NumberField  # of a gathered row in scratch memory
    out_width: NumberField  # of its product


class _Block(NamedTuple):
    """Some output rows, which lie `width` floats apart in scratch memory."""

    first: Value
    end: Value
    width: Value

    def rows(self) -> Iterator[tuple[Value, Value]]:
        """Loop over the rows, each with its place in scratch memory."""
        for row in loop(self.first, self.end):
            yield row, (row - self.first) * self.width


def open_table(table: Record) -> tuple[Array, Value]:
    """Return the floats and the channels of an entry of type TABLE."""
    return Array.of_floats(table.address, table.size), table.channels


def entry_or(entries: Array, row: Value, default: Value | int) -> Value:
    """Return a row's entry, or the default if the array is empty."""
    entry = Variable(default)
    with when(entries.size > 0):
        entry.set(entries[row])
    return entry.get()


def _larger(old: Value, new: Value) -> Value:
    """Return the larger of two vectors. A NaN in either stays."""
    return select((old > new) | ~(old == old), old, new)


def _standardise(scratch: Array, place: Value, channels: Value, epsilon: Value) -> None:
    """Give a row a mean of 0 and a variance of 1, as LayerNorm does."""
    sums = Variable(vector(0))
    squares = Variable(vector(0))
    for channel, count in vectors_of(channels):
        sums.set(sums.get() + scratch.load(place + channel, count))
    mean = sum_of_lanes(sums.get()) / channels
    for channel, count in vectors_of(channels):
        scratch.store(place + channel, scratch.load(place + channel) - mean)
        centred = scratch.load(place + channel, count)
        squares.set(multiply_add(centred, centred, squares.get()))
    variance = sum_of_lanes(squares.get()) / channels
    gain = 1 / call("sqrt", variance + epsilon)
    for index in loop(place, place + channels, LANES):
        scratch.store(index, scratch.load(index) * gain)


@dataclass
class _RowKernel:
    """Writes the kernel. Its fields are the kernel's arguments."""

    reads: Reads
    blocks: Blocks
    start: Start
    weights: Array  # of a SUM: (kinds, taps, channels)
    epsilon: Value  # negative without LayerNorm
    filters: Array  # each kind serves one group: the next part of a gathered row, and of its product
    finish: Finish
    tables: Array
    out: Array
    counter: Array  # of the tasks that any thread has taken
    memory: Memory

    def write(self) -> None:
        blocks = self.blocks
        n_rows = self.out.shape[0]
        task_rows = blocks.per_task * blocks.rows
        products = select(self.filters.size > 0, blocks.rows * blocks.in_width, 0)  # their place in scratch memory
        task = Variable(self.counter.take_next())
        with as_long_as(lambda: task.get() * task_rows < n_rows):
            task_start = task.get() * task_rows
            task_end = at_most((task.get() + 1) * task_rows, n_rows)
            for first in loop(task_start, task_end, blocks.rows):
                block = _Block(first, at_most(first + blocks.rows, n_rows), blocks.in_width)
                self._work_on(block, products)
            task.set(self.counter.take_next())

    def _work_on(self, block: _Block, products: Value) -> None:
        with when(self.reads.mode == JOIN):
            self._join(block)
        with when(self.reads.mode != JOIN):
            self._mix(block)
        with when(self.reads.gate_rows.size > 0):
            self._gate(block)
        with when(self.epsilon >= 0):
            for _, place in block.rows():
                _standardise(self.memory.scratch, place, self.finish.channels, self.epsilon)
        with when(self.filters.size > 0):
            self._multiply(block, products)
        self._store(block, products)

    def _join(self, block: _Block) -> None:
        """Lay each row's terms side by side."""
        scratch = self.memory.scratch
        for index in loop(0, self.reads.terms.size):
            term = self.reads.terms[index]
            table, channels = open_table(self.tables[term.table])
            tap = term.tap
            count = term.count
            first = term.first
            column = term.column
            channel = term.channel
            for row, place in block.rows():
                source = self.reads.source(row, at_least(tap, 0))
                for is_padding in either((source | tap) < 0):
                    if is_padding:
                        for offset in loop(0, count, LANES):
                            scratch.store(place + column + offset, 0)
                    else:
                        start_row(table, source * channels + first, count, self.start, channel, scratch, place + column)

    def _mix(self, block: _Block) -> None:
        """Take the sum or the maximum over each row's taps. Channels are the outer loop, so weights stay in cache."""
        table, channels = open_table(self.tables[0])
        for is_sum in either(self.reads.mode == SUM):
            in_fours = channels & -(4 * LANES)
            for channel in loop(0, in_fours, 4 * LANES):  # each tap's bookkeeping serves four vectors
                self._mix_vectors(block, table, channels, channel, 4, None, is_sum)
            for channel, count in vectors_of(channels, in_fours):
                self._mix_vectors(block, table, channels, channel, 1, count, is_sum)

    def _mix_vectors(
        self,
        block: _Block,
        table: Array,
        channels: Value,
        channel: Value,
        n_vectors: int,
        count: Value | None,
        is_sum: bool,
    ) -> None:
        """Mix so many vectors of each row, from `channel` on. With a `count`, the vector has only so many floats."""
        reads = self.reads
        width = self.weights.shape[2]
        for row, place in block.rows():
            results = [Variable(vector(0 if is_sum else -np.inf)) for _ in range(n_vectors)]

            # What the next block reads for the first time, and where this one stores.
            row_in_next_block = at_most(row + block.end - block.first, self.out.shape[0] - 1)
            coming_row = reads.source(row_in_next_block, reads.n_taps - 1)
            target_row = entry_or(reads.targets, row, row)
            for array, wanted_row in ((table, coming_row), (self.out, target_row)):
                for index in range(n_vectors):
                    prefetch(array.address + FLOAT_BYTES * (wanted_row * channels + channel + index * LANES))

            first_weight = entry_or(reads.kinds, row, 0) * reads.n_taps * width + channel
            for tap in loop(0, reads.n_taps):
                source = reads.source(row, tap)
                with when(source >= 0):
                    for index, result in enumerate(results):
                        value = table.load(source * channels + channel + index * LANES, count)
                        old = result.get()
                        if is_sum:
                            weight = self.weights.load(first_weight + tap * width + index * LANES)
                            result.set(multiply_add(value, weight, old))
                        else:
                            result.set(_larger(old, value))
            for index, result in enumerate(results):
                self.memory.scratch.store(place + channel + index * LANES, result.get())

    def _gate(self, block: _Block) -> None:
        scratch = self.memory.scratch
        from_the_end = select(self.reads.skip_rows.size > 0, 2, 1)
        gate, channels = open_table(self.tables[self.tables.size - from_the_end])
        for row, place in block.rows():
            source = self.reads.gate_rows[row] * channels
            for channel, count in vectors_of(channels):
                scratch.store(place + channel, scratch.load(place + channel) * gate.load(source + channel, count))

    def _skip_table(self) -> Array:
        table, _ = open_table(self.tables[self.tables.size - 1])
        return table

    def _list_lines(self, block: _Block) -> Value:
        """List the cache lines of this block's stores and of the next one's loads, and return their number."""
        reads = self.reads
        lines = PrefetchList(self.memory)
        n_rows, channels = self.out.shape
        lines.add(self.out, block.first * channels, (block.end - block.first) * channels)
        with when(reads.skip_rows.size > 0):
            for row, _ in block.rows():
                lines.add(self._skip_table(), reads.skip_rows[row] * channels, channels)
        for tap in loop(0, reads.n_taps):
            table, width = open_table(self.tables[reads.terms[tap].table])
            for row in loop(block.end, at_most(2 * block.end - block.first, n_rows)):
                lines.add(table, reads.source(row, tap) * width, width)
        return lines.count.get()

    def _multiply(self, block: _Block, products: Value) -> None:
        """Multiply the block's rows, group by group. Each group prefetches its share of the lines."""
        listed = self.memory.listed
        n_lines = self._list_lines(block)
        n_groups, n_panels, panel_size = self.filters.shape
        for group in loop(0, n_groups):
            for index in loop(0, block.end - block.first):
                listed[2 * index] = index * self.blocks.in_width + group * panel_size // LANES
                listed[2 * index + 1] = products + index * self.blocks.out_width + group * n_panels * LANES
            first_line = n_lines * group // n_groups
            end_line = n_lines * (group + 1) // n_groups
            multiply_rows(self.memory, block.end - block.first, self.filters, group, first_line, end_line)

    def _store(self, block: _Block, products: Value) -> None:
        skip = self._skip_table()
        for row, offset in block._replace(width=self.blocks.out_width).rows():
            place = products + offset
            skip_row = entry_or(self.reads.skip_rows, row, -1)
            target_row = entry_or(self.reads.targets, row, row)
            finish_row(self.memory.scratch, place, self.finish, skip, skip_row, self.out, target_row)


_work_through = as_intrinsic(lambda *arguments: _RowKernel(*arguments).write())


@compiled
def run_rows(*arguments: object) -> None:
    """Take tasks until none is left. The arguments are the fields of `_RowKernel`."""
    _work_through(arguments)
