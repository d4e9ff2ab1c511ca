"""Replay a schedule: load, transform, multiply, transform back, and store, all in one thread's scratch memory."""

from typing import NamedTuple

import numpy as np

from ..jit import compiled, count_bits, helper, inlined, row_of
from .ends import Finish, Start, finish_row, start_row
from .products import multiply_rows, want
from .records import record
from .schedule import Schedule, Transforms
from .transforms import transform
from .vectors import element, take_next

# `key` is its outer players, or its first sample in `Lookup.samples`. The last two are places in scratch memory.
UNIT = record("tile key factors products")


class Tasks(NamedTuple):
    """Units in groups that share one pass over the filters."""

    bounds: np.ndarray  # each task's first unit, and their end
    units: np.ndarray
    spare: int  # the size of each of the two areas at the start of scratch memory, which all units use in turn


class Lookup(NamedTuple):
    """For a list of coalitions, a unit is a few samples, and the players of a copy's mask only count those.

    The rest of its row is where its position starts in `rows`. Both arrays are empty in an exact game.
    """

    samples: np.ndarray
    rows: np.ndarray


@inlined
def _row(copies: np.ndarray, index: int, key: int, lookup: Lookup) -> int:
    """The row of a copy's table for one unit. Negative for a sample that leaves the storing to another."""
    row, mask = element(copies, index).row, element(copies, index).mask
    if len(lookup.rows):
        return element(lookup.rows, (row >> count_bits(mask)) + element(lookup.samples, key + (row & mask)))
    return row + row_of(key, mask)


@helper
def _want(
    copies: np.ndarray,
    first: int,
    end: int,
    key: int,
    lookup: Lookup,
    table: np.ndarray,
    wanted: np.ndarray,
    count: int,
) -> int:
    """The same as `want`, for a unit's rows in a table."""
    size = 4 * table.shape[1]
    for index in range(first, end):
        row = _row(copies, index, key, lookup)
        if row >= 0:
            count = want(np.int64(table.ctypes.data) + row * size, size, wanted, count)
    return count


@compiled
def run_tasks(
    schedule: Schedule,
    lists: Transforms,
    tasks: Tasks,
    lookup: Lookup,
    start: Start,
    filters: np.ndarray,
    finish: Finish,
    transforms: tuple[bool, bool],
    table: np.ndarray,
    skip: np.ndarray,
    out: np.ndarray,
    counter: np.ndarray,
    scratch: np.ndarray,
    wanted: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Take tasks until none is left. Without a skip connection, `skip` is empty."""
    tiles, copies, units, spare, bounds = schedule.tiles, schedule.copies, tasks.units, tasks.spare, tasks.bounds
    n_tasks, n_kinds, task, to_skip = len(bounds) - 1, len(filters), take_next(counter), schedule.n_stores
    while task < n_tasks:
        first, end = element(bounds, task), element(bounds, task + 1)
        for number in range(first, end):
            unit = element(units, number)
            tile, loaded = element(tiles, unit.tile), 0 if transforms[0] else unit.factors
            for index in range(tile.first_load, tile.end_load):
                row = _row(copies, index, unit.key, lookup)
                start_row(table, row, table.shape[1], start, 0, scratch, loaded + element(copies, index).place)
            for index in range(2):
                transform(lists, unit.tile, index, scratch, spare if index else loaded, unit.factors if index else spare)

        # This task's stores and the next one's loads are fetched during the multiplications.
        task, lines = take_next(counter), 1
        for number in range(first, end):
            unit = element(units, number)
            low, high = element(tiles, unit.tile).first_store, element(tiles, unit.tile).end_store
            lines = _want(copies, low, high, unit.key, lookup, out, wanted, lines)
            if len(skip):
                lines = _want(copies, low + to_skip, high + to_skip, unit.key, lookup, skip, wanted, lines)
        if task < n_tasks:
            for number in range(element(bounds, task), element(bounds, task + 1)):
                unit = element(units, number)
                tile = element(tiles, unit.tile)
                lines = _want(copies, tile.first_load, tile.end_load, unit.key, lookup, table, wanted, lines)

        for kind in range(n_kinds):
            count = 0
            for number in range(first, end):
                unit = element(units, number)
                group = unit.tile * n_kinds + kind
                for index in range(element(schedule.kind_starts, group), element(schedule.kind_starts, group + 1)):
                    listed, entry = element(rows, count), element(schedule.multiplications, index)
                    listed.factor, listed.product = unit.factors + entry.factor, unit.products + entry.product
                    count += 1
            low, high = lines * kind // n_kinds, lines * (kind + 1) // n_kinds
            multiply_rows(rows, count, filters, kind, scratch, wanted, low, high)

        for number in range(first, end):
            unit = element(units, number)
            tile, results = element(tiles, unit.tile), 0 if transforms[1] else unit.products
            for index in range(2, 4):
                transform(
                    lists, unit.tile, index, scratch, spare if index > 2 else unit.products, results if index > 2 else spare
                )
            for index in range(tile.first_store, tile.end_store):
                # A row that lacks an outer player is stored by the unit in which that player is absent.
                row = _row(copies, index, unit.key, lookup)
                if row >= 0 and (len(lookup.rows) or not unit.key & ~element(copies, index).mask):
                    other = _row(copies, index + to_skip, unit.key, lookup) if len(skip) else -1
                    finish_row(scratch, results + element(copies, index).place, finish, skip, other, out, row)
