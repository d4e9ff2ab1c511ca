"""Winograd's convolution in compiled code, as the planner and the executors see it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ...tables.chunks import Chunk, Subsets
from ...tables.cost import Amount, Work
from ...tables.levels import Levels
from ...tables.rows import divide_up, row_counts, spread, starts, subsets_of_each
from ...tables.samples import Samples
from ...tables.workspace import Workspace
from ..base import Kernel, Run
from ..convolution import Convolution
from ..parts import LayerParts
from ..winograd import Algorithm
from .ends import finish_of, start_of
from .filters import pack_filters, padded
from .products import Memory
from .records import records
from .row_runs import CACHED_FLOATS
from .schedule import (
    SMALL_UNIT,
    Schedule,
    StageMasks,
    TableLayout,
    Transforms,
    make_schedule,
    outer_players,
    tile_numbers,
)
from .tile_loops import UNIT, Lookup, Tasks, run_tasks
from .values import LANES

_UNCACHED_DELAY = 0.2  # multiplications take this much longer if their filters and rows come from a slower cache
# Floats of products. Where samples share no rows, large groups waste nothing, and read longer runs of each table.
_UNSHARED_UNIT = 32 << 10
_NO_LOOKUP = Lookup(np.empty(0, np.int64), np.empty(0, np.int32))
_NO_SKIP = np.empty((0, 0), np.float32)


class _Units(NamedTuple):
    """The work of one chunk: the lists to replay, each unit's tile and key, and how keys give rows."""

    schedule: Schedule
    transforms: Transforms
    tiles: np.ndarray
    keys: np.ndarray
    lookup: Lookup


def _only_picks(matrix: np.ndarray) -> bool:
    """Return whether each output of the matrix is just one of its inputs."""
    return bool((np.count_nonzero(matrix, axis=1) == 1).all() and (matrix.sum(axis=1) == 1).all())


def _stage_masks(masks: np.ndarray, results: np.ndarray, down: Algorithm, along: Algorithm) -> StageMasks:
    """Return the masks of each stage, which depends only on players that both reach it and matter to a result."""
    loaded = masks[np.ix_(down.picks, along.picks)]
    before = spread(loaded, down.inputs, 0)
    after = spread(results, along.outputs.T, 1)
    products = spread(before, along.inputs, 1) & spread(after, down.outputs.T, 0)
    before &= spread(products, along.inputs.T, 1)
    after &= spread(products, down.outputs, 0)
    return StageMasks(loaded, before, products, after, results)


def _terms(levels: Levels, masks: np.ndarray, matrix: np.ndarray, axis: int) -> np.ndarray:
    """Return the rows that a pass along one axis reads and writes, to fill a stage with these masks."""
    per_row = np.count_nonzero(matrix, axis=1) + 1
    return levels.rows(masks, np.expand_dims(per_row, 1 - axis))


