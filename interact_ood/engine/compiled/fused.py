"""Winograd's convolution in compiled code, as the planner and the executors see it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from ..chunks import Chunk, Samples, Subsets
from ..convolution import Convolution
from ..cost import Levels, Work
from ..kernels import Kernel, Run
from ..tables import row_counts, spread, starts, subsets_of_each
from ..workspace import Workspace
from .ends import finish_of, start_of
from .filters import pack_filters, padded
from .loops import UNIT, Lookup, Tasks, run_tasks
from .products import Memory
from .records import records
from .schedule import SMALL_UNIT, Schedule, Stages, Table, Transforms, make_schedule, outer_players, tile_numbers
from .values import LANES

if TYPE_CHECKING:
    from ..layer import Layer

_NO_LOOKUP, _NO_SKIP = Lookup(np.empty(0, np.int64), np.empty(0, np.int32)), np.empty((0, 0), np.float32)


def _only_picks(matrix: np.ndarray) -> bool:
    return bool((np.count_nonzero(matrix, axis=1) == 1).all() and (matrix.sum(axis=1) == 1).all())


class Fused(Kernel):
    """Winograd's algorithm tile by tile, with the layer's opening and ending, and no intermediate table."""

    def __init__(
        self, layer: "Layer", conv: Convolution, tile: int, masks: Sequence[np.ndarray], out_masks: np.ndarray
    ) -> None:
        self.layer, self.conv, self.tile, self.masks, self.out_masks = layer, conv, tile, masks[0], out_masks
        self.table_masks = [masks[0], out_masks, *masks[1:]]
        self.algorithms = down, along = conv.algorithms(tile)
        self.transforms = (
            not (_only_picks(down.inputs) and _only_picks(along.inputs)),
            not (_only_picks(down.outputs) and _only_picks(along.outputs)),
        )
        self.widths = padded(conv.in_channels), padded(conv.out_channels)
        self.n_kinds = len(down.filters) * len(along.filters)
        # Enough rows of each kind to pay for reading its filters, few enough to stay in cache.
        self.task_rows = max(192, self.n_kinds * (48 if min(self.widths) > 256 else 24))

        loaded, results = masks[0][np.ix_(down.picks, along.picks)], conv.reach(masks[0])
        before, after = spread(loaded, down.inputs, 0), spread(results, along.outputs.T, 1)
        # A stage depends only on players that both reach it and matter to a result.
        products = spread(before, along.inputs, 1) & spread(after, down.outputs.T, 0)
        before &= spread(products, along.inputs.T, 1)
        after &= spread(products, down.outputs, 0)
        self.stages = Stages(loaded, before, products, after, results)
        self._for_samples: tuple[Schedule, Transforms] | None = None  # the same in all chunks

    def work(self, levels: Levels) -> Work:
        conv, stages, (down, along), (width_in, width_out) = self.conv, self.stages, self.algorithms, self.widths

        def terms(masks: np.ndarray, matrix: np.ndarray, axis: int) -> np.ndarray:
            return levels.rows(masks, np.expand_dims(np.count_nonzero(matrix, axis=1) + 1, 1 - axis))

        products, loaded, out = (levels.rows(masks) for masks in (stages.products, stages.loaded, self.out_masks))
        forth = self.transforms[0] and terms(stages.before, down.inputs, 0) + terms(stages.products, along.inputs, 1)
        back = self.transforms[1] and terms(stages.after, down.outputs, 0) + terms(stages.results, along.outputs, 1)
        filters = self.n_kinds * conv.in_channels * width_out
        out_floats = out * conv.out_channels * (len(self.table_masks) - 1)
        n_tiles = (len(down.tiles) - 1) * (len(along.tiles) - 1)
        # A tile's lists are those of one unit, which has about this many rows for each product.
        listed = np.minimum(1, 16 * stages.products.size / products)
        return Work(
            compiled_multiplies=products * conv.in_channels * width_out,
            compiled_sums=forth * width_in + back * width_out,
            copied=loaded * width_in + out_floats,
            weights=filters,
            calls=10,  # threads are slow to wake
            prepared=filters,
            indices=(0.4 * (forth + back) + loaded + products) * listed + out * listed**0.5 + 20 * n_tiles,
            floats=levels.rows(self.masks) * conv.in_channels + out_floats,
        )

    def _schedule(self, stages: Stages, outer: np.ndarray, tables: list[Table]) -> tuple[Schedule, Transforms]:
        down, along = self.algorithms
        loaded = Table(*(part.reshape(self.masks.shape)[np.ix_(down.picks, along.picks)] for part in tables[0]))
        return make_schedule(down, along, stages, outer, [loaded, *tables[1:]], self.widths, self.transforms)

    def _of_subsets(self, chunk: Subsets) -> tuple[Schedule, Transforms, np.ndarray, np.ndarray, Lookup]:
        """The lists; each unit's tile and key; and how keys give rows."""
        stages = Stages(*(masks & chunk.free for masks in self.stages))
        outer = outer_players(*self.algorithms, stages.products, max(self.widths))
        tables = [Table(starts(chunk.counts(masks))[:-1], masks & chunk.free) for masks in self.table_masks]
        schedule, transforms = self._schedule(stages, outer, tables)
        tiles, present = np.repeat(np.arange(len(outer)), row_counts(outer)), subsets_of_each(outer)
        # Neighbouring tiles share inputs, so each does a short run of coalitions before the next takes its turn.
        unit_rows = np.maximum(schedule.tiles["products"][tiles] // self.widths[1], 1)
        run = 1 << np.log2(np.maximum(self.task_rows // unit_rows, 1)).astype(np.int64)
        places = np.arange(len(tiles))
        order = np.argsort(present[places - (places - tiles.searchsorted(tiles)) % run], kind="stable")
        return schedule, transforms, tiles[order], present[order], _NO_LOOKUP

    def _of_samples(self, chunk: Samples) -> tuple[Schedule, Transforms, np.ndarray, np.ndarray, Lookup]:
        """A unit is a group of samples, which the schedule takes for the coalitions of a few players."""
        tile_of = tile_numbers(*self.algorithms, "output", "output")
        group = int(np.clip(SMALL_UNIT // (self.n_kinds * max(self.widths)), 1, chunk.size))
        group = 1 << group.bit_length() - 1
        tile_masks = np.zeros(tile_of.max() + 1, np.int64)
        np.bitwise_or.at(tile_masks, tile_of, self.out_masks)
        if self._for_samples is None:
            firsts = starts(np.array([masks.size for masks in self.table_masks]))
            tables = [
                Table((first + np.arange(masks.size)) * chunk.size * group, np.full(masks.size, group - 1))
                for first, masks in zip(firsts, self.table_masks, strict=False)
            ]
            stages = Stages(*(np.full_like(masks, group - 1) for masks in self.stages))
            self._for_samples = self._schedule(stages, 0 * tile_masks, tables)
        counts = chunk.counts(tile_masks)
        turns, tiles = np.nonzero(np.arange(0, chunk.size, group)[:, None] < counts)
        places = starts(counts)[tiles, None] + np.minimum(
            turns[:, None] * group + np.arange(group), counts[tiles, None] - 1
        )
        rows = [chunk.lookup(masks, once=index == 1).ravel() for index, masks in enumerate(self.table_masks)]
        lookup = Lookup(chunk.members(tile_masks)[1][places].ravel(), np.concatenate(rows))
        return *self._for_samples, tiles, np.arange(len(tiles)) * group, lookup

    def _tasks(self, schedule: Schedule, tiles: np.ndarray, keys: np.ndarray, threads: int) -> Tasks:
        """Grouping changes no arithmetic, so the results do not depend on the number of threads."""
        # The gap keeps units from sharing cache sets.
        factor_sizes, product_sizes = (schedule.tiles[part][tiles] + LANES for part in ("factors", "products"))
        rows = np.cumsum((product_sizes - LANES) // self.widths[1])
        n_tasks = threads * -(-int(rows[-1]) // (self.task_rows * threads))
        task_of = np.maximum(rows - 1, 0) * n_tasks // max(1, rows[-1])
        _, firsts, task_of = np.unique(task_of, return_index=True, return_inverse=True)
        places = np.cumsum(factor_sizes + product_sizes) - factor_sizes - product_sizes
        spare = int(schedule.tiles["spare"].max()) + LANES
        factors = 2 * spare + places - places[firsts][task_of]
        return Tasks(np.append(firsts, len(tiles)), records(UNIT, tiles, keys, factors, factors + factor_sizes), spare)

    def build(self, chunk: Chunk, workspace: Workspace) -> Run:
        assert isinstance(chunk, Subsets | Samples)
        found = self._of_subsets(chunk) if isinstance(chunk, Subsets) else self._of_samples(chunk)
        (schedule, transforms, tiles, keys, lookup), conv, (down, along) = found, self.conv, self.algorithms
        filters = conv.prepared(
            ("compiled", self.tile),
            lambda: pack_filters(conv.weight.flatten(2).numpy(), np.kron(down.filters, along.filters), workspace),
        )
        tasks, start, finish = (
            self._tasks(schedule, tiles, keys, workspace.threads),
            start_of(self.layer.opening),
            finish_of(self.layer.ending),
        )
        fixed = schedule, transforms, tasks, lookup, start, filters, finish, self.transforms
        floats = int((tasks.units["products"] + schedule.tiles["products"][tiles]).max())
        of_a_kind = np.diff(schedule.kind_starts).reshape(-1, self.n_kinds).max(axis=1)
        n_rows = np.add.reduceat(of_a_kind[tiles], tasks.bounds[:-1]).max()

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            skip = inputs[1].numpy() if len(inputs) > 1 else _NO_SKIP
            shared = *fixed, inputs[0].numpy(), skip, out.numpy(), np.zeros(1, np.int64)

            def take_part(thread: int) -> None:
                run_tasks(*shared, Memory.of(workspace, thread, floats, n_rows))

            workspace.in_parallel(take_part, range(min(workspace.threads, len(tasks.bounds) - 1)))

        return run
