"""Write down, once for all chunks, which rows a convolution copies, adds and multiplies in each tile.

A tile's players are *inner* or *outer*. Its lists cover all coalitions of the inner ones, and are replayed for each
coalition of the outer ones. Such a replay is a *unit*, and is small enough to stay in cache.
"""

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


class Schedule(NamedTuple):
    """Places in scratch memory count floats. Rows of tables are those where all outer players are absent."""

    outer: np.ndarray  # by tile
    sizes: np.ndarray  # by tile: the floats of a unit's factors, its products, and its largest other stage
    starts: np.ndarray  # by tile, and one more: its first load and its first store
    pass_starts: np.ndarray  # four for each tile, and one more: the first sum and the first butterfly
    kind_starts: np.ndarray  # by tile: its first multiplication of each kind, and their end
    loads: np.ndarray  # place, row, mask
    sums: np.ndarray  # place, length, first term, end of the terms
    terms: np.ndarray  # place
    coefficients: np.ndarray  # of the terms
    butterflies: np.ndarray  # length, six places to read (-1 for padding), six to write
    multiplications: np.ndarray  # the factor's place, the product's place
    stores: np.ndarray  # place, row, mask, the skip connection's row, its mask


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
def _lay_out(masks: np.ndarray, inner: int, width: int) -> tuple[np.ndarray, int]:
    """The inner mask and the place of each position, in a last axis; and the floats of them all."""
    stage, size = np.empty((masks.shape[0], masks.shape[1], 2), np.int64), 0
    for i in range(masks.shape[0]):
        for j in range(masks.shape[1]):
            stage[i, j, 0], stage[i, j, 1] = masks[i, j] & inner, size
            size += width << count_bits(masks[i, j] & inner)
    return stage, size


@helper
def _shared_run(mask: int, differing: int) -> int:
    """Rows that differ only in the players below the first disagreement are neighbours everywhere: one long row."""
    return mask & ((differing & -differing) - 1)


@helper
def _add_sums(matrix: np.ndarray, source: np.ndarray, target: np.ndarray, width: int, lists: Any) -> None:
    """Transform one line of positions, output by output."""
    sums, terms, coefficients, _ = lists
    for output in range(len(matrix)):
        mask, differing = target[output, 0], 0
        for k in range(len(source)):
            differing |= mask ^ source[k, 0] if matrix[output, k] else 0
        run, coalition = _shared_run(mask, differing), 0
        length = width << count_bits(run)
        for index in range(1 << count_bits(mask ^ run)):
            first = len(terms)
            for k in range(len(source)):
                if matrix[output, k]:
                    terms.append(source[k, 1] + width * row_of(coalition, source[k, 0]))
                    coefficients.append(matrix[output, k])
            for value in (target[output, 1] + index * length, length, first, len(terms)):
                sums.append(value)
            coalition = (coalition - (mask ^ run)) & (mask ^ run)


@helper
def _add_butterflies(padded: int, source: np.ndarray, target: np.ndarray, width: int, butterflies: Any) -> bool:
    """Transform one line of an F(4, 3) tile all at once, unless that repeats too many rows."""
    mask, rows, differing = 0, 0, 0
    for output in range(len(target)):
        mask |= target[output, 0]
        rows += 1 << count_bits(target[output, 0])
    if 3 * rows < len(target) << count_bits(mask):
        return False
    for position in range(len(source) + len(target)):
        differing |= mask ^ (source[position, 0] if position < len(source) else target[position - len(source), 0])
    run = _shared_run(mask, differing)
    # Downwards: an output that lacks a player is written twice, and must keep the value where it is absent.
    coalition = mask ^ run
    for _ in range(1 << count_bits(mask ^ run)):
        butterflies.append(width << count_bits(run))
        for k in range(-padded, 6 - padded):
            butterflies.append(source[k, 1] + width * row_of(coalition, source[k, 0]) if 0 <= k < len(source) else -1)
        for k in range(6):
            butterflies.append(target[k, 1] + width * row_of(coalition, target[k, 0]) if k < len(target) else -1)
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
    turned = np.empty((stage.shape[1], stage.shape[0], 2), np.int64)
    for i in range(stage.shape[0]):
        for j in range(stage.shape[1]):
            turned[j, i, 0], turned[j, i, 1] = stage[i, j, 0], stage[i, j, 1]
    return turned


@helper
def _add_multiplications(
    kinds: np.ndarray, factors: np.ndarray, products: np.ndarray, widths: Any, starts: np.ndarray, entries: Any
) -> None:
    for kind in range(len(starts) - 1):
        for i in range(kinds.shape[0]):
            for j in range(kinds.shape[1]):
                mask, coalition = products[i, j, 0], 0
                for index in range(1 << count_bits(mask) if kinds[i, j] == kind else 0):
                    entries.append(factors[i, j, 1] + widths[0] * row_of(coalition, factors[i, j, 0]))
                    entries.append(products[i, j, 1] + widths[1] * index)
                    coalition = (coalition - mask) & mask
        starts[kind + 1] = len(entries) // 2


