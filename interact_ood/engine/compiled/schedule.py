"""Write down, once for all chunks, which rows a convolution copies, adds and multiplies in each tile.

A tile's players are *inner* or *outer*. Its lists cover all coalitions of the inner ones, and are replayed for each
coalition of the outer ones. Such a replay is a *unit*, and is small enough to stay in cache.
"""

from typing import Any, NamedTuple

import numpy as np

from ..jit import compiled, count_bits
from ..tables import NOWHERE, along_axis, banded, flat, gather_rows, row_counts, starts
from ..winograd import Algorithm
from .records import record, records

SMALL_UNIT = 8 << 10  # floats of products; below it, a unit's fixed costs show
_CACHED_UNIT = 128 << 10  # from here on its transforms run from a slower cache
_LARGEST_UNIT = 512 << 10

# The entries of the lists. Places in scratch memory count floats. Rows of tables are those without any outer player.
_COPY = record("place row mask", np.int32)  # between scratch memory and a table
_SUM = record("place length first_term end_term", np.int32)
_TERM = np.dtype([("place", np.int32), ("coefficient", np.float32)], align=True)
_BUTTERFLY = record("length x0 x1 x2 x3 x4 x5 y0 y1 y2 y3 y4 y5", np.int32)  # reads x, writes y; negative is none
_MULTIPLICATION = record("factor product", np.int32)  # their places
_PASS = record("first_sum end_sum first_butterfly end_butterfly")
# Its outer players; the floats of a unit's factors, its products and its largest other stage; and its copies.
_TILE = record("outer factors products spare first_load end_load first_store end_store")


class Stages(NamedTuple):
    """The masks of every stage of a convolution. Tiles lie side by side, so inputs that they share appear twice."""

    loaded: np.ndarray
    before: np.ndarray  # transformed down the columns
    products: np.ndarray
    after: np.ndarray  # transformed back down the columns
    results: np.ndarray


class Table(NamedTuple):
    """Of each position."""

    first_rows: np.ndarray
    masks: np.ndarray


class Transforms(NamedTuple):
    passes: Any  # (4, tiles)
    sums: Any
    terms: Any
    butterflies: Any


class Schedule(NamedTuple):
    tiles: Any
    copies: Any  # the loads, the stores, and the skip connection of each store if there is one
    n_stores: Any
    kind_starts: Any  # by tile and kind: its first multiplication. And then their end
    multiplications: Any


@compiled
def _take_out_players(masks: np.ndarray, bounds: np.ndarray, width: int, found: np.ndarray) -> None:
    """While the cache gains more than is lost on the products that do not depend on them."""
    for tile in range(len(found)):
        outer, players = 0, 0
        for cell in range(bounds[tile], bounds[tile + 1]):
            players |= masks[cell]
        while outer != players:
            rows, best, least_repeated = 0, 0, 1 << 62
            for player in range(63):
                if (players & ~outer) >> player & 1:
                    rows, repeated = 0, 0
                    for cell in range(bounds[tile], bounds[tile + 1]):
                        count = 1 << count_bits(masks[cell] & ~outer)
                        rows += count
                        repeated += 0 if masks[cell] >> player & 1 else count
                    # Ties go to the later player: then a unit's rows are neighbours in their table.
                    if repeated <= least_repeated:
                        best, least_repeated = player, repeated
            floats = rows * width
            gain = (floats / _CACHED_UNIT if floats < _CACHED_UNIT else 1.0) * 8 / (16 + width)
            if floats <= SMALL_UNIT or (floats <= _LARGEST_UNIT and least_repeated > gain * rows):
                break
            outer |= 1 << best
        found[tile] = outer


def tile_numbers(down: Algorithm, along: Algorithm, rows: str, columns: str) -> np.ndarray:
    """The tile of each position of a stage, whose rows and columns are each `pick`, `product` or `output`."""
    first, second = (
        np.repeat(np.arange(len(axis.padded)), np.diff(axis.tiles[name]))
        for axis, name in ((down, rows), (along, columns))
    )
    return first[:, None] * len(along.padded) + second


def outer_players(down: Algorithm, along: Algorithm, products: np.ndarray, width: int) -> np.ndarray:
    """Of each tile."""
    tiles, n_tiles = tile_numbers(down, along, "product", "product").ravel(), len(down.padded) * len(along.padded)
    masks, bounds = products.ravel()[tiles.argsort(kind="stable")], starts(np.bincount(tiles, minlength=n_tiles))
    _take_out_players(flat(masks), bounds, width, found := np.empty(n_tiles, np.int64))
    return found


