"""Replay a schedule: load, transform, multiply, transform back, and store, all in one thread's scratch memory."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..jit import compiled
from .ends import Finish, Start, finish_row, start_row
from .flow import Variable, as_long_as, either, loop, row_of, when, written
from .products import Memory, Wishes, multiply_rows
from .records import record
from .schedule import Schedule, Transforms
from .transforms import transform
from .values import Array, Record, Value, call, select

# `key` is its outer players, or its first sample in `Lookup.samples`. The last two are places in scratch memory.
UNIT = record("tile key factors products")


class Tasks(NamedTuple):
    """Units in groups that share one pass over the filters."""

    bounds: Any  # each task's first unit, and their end
    units: Any
    spare: Any  # the size of each of the two areas at the start of scratch memory, which all units use in turn


class Lookup(NamedTuple):
    """For a list of coalitions, a unit is a few samples, and the players of a copy's mask only count those.

    The rest of its row is where its position starts in `rows`. Both arrays are empty in an exact game.
    """

    samples: Any
    rows: Any


def _row(copy: Record, key: Value, lookup: Lookup, is_store: bool = False) -> Value:
    """The row of a copy's table for one unit. Negative for a store that is left to another unit."""
    row, mask, found = copy.row, copy.mask, Variable(0)
    for listed in either(lookup.rows.size > 0):
        if listed:
            found.set(lookup.rows[(row >> call("ctpop", mask)) + lookup.samples[key + (row & mask)]])
        else:  # a row that lacks an outer player is stored by the unit in which that player is absent
            found.set(select(key & ~mask != 0, -1, row + row_of(key, mask)) if is_store else row + row_of(key, mask))
    return found.get()


def _replay(
    schedule: Schedule,
    lists: Transforms,
    tasks: Tasks,
    lookup: Lookup,
    start: Start,
    filters: Array,
    finish: Finish,
    transforms: tuple[Value, Value],
    table: Array,
    skip: Array,
    out: Array,
    counter: Array,
    memory: Memory,
) -> None:
    copies, scratch, n_kinds, n_tasks = schedule.copies, memory.scratch, filters.shape[0], tasks.bounds.size - 1

    def units(task: Value) -> Iterator[tuple[Record, Record]]:
        for number in loop(tasks.bounds[task], tasks.bounds[task + 1]):
            yield tasks.units[number], schedule.tiles[tasks.units[number].tile]

    def loads(unit: Record, tile: Record) -> Iterator[tuple[Value, Value]]:
        """The place and the row of each."""
        key = unit.key
        for index in loop(tile.first_load, tile.end_load):
            yield copies[index].place, _row(copies[index], key, lookup)

    def stores(unit: Record, tile: Record) -> Iterator[tuple[Value, Value, Value]]:
        """The same, and the skip connection's row."""
        key = unit.key
        for index in loop(tile.first_store, tile.end_store):
            row, skip_row = _row(copies[index], key, lookup, is_store=True), Variable(-1)
            with when(row >= 0):
                with when(skip.size > 0):
                    skip_row.set(_row(copies[index + schedule.n_stores], key, lookup))
                yield copies[index].place, row, skip_row.get()

    following = Variable(counter.take_next())
    with as_long_as(lambda: following.get() < n_tasks):
        task = following.get()
        for unit, tile in units(task):
            loaded = select(transforms[0], 0, unit.factors)
            for place, row in loads(unit, tile):
                start_row(table, row * table.shape[1], table.shape[1], start, 0, scratch, loaded + place)
            transform(lists, unit.tile, True, scratch, loaded, tasks.spare, unit.factors)

        # This task's stores and the next one's loads are fetched during the multiplications.
        following.set(counter.take_next())
        wishes = Wishes(memory)
        for unit, tile in units(task):
            for _, row, skip_row in stores(unit, tile):
                wishes.add(out, row * finish.channels, finish.channels)
                with when(skip_row >= 0):
                    wishes.add(skip, skip_row * finish.channels, finish.channels)
        with when(following.get() < n_tasks):
            for unit, tile in units(following.get()):
                for _, row in loads(unit, tile):
                    wishes.add(table, row * table.shape[1], table.shape[1])

        for kind in loop(0, n_kinds):
            count, lines = Variable(0), wishes.count.get()
            for unit, _ in units(task):
                group, factors, products = unit.tile * n_kinds + kind, unit.factors, unit.products
                for index in loop(schedule.kind_starts[group], schedule.kind_starts[group + 1]):
                    memory.listed[2 * count.get()] = factors + schedule.multiplications[index].factor
                    memory.listed[2 * count.get() + 1] = products + schedule.multiplications[index].product
                    count.set(count.get() + 1)
            with when(count.get() > 0):
                multiply_rows(
                    memory, count.get(), filters, kind, lines * kind // n_kinds, lines * (kind + 1) // n_kinds
                )

        for unit, tile in units(task):
            results = select(transforms[1], 0, unit.products)
            transform(lists, unit.tile, False, scratch, unit.products, tasks.spare, results)
            for place, row, skip_row in stores(unit, tile):
                finish_row(scratch, results + place, finish, skip, skip_row, out, row)


_written = written(_replay)


@compiled
def run_tasks(*arguments: Any) -> None:
    """Take tasks until none is left. The arguments are those of `_replay`. Without a skip connection, that is empty."""
    _written(arguments)
