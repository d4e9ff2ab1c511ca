"""Write down, once for all chunks, which rows a convolution copies, adds and multiplies in each tile.

A tile's players are *inner* or *outer*. Its lists cover all coalitions of the inner ones, and are replayed for each
coalition of the outer ones. Such a replay is a *unit*, and is small enough to stay in cache.

A convolution goes through five *stages*, with a *pass* along one axis from each to the next. The positions of a stage
are its *cells*.
"""

from typing import NamedTuple

import numpy as np

from ...jit import compiled, count_bits
from ...tables.rows import NOWHERE, along_axis, banded, flat, gather_rows, row_counts, starts
from ..winograd import Algorithm, product_kinds
from .records import record_type, records
from .values import ArrayField, NumberField

SMALL_UNIT = 8 << 10  # floats of products; below it, a unit's fixed costs show
_CACHED_UNIT = 128 << 10  # from here on its transforms run from a slower cache
_LARGEST_UNIT = 512 << 10

# The entries of the lists. Places in scratch memory count floats. Rows of tables are those without any outer player.
_COPY = record_type("place row mask", np.int32)  # between scratch memory and a table
_SUM = record_type("place length first_term end_term", np.int32)
_TERM = np.dtype([("place", np.int32), ("coefficient", np.float32)], align=True)
_BUTTERFLY = record_type("length x0 x1 x2 x3 x4 x5 y0 y1 y2 y3 y4 y5", np.int32)  # reads x, writes y; negative is none
_MULTIPLICATION = record_type("factor product", np.int32)  # their places
_PASS = record_type("first_sum end_sum first_butterfly end_butterfly")
# Its outer players; the floats of a unit's factors, its products and its largest other stage; and its copies.
_TILE = record_type("outer factors products spare first_load end_load first_store end_store")


class StageMasks(NamedTuple):
    """The masks of every stage of a convolution. Tiles lie side by side, so inputs that they share appear twice."""

    loaded: np.ndarray
    before: np.ndarray  # transformed down the columns
    products: np.ndarray
    after: np.ndarray  # transformed back down the columns
    results: np.ndarray


class TableLayout(NamedTuple):
    """The first row and the mask of each position of a table."""

    first_rows: np.ndarray
    masks: np.ndarray


class Transforms(NamedTuple):
    """The lists of the passes before and after the multiplication."""

    passes: ArrayField  # (4, tiles)
    sums: ArrayField
    terms: ArrayField
    butterflies: ArrayField


class Schedule(NamedTuple):
    """The lists of copies and multiplications."""

    tiles: ArrayField
    copies: ArrayField  # the loads, the stores, and the skip connection of each store if there is one
    n_stores: NumberField
    kind_starts: ArrayField  # by tile and kind: its first multiplication. And then their end
    multiplications: ArrayField


@compiled
def _take_out_players(masks: np.ndarray, bounds: np.ndarray, width: int, outer_of_tile: np.ndarray) -> None:
    """Make players outer for as long as the cache gains more than is lost on products that do not depend on them."""
    for tile in range(len(outer_of_tile)):
        outer = 0
        players = 0
        for cell in range(bounds[tile], bounds[tile + 1]):
            players |= masks[cell]
        while outer != players:
            rows = 0
            best = 0
            least_repeated = 1 << 62
            for player in range(63):
                if (players & ~outer) >> player & 1:
                    rows = 0
                    repeated = 0
                    for cell in range(bounds[tile], bounds[tile + 1]):
                        count = 1 << count_bits(masks[cell] & ~outer)
                        rows += count
                        repeated += 0 if masks[cell] >> player & 1 else count
                    # Ties go to the later player: then a unit's rows are neighbours in their table.
                    if repeated <= least_repeated:
                        best = player
                        least_repeated = repeated
            floats = rows * width
            cache_share = floats / _CACHED_UNIT if floats < _CACHED_UNIT else 1.0
            gain = cache_share * 8 / (16 + width)
            if floats <= SMALL_UNIT or (floats <= _LARGEST_UNIT and least_repeated > gain * rows):
                break
            outer |= 1 << best
        outer_of_tile[tile] = outer


def tile_numbers(down: Algorithm, along: Algorithm, rows: str, columns: str) -> np.ndarray:
    """Return the tile of each cell of a stage, whose rows and columns are each `pick`, `product` or `output`."""
    tile_of_row = np.repeat(np.arange(down.n_tiles), np.diff(down.tiles[rows]))
    tile_of_column = np.repeat(np.arange(along.n_tiles), np.diff(along.tiles[columns]))
    return tile_of_row[:, None] * along.n_tiles + tile_of_column


