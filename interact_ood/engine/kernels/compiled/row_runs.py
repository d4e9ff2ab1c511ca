"""Cut rows into blocks and tasks, and have `row_loops` work through them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ...tables.chunks import Chunk
from ...tables.rows import divide_up
from ...tables.workspace import Workspace
from ..base import Run
from ..parts import Ending, Opening
from .ends import Finish, Start, finish_of, start_of
from .filters import padded
from .products import BLOCK_ROWS, Memory
from .records import records
from .row_loops import JOIN, NO_ROWS, TABLE, TERM, Blocks, Reads, run_rows
from .values import LANES

NO_WEIGHTS = np.empty((0, 0, 0), np.float32)
CACHED_FLOATS = 96 << 10  # so many are sure to stay in the second-level cache
_BLOCK_FLOATS = 6 << 10  # of rows in scratch memory: half of a first-level cache
TASKS = 6  # for each thread, so that all end at about the same time
_PARALLEL_FLOATS = 64 << 10  # less work is over before another thread has woken
_NO_LAYER_NORM = -1.0


def rows_to_pay_for(filters: np.ndarray) -> int:
    """Return the rows that a block needs to pay for reading the filters. Those from a slower cache need more."""
    if filters.size <= CACHED_FLOATS:
        return 48
    if filters.size <= 4 * CACHED_FLOATS:
        return 96
    return 192


def _blocks(n_rows: int, in_width: int, filters: np.ndarray, threads: int) -> Blocks:
    n_groups, n_panels, _ = filters.shape
    out_width = n_groups * n_panels * LANES + LANES if n_groups else in_width
    rows = max(1, _BLOCK_FLOATS // (in_width + out_width))
    if n_groups:
        rows = max(rows, rows_to_pay_for(filters))
        n_blocks = threads * divide_up(n_rows, rows * threads)
        rows = divide_up(n_rows, n_blocks * BLOCK_ROWS) * BLOCK_ROWS
    per_task = max(1, n_rows // (rows * threads * TASKS))
    return Blocks(rows, per_task, in_width, out_width)


def threads_for(floats: int, workspace: Workspace) -> int:
    """Return the threads that are worth waking for work on so many floats."""
    return workspace.threads if floats > _PARALLEL_FLOATS else 1


def table_records(tables: Sequence[Tensor]) -> np.ndarray:
    return np.array([(table.data_ptr(), table.numel(), table.shape[1]) for table in tables], TABLE)


def row_run(
    reads: Reads,
    width: int,
    start: Start,
    finish: Finish,
    workspace: Workspace,
    weights: np.ndarray = NO_WEIGHTS,
    epsilon: float | None = None,
    filters: np.ndarray = NO_WEIGHTS,
) -> Run:
    """Return a run of the row kernel. `width` is the floats of a gathered row."""
    n_rows = len(reads.rows)
    work_per_row = width + finish.channels + weights[:1].size + filters.size // 32
    threads = threads_for(n_rows * work_per_row, workspace)
    # The extra vector takes what is written past a row's end, and keeps rows from sharing cache sets.
    blocks = _blocks(n_rows, padded(width) + LANES, filters, threads)
    scratch_floats = blocks.rows * (blocks.in_width + blocks.out_width)
    flat_reads = reads.flattened()
    if epsilon is None:
        epsilon = _NO_LAYER_NORM

    def run(inputs: Sequence[Tensor], out: Tensor) -> None:
        tables = table_records(inputs)
        out_array = out.numpy()
        counter = np.zeros(1, np.int64)

        def take_part(thread: int) -> None:
            memory = Memory.of(workspace, thread, scratch_floats, blocks.rows)
            run_rows(flat_reads, blocks, start, weights, epsilon, filters, finish, tables, out_array, counter, memory)

        workspace.in_parallel(take_part, min(threads, workspace.threads))

    return run


def copier(rows: np.ndarray, channels: int, workspace: Workspace) -> Run:
    """Return a run that copies whichever rows that array holds at the time.

    Torch's own threads would go on to spin beside ours.
    """
    whole_row = records(TERM, table=0, tap=0, first=0, count=channels, column=0, channel=0)
    start = start_of(Opening((channels,)))
    finish = finish_of(Ending.empty(channels, torch.device("cpu")))
    return row_run(Reads(JOIN, whole_row, rows[:, None]), channels, start, finish, workspace)


def optional_rows(chunk: Chunk, out_masks: np.ndarray, masks: Sequence[np.ndarray]) -> np.ndarray:
    """Return the matching rows of an input that a layer may lack. `masks` holds that input's, or is empty."""
    return chunk.matching(out_masks, *masks) if masks else NO_ROWS
