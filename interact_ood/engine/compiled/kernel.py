"""The compiled convolution, as the planner and the executor see it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from ..cost import Levels, Work
from ..kernels import Kernel, Run
from ..tables import row_offsets, spread, subsets_of_each
from ..workspace import Workspace, aligned_floats
from .loops import SPAN, Layer, Tasks, run_tasks
from .schedule import Multiplication, Schedule, Stages, make_schedule, record
from .transforms import pack_filters
from .vectors import LANES

if TYPE_CHECKING:
    from ..convolution import Convolution


_FETCHED_FLOATS = 256 << 10  # for one task; more would leave the cache before they are used


def _positions(masks: np.ndarray) -> np.ndarray:
    """Each position's first `row` in its table, and its `mask`."""
    return np.dstack([row_offsets(masks)[:-1].reshape(masks.shape), masks]).view(record("row mask"))[..., 0]


def _only_picks(matrix: np.ndarray) -> bool:
    return bool((np.count_nonzero(matrix, axis=1) == 1).all() and (matrix.sum(axis=1) == 1).all())


def _floats(values: Tensor | None, default: float = 0, count: int = 0) -> np.ndarray:
    return np.full(count, default, np.float32) if values is None else values.detach().float().contiguous().numpy()


class Fused(Kernel):
    """Winograd's algorithm tile by tile, with the steps before and after it, and no intermediate table."""

    def __init__(self, conv: "Convolution", tile: int, masks: Sequence[np.ndarray], out_masks: np.ndarray) -> None:
        self.conv, self.tile, self.masks, self.out_masks = conv, tile, masks[0], out_masks
        self.skip_masks = masks[1] if len(masks) > 1 else np.zeros_like(out_masks)
        self.algorithms = down, along = conv.algorithms(tile)
        self.transforms = (
            not (_only_picks(down.inputs) and _only_picks(along.inputs)),
            not (_only_picks(down.outputs) and _only_picks(along.outputs)),
        )
        self.widths = -(-conv.in_channels // LANES) * LANES, -(-conv.out_channels // LANES) * LANES
        self.n_kinds = len(down.filters) * len(along.filters)
        # Enough rows of each kind to pay for reading its filters, few enough to stay in cache.
        self.task_rows = max(192, self.n_kinds * (48 if min(self.widths) > 256 else 24))

        loaded, results = masks[0][np.ix_(down.picks, along.picks)], conv.reach(masks[:1])
        before, after = spread(loaded, down.inputs, 0), spread(results, along.outputs.T, 1)
        # A stage depends only on players that both reach it and matter to a result.
        products = spread(before, along.inputs, 1) & spread(after, down.outputs.T, 0)
        before &= spread(products, along.inputs.T, 1)
        after &= spread(products, down.outputs, 0)
        self.stages = Stages(loaded, before, products, after, results)

    def work(self, levels: Levels) -> Work:
        conv, stages, (down, along), (width_in, width_out) = self.conv, self.stages, self.algorithms, self.widths

        def terms(masks: np.ndarray, matrix: np.ndarray, axis: int) -> np.ndarray:
            return levels.rows(masks, np.expand_dims(np.count_nonzero(matrix, axis=1) + 1, 1 - axis))

        products, loaded, out = (levels.rows(masks) for masks in (stages.products, stages.loaded, self.out_masks))
        forth = self.transforms[0] and terms(stages.before, down.inputs, 0) + terms(stages.products, along.inputs, 1)
        back = self.transforms[1] and terms(stages.after, down.outputs, 0) + terms(stages.results, along.outputs, 1)
        filters = self.n_kinds * conv.in_channels * width_out
        out_floats = out * conv.out_channels * (1 + (conv.skip_gain is not None))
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

    def _layer(self, workspace: Workspace) -> Layer:
        conv, (down, along) = self.conv, self.algorithms
        shape = self.n_kinds, self.widths[1] // LANES, conv.in_channels * LANES
        filters = aligned_floats(int(np.prod(shape))).reshape(shape)
        sources = _floats(conv.weight.flatten(2)), conv.scale.numpy(), np.kron(down.filters, along.filters)
        workspace.in_parallel(
            lambda panels: pack_filters(*sources, panels, np.empty((conv.taps + 1, 17 * LANES)), filters),
            np.array_split(np.arange(shape[1]), workspace.threads),
        )
        gain, shift = conv.activation or (None, None)
        return Layer(
            filters,
            _floats(gain, 1, conv.in_channels),
            _floats(shift, 0, conv.in_channels),
            np.float32(0 if conv.activation else -np.inf),
            _floats(conv.skip_gain),
            _floats(conv.bias),
            np.float32(0 if conv.relu else -np.inf),
        )

    def _tasks(self, schedule: Schedule, threads: int) -> Tasks:
        """Grouping changes no arithmetic, so the results do not depend on the number of threads."""
        tiles, present = subsets_of_each(schedule.tiles["outer"])
        # Neighbouring tiles share inputs, so each does a short run of coalitions before the next takes its turn.
        unit_rows = np.maximum(schedule.tiles["products"][tiles] // self.widths[1], 1)
        run = 1 << np.log2(np.maximum(self.task_rows // unit_rows, 1)).astype(np.int64)
        order = np.argsort(
            present[np.arange(len(tiles)) - (np.arange(len(tiles)) - tiles.searchsorted(tiles)) % run], kind="stable"
        )
        tiles, present = tiles[order], present[order]
        # The gap keeps units from sharing cache sets.
        factor_sizes, product_sizes = (schedule.tiles[part][tiles] + LANES for part in ("factors", "products"))
        rows = np.cumsum((product_sizes - LANES) // self.widths[1])
        n_tasks = threads * -(-int(rows[-1]) // (self.task_rows * threads))
        task_of = np.maximum(rows - 1, 0) * n_tasks // max(1, rows[-1])
        _, firsts, task_of = np.unique(task_of, return_index=True, return_inverse=True)
        places = np.cumsum(factor_sizes + product_sizes) - factor_sizes - product_sizes
        spare = int(schedule.tiles["spare"].max()) + LANES
        factors = 2 * spare + places - places[firsts][task_of]
        return Tasks(np.append(firsts, len(tiles)), tiles, present, factors, factors + factor_sizes, spare)

    def build(self, free: int, workspace: Workspace) -> Run:
        stages = Stages(*(np.ascontiguousarray(masks & free) for masks in self.stages))
        down, along = self.algorithms
        inputs = np.ascontiguousarray(_positions(self.masks & free)[np.ix_(down.picks, along.picks)])
        tables = inputs, _positions(self.out_masks & free), _positions(self.skip_masks & free)
        schedule = make_schedule(down, along, stages, tables, self.widths, self.transforms)
        layer = self.conv.prepared(("compiled", self.tile), lambda: self._layer(workspace))
        tasks = self._tasks(schedule, workspace.threads)
        floats = int((tasks.products + schedule.tiles["products"][tasks.tiles]).max())
        most_rows = np.add.reduceat(np.diff(schedule.kind_starts).max(axis=1)[tasks.tiles], tasks.bounds[:-1]).max()

        n_wanted, row_type = _FETCHED_FLOATS // max(self.widths), record(Multiplication._fields)

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            arrays, counter = (inputs[0].numpy(), inputs[-1].numpy(), out.numpy()), np.zeros(1, np.int64)

            def work(thread: int) -> None:
                scratch, rows = workspace.scratch(thread, floats), np.empty(most_rows + 3, row_type)
                wanted = np.empty(n_wanted, SPAN)
                run_tasks(schedule, tasks, layer, self.transforms, arrays, counter, scratch, wanted, rows)

            workspace.in_parallel(work, range(min(workspace.threads, len(tasks.bounds) - 1)))

        return run
