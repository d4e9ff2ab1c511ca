"""The convolution that skips zeros, as the planner and the executors see it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from ...jit import has_feature
from ...tables.chunks import Chunk
from ...tables.cost import Amount, Work
from ...tables.levels import Batches, Levels
from ...tables.rows import divide_up
from ...tables.workspace import Workspace
from ..base import Run
from ..convolution import Convolution
from ..parts import LayerParts
from .ends import finish_of, start_of
from .filters import padded
from .joined import Joined, joined_filters
from .products import BLOCK_PANELS, BLOCK_ROWS
from .row_loops import TERM
from .row_runs import CACHED_FLOATS, TASKS, rows_to_pay_for, table_records, threads_for
from .sparse_loops import INPUTS_OF_BITS, STRETCH, Batching, Lists, run_sparse
from .values import LANES

# Copying and listing an input costs as much as so many of `Work.compiled_sums`. Each tap reads the table anew.
_GATHERING = 3
_GATHERING_TAPS = 8
# A multiplication by way of a list costs as much as so many of `Joined`'s. Wide vectors hide the work of the list.
_LISTED_MULTIPLY = 0.97 if has_feature("avx512f") else 1.3
_FEWEST_BLOCKS = 2  # in a batch whose filters stay in cache


def can_skip_zeros(layer: LayerParts) -> bool:
    """Return whether `Sparse` can run the layer."""
    conv = layer.conv
    if conv is None or conv.groups > 1 or layer.opening.gated:
        return False
    return layer.ending.activation.curve == "line" and conv.is_finite


def _split_terms(terms: np.ndarray) -> np.ndarray:
    """Return the same reads as terms that each fit in a stretch."""
    pieces = []
    for table, tap, first, count, column, channel in terms.tolist():
        size = padded(divide_up(count, divide_up(count, STRETCH)))
        for offset in range(0, count, size):
            pieces.append((table, tap, first + offset, min(size, count - offset), column + offset, channel + offset))
    return np.array(pieces, TERM)


def _stretches(terms: np.ndarray) -> np.ndarray:
    """Return the first term of each stretch, and then their end."""
    columns = terms["column"].tolist()
    ends = (terms["column"] + terms["count"]).tolist()
    bounds = [0]
    for index, end in enumerate(ends):
        if end - columns[bounds[-1]] > STRETCH:
            bounds.append(index)
    return np.array([*bounds, len(terms)])


def _batching(n_rows: int, terms: np.ndarray, filters: np.ndarray, threads: int) -> Batching:
    is_cached = filters.size <= CACHED_FLOATS
    wanted_rows = _FEWEST_BLOCKS * BLOCK_ROWS if is_cached else rows_to_pay_for(filters)
    n_batches = threads * divide_up(n_rows, wanted_rows * threads)
    blocks = divide_up(n_rows, n_batches * BLOCK_ROWS)
    per_task = max(1, n_batches // (threads * TASKS))
    return Batching(blocks, per_task, _stretches(terms), fetches_filters=not is_cached)


class Sparse(Joined):
    """A convolution of gathered rows that leaves out the inputs that are zero in a whole block of them."""

    @property
    def conv(self) -> Convolution:
        assert self.layer.conv is not None
        return self.layer.conv

    def work(self, levels: Levels) -> Work:
        conv = self.conv
        real_taps = (conv.sources >= 0).sum(axis=1).reshape(self.out_masks.shape)
        reads = levels.rows(self.out_masks, real_taps)
        multiplies = reads * conv.in_channels * self._live_share(levels) * padded(conv.out_channels)
        gathered_width = sum(padded(width) + LANES for width in self.layer.opening.widths)
        gathering_cost = _GATHERING if conv.taps == 1 else _GATHERING_TAPS
        return replace(
            super().work(levels),
            compiled_multiplies=multiplies,
            delay=(_LISTED_MULTIPLY - 1) * multiplies,
            compiled_sums=gathering_cost * reads * gathered_width,
        )

    def _live_share(self, levels: Levels) -> Amount:
        alike, unlike = self.conv.live
        if isinstance(levels, Batches):
            return unlike
        # A position with few rows shares its block with others.
        mixed_share = np.minimum(1, 2 * self.out_masks.size / levels.rows(self.out_masks))
        return alike + mixed_share * (unlike - alike)

    def build(self, chunk: Chunk, workspace: Workspace) -> Run:
        reads = self._reads(chunk)
        n_rows = len(reads.rows)
        reads = reads._replace(terms=_split_terms(reads.terms)).flattened()
        filters = joined_filters(self.conv, workspace)
        threads = threads_for(n_rows * (self.conv.in_channels + filters.size // 32), workspace)
        batching = _batching(n_rows, reads.terms, filters, threads)
        waiting_groups = divide_up(filters.shape[1], BLOCK_PANELS) if len(batching.stretches) > 2 else 0
        start = start_of(self.layer.opening)
        finish = finish_of(self.layer.ending)

        def run(inputs: Sequence[Tensor], out: Tensor) -> None:
            tables = table_records(inputs)
            out_array = out.numpy()
            counter = np.zeros(1, np.int64)

            def take_part(thread: int) -> None:
                lists = Lists.of(workspace, thread, batching.blocks, waiting_groups)
                run_sparse(reads, batching, start, filters, finish, INPUTS_OF_BITS, tables, out_array, counter, lists)

            workspace.in_parallel(take_part, min(threads, workspace.threads))

        return run
