"""Write down, once for all chunks, which rows a convolution copies, adds and multiplies in each tile.

A tile's players are *inner* or *outer*. Its lists cover all coalitions of the inner ones, and are replayed for each
coalition of the outer ones. Such a replay is a *unit*, and is small enough to stay in cache.
"""

from collections import namedtuple
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..jit import compiled, count_bits, helper, row_of
from ..winograd import Algorithm

_SMALL_UNIT = 8 << 10  # floats of products; below it, a unit's fixed costs show
_CACHED_UNIT = 128 << 10  # from here on its transforms run from a slower cache
_LARGEST_UNIT = 512 << 10


class Stages(NamedTuple):
    """The masks of every stage of a convolution. Tiles lie side by side, so inputs that they share appear twice."""

    loaded: np.ndarray
    before: np.ndarray  # transformed down the columns
    products: np.ndarray
    after: np.ndarray  # transformed back down the columns
    results: np.ndarray


# The entries of the lists. Places in scratch memory count floats. Rows of tables are those without any outer player.
Copy = namedtuple("Copy", "place row mask")  # between scratch memory and a table
Sum = namedtuple("Sum", "place length first_term end_term")
Butterfly = namedtuple("Butterfly", "length x0 x1 x2 x3 x4 x5 y0 y1 y2 y3 y4 y5")  # reads x and writes y; -1 is none
Multiplication = namedtuple("Multiplication", "factor product")  # their places


def record(names: str | Sequence[str], kind: type = np.int64) -> np.dtype:
    return np.dtype([(name, kind) for name in (names.split() if isinstance(names, str) else names)], align=True)


_CELL = record("mask place")  # a position of a stage
_PASS = record("first_sum end_sum first_butterfly end_butterfly")
# Its outer players; the floats of a unit's factors, its products and its largest other stage; and its copies.
_TILE = record("outer factors products spare first_load end_load first_store end_store")


class Schedule(NamedTuple):
    tiles: np.ndarray
    passes: np.ndarray  # four for each tile
    kind_starts: np.ndarray  # by tile: its first multiplication of each kind, and their end
    terms: np.ndarray  # their places
    coefficients: np.ndarray  # of the terms
    loads: np.ndarray
    stores: np.ndarray
    skips: np.ndarray  # for each store, its row of the skip connection
    sums: np.ndarray
    butterflies: np.ndarray
    multiplications: np.ndarray


@helper
def _outer_players(products: np.ndarray, width: int) -> int:
    """Take out players while the cache gains more than is lost on the products that do not depend on them."""
    outer, players = 0, 0
    for mask in products.flat:
        players |= mask
    while outer != players:
        rows, best, least_repeated = 0, 0, 1 << 62
        for player in range(63):
            if (players & ~outer) >> player & 1:
                rows, repeated = 0, 0
                for mask in products.flat:
                    count = 1 << count_bits(mask & ~outer)
                    rows += count
                    repeated += 0 if mask >> player & 1 else count
                # Ties go to the later player: then a unit's rows are neighbours in their table.
                if repeated <= least_repeated:
                    best, least_repeated = player, repeated
        gain = min(1.0, rows * width / _CACHED_UNIT) * 8 / (16 + width)
        if rows * width <= _SMALL_UNIT or (rows * width <= _LARGEST_UNIT and least_repeated > gain * rows):
            break
        outer |= 1 << best
    return outer


@helper
def _lay_out(masks: np.ndarray, inner: int, width: int) -> tuple[Any, int]:
    """The inner mask and the place of each position, and the floats of them all."""
    stage, size = np.empty(masks.shape, _CELL), 0
    for i in range(masks.shape[0]):
        for j in range(masks.shape[1]):
            stage[i, j].mask, stage[i, j].place = masks[i, j] & inner, size
            size += width << count_bits(masks[i, j] & inner)
    return stage, size


@helper
def _place(cell: Any, coalition: int, width: int) -> int:
    return cell.place + width * row_of(coalition, cell.mask)


@helper
def _shared_run(mask: int, differing: int) -> int:
    """Rows that differ only in the players below the first disagreement are neighbours everywhere: one long row."""
    return mask & ((differing & -differing) - 1)