class _Stage:
    """The cells of one stage. In a unit's scratch memory, each has a row for every coalition of its inner players."""

    def __init__(self, masks: np.ndarray, tiles: np.ndarray, outer: np.ndarray) -> None:
        self.shape, self.tiles, self.masks = masks.shape, tiles.ravel(), (masks & ~outer[tiles]).ravel()
        self.cells, counts = self.tiles.argsort(kind="stable"), row_counts(self.masks)  # tile by tile
        self.sizes = np.bincount(self.tiles, counts, len(outer)).astype(np.int64)
        self.first_rows = np.empty_like(counts)
        self.first_rows[self.cells] = starts(counts[self.cells])[:-1] - starts(self.sizes)[self.tiles[self.cells]]

    def rows(self, cells: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """For every coalition of each mask, the rows of the (masks, taps) cells."""
        return gather_rows(cells, masks, self.masks, self.first_rows)

    def bounds(self, cells: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Each tile's first entry in a list with so many entries for these cells, and then their end."""
        return starts(np.bincount(self.tiles[cells], counts, len(self.sizes)))


def _shared_run(masks: np.ndarray, *others: tuple[_Stage, np.ndarray]) -> np.ndarray:
    """Rows that differ only in the players below the first disagreement are neighbours everywhere: one long row."""
    differing = np.hstack([(masks[:, None] ^ stage.masks[cells]) * (cells >= 0) for stage, cells in others])
    lowest = np.bitwise_or.reduce(differing, axis=1)
    return masks & ((lowest & -lowest) - 1)


def _six(firsts: np.ndarray, ends: np.ndarray, skipped: np.ndarray) -> np.ndarray:
    places = (firsts - skipped)[:, None] + np.arange(6)
    return np.where((places >= firsts[:, None]) & (places < ends[:, None]), places, NOWHERE)


def _butterflies(
    algorithm: Algorithm, axis: int, forth: bool, source: _Stage, target: _Stage, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lines of F(4, 3) tiles all at once, unless that repeats too many rows. Also their bounds and cells."""
    tiles = np.flatnonzero(algorithm.padded >= 0)
    reads, writes = (algorithm.tiles[name] for name in (("pick", "product") if forth else ("product", "output")))
    inputs = _six(reads[tiles], reads[tiles + 1], algorithm.padded[tiles] * forth)
    inputs = along_axis(inputs, axis, source.shape).reshape(-1, 6)
    outputs = along_axis(_six(writes[tiles], writes[tiles + 1], 0 * tiles), axis, target.shape).reshape(-1, 6)
    each, used = target.masks[outputs], outputs >= 0
    masks = np.bitwise_or.reduce(each * used, axis=1)
    worth = 3 * (row_counts(each).reshape(-1, 6) * used).sum(axis=1) >= used.sum(axis=1) * row_counts(masks)
    # Listed backwards: an output that lacks a player is written twice, and must keep the value where it is absent.
    lines = np.flatnonzero(worth)[target.tiles[outputs[worth, 0]].argsort(kind="stable")[::-1]]
    inputs, outputs, masks = inputs[lines], outputs[lines], masks[lines]
    run = _shared_run(masks, (source, inputs), (target, outputs))
    counts = row_counts(masks ^ run)
    lengths = np.repeat(row_counts(run).astype(np.int32), counts)[:, None]
    entries = np.hstack([lengths, source.rows(inputs, masks ^ run), target.rows(outputs, masks ^ run)])[::-1] * width
    return entries.view(_BUTTERFLY).ravel(), target.bounds(outputs[:, 0], counts), outputs[outputs >= 0]


def _sums(
    matrix: np.ndarray, axis: int, source: _Stage, target: _Stage, width: int, filled: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The other cells, output by output. Also their terms, and their bounds."""
    waiting = np.ones(target.masks.size, bool)
    waiting[filled] = False
    cells, (places, coefficients) = target.cells[waiting[target.cells]], banded(matrix)
    inputs, masks = along_axis(places, axis, source.shape).reshape(-1, places.shape[1])[cells], target.masks[cells]
    run = _shared_run(masks, (source, inputs))
    counts, rows = row_counts(masks ^ run), source.rows(inputs, masks ^ run)
    used, outputs = rows >= 0, np.divmod(cells, target.shape[1])[axis]
    terms = records(_TERM, rows[used] * width, coefficients.astype(np.float32)[np.repeat(outputs, counts)][used])
    ends, lengths = starts(np.repeat((inputs >= 0).sum(axis=1), counts)), np.repeat(row_counts(run), counts)
    written = target.rows(cells[:, None], masks ^ run)[:, 0]
    return records(_SUM, written * width, lengths * width, ends[:-1], ends[1:]), terms, target.bounds(cells, counts)


def _transforms(
    down: Algorithm, along: Algorithm, stages: list[_Stage], widths: tuple[int, int], wanted: tuple[bool, bool]
) -> Transforms:
    passes = np.zeros((4, len(stages[0].sizes)), _PASS)
    sums, terms, butterflies = ([np.empty(0, kind)] for kind in (_SUM, _TERM, _BUTTERFLY))
    for index in range(4):
        (back, axis), ends = divmod(index, 2), stages[index : index + 2]
        if wanted[back]:
            algorithm = (down, along)[axis]
            lines, line_bounds, filled = _butterflies(algorithm, axis, not back, ends[0], ends[1], widths[back])
            matrix = algorithm.outputs if back else algorithm.inputs
            rest, its_terms, rest_bounds = _sums(matrix, axis, ends[0], ends[1], widths[back], filled)
            rest["first_term"] += sum(map(len, terms))
            rest["end_term"] += sum(map(len, terms))
            line_bounds, rest_bounds = line_bounds + sum(map(len, butterflies)), rest_bounds + sum(map(len, sums))
            passes[index] = records(_PASS, rest_bounds[:-1], rest_bounds[1:], line_bounds[:-1], line_bounds[1:])
            sums, terms, butterflies = [*sums, rest], [*terms, its_terms], [*butterflies, lines]
    return Transforms(passes, *map(_joined, (sums, terms, butterflies)))


def _joined(lists: list[np.ndarray]) -> np.ndarray:
    """NumPy would copy records field by field."""
    return np.concatenate([entries.view(np.int32) for entries in lists]).view(lists[0].dtype)


def _copies(stage: _Stage, cells: np.ndarray, listed: np.ndarray, table: Table, width: int) -> np.ndarray:
    """For each coalition of the `listed` masks, the place of a cell of the stage, and the row of the table."""
    masks, rows = table.masks.ravel(), gather_rows(cells[:, None], listed, *table[::-1])[:, 0]
    places = stage.rows(cells[:, None], listed)[:, 0] * width
    return records(_COPY, places, rows, np.repeat(masks[cells].astype(np.int32), row_counts(listed)))


def make_schedule(
    down: Algorithm,
    along: Algorithm,
    masks: Stages,
    outer: np.ndarray,
    tables: list[Table],
    widths: tuple[int, int],
    transforms: tuple[bool, bool],
) -> tuple[Schedule, Transforms]:
    """List the work of every tile.

    Args:
        tables: The input at each loaded position, the output, and the skip connection if there is one.
        widths: The floats of a row in scratch memory, before and after the multiplication.
        transforms: Whether there is one before and after. One that only picks positions is left out.
    """
    axes = ("pick", "pick"), ("product", "pick"), ("product", "product"), ("output", "product"), ("output", "output")
    stages = [_Stage(one, tile_numbers(down, along, *names), outer) for one, names in zip(masks, axes, strict=True)]
    loaded, before, products, after, results = stages

    n_kinds = len(down.filters) * len(along.filters)
    groups = products.tiles * n_kinds + (down.kinds[:, None] * len(along.filters) + along.kinds).ravel()
    cells = groups.argsort(kind="stable")
    factors = made = products.rows(cells[:, None], products.masks[cells])[:, 0]
    if not transforms[0]:
        picked = (down.inputs.argmax(axis=1)[:, None] * loaded.shape[1] + along.inputs.argmax(axis=1)).ravel()
        factors = loaded.rows(picked[cells, None], products.masks[cells])[:, 0]
    multiplications = records(_MULTIPLICATION, factors * widths[0], made * widths[1])
    kind_starts = starts(np.bincount(groups, row_counts(products.masks), len(outer) * n_kinds))

    stored, written = results if transforms[1] else products, (tables[1].masks.ravel() & ~outer[results.tiles])
    loads = _copies(loaded, loaded.cells, loaded.masks[loaded.cells], tables[0], widths[0])
    stores = [_copies(stored, results.cells, written[results.cells], table, widths[1]) for table in tables[1:]]
    load_bounds = starts(loaded.sizes)
    store_bounds = len(loads) + results.bounds(results.cells, row_counts(written[results.cells]))

    sizes = (products if transforms[0] else loaded).sizes * widths[0], products.sizes * widths[1]
    spare = np.maximum(
        np.maximum(loaded.sizes, before.sizes) * widths[0], np.maximum(after.sizes, results.sizes) * widths[1]
    )
    tiles = records(_TILE, outer, *sizes, spare, load_bounds[:-1], load_bounds[1:], store_bounds[:-1], store_bounds[1:])
    schedule = Schedule(tiles, _joined([loads, *stores]), len(stores[0]), kind_starts, multiplications)
    return schedule, _transforms(down, along, stages, widths, transforms)
