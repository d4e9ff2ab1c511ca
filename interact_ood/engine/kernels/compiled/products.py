"""Rows in scratch memory times packed filters."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...jit import has_feature
from ...tables.workspace import Workspace
from .flow import Variable, as_long_as, either, loop, when
from .values import (
    FLOAT_BYTES,
    LANES,
    LINE_BYTES,
    Array,
    ArrayField,
    Value,
    at_most,
    multiply_add,
    prefetch,
    select,
    vector,
)

# A block has as many sums as the registers hold: rows, times panels of LANES outputs.
BLOCK_ROWS = 8 if has_feature("avx512f") else 6
BLOCK_PANELS = 3 if has_feature("avx512f") else 1
_FEWER_ROWS = 4
_PREFETCHED_LINES = 12 << 10  # at a time; more would leave the cache before they are used
_STRETCH = LANES  # inputs between two rounds of prefetching


class Memory(NamedTuple):
    """The memory that one thread works in."""

    scratch: ArrayField
    listed: ArrayField  # for each row to multiply, its place and its product's; with room for BLOCK_ROWS more
    lines: ArrayField  # the addresses of cache lines to prefetch

    @staticmethod
    def of(workspace: Workspace, thread: int, floats: int, rows: int) -> "Memory":
        return Memory(
            scratch=workspace.scratch(thread, floats),
            listed=np.empty(2 * (rows + BLOCK_ROWS), np.int64),
            lines=np.empty(_PREFETCHED_LINES, np.int64),
        )


class PrefetchList:
    """Cache lines to fetch during the multiplications, while memory is idle."""

    def __init__(self, memory: Memory) -> None:
        self._lines = memory.lines
        self.count = Variable(0)
        self._last = Variable(0)

    def add(self, table: Array, start: Value, floats: Value) -> None:
        """List the lines of some floats of a table, as far as there is room."""
        address = table.address + FLOAT_BYTES * start
        own_line = address & -LINE_BYTES
        first = select(own_line == self._last.get(), own_line + LINE_BYTES, own_line)
        end = address + FLOAT_BYTES * floats
        end_of_room = first + LINE_BYTES * (self._lines.size - self.count.get())
        for line in loop(first, at_most(end, end_of_room), LINE_BYTES):
            self._lines[self.count.get()] = line
            self._last.set(line)
            self.count.set(self.count.get() + 1)


def _multiply_block(
    memory: Memory,
    first_row: Value,
    n_rows: int,
    panels: list[Array],
    column: Value,
    depth: Value,
    prefetch_some: Callable[[], None],
) -> None:
    """Multiply some listed rows of `depth` inputs by some panels, whose outputs start at `column` of each product."""
    factors = [memory.scratch.part(memory.listed[2 * (first_row + row)], depth) for row in range(n_rows)]
    sums = [[Variable(vector(0)) for _ in panels] for _ in factors]
    for first_input in loop(0, depth, _STRETCH):
        prefetch_some()
        for channel in loop(first_input, at_most(first_input + _STRETCH, depth)):
            weights = [panel.load(channel * LANES) for panel in panels]
            for factor, row_sums in zip(factors, sums, strict=True):
                value = vector(factor[channel])
                for weight, total in zip(weights, row_sums, strict=True):
                    total.set(multiply_add(value, weight, total.get()))
    for row, row_sums in enumerate(sums):
        place = memory.listed[2 * (first_row + row) + 1] + column
        for panel, total in enumerate(row_sums):
            memory.scratch.store(place + panel * LANES, total.get())


def parts_of(count: Value, size: Value | int) -> Value:
    """Return how many parts of `size` it takes to hold `count`."""
    return (count + (size - 1)) // size


def group_width(panels_left: Value) -> Value:
    """Return how many panels to take next. Four are two and two, since one alone has too few sums to run fast."""
    return select(panels_left == 4, min(2, BLOCK_PANELS), at_most(panels_left, BLOCK_PANELS))


def multiply_rows(
    memory: Memory, count: Value, filters: Array, kind: Value, first_line: Value, end_line: Value
) -> None:
    """Multiply the first `count` listed rows by one kind's filters.

    Meanwhile, a range of the memory's `lines` is prefetched, and so are the filters that come next.
    """
    _, n_panels, panel_size = filters.shape
    depth = panel_size // LANES
    next_line = Variable(first_line)
    for extra in loop(2 * count, 2 * (count + BLOCK_ROWS)):  # the last block is filled up with repeats
        memory.listed[extra] = memory.listed[extra - 2]
    n_blocks = parts_of(count, BLOCK_ROWS)
    n_groups = parts_of(n_panels, BLOCK_PANELS)
    rounds = n_blocks * parts_of(depth, _STRETCH)  # of prefetching, for each group of panels
    lines_per_round = (end_line - first_line) // (n_groups * rounds) + 1
    filter_lines_per_round = BLOCK_PANELS * depth // rounds + 1
    panel = Variable(0)
    next_filters = Variable(0)
    rows_done = Variable(0)

    def prefetch_some() -> None:
        first_address = next_filters.get()
        end_address = next_filters.get() + filter_lines_per_round * LINE_BYTES
        for address in loop(first_address, end_address, LINE_BYTES):
            prefetch(address)
        next_filters.set(end_address)

        first_index = next_line.get()
        end_index = at_most(next_line.get() + lines_per_round, end_line)
        for index in loop(first_index, end_index):
            prefetch(memory.lines[index])
        next_line.set(end_index)

    for _ in loop(0, n_groups):
        width = group_width(n_panels - panel.get())
        start = (kind * n_panels + panel.get()) * panel_size
        next_filters.set(filters.address + FLOAT_BYTES * (start + width * panel_size))
        rows_done.set(0)
        with as_long_as(lambda: rows_done.get() < count):
            left = count - rows_done.get()
            few = (left <= _FEWER_ROWS) | ((left > BLOCK_ROWS) & (left <= 2 * _FEWER_ROWS))
            for takes_few in either(few):
                n_rows = _FEWER_ROWS if takes_few else BLOCK_ROWS
                for known_width in range(1, BLOCK_PANELS + 1):
                    with when(width == known_width):
                        panels = [filters.part(start + index * panel_size, panel_size) for index in range(known_width)]
                        first_row = rows_done.get()
                        _multiply_block(memory, first_row, n_rows, panels, panel.get() * LANES, depth, prefetch_some)
            rows_done.set(rows_done.get() + select(few, _FEWER_ROWS, BLOCK_ROWS))
        panel.set(panel.get() + width)