@helper
def _add_sums(matrix: np.ndarray, source: np.ndarray, target: np.ndarray, width: int, lists: Any) -> None:
    """Transform one line of positions, output by output."""
    sums, terms, coefficients, _ = lists
    for output in range(len(matrix)):
        mask, differing = target[output].mask, 0
        for k in range(len(source)):
            differing |= mask ^ source[k].mask if matrix[output, k] else 0
        run, coalition = _shared_run(mask, differing), 0
        length = width << count_bits(run)
        for index in range(1 << count_bits(mask ^ run)):
            first = len(terms)
            for k in range(len(source)):
                if matrix[output, k]:
                    terms.append(_place(source[k], coalition, width))
                    coefficients.append(matrix[output, k])
            sums.append(Sum(target[output].place + index * length, length, first, len(terms)))
            coalition = (coalition - (mask ^ run)) & (mask ^ run)


@helper
def _six_places(line: np.ndarray, first: int, coalition: int, width: int) -> tuple[int, ...]:
    def at(k: int) -> int:
        return _place(line[k], coalition, width) if 0 <= k < len(line) else -1

    return at(first), at(first + 1), at(first + 2), at(first + 3), at(first + 4), at(first + 5)


@helper
def _add_butterflies(padded: int, source: np.ndarray, target: np.ndarray, width: int, butterflies: Any) -> bool:
    """Transform one line of an F(4, 3) tile all at once, unless that repeats too many rows."""
    mask, rows, differing = 0, 0, 0
    for output in range(len(target)):
        mask |= target[output].mask
        rows += 1 << count_bits(target[output].mask)
    if 3 * rows < len(target) << count_bits(mask):
        return False
    for position in range(len(source) + len(target)):
        differing |= mask ^ (source[position].mask if position < len(source) else target[position - len(source)].mask)
    run = _shared_run(mask, differing)
    # Downwards: an output that lacks a player is written twice, and must keep the value where it is absent.
    coalition = mask ^ run
    for _ in range(1 << count_bits(mask ^ run)):
        places = _six_places(source, -padded, coalition, width) + _six_places(target, 0, coalition, width)
        butterflies.append(Butterfly(width << count_bits(run), *places))
        coalition = (coalition - 1) & (mask ^ run)
    return True


@helper
def _add_pass(matrix: np.ndarray, padded: int, source: np.ndarray, target: np.ndarray, width: int, lists: Any) -> None:
    """Transform every line of a stage, along its second axis."""
    for line in range(len(target)):
        if padded < 0 or not _add_butterflies(padded, source[line], target[line], width, lists[3]):
            _add_sums(matrix, source[line], target[line], width, lists)


@helper
def _turned(stage: np.ndarray) -> np.ndarray:
    turned = np.empty((stage.shape[1], stage.shape[0]), _CELL)
    for i in range(stage.shape[0]):
        for j in range(stage.shape[1]):
            turned[j, i] = stage[i, j]
    return turned


@helper
def _add_multiplications(
    kinds: np.ndarray, factors: np.ndarray, products: np.ndarray, widths: Any, starts: np.ndarray, entries: Any
) -> None:
    for kind in range(len(starts) - 1):
        for i in range(kinds.shape[0]):
            for j in range(kinds.shape[1]):
                mask, coalition = products[i, j].mask, 0
                for index in range(1 << count_bits(mask) if kinds[i, j] == kind else 0):
                    factor = _place(factors[i, j], coalition, widths[0])
                    entries.append(Multiplication(factor, products[i, j].place + widths[1] * index))
                    coalition = (coalition - mask) & mask
        starts[kind + 1] = len(entries)


@helper
def _add_copies(stage: np.ndarray, listed: np.ndarray, table: np.ndarray, inner: int, width: int, entries: Any) -> None:
    """For each row of the table `listed`, its place in a stage, and the row of `table` that goes with it."""
    for i in range(stage.shape[0]):
        for j in range(stage.shape[1]):
            players, coalition, row, mask = listed[i, j].mask & inner, 0, table[i, j].row, table[i, j].mask
            for _ in range(1 << count_bits(players)):
                entries.append(Copy(_place(stage[i, j], coalition, width), row + row_of(coalition, mask), mask))
                coalition = (coalition - players) & players


@helper
def _flat(entries: Any) -> np.ndarray:
    numbers, count = np.empty(len(entries) * len(entries[0]) if len(entries) else 0, np.int32), 0
    for entry in entries:
        for number in entry:
            numbers[count] = number
            count += 1
    return numbers


@helper
def _spans(axis: Algorithm, tile: int) -> tuple[slice, slice, slice]:
    first, end = axis.tiles[tile], axis.tiles[tile + 1]
    return slice(first.pick, end.pick), slice(first.product, end.product), slice(first.output, end.output)