class Fused(Kernel):
    """Winograd's algorithm tile by tile, with the layer's opening and ending, and no intermediate table."""

    def __init__(
        self, layer: LayerParts, conv: Convolution, tile: int, masks: Sequence[np.ndarray], out_masks: np.ndarray
    ) -> None:
        self.layer = layer
        self.conv = conv
        self.tile = tile
        self.in_masks = masks[0]
        self.out_masks = out_masks
        self.table_masks = [self.in_masks, out_masks, *masks[1:]]  # the last is a skip connection, if there is one
        self.down, self.along = conv.algorithms(tile)
        self.transforms_forth = not (_only_picks(self.down.inputs) and _only_picks(self.along.inputs))
        self.transforms_back = not (_only_picks(self.down.outputs) and _only_picks(self.along.outputs))
        self.in_width = padded(conv.in_channels)
        self.out_width = padded(conv.out_channels)
        self.n_kinds = len(self.down.filters) * len(self.along.filters)
        # Enough rows of each kind to pay for reading its filters, few enough to stay in cache.
        self.filter_floats = self.n_kinds * conv.in_channels * self.out_width
        self.filters_are_cached = self.filter_floats <= 4 * CACHED_FLOATS
        rows_per_kind = 24 if self.filters_are_cached else 48
        # With a stride, a tile has several products of some kinds, and one of others.
        tile_products = len(self.down.kinds) * len(self.along.kinds) // (self.down.n_tiles * self.along.n_tiles)
        self.task_rows = max(192, max(self.n_kinds, tile_products) * rows_per_kind)
        self.stages = _stage_masks(self.in_masks, conv.reach(self.in_masks), self.down, self.along)
        self._lists_for_samples: tuple[Schedule, Transforms] | None = None  # the same in all chunks

    def work(self, levels: Levels) -> Work:
        conv = self.conv
        stages = self.stages
        product_rows = levels.rows(stages.products)
        loaded_rows = levels.rows(stages.loaded)
        out_rows = levels.rows(self.out_masks)
        forth_terms: Amount = 0
        if self.transforms_forth:
            forth_terms = _terms(levels, stages.before, self.down.inputs, 0)
            forth_terms += _terms(levels, stages.products, self.along.inputs, 1)
        back_terms: Amount = 0
        if self.transforms_back:
            back_terms = _terms(levels, stages.after, self.down.outputs, 0)
            back_terms += _terms(levels, stages.results, self.along.outputs, 1)
        out_floats = out_rows * conv.out_channels * (len(self.table_masks) - 1)

        # A tile's lists are those of one unit, which has about 16 rows for each product.
        listed_share = np.minimum(1, 16 * stages.products.size / product_rows)
        entries = (0.4 * (forth_terms + back_terms) + loaded_rows + product_rows) * listed_share
        n_tiles = self.down.n_tiles * self.along.n_tiles
        multiplies = product_rows * conv.in_channels * self.out_width
        return Work(
            compiled_multiplies=multiplies,
            delay=0 if self.filters_are_cached else _UNCACHED_DELAY * multiplies,
            compiled_sums=forth_terms * self.in_width + back_terms * self.out_width,
            copied=loaded_rows * self.in_width + out_floats,
            weights=self.filter_floats,
            calls=10,  # threads are slow to wake
            prepared=self.filter_floats,
            indices=entries + out_rows * listed_share**0.5 + 20 * n_tiles,
            floats=levels.rows(self.in_masks) * conv.in_channels + out_floats,
        )

    def build(self, chunk: Chunk, workspace: Workspace) -> Run:
        assert isinstance(chunk, Subsets | Samples)
        units = self._units_of_subsets(chunk) if isinstance(chunk, Subsets) else self._units_of_samples(chunk)
        schedule, transforms, tiles, _, lookup = units
        filters = self.conv.prepared(("compiled", self.tile), lambda: self._pack_filters(workspace))
        tasks = self._tasks(units, workspace.threads)
        n_tasks = len(tasks.bounds) - 1
        start = start_of(self.layer.opening)
        finish = finish_of(self.layer.ending)
        is_transformed = (self.transforms_forth, self.transforms_back)
        fixed_arguments = (schedule, transforms, tasks, lookup, start, filters, finish, is_transformed)

        scratch_floats = int((tasks.units["products"] + schedule.tiles["products"][tiles]).max())
        most_of_a_kind = np.diff(schedule.kind_starts).reshape(-1, self.n_kinds).max(axis=1)  # by tile
        listed_rows = np.add.reduceat(most_of_a_kind[tiles], tasks.bounds[:-1]).max()

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            table = inputs[0].numpy()
            skip = inputs[1].numpy() if len(inputs) > 1 else _NO_SKIP
            out_array = out.numpy()
            counter = np.zeros(1, np.int64)

            def take_part(thread: int) -> None:
                memory = Memory.of(workspace, thread, scratch_floats, listed_rows)
                run_tasks(*fixed_arguments, table, skip, out_array, counter, memory)

            workspace.in_parallel(take_part, min(workspace.threads, n_tasks))

        return run

    def _pack_filters(self, workspace: Workspace) -> np.ndarray:
        mix = np.kron(self.down.filters, self.along.filters)
        return pack_filters(self.conv.weight.flatten(2).numpy(), mix, workspace)

    def _lists(self, stages: StageMasks, outer: np.ndarray, tables: list[TableLayout]) -> tuple[Schedule, Transforms]:
        """Return the schedule for tables that are laid out so. They are in the order of `table_masks`."""
        picks = np.ix_(self.down.picks, self.along.picks)
        shape = self.in_masks.shape
        loaded = TableLayout(tables[0].first_rows.reshape(shape)[picks], tables[0].masks.reshape(shape)[picks])
        widths = (self.in_width, self.out_width)
        is_transformed = (self.transforms_forth, self.transforms_back)
        return make_schedule(self.down, self.along, stages, outer, [loaded, *tables[1:]], widths, is_transformed)

    def _units_of_subsets(self, chunk: Subsets) -> _Units:
        """Return units that are each a tile under one coalition of its outer players."""
        stages = StageMasks(*(masks & chunk.free for masks in self.stages))
        outer = outer_players(self.down, self.along, stages.products, max(self.in_width, self.out_width))
        tables = [TableLayout(starts(chunk.counts(masks))[:-1], masks & chunk.free) for masks in self.table_masks]
        schedule, transforms = self._lists(stages, outer, tables)
        tiles = np.repeat(np.arange(len(outer)), row_counts(outer))
        coalitions = subsets_of_each(outer)

        # Neighbouring tiles share inputs, so each does a short run of coalitions before the next takes its turn.
        unit_rows = np.maximum(schedule.tiles["products"][tiles] // self.out_width, 1)
        run_lengths = 1 << np.log2(np.maximum(self.task_rows // unit_rows, 1)).astype(np.int64)
        places = np.arange(len(tiles))
        places_in_tile = places - tiles.searchsorted(tiles)
        run_starts = places - places_in_tile % run_lengths
        order = np.argsort(coalitions[run_starts], kind="stable")
        return _Units(schedule, transforms, tiles[order], coalitions[order], _NO_LOOKUP)

    def _units_of_samples(self, chunk: Samples) -> _Units:
        """Return units that are each a tile under a group of samples.

        The schedule takes such a group for the coalitions of a few players.
        """
        unit_floats = SMALL_UNIT if chunk.shares(self.out_masks) else _UNSHARED_UNIT
        fitting = int(np.clip(unit_floats // (self.n_kinds * max(self.in_width, self.out_width)), 1, chunk.size))
        group_size = 1 << (fitting.bit_length() - 1)
        tile_of_output = tile_numbers(self.down, self.along, "output", "output")
        tile_masks = np.zeros(tile_of_output.max() + 1, np.int64)
        np.bitwise_or.at(tile_masks, tile_of_output, self.out_masks)
        if self._lists_for_samples is None:
            self._lists_for_samples = self._lists_for_groups(chunk.size, group_size, len(tile_masks))
        schedule, transforms = self._lists_for_samples

        counts = chunk.counts(tile_masks)  # the classes of samples that each tile tells apart
        groups, tiles = np.nonzero(np.arange(0, chunk.size, group_size)[:, None] < counts)
        classes = groups[:, None] * group_size + np.arange(group_size)
        classes = np.minimum(classes, counts[tiles, None] - 1)  # a tile's last group is filled up with repeats
        _, sample_of_class = chunk.members(tile_masks)
        samples = sample_of_class[starts(counts)[tiles, None] + classes]

        in_masks, out_masks, *skip_masks = self.table_masks
        rows = [chunk.lookup(in_masks), chunk.lookup(out_masks, once=True), *map(chunk.lookup, skip_masks)]
        lookup = Lookup(samples.ravel(), np.concatenate([table_rows.ravel() for table_rows in rows]))
        return _Units(schedule, transforms, tiles, np.arange(len(tiles)) * group_size, lookup)

    def _lists_for_groups(self, n_samples: int, group_size: int, n_tiles: int) -> tuple[Schedule, Transforms]:
        """Return a schedule whose rows are places in a `Lookup`, in which the tables follow one another."""
        group_mask = group_size - 1
        tables = []
        n_positions = 0
        for masks in self.table_masks:
            positions = n_positions + np.arange(masks.size)
            tables.append(TableLayout(positions * n_samples * group_size, np.full(masks.size, group_mask)))
            n_positions += masks.size
        stages = StageMasks(*(np.full_like(masks, group_mask) for masks in self.stages))
        return self._lists(stages, np.zeros(n_tiles, np.int64), tables)

    def _tasks(self, units: _Units, threads: int) -> Tasks:
        """Group the units. That changes no arithmetic, so the results do not depend on the number of threads."""
        tile_sizes = units.schedule.tiles
        factor_floats = tile_sizes["factors"][units.tiles]
        product_floats = tile_sizes["products"][units.tiles]
        rows_so_far = np.cumsum(product_floats // self.out_width)
        n_tasks = threads * divide_up(int(rows_so_far[-1]), self.task_rows * threads)
        task_numbers = np.maximum(rows_so_far - 1, 0) * n_tasks // max(1, rows_so_far[-1])
        _, first_units, task_of_unit = np.unique(task_numbers, return_index=True, return_inverse=True)

        # A vector's gap after each area keeps units from sharing cache sets.
        spare = int(tile_sizes["spare"].max()) + LANES
        places = starts(factor_floats + product_floats + 2 * LANES)[:-1]
        factors = 2 * spare + places - places[first_units][task_of_unit]
        products = factors + factor_floats + LANES
        entries = records(UNIT, tile=units.tiles, key=units.keys, factors=factors, products=products)
        return Tasks(np.append(first_units, len(entries)), entries, spare)
