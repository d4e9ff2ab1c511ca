"""Replay a schedule: load, transform, multiply, transform back, and store, all in one thread's scratch memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...jit import compiled
from .ends import Finish, Start, finish_row, start_row
from .flow import Variable, as_intrinsic, as_long_as, either, loop, row_of, when
from .products import Memory, PrefetchList, multiply_rows
from .records import record_type
from .schedule import Schedule, Transforms
from .transforms import transform
from .values import Array, ArrayField, NumberField, Record, Value, call, select

# `key` is its outer players, or its first sample in `Lookup.samples`. The last two are places in scratch memory.
UNIT = record_type("tile key factors products")


class Tasks(NamedTuple):
    """Units in groups that share one pass over the filters."""

    bounds: ArrayField  # each task's first unit, and their end
    units: ArrayField
    spare: NumberField  # the size of each of the two areas at the start of scratch memory, which all units use in turn


class Lookup(NamedTuple):
    """The rows of tables for a list of coalitions. Both arrays are empty in an exact game.

    A unit is then a few samples, and the players of a copy's mask only count those. The rest of its row is where its
    position starts in `rows`.
    """

    samples: ArrayField
    rows: ArrayField


def _table_row(copy: Record, key: Value, lookup: Lookup, is_store: bool = False) -> Value:
    """Return the row of a copy's table for one unit. It is negative for a store that is left to another unit."""
    row = copy.row
    mask = copy.mask
    table_row = Variable(0)
    for is_list in either(lookup.rows.size > 0):
        if is_list:
            position_start = row >> call("ctpop", mask)
            sample = lookup.samples[key + (row & mask)]
            table_row.set(lookup.rows[position_start + sample])
        elif is_store:  # a row that lacks an outer player is stored by the unit in which that player is absent
            table_row.set(select(key & ~mask != 0, -1, row + row_of(key, mask)))
        else:
            table_row.set(row + row_of(key, mask))
    return table_row.get()


@dataclass
class _Replay:
    """Writes the kernel. Its fields are the kernel's arguments."""

    schedule: Schedule
    transforms: Transforms
    tasks: Tasks
    lookup: Lookup
    start: Start
    filters: Array
    finish: Finish
    is_transformed: tuple[Value, Value]  # before and after the multiplication
    table: Array
    skip: Array  # empty without a skip connection
    out: Array
    counter: Array  # of the tasks that any thread has taken
    memory: Memory

    def write(self) -> None:
        n_tasks = self.tasks.bounds.size - 1
        next_task = Variable(self.counter.take_next())
        with as_long_as(lambda: next_task.get() < n_tasks):
            task = next_task.get()
            self._load_and_transform(task)

            # This task's stores and the next one's loads are fetched during the multiplications.
            next_task.set(self.counter.take_next())
            lines = PrefetchList(self.memory)
            self._list_stores(task, lines)
            with when(next_task.get() < n_tasks):
                self._list_loads(next_task.get(), lines)

            self._multiply(task, lines)
            self._transform_and_store(task)

    def _units(self, task: Value) -> Iterator[tuple[Record, Record]]:
        """Loop over a task's units, each with its tile."""
        for number in loop(self.tasks.bounds[task], self.tasks.bounds[task + 1]):
            unit = self.tasks.units[number]
            yield unit, self.schedule.tiles[unit.tile]

    def _loads(self, unit: Record, tile: Record) -> Iterator[tuple[Value, Value]]:
        """Loop over a unit's loads: the place in scratch memory, and the input's row."""
        key = unit.key
        for index in loop(tile.first_load, tile.end_load):
            copy = self.schedule.copies[index]
            yield copy.place, _table_row(copy, key, self.lookup)

    def _stores(self, unit: Record, tile: Record) -> Iterator[tuple[Value, Value, Value]]:
        """Loop over a unit's stores: the place in scratch memory, the output's row, and the skip connection's."""
        copies = self.schedule.copies
        key = unit.key
        for index in loop(tile.first_store, tile.end_store):
            row = _table_row(copies[index], key, self.lookup, is_store=True)
            skip_row = Variable(-1)
            with when(row >= 0):
                with when(self.skip.size > 0):
                    skip_row.set(_table_row(copies[index + self.schedule.n_stores], key, self.lookup))
                yield copies[index].place, row, skip_row.get()

    def _load_and_transform(self, task: Value) -> None:
        scratch = self.memory.scratch
        channels = self.table.shape[1]
        for unit, tile in self._units(task):
            loaded = select(self.is_transformed[0], 0, unit.factors)
            for place, row in self._loads(unit, tile):
                start_row(self.table, row * channels, channels, self.start, 0, scratch, loaded + place)
            transform(self.transforms, unit.tile, True, scratch, loaded, self.tasks.spare, unit.factors)

    def _list_stores(self, task: Value, lines: PrefetchList) -> None:
        channels = self.finish.channels
        for unit, tile in self._units(task):
            for _, row, skip_row in self._stores(unit, tile):
                lines.add(self.out, row * channels, channels)
                with when(skip_row >= 0):
                    lines.add(self.skip, skip_row * channels, channels)

    def _list_loads(self, task: Value, lines: PrefetchList) -> None:
        channels = self.table.shape[1]
        for unit, tile in self._units(task):
            for _, row in self._loads(unit, tile):
                lines.add(self.table, row * channels, channels)

    def _multiply(self, task: Value, lines: PrefetchList) -> None:
        """Multiply the factors of all the task's units, kind by kind. Each kind prefetches its share of the lines."""
        kind_starts = self.schedule.kind_starts
        multiplications = self.schedule.multiplications
        listed = self.memory.listed
        n_kinds = self.filters.shape[0]
        for kind in loop(0, n_kinds):
            count = Variable(0)
            n_lines = lines.count.get()
            for unit, _ in self._units(task):
                group = unit.tile * n_kinds + kind
                factors = unit.factors
                products = unit.products
                for index in loop(kind_starts[group], kind_starts[group + 1]):
                    listed[2 * count.get()] = factors + multiplications[index].factor
                    listed[2 * count.get() + 1] = products + multiplications[index].product
                    count.set(count.get() + 1)
            with when(count.get() > 0):
                n_rows = count.get()
                first_line = n_lines * kind // n_kinds
                end_line = n_lines * (kind + 1) // n_kinds
                multiply_rows(self.memory, n_rows, self.filters, kind, first_line, end_line)

    def _transform_and_store(self, task: Value) -> None:
        scratch = self.memory.scratch
        for unit, tile in self._units(task):
            results = select(self.is_transformed[1], 0, unit.products)
            transform(self.transforms, unit.tile, False, scratch, unit.products, self.tasks.spare, results)
            for place, row, skip_row in self._stores(unit, tile):
                finish_row(scratch, results + place, self.finish, self.skip, skip_row, self.out, row)


_replay = as_intrinsic(lambda *arguments: _Replay(*arguments).write())


@compiled
def run_tasks(*arguments: object) -> None:
    """Take tasks until none is left. The arguments are the fields of `_Replay`."""
    _replay(arguments)