@helper
def _add_copies(stage: np.ndarray, tables: np.ndarray, inner: int, width: int, entries: Any) -> None:
    """For each row of the first of some tables, its place in a stage, and its row and mask in every table."""
    for i in range(stage.shape[0]):
        for j in range(stage.shape[1]):
            players, coalition = tables[i, j, 0, 1] & inner, 0
            for _ in range(1 << count_bits(players)):
                entries.append(stage[i, j, 1] + width * row_of(coalition, stage[i, j, 0]))
                for table in range(tables.shape[2]):
                    entries.append(tables[i, j, table, 0] + row_of(coalition, tables[i, j, table, 1]))
                    entries.append(tables[i, j, table, 1])
                coalition = (coalition - players) & players


@helper
def _spans(axis: Algorithm, tile: int) -> tuple[slice, slice, slice]:
    first, end = axis.tiles[tile], axis.tiles[tile + 1]
    return slice(first[0], end[0]), slice(first[1], end[1]), slice(first[2], end[2])


@compiled
def make_schedule(
    down: Algorithm,
    along: Algorithm,
    stages: Stages,
    inputs: np.ndarray,
    outputs: np.ndarray,
    widths: tuple[int, int],
    transforms: tuple[bool, bool],
) -> Schedule:
    """List the work of every tile.

    Args:
        inputs: (rows, columns, 1, 2): for each loaded position, its first row and its mask in the input table.
        outputs: (rows, columns, 2, 2): the same for each result, in the output table and the skip connection's.
        widths: The floats of a row in scratch memory, before and after the multiplication.
        transforms: Whether there is one before and after. One that only picks positions is left out.
    """
    n_tiles, (width_in, width_out) = len(down.padded) * len(along.padded), widths
    outer, sizes = np.zeros(n_tiles, np.int64), np.zeros((n_tiles, 3), np.int64)
    starts, pass_starts = np.zeros((n_tiles + 1, 2), np.int64), np.zeros((4 * n_tiles + 1, 2), np.int64)
    kind_starts = np.zeros((n_tiles, len(down.filters) * len(along.filters) + 1), np.int64)
    loads, sums, terms, butterflies, multiplications, stores = [0][:0], [0][:0], [0][:0], [0][:0], [0][:0], [0][:0]
    coefficients = [0.0][:0]
    lists = sums, terms, coefficients, butterflies

    for tile in range(n_tiles):
        a, b = divmod(tile, len(along.padded))
        (load_i, product_i, out_i), (load_j, product_j, out_j) = _spans(down, a), _spans(along, b)
        outer[tile] = _outer_players(stages.products[product_i, product_j], max(width_in, width_out))
        inner = ~outer[tile]
        loaded, loaded_size = _lay_out(stages.loaded[load_i, load_j], inner, width_in)
        before, before_size = _lay_out(stages.before[product_i, load_j], inner, width_in)
        factors, factors_size = _lay_out(stages.products[product_i, product_j], inner, width_in)
        products, sizes[tile, 1] = _lay_out(stages.products[product_i, product_j], inner, width_out)
        after, after_size = _lay_out(stages.after[out_i, product_j], inner, width_out)
        results, results_size = _lay_out(stages.results[out_i, out_j], inner, width_out)
        sizes[tile, 0] = factors_size if transforms[0] else loaded_size
        sizes[tile, 2] = max(loaded_size, before_size, after_size, results_size)

        passes = (
            (down.inputs[product_i, load_i], down.padded[a], _turned(loaded), _turned(before), width_in),
            (along.inputs[product_j, load_j], along.padded[b], before, factors, width_in),
            (down.outputs[out_i, product_i], min(down.padded[a], 0), _turned(products), _turned(after), width_out),
            (along.outputs[out_j, product_j], min(along.padded[b], 0), after, results, width_out),
        )
        for index, (matrix, padded, source, target, width) in enumerate(passes):
            if transforms[index // 2]:
                _add_pass(matrix, padded, source, target, width, lists)
            pass_starts[4 * tile + index + 1, 0] = len(sums) // 4
            pass_starts[4 * tile + index + 1, 1] = len(butterflies) // 13

        kinds = np.empty(products.shape[:2], np.int64)
        for i in range(kinds.shape[0]):
            for j in range(kinds.shape[1]):
                kinds[i, j] = down.kinds[product_i][i] * len(along.filters) + along.kinds[product_j][j]
                if not transforms[0]:
                    row, column = passes[0][0][i].argmax(), passes[1][0][j].argmax()
                    factors[i, j, 0], factors[i, j, 1] = loaded[row, column, 0], loaded[row, column, 1]
        kind_starts[tile, 0] = len(multiplications) // 2
        _add_multiplications(kinds, factors, products, widths, kind_starts[tile], multiplications)
        _add_copies(loaded, inputs[load_i, load_j], inner, width_in, loads)
        _add_copies(results if transforms[1] else products, outputs[out_i, out_j], inner, width_out, stores)
        starts[tile + 1, 0], starts[tile + 1, 1] = len(loads) // 3, len(stores) // 5

    return Schedule(
        outer,
        sizes,
        starts,
        pass_starts,
        kind_starts,
        np.array(loads, np.int32).reshape(-1, 3),
        np.array(sums, np.int32).reshape(-1, 4),
        np.array(terms, np.int32),
        np.array(coefficients, np.float32),
        np.array(butterflies, np.int32).reshape(-1, 13),
        np.array(multiplications, np.int32).reshape(-1, 2),
        np.array(stores, np.int32).reshape(-1, 5),
    )
