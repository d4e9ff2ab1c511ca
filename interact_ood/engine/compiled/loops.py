"""Replay a schedule: load, transform, multiply, transform back, and store, all in one thread's scratch memory."""

from typing import Any, NamedTuple

import numpy as np

from ..jit import compiled_without_allocation, helper, row_of
from .schedule import Schedule, record
from .transforms import transform
from .vectors import LANES, add, at_least, element, load, multiply_add, prefetch, repeat, store, take_next

_LINE = 4 * LANES  # bytes
SPAN = record("start end")  # of addresses


class Layer(NamedTuple):
    """out = max(convolution(max(gain * x + shift, floor_in)) + skip_gain * skip + bias, floor_out)."""

    filters: np.ndarray  # (kinds, panels of LANES outputs, inputs x LANES)
    gain: np.ndarray
    shift: np.ndarray
    floor_in: np.float32
    skip_gain: np.ndarray  # empty without a skip connection
    bias: np.ndarray
    floor_out: np.float32


class Tasks(NamedTuple):
    """Units in groups that share one pass over the filters."""

    bounds: np.ndarray  # each task's first unit, and their end
    tiles: np.ndarray  # by unit
    present: np.ndarray  # its outer players
    factors: np.ndarray  # its place in scratch memory
    products: np.ndarray
    spare: int  # the size of each of the two areas at the start of scratch memory, which all units use in turn


@helper
def _load(loads: np.ndarray, present: int, table: np.ndarray, layer: Layer, scratch: np.ndarray, base: int) -> None:
    channels, gain, shift, floor = table.shape[1], layer.gain, layer.shift, repeat(layer.floor_in)
    whole, mask, offset = channels // LANES * LANES, 0, 0
    for entry in range(len(loads)):
        if loads[entry].mask != mask:
            mask = loads[entry].mask
            offset = row_of(present, mask)
        place, source = base + loads[entry].place, (loads[entry].row + offset) * channels
        for c in range(0, whole, LANES):
            value = multiply_add(load(table, source + c), load(gain, c), load(shift, c))
            store(scratch, place + c, at_least(value, floor))
        for c in range(whole, channels):
            scratch[place + c] = np.maximum(element(table, source + c) * gain[c] + shift[c], layer.floor_in)


