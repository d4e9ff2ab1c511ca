"""A convolution that multiplies only its *live* inputs: those that are not zero in all rows of a block.

A *block* is the few rows whose sums fit in the registers, and a *batch* is the blocks that share one pass over the
filters. A batch takes its inputs one *stretch* at a time. Each sum goes on from stretch to stretch in the order of its
inputs, so the way that rows fall into blocks changes no rounding.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from ...jit import compiled
from ...tables.workspace import Workspace
from .ends import Finish, Start
from .flow import Variable, as_intrinsic, as_long_as, either, loop, vectors_of, when
from .products import BLOCK_PANELS, BLOCK_ROWS, group_width, parts_of
from .row_loops import Reads, entry_or, open_table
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
    live_lanes,
    multiply_add,
    prefetch,
    select,
    vector,
)

STRETCH = 512  # inputs, at most
ROOM = STRETCH + LANES  # for a row of them. The extra vector takes what is written past their end
GROUP_SUMS = BLOCK_ROWS * BLOCK_PANELS * LANES  # the floats of one block's sums for a group of panels
_ROWS_AHEAD = 32  # the row that is prefetched lies so far beyond the one that is read
_BYTE = 8
_LANE_BITS = LANES.bit_length() - 1
# For each byte, the inputs whose bits are set. Lists hold an input as its place in a panel.
INPUTS_OF_BITS = LANES * np.argsort(~np.arange(256)[:, None] >> np.arange(_BYTE) & 1, kind="stable").astype(np.int32)


class Batching(NamedTuple):
    """How the rows are cut into batches and tasks, and the inputs into stretches."""

    blocks: NumberField  # in a batch
    per_task: NumberField
    stretches: ArrayField  # each one's first term, and then their end
    fetches_filters: NumberField  # whether those are too large to stay in cache


class Lists(NamedTuple):
    """The memory that one thread works in."""

    factors: ArrayField  # (rows, ROOM)
    sums: ArrayField  # GROUP_SUMS at a time: first those being finished, then those that await the next stretch
    live: ArrayField  # (blocks + 1, ROOM): each block's live inputs, and then the whole batch's
    counts: ArrayField  # of each block's live inputs
    lanes: ArrayField  # for each vector of a stretch's terms, the bits of the lanes that are live in any block
    lines: ArrayField  # the addresses of the cache lines that the batch reads in the first group of panels
    targets: ArrayField  # where each row starts in the output
    skips: ArrayField  # and in the skip connection

    @staticmethod
    def of(workspace: Workspace, thread: int, blocks: int, n_groups: int) -> "Lists":
        """Return memory for batches of so many blocks, whose sums for `n_groups` groups of panels must wait."""
        rows = blocks * BLOCK_ROWS
        floats = rows * ROOM + (1 + blocks * n_groups) * GROUP_SUMS
        scratch = workspace.scratch(thread, floats)
        return Lists(
            factors=scratch[: rows * ROOM],
            sums=scratch[rows * ROOM : floats],
            live=np.empty((blocks + 1) * ROOM, np.int32),
            counts=np.empty(blocks, np.int64),
            lanes=np.zeros(STRETCH, np.int64),
            lines=np.empty(BLOCK_PANELS * STRETCH, np.int64),
            targets=np.empty(rows, np.int64),
            skips=np.empty(rows, np.int64),
        )


class _Batch(NamedTuple):
    """Some rows and some of their terms."""

    first: Value
    end: Value
    stretch: Value

    @property
    def n_blocks(self) -> Value:
        return parts_of(self.end - self.first, BLOCK_ROWS)

    def row(self, index: Value) -> Value:
        """Return one of its rows. The last block is filled up with repeats."""
        return at_most(self.first + index, self.end - 1)


class _Product(NamedTuple):
    """One block times one group of panels."""

    block: Value
    first_panel: Value
    first_weight: Value  # of the stretch, in each panel
    earlier: Value  # the place of its sums from earlier stretches, or a negative number
    later: Value  # where its sums go. That is 0 after the last stretch
    first_line: Value  # of its share of the lines to prefetch for the next group
    end_line: Value


@dataclass
class _SparseKernel:
    """Writes the kernel. Its fields are the kernel's arguments."""

    reads: Reads
    batching: Batching
    start: Start
    filters: Array
    finish: Finish
    inputs_of_bits: Array
    tables: Array
    out: Array
    counter: Array  # of the tasks that any thread has taken
    lists: Lists

    def write(self) -> None:
        n_rows = self.out.shape[0]
        batch_rows = self.batching.blocks * BLOCK_ROWS
        task_rows = self.batching.per_task * batch_rows
        n_stretches = self.batching.stretches.size - 1
        task = Variable(self.counter.take_next())
        with as_long_as(lambda: task.get() * task_rows < n_rows):
            task_start = task.get() * task_rows
            for first in loop(task_start, at_most(task_start + task_rows, n_rows), batch_rows):
                for stretch in loop(0, n_stretches):
                    batch = _Batch(first, at_most(first + batch_rows, n_rows), stretch)
                    self._work_on(batch, is_last=stretch + 1 == n_stretches)
            task.set(self.counter.take_next())

    def _work_on(self, batch: _Batch, is_last: Value) -> None:
        for block in loop(0, batch.n_blocks):
            self._gather(batch, block)
        with when(is_last):
            self._list_targets(batch)
        self._multiply(batch, self._list_lines(batch), is_last)

    def _terms(self, batch: _Batch) -> Iterator[Record]:
        stretches = self.batching.stretches
        for index in loop(stretches[batch.stretch], stretches[batch.stretch + 1]):
            yield self.reads.terms[index]

    def _first_column(self, batch: _Batch) -> Value:
        return self.reads.terms[self.batching.stretches[batch.stretch]].column

    def _list_live(self, end: Variable, lanes: Value, column: Value) -> None:
        """Add the inputs of a vector's live lanes to a list. A table takes the place of a branch for each."""
        for first_lane in range(0, LANES, _BYTE):
            bits = (lanes >> first_lane) & 255
            first_place = (column + first_lane) * LANES
            self.lists.live.copy_wholes(end.get(), self.inputs_of_bits, bits * _BYTE, _BYTE, plus=first_place)
            end.set(end.get() + call("ctpop", bits))

    def _gather(self, batch: _Batch, block: Value) -> None:
        """Copy a block's inputs to scratch memory through the layer's opening, and list the live ones."""
        lists = self.lists
        first_column = self._first_column(batch)
        rows = [batch.row(block * BLOCK_ROWS + index) for index in range(BLOCK_ROWS)]
        end = Variable(block * ROOM)
        next_vector = Variable(0)
        for term in self._terms(batch):
            column = term.column - first_column
            width = term.count
            first_vector = next_vector.get()
            next_vector.set(first_vector + parts_of(width, LANES))
            places = [(block * BLOCK_ROWS + index) * ROOM + column for index in range(BLOCK_ROWS)]
            sources = [Variable(self.reads.source(row, term.tap)) for row in rows]
            has_padding = reduce(or_, [source.get() for source in sources]) < 0
            with when(has_padding):  # a real row stands in, so that padding makes no input live
                real = reduce(at_least, [source.get() for source in sources])
                for source in sources:
                    source.set(select(source.get() < 0, real, source.get()))
            with when(sources[0].get() >= 0):
                for channel, lanes in self._copy(term, [source.get() for source in sources], places):
                    self._list_live(end, lanes, column + channel)
                    number = first_vector + channel // LANES
                    lists.lanes[number] = lists.lanes[number] | lanes
                with when(has_padding):
                    self._clear_padding(batch, block, term, column)
        lists.counts[block] = end.get() - block * ROOM

    def _copy(self, term: Record, sources: list[Value], places: list[Value]) -> Iterator[tuple[Value, Value]]:
        """Copy a term of each row, vector by vector. Loop over where each starts, and the bits of its live lanes."""
        table, channels = open_table(self.tables[term.table])
        first_channel = term.channel
        starts = [source * channels + term.first for source in sources]
        for channel, count in vectors_of(term.count):
            gain = self.start.gain.load(first_channel + channel)
            shift = self.start.shift.load(first_channel + channel)
            lines = [multiply_add(table.load(start + channel, count), gain, shift) for start in starts]
            values = [at_least(line, self.start.floor) for line in lines]
            for place, value in zip(places, values, strict=True):
                self.lists.factors.store(place + channel, value)
            for start in starts:
                prefetch(table.address + FLOAT_BYTES * (start + channel + _ROWS_AHEAD * channels))
            lanes = live_lanes(values)
            yield channel, lanes if count is None else lanes & ((1 << count) - 1)

    def _clear_padding(self, batch: _Batch, block: Value, term: Record, column: Value) -> None:
        for index in loop(block * BLOCK_ROWS, (block + 1) * BLOCK_ROWS):
            with when(self.reads.source(batch.row(index), term.tap) < 0):
                for channel in loop(0, term.count, LANES):
                    self.lists.factors.store(index * ROOM + column + channel, 0)

    def _list_targets(self, batch: _Batch) -> None:
        channels = self.finish.channels
        for index in loop(0, batch.n_blocks * BLOCK_ROWS):
            row = batch.row(index)
            self.lists.targets[index] = row * channels
            self.lists.skips[index] = entry_or(self.reads.skip_rows, row, 0) * channels

    def _list_lines(self, batch: _Batch) -> Value:
        """List the lines of the first group of panels that any block needs, and return their number."""
        lists = self.lists
        first = self.batching.blocks * ROOM
        end = Variable(first)
        number = Variable(0)
        with when(self.batching.fetches_filters):
            for term in self._terms(batch):
                for channel in loop(0, term.count, LANES):
                    self._list_live(end, lists.lanes[number.get()], term.column + channel)
                    lists.lanes[number.get()] = 0
                    number.set(number.get() + 1)
        panel_bytes = FLOAT_BYTES * self.filters.shape[2]
        for index in loop(0, end.get() - first):
            address = self.filters.address + lists.live[first + index] * FLOAT_BYTES
            for panel in range(BLOCK_PANELS):
                lists.lines[BLOCK_PANELS * index + panel] = address + panel * panel_bytes
        return BLOCK_PANELS * (end.get() - first)

    def _skip_table(self) -> Array:
        table, _ = open_table(self.tables[self.tables.size - 1])
        return table

    def _multiply(self, batch: _Batch, n_lines: Value, is_last: Value) -> None:
        """Multiply each block by each group of panels."""
        n_panels = self.filters.shape[1]
        n_blocks = batch.n_blocks
        n_groups = parts_of(n_panels, BLOCK_PANELS)
        lines_per_block = parts_of(n_lines, n_blocks)
        first_weight = self._first_column(batch) * LANES
        next_panel = Variable(0)
        for group in loop(0, n_groups):
            first_panel = next_panel.get()
            width = group_width(n_panels - first_panel)
            next_panel.set(first_panel + width)
            wanted_lines = select(group + 1 < n_groups, n_lines, 0)
            for block in loop(0, n_blocks):
                waiting = (1 + group * n_blocks + block) * GROUP_SUMS
                product = _Product(
                    block,
                    first_panel,
                    first_weight,
                    earlier=select(batch.stretch > 0, waiting, -1),
                    later=select(is_last, 0, waiting),
                    first_line=at_most(block * lines_per_block, wanted_lines),
                    end_line=at_most((block + 1) * lines_per_block, wanted_lines),
                )
                for known_width in range(1, BLOCK_PANELS + 1):
                    with when(width == known_width):
                        self._multiply_block(product, known_width)
                with when(is_last):
                    self._store(block, first_panel, width)

    def _multiply_block(self, product: _Product, width: int) -> None:
        lists = self.lists
        panel_size = self.filters.shape[2]
        panel_starts = [(product.first_panel + index) * panel_size + product.first_weight for index in range(width)]
        panels = [self.filters.part(start, panel_size - product.first_weight) for start in panel_starts]
        live = lists.live.part(product.block * ROOM, ROOM)
        factors = lists.factors.part(product.block * BLOCK_ROWS * ROOM, BLOCK_ROWS * ROOM)
        n_live = lists.counts[product.block]
        sums = [[Variable(vector(0)) for _ in range(BLOCK_ROWS)] for _ in panels]
        all_sums = [total for panel_sums in sums for total in panel_sums]
        done = Variable(0)

        def add_products(count: Value) -> None:
            end = at_most(done.get() + count, n_live)
            for index in loop(done.get(), end):
                # The column is derived from the place. The other way round, LLVM loads all rows first and spills sums.
                place = live[index]
                weights = [panel.load(place) for panel in panels]
                column = place >> _LANE_BITS
                for row in range(BLOCK_ROWS):
                    value = vector(factors[row * ROOM + column])
                    for weight, panel_sums in zip(weights, sums, strict=True):
                        panel_sums[row].set(multiply_add(value, weight, panel_sums[row].get()))
            done.set(end)

        with when(product.earlier >= 0):
            for index, total in enumerate(all_sums):
                total.set(lists.sums.load(product.earlier + index * LANES))
        for count in self._prefetches(product, width, n_live):
            add_products(count)
        add_products(n_live)
        for index, total in enumerate(all_sums):
            lists.sums.store(product.later + index * LANES, total.get())

    def _prefetches(self, product: _Product, width: int, n_live: Value) -> Iterator[Value]:
        """Prefetch where the product is stored, and its share of the next filters.

        A burst would stall the processor. So this loops over how many inputs to multiply after each few lines.
        """
        lists = self.lists
        n_rows = select(product.later == 0, BLOCK_ROWS, 0)
        n_lines = 2 * width * n_rows + product.end_line - product.first_line
        inputs_per_line = n_live // (n_lines + 1)
        column = product.first_panel * LANES
        skip = select(self.reads.skip_rows.size > 0, self._skip_table().address, self.out.address)
        for row in loop(product.block * BLOCK_ROWS, product.block * BLOCK_ROWS + n_rows):
            for panel in range(width):
                prefetch(self.out.address + FLOAT_BYTES * (lists.targets[row] + column + panel * LANES))
                prefetch(skip + FLOAT_BYTES * (lists.skips[row] + column + panel * LANES))
            yield 2 * width * at_least(inputs_per_line, 1)
        next_group = FLOAT_BYTES * (product.first_panel + width) * self.filters.shape[2]
        for index in loop(product.first_line, product.end_line, 2):
            prefetch(next_group + lists.lines[index])
            prefetch(next_group + lists.lines[at_most(index + 1, product.end_line - 1)])
            yield at_least(2 * inputs_per_line, 1)

    def _store(self, block: Value, first_panel: Value, width: Value) -> None:
        """Write a block's finished sums to the output, through the layer's ending."""
        lists = self.lists
        finish = self.finish
        skip = self._skip_table()
        column = first_panel * LANES
        for has_skip in either(self.reads.skip_rows.size > 0):
            for offset, count in vectors_of(at_most(width * LANES, finish.channels - column)):
                channel = column + offset
                scale, bias, skip_gain = (finish.factors.load(3 * channel + index * LANES) for index in range(3))
                for index in range(BLOCK_ROWS):
                    row = block * BLOCK_ROWS + index
                    value = multiply_add(lists.sums.load(offset * BLOCK_ROWS + index * LANES), scale, bias)
                    if has_skip:
                        value = multiply_add(skip.load(lists.skips[row] + channel, count), skip_gain, value)
                    clamped = at_most(at_least(value, finish.low), finish.high)
                    self.out.store(lists.targets[row] + channel, clamped, count)


_work_through = as_intrinsic(lambda *arguments: _SparseKernel(*arguments).write())


@compiled
def run_sparse(*arguments: object) -> None:
    """Take tasks until none is left. The arguments are the fields of `_SparseKernel`."""
    _work_through(arguments)