@compiled
def _list_work(down: Algorithm, along: Algorithm, stages: Stages, tables: Any, widths: Any, transforms: Any) -> Any:
    n_tiles, (width_in, width_out) = len(down.padded) * len(along.padded), widths
    tiles, passes, (inputs, outputs, skipped) = np.empty(n_tiles, _TILE), np.empty((n_tiles, 4), _PASS), tables
    kind_starts = np.zeros((n_tiles, len(down.filters) * len(along.filters) + 1), np.int64)
    # Empty lists, with the type of a first item.
    loads, stores, skips = [Copy(0, 0, 0)][:0], [Copy(0, 0, 0)][:0], [Copy(0, 0, 0)][:0]
    terms, coefficients, sums = [0][:0], [0.0][:0], [Sum(0, 0, 0, 0)][:0]
    butterflies, multiplications = [Butterfly(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)][:0], [Multiplication(0, 0)][:0]
    lists = sums, terms, coefficients, butterflies

    for number in range(n_tiles):
        tile, (a, b) = tiles[number], divmod(number, len(along.padded))
        (load_i, product_i, out_i), (load_j, product_j, out_j) = _spans(down, a), _spans(along, b)
        tile.outer = _outer_players(stages.products[product_i, product_j], max(width_in, width_out))
        inner = ~tile.outer
        loaded, loaded_size = _lay_out(stages.loaded[load_i, load_j], inner, width_in)
        before, before_size = _lay_out(stages.before[product_i, load_j], inner, width_in)
        factors, factors_size = _lay_out(stages.products[product_i, product_j], inner, width_in)
        products, tile.products = _lay_out(stages.products[product_i, product_j], inner, width_out)
        after, after_size = _lay_out(stages.after[out_i, product_j], inner, width_out)
        results, results_size = _lay_out(stages.results[out_i, out_j], inner, width_out)
        tile.factors = factors_size if transforms[0] else loaded_size
        tile.spare = max(loaded_size, before_size, after_size, results_size)

        steps = (
            (down.inputs[product_i, load_i], down.padded[a], _turned(loaded), _turned(before), width_in),
            (along.inputs[product_j, load_j], along.padded[b], before, factors, width_in),
            (down.outputs[out_i, product_i], min(down.padded[a], 0), _turned(products), _turned(after), width_out),
            (along.outputs[out_j, product_j], min(along.padded[b], 0), after, results, width_out),
        )
        for index, (matrix, padded, source, target, width) in enumerate(steps):
            passes[number, index].first_sum, passes[number, index].first_butterfly = len(sums), len(butterflies)
            if transforms[index // 2]:
                _add_pass(matrix, padded, source, target, width, lists)
            passes[number, index].end_sum, passes[number, index].end_butterfly = len(sums), len(butterflies)

        kinds = np.empty(products.shape[:2], np.int64)
        for i in range(kinds.shape[0]):
            for j in range(kinds.shape[1]):
                kinds[i, j] = down.kinds[product_i][i] * len(along.filters) + along.kinds[product_j][j]
                if not transforms[0]:
                    factors[i, j] = loaded[steps[0][0][i].argmax(), steps[1][0][j].argmax()]
        kind_starts[number, 0], tile.first_load, tile.first_store = len(multiplications), len(loads), len(stores)
        _add_multiplications(kinds, factors, products, widths, kind_starts[number], multiplications)
        _add_copies(loaded, inputs[load_i, load_j], inputs[load_i, load_j], inner, width_in, loads)
        stored, written = results if transforms[1] else products, outputs[out_i, out_j]
        _add_copies(stored, written, written, inner, width_out, stores)
        _add_copies(stored, written, skipped[out_i, out_j], inner, width_out, skips)
        tile.end_load, tile.end_store = len(loads), len(stores)

    plain = tiles, passes, kind_starts, np.array(terms, np.int32), np.array(coefficients, np.float32)
    return plain, (_flat(loads), _flat(stores), _flat(skips), _flat(sums), _flat(butterflies), _flat(multiplications))


def make_schedule(
    down: Algorithm,
    along: Algorithm,
    stages: Stages,
    tables: Any,
    widths: tuple[int, int],
    transforms: tuple[bool, bool],
) -> Schedule:
    """List the work of every tile.

    Args:
        tables: The first `row` and the `mask` of each loaded position in the input table, and of each result in the
            output table and in the skip connection's.
        widths: The floats of a row in scratch memory, before and after the multiplication.
        transforms: Whether there is one before and after. One that only picks positions is left out.
    """
    plain, lists = _list_work(down, along, stages, tables, widths, transforms)
    kinds: Any = Copy, Copy, Copy, Sum, Butterfly, Multiplication
    return Schedule(
        *plain, *(flat.view(record(kind._fields, np.int32)) for flat, kind in zip(lists, kinds, strict=True))
    )