@helper
def _multiply(
    rows: np.ndarray, count: int, filters: np.ndarray, kind: int, scratch: np.ndarray, wanted: np.ndarray
) -> None:
    """Rows times one kind's filters, six or four at a time: as many sums as AVX2's registers hold.

    Memory is idle meanwhile, so the spans of addresses in `wanted` are fetched, a few at a time.
    """
    panels, depth = filters.shape[1], filters.shape[2] // LANES
    groups = max(1, count // 6)
    ahead = _LINE // groups + 1  # bytes of the next panel to fetch per step, to have it all in time
    fetched, per_group = 0, len(wanted) // (panels * groups) + 1
    for panel in range(panels):
        weights, column, done = (kind * panels + panel) * depth * LANES, panel * LANES, 0
        coming = np.int64(filters.ctypes.data) + 4 * (weights + depth * LANES)
        while done < count:
            for span in range(fetched, min(fetched + per_group, len(wanted))):
                address = element(wanted, span).start
                while address < element(wanted, span).end:
                    prefetch(address)
                    address += _LINE
            at, fetched = done, fetched + per_group
            a, b = element(rows, at).factor, element(rows, at + 1).factor
            c, d = element(rows, at + 2).factor, element(rows, at + 3).factor
            sum_a = sum_b = sum_c = sum_d = sum_e = sum_f = repeat(0)
            if count - done <= 4 or 6 < count - done <= 8:
                for k in range(depth):
                    weight = load(filters, weights + k * LANES)
                    sum_a = multiply_add(repeat(element(scratch, a + k)), weight, sum_a)
                    sum_b = multiply_add(repeat(element(scratch, b + k)), weight, sum_b)
                    sum_c = multiply_add(repeat(element(scratch, c + k)), weight, sum_c)
                    sum_d = multiply_add(repeat(element(scratch, d + k)), weight, sum_d)
                done += 4
            else:
                e, f = element(rows, at + 4).factor, element(rows, at + 5).factor
                for k in range(depth):
                    weight = load(filters, weights + k * LANES)
                    prefetch(coming)
                    coming += ahead
                    sum_a = multiply_add(repeat(element(scratch, a + k)), weight, sum_a)
                    sum_b = multiply_add(repeat(element(scratch, b + k)), weight, sum_b)
                    sum_c = multiply_add(repeat(element(scratch, c + k)), weight, sum_c)
                    sum_d = multiply_add(repeat(element(scratch, d + k)), weight, sum_d)
                    sum_e = multiply_add(repeat(element(scratch, e + k)), weight, sum_e)
                    sum_f = multiply_add(repeat(element(scratch, f + k)), weight, sum_f)
                store(scratch, element(rows, at + 4).product + column, sum_e)
                store(scratch, element(rows, at + 5).product + column, sum_f)
                done += 6
            store(scratch, element(rows, at).product + column, sum_a)
            store(scratch, element(rows, at + 1).product + column, sum_b)
            store(scratch, element(rows, at + 2).product + column, sum_c)
            store(scratch, element(rows, at + 3).product + column, sum_d)


@helper
def _store(
    schedule: Schedule, tile: Any, present: int, tables: Any, layer: Layer, scratch: np.ndarray, base: int
) -> None:
    stores, skips, (_, skip, out) = schedule.stores, schedule.skips, tables
    channels, bias, skip_gain, floor = out.shape[1], layer.bias, layer.skip_gain, repeat(layer.floor_out)
    whole, mask, skip_mask, offset, skip_offset = channels // LANES * LANES, 0, 0, 0, 0
    for index in range(tile.first_store, tile.end_store):
        entry, skipped = element(stores, index), element(skips, index)
        if present & ~entry.mask:
            continue  # the row is that of another unit, in which these players are absent
        if entry.mask != mask or skipped.mask != skip_mask:
            mask, skip_mask = entry.mask, skipped.mask
            offset, skip_offset = row_of(present, mask), row_of(present, skip_mask)
        place, row, other = base + entry.place, entry.row + offset, skipped.row + skip_offset
        for c in range(0, whole, LANES):
            value = add(load(scratch, place + c), load(bias, c))
            if len(skip_gain):
                value = multiply_add(load(skip, other * channels + c), load(skip_gain, c), value)
            store(out, row * channels + c, at_least(value, floor))
        for c in range(whole, channels):
            single = scratch[place + c] + bias[c]
            if len(skip_gain):
                single += skip[other, c] * skip_gain[c]
            out[row, c] = np.maximum(single, layer.floor_out)


@helper
def _want(entries: np.ndarray, present: int, table: np.ndarray, wanted: np.ndarray, count: int) -> int:
    """List where a unit's rows in a table start and end, after the first `count` spans, as far as there is room."""
    size, mask, offset = 4 * table.shape[1], 0, 0
    for entry in range(len(entries)):
        if entries[entry].mask != mask:
            mask = entries[entry].mask
            offset = row_of(present, mask)
        if count == len(wanted):
            break
        wanted[count].start = np.int64(table.ctypes.data) + (entries[entry].row + offset) * size
        wanted[count].end = wanted[count].start + size
        count += 1
    return count


@compiled_without_allocation
def run_tasks(
    schedule: Schedule,
    tasks: Tasks,
    layer: Layer,
    transforms: tuple[bool, bool],
    tables: tuple[np.ndarray, np.ndarray, np.ndarray],
    counter: np.ndarray,
    scratch: np.ndarray,
    wanted: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Take tasks until none is left. `tables` are the input, the skip connection and the output."""
    tiles, spare, multiplications = schedule.tiles, tasks.spare, schedule.multiplications
    n_tasks, n_kinds, task = len(tasks.bounds) - 1, len(layer.filters), take_next(counter)
    while task < n_tasks:
        first, end = tasks.bounds[task], tasks.bounds[task + 1]
        for unit in range(first, end):
            number, factors = tasks.tiles[unit], tasks.factors[unit]
            loads, loaded = (
                schedule.loads[tiles[number].first_load : tiles[number].end_load],
                0 if transforms[0] else factors,
            )
            _load(loads, tasks.present[unit], tables[0], layer, scratch, loaded)
            transform(schedule, number, 0, scratch, loaded, spare)
            transform(schedule, number, 1, scratch, spare, factors)

        # This task's stores and the next one's loads are fetched during the multiplications.
        task, spans = take_next(counter), 0
        for unit in range(first, end):
            stored = slice(tiles[tasks.tiles[unit]].first_store, tiles[tasks.tiles[unit]].end_store)
            spans = _want(schedule.stores[stored], tasks.present[unit], tables[2], wanted, spans)
            if len(layer.skip_gain):
                spans = _want(schedule.skips[stored], tasks.present[unit], tables[1], wanted, spans)
        for unit in range(tasks.bounds[min(task, n_tasks)], tasks.bounds[min(task + 1, n_tasks)]):
            loads = schedule.loads[tiles[tasks.tiles[unit]].first_load : tiles[tasks.tiles[unit]].end_load]
            spans = _want(loads, tasks.present[unit], tables[0], wanted, spans)

        for kind in range(n_kinds):
            count = 0
            for unit in range(first, end):
                number = tasks.tiles[unit]
                for entry in range(schedule.kind_starts[number, kind], schedule.kind_starts[number, kind + 1]):
                    rows[count].factor = tasks.factors[unit] + multiplications[entry].factor
                    rows[count].product = tasks.products[unit] + multiplications[entry].product
                    count += 1
            for extra in range(count, count + 3):  # the last group is filled up with repeats
                rows[extra] = rows[count - 1]
            share = wanted[spans * kind // n_kinds : spans * (kind + 1) // n_kinds]
            _multiply(rows, count, layer.filters, kind, scratch, share)

        for unit in range(first, end):
            number, results = tasks.tiles[unit], 0 if transforms[1] else tasks.products[unit]
            transform(schedule, number, 2, scratch, tasks.products[unit], spare)
            transform(schedule, number, 3, scratch, spare, results)
            _store(schedule, tiles[number], tasks.present[unit], tables, layer, scratch, results)
