"""Rows in scratch memory times packed filters."""

from typing import Any, NamedTuple

import numpy as np

from ..jit import has_feature
from ..workspace import Workspace
from .flow import Variable, as_long_as, either, loop, when
from .values import LANES, LINE, Array, Value, at_most, fetch, multiply_add, select, vector

# A block has as many sums as the registers hold: rows, times panels of LANES outputs.
BLOCK_ROWS, _PANELS = (8, 3) if has_feature("avx512f") else (6, 1)
_FEWER_ROWS = 4
_WANTED_LINES = 12 << 10  # at a time; more would leave the cache before they are used
_STRETCH = LANES  # inputs between two rounds of fetching


class Memory(NamedTuple):
    """A thread's own."""

    scratch: Any
    listed: Any  # for each row to multiply, its place and its product's; with room for BLOCK_ROWS more
    wanted: Any  # addresses of cache lines

    @staticmethod
    def of(workspace: Workspace, thread: int, floats: int, rows: int) -> "Memory":
        lists = np.empty(2 * (rows + BLOCK_ROWS), np.int64), np.empty(_WANTED_LINES, np.int64)
        return Memory(workspace.scratch(thread, floats), *lists)


class Wishes:
    """Cache lines to fetch during the multiplications, while memory is idle."""

    def __init__(self, memory: Memory) -> None:
        self._lines, self.count, self._last = memory.wanted, Variable(0), Variable(0)

    def add(self, table: Array, start: Value, floats: Value) -> None:
        """As far as there is room."""
        address, count = table.address + 4 * start, self.count
        first = select(address & -LINE == self._last.get(), (address & -LINE) + LINE, address & -LINE)
        for line in loop(first, at_most(address + 4 * floats, first + LINE * (self._lines.size - count.get())), LINE):
            self._lines[count.get()] = line
            self._last.set(line)
            count.set(count.get() + 1)


def _block(
    memory: Memory, at: Value, n_rows: int, panels: list[Array], column: Value, depth: Value, ahead: Any
) -> None:
    """`ahead` is called before each stretch of inputs."""
    scratch, listed, _ = memory
    factors = [scratch.part(listed[2 * (at + row)], depth) for row in range(n_rows)]
    sums = [[Variable(vector(0)) for _ in panels] for _ in factors]
    for first in loop(0, depth, _STRETCH):
        ahead()
        for k in loop(first, at_most(first + _STRETCH, depth)):
            weights = [panel.load(k * LANES) for panel in panels]
            for factor, row in zip(factors, sums, strict=True):
                value = vector(factor[k])
                for weight, part in zip(weights, row, strict=True):
                    part.set(multiply_add(value, weight, part.get()))
    for index, row in enumerate(sums):
        place = listed[2 * (at + index) + 1] + column
        for panel, part in enumerate(row):
            scratch.store(place + panel * LANES, part.get())


def multiply_rows(memory: Memory, count: Value, filters: Array, kind: Any, first_line: Any, end_line: Value) -> None:
    """The first `count` listed rows times one kind's filters. Meanwhile some wanted lines and the next filters come."""
    n_panels, size, listed = filters.shape[1], filters.shape[2], memory.listed
    depth, line = size // LANES, Variable(first_line)
    for extra in loop(2 * count, 2 * (count + BLOCK_ROWS)):  # the last block is filled up with repeats
        listed[extra] = listed[extra - 2]
    blocks, groups = (count + (BLOCK_ROWS - 1)) // BLOCK_ROWS, (n_panels + (_PANELS - 1)) // _PANELS
    rounds = blocks * ((depth + (_STRETCH - 1)) // _STRETCH)
    lines, filter_lines = (end_line - first_line) // (groups * rounds) + 1, _PANELS * depth // rounds + 1
    panel, coming, done = Variable(0), Variable(0), Variable(0)

    def ahead() -> None:
        for address in loop(coming.get(), end := coming.get() + filter_lines * LINE, LINE):
            fetch(address)
        coming.set(end)
        for index in loop(line.get(), end := at_most(line.get() + lines, end_line)):
            fetch(memory.wanted[index])
        line.set(end)

    for _ in loop(0, groups):
        # Four panels are two and two, since one alone has too few sums to keep the processor busy.
        width = select(n_panels - panel.get() == 4, min(2, _PANELS), at_most(n_panels - panel.get(), _PANELS))
        start = (kind * n_panels + panel.get()) * size
        coming.set(filters.address + 4 * (start + width * size))
        done.set(0)
        with as_long_as(lambda: done.get() < count):
            left = count - done.get()
            few = (left <= _FEWER_ROWS) | ((left > BLOCK_ROWS) & (left <= 2 * _FEWER_ROWS))
            for has_few in either(few):
                for used in range(1, _PANELS + 1):
                    with when(width == used):
                        panels = [filters.part(start + index * size, size) for index in range(used)]
                        n_rows = _FEWER_ROWS if has_few else BLOCK_ROWS
                        _block(memory, done.get(), n_rows, panels, panel.get() * LANES, depth, ahead)
            done.set(done.get() + select(few, _FEWER_ROWS, BLOCK_ROWS))
        panel.set(panel.get() + width)