def outer_players(down: Algorithm, along: Algorithm, products: np.ndarray, width: int) -> np.ndarray:
    """Return the mask of each tile's outer players, from the masks of the products and the floats of a row."""
    n_tiles = down.n_tiles * along.n_tiles
    tiles = tile_numbers(down, along, "product", "product").ravel()
    masks_by_tile = products.ravel()[tiles.argsort(kind="stable")]
    bounds = starts(np.bincount(tiles, minlength=n_tiles))
    outer = np.empty(n_tiles, np.int64)
    _take_out_players(flat(masks_by_tile), bounds, width, outer)
    return outer


class _Stage:
    """The cells of one stage. In a unit's scratch memory, each has a row for every coalition of its inner players.

    Attributes:
        tiles, masks, first_rows: Each cell's tile, inner players, and first row within its unit.
        cells: The cells, tile by tile.
        sizes: The rows of each tile.
    """

    def __init__(self, masks: np.ndarray, tiles: np.ndarray, outer: np.ndarray) -> None:
        self.shape = masks.shape
        self.tiles = tiles.ravel()
        self.masks = (masks & ~outer[tiles]).ravel()
        self.cells = self.tiles.argsort(kind="stable")
        counts = row_counts(self.masks)
        self.sizes = np.bincount(self.tiles, counts, len(outer)).astype(np.int64)
        self.first_rows = np.empty_like(counts)
        self.first_rows[self.cells] = starts(counts[self.cells])[:-1] - starts(self.sizes)[self.tiles[self.cells]]

    def rows(self, cells: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """Return the rows of the (masks, taps) cells, for every coalition of each mask."""
        return gather_rows(cells, masks, self.masks, self.first_rows)

    def rows_of_each(self, cells: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """Return the rows of one cell for each mask, for every coalition of that mask."""
        return self.rows(cells[:, None], masks)[:, 0]

    def bounds(self, cells: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return each tile's first entry in a list with so many entries for these cells, and then their end."""
        return starts(np.bincount(self.tiles[cells], counts, len(self.sizes)))


class _Stages(NamedTuple):
    loaded: _Stage
    before: _Stage
    products: _Stage
    after: _Stage
    results: _Stage


class _Pass(NamedTuple):
    """A transform along one axis, from one stage to the next."""

    algorithm: Algorithm
    axis: int
    forth: bool  # or back, after the multiplication
    source: _Stage
    target: _Stage
    width: int  # the floats of a row


def _shared_run(masks: np.ndarray, *others: tuple[_Stage, np.ndarray]) -> np.ndarray:
    """Return the players of each mask below the first on which it disagrees with any of its (masks, taps) cells.

    Rows that differ only in those are neighbours everywhere, and so make one long row.
    """
    differences = [(masks[:, None] ^ stage.masks[cells]) * (cells >= 0) for stage, cells in others]
    differing = np.bitwise_or.reduce(np.hstack(differences), axis=1)
    lowest = differing & -differing
    return masks & (lowest - 1)


def _line_cells(
    bounds: np.ndarray, tiles: np.ndarray, skipped: np.ndarray | int, axis: int, stage: _Stage
) -> np.ndarray:
    """Return the six cells of each line of some tiles. The first `skipped`, and any beyond the tile, are NOWHERE."""
    firsts = bounds[tiles]
    ends = bounds[tiles + 1]
    places = (firsts - skipped)[:, None] + np.arange(6)
    places = np.where((places >= firsts[:, None]) & (places < ends[:, None]), places, NOWHERE)
    return along_axis(places, axis, stage.shape).reshape(-1, 6)


def _butterflies(axis_pass: _Pass) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List lines of F(4, 3) tiles to be transformed all at once, unless that repeats too many rows.

    Return the entries, each tile's bounds among them, and the cells that they fill.
    """
    algorithm, axis, forth, source, target, width = axis_pass
    tiles = np.flatnonzero(algorithm.padded >= 0)
    if forth:
        inputs = _line_cells(algorithm.tiles["pick"], tiles, algorithm.padded[tiles], axis, source)
        outputs = _line_cells(algorithm.tiles["product"], tiles, 0, axis, target)
    else:
        inputs = _line_cells(algorithm.tiles["product"], tiles, 0, axis, source)
        outputs = _line_cells(algorithm.tiles["output"], tiles, 0, axis, target)

    output_masks = target.masks[outputs]
    used = outputs >= 0
    masks = np.bitwise_or.reduce(output_masks * used, axis=1)
    rows_needed = (row_counts(output_masks).reshape(-1, 6) * used).sum(axis=1)
    rows_written = used.sum(axis=1) * row_counts(masks)
    lines = np.flatnonzero(3 * rows_needed >= rows_written)
    # Listed backwards: an output that lacks a player is written twice, and must keep the value where it is absent.
    lines = lines[target.tiles[outputs[lines, 0]].argsort(kind="stable")[::-1]]
    inputs = inputs[lines]
    outputs = outputs[lines]
    masks = masks[lines]

    run = _shared_run(masks, (source, inputs), (target, outputs))
    listed = masks ^ run
    counts = row_counts(listed)
    lengths = np.repeat(row_counts(run).astype(np.int32), counts)[:, None]
    entries = np.hstack([lengths, source.rows(inputs, listed), target.rows(outputs, listed)])[::-1] * width
    return entries.view(_BUTTERFLY).ravel(), target.bounds(outputs[:, 0], counts), outputs[outputs >= 0]


def _sums(axis_pass: _Pass, filled: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List the cells that are not `filled` yet, output by output.

    Return the entries, their terms, and each tile's bounds among the entries.
    """
    algorithm, axis, forth, source, target, width = axis_pass
    is_waiting = np.ones(target.masks.size, bool)
    is_waiting[filled] = False
    cells = target.cells[is_waiting[target.cells]]
    places, coefficients = banded(algorithm.inputs if forth else algorithm.outputs)
    inputs = along_axis(places, axis, source.shape).reshape(-1, places.shape[1])[cells]
    masks = target.masks[cells]
    run = _shared_run(masks, (source, inputs))
    listed = masks ^ run
    counts = row_counts(listed)

    rows = source.rows(inputs, listed)
    used = rows >= 0
    place_on_axis = np.divmod(cells, target.shape[1])[axis]
    row_coefficients = coefficients.astype(np.float32)[np.repeat(place_on_axis, counts)]
    terms = records(_TERM, place=rows[used] * width, coefficient=row_coefficients[used])

    term_bounds = starts(np.repeat((inputs >= 0).sum(axis=1), counts))
    entries = records(
        _SUM,
        place=target.rows_of_each(cells, listed) * width,
        length=np.repeat(row_counts(run), counts) * width,
        first_term=term_bounds[:-1],
        end_term=term_bounds[1:],
    )
    return entries, terms, target.bounds(cells, counts)


def _concatenate(lists: list[np.ndarray]) -> np.ndarray:
    """Join arrays of records as whole numbers, since NumPy would copy them field by field."""
    return np.concatenate([entries.view(np.int32) for entries in lists]).view(lists[0].dtype)


def _transforms(
    down: Algorithm, along: Algorithm, stages: _Stages, widths: tuple[int, int], is_transformed: tuple[bool, bool]
) -> Transforms:
    in_width, out_width = widths
    wanted_passes = {}
    if is_transformed[0]:
        wanted_passes[0] = _Pass(down, 0, True, stages.loaded, stages.before, in_width)
        wanted_passes[1] = _Pass(along, 1, True, stages.before, stages.products, in_width)
    if is_transformed[1]:
        wanted_passes[2] = _Pass(down, 0, False, stages.products, stages.after, out_width)
        wanted_passes[3] = _Pass(along, 1, False, stages.after, stages.results, out_width)

    passes = np.zeros((4, down.n_tiles * along.n_tiles), _PASS)
    all_sums = [np.empty(0, _SUM)]
    all_terms = [np.empty(0, _TERM)]
    all_butterflies = [np.empty(0, _BUTTERFLY)]
    for index, axis_pass in wanted_passes.items():
        butterflies, butterfly_bounds, filled = _butterflies(axis_pass)
        sums, terms, sum_bounds = _sums(axis_pass, filled)

        # The lists of all passes follow one another.
        earlier_terms = sum(map(len, all_terms))
        sums["first_term"] += earlier_terms
        sums["end_term"] += earlier_terms
        sum_bounds += sum(map(len, all_sums))
        butterfly_bounds += sum(map(len, all_butterflies))
        passes[index] = records(
            _PASS,
            first_sum=sum_bounds[:-1],
            end_sum=sum_bounds[1:],
            first_butterfly=butterfly_bounds[:-1],
            end_butterfly=butterfly_bounds[1:],
        )
        all_sums.append(sums)
        all_terms.append(terms)
        all_butterflies.append(butterflies)
    return Transforms(passes, _concatenate(all_sums), _concatenate(all_terms), _concatenate(all_butterflies))


def _multiplications(
    down: Algorithm, along: Algorithm, stages: _Stages, widths: tuple[int, int], transforms_forth: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the multiplications by tile and kind, and where those of each start."""
    products = stages.products
    n_kinds = len(down.filters) * len(along.filters)
    groups = products.tiles * n_kinds + product_kinds(down, along)
    cells = groups.argsort(kind="stable")
    product_rows = products.rows_of_each(cells, products.masks[cells])
    if transforms_forth:
        factor_rows = product_rows
    else:  # each factor is a loaded row
        picked = down.inputs.argmax(axis=1)[:, None] * stages.loaded.shape[1] + along.inputs.argmax(axis=1)
        factor_rows = stages.loaded.rows_of_each(picked.ravel()[cells], products.masks[cells])
    in_width, out_width = widths
    entries = records(_MULTIPLICATION, factor=factor_rows * in_width, product=product_rows * out_width)
    counts = np.bincount(groups, row_counts(products.masks), len(products.sizes) * n_kinds)
    return entries, starts(counts)


def _copies(stage: _Stage, cells: np.ndarray, listed: np.ndarray, table: TableLayout, width: int) -> np.ndarray:
    """List for each coalition of the `listed` masks the place of a cell of the stage, and the row of the table."""
    return records(
        _COPY,
        place=stage.rows_of_each(cells, listed) * width,
        row=gather_rows(cells[:, None], listed, table.masks, table.first_rows)[:, 0],
        mask=np.repeat(table.masks.ravel()[cells].astype(np.int32), row_counts(listed)),
    )


def make_schedule(
    down: Algorithm,
    along: Algorithm,
    masks: StageMasks,
    outer: np.ndarray,
    tables: list[TableLayout],
    widths: tuple[int, int],
    is_transformed: tuple[bool, bool],
) -> tuple[Schedule, Transforms]:
    """List the work of every tile.

    Args:
        outer: Each tile's outer players.
        tables: The input at each loaded position, the output, and the skip connection if there is one.
        widths: The floats of a row in scratch memory, before and after the multiplication.
        is_transformed: Whether there is a transform before and after it. One that only picks positions is left out.
    """
    stages = _Stages(
        loaded=_Stage(masks.loaded, tile_numbers(down, along, "pick", "pick"), outer),
        before=_Stage(masks.before, tile_numbers(down, along, "product", "pick"), outer),
        products=_Stage(masks.products, tile_numbers(down, along, "product", "product"), outer),
        after=_Stage(masks.after, tile_numbers(down, along, "output", "product"), outer),
        results=_Stage(masks.results, tile_numbers(down, along, "output", "output"), outer),
    )
    loaded, before, products, after, results = stages
    in_table, out_table, *skip_tables = tables
    in_width, out_width = widths
    transforms_forth, transforms_back = is_transformed

    loads = _copies(loaded, loaded.cells, loaded.masks[loaded.cells], in_table, in_width)
    load_bounds = starts(loaded.sizes)

    stored = results if transforms_back else products
    stored_masks = (out_table.masks.ravel() & ~outer[results.tiles])[results.cells]
    stores = _copies(stored, results.cells, stored_masks, out_table, out_width)
    skips = [_copies(stored, results.cells, stored_masks, table, out_width) for table in skip_tables]
    store_bounds = len(loads) + results.bounds(results.cells, row_counts(stored_masks))

    factors = products if transforms_forth else loaded
    spare_forth = np.maximum(loaded.sizes, before.sizes) * in_width
    spare_back = np.maximum(after.sizes, results.sizes) * out_width
    tiles = records(
        _TILE,
        outer=outer,
        factors=factors.sizes * in_width,
        products=products.sizes * out_width,
        spare=np.maximum(spare_forth, spare_back),
        first_load=load_bounds[:-1],
        end_load=load_bounds[1:],
        first_store=store_bounds[:-1],
        end_store=store_bounds[1:],
    )
    multiplications, kind_starts = _multiplications(down, along, stages, widths, transforms_forth)
    schedule = Schedule(tiles, _concatenate([loads, stores, *skips]), len(stores), kind_starts, multiplications)
    return schedule, _transforms(down, along, stages, widths, is_transformed)
