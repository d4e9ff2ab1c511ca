"""Cut rows into blocks and tasks, and have `row_loops` work through them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..chunks import Chunk
from ..kernels import Run
from ..parts import Ending, Opening
from ..workspace import Workspace
from .ends import Finish, Start, finish_of, start_of
from .filters import padded
from .products import BLOCK_ROWS, Memory
from .records import records
from .row_loops import JOIN, TABLE, TERM, Blocks, Reads, run_rows
from .values import LANES

NO_ROWS, NO_WEIGHTS = np.empty(0, np.int32), np.empty((0, 0, 0), np.float32)
_BLOCK_FLOATS = 6 << 10  # of rows in scratch memory: half of a first-level cache
CACHED = 96 << 10  # floats that are sure to stay in the second-level cache
_TASKS = 6  # for each thread, so that all end at about the same time
_PARALLEL_FLOATS = 64 << 10  # less work is over before another thread has woken


def _blocks(n_rows: int, in_width: int, filters: np.ndarray, threads: int) -> Blocks:
    out_width = len(filters) * filters.shape[1] * LANES + LANES if len(filters) else in_width
    rows = max(1, _BLOCK_FLOATS // (in_width + out_width))
    if len(filters):  # those from a slower cache need more rows to pay for that
        rows = max(rows, 48 if filters.size <= CACHED else 96 if filters.size <= 4 * CACHED else 192)
        n_blocks = threads * -(-n_rows // (rows * threads))
        rows = -(-n_rows // (n_blocks * BLOCK_ROWS)) * BLOCK_ROWS
    return Blocks(rows, max(1, n_rows // (rows * threads * _TASKS)), in_width, out_width)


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
    """`width` is the floats of a gathered row."""
    work = len(reads.rows) * (width + finish.channels + weights[:1].size + filters.size // 32)
    threads = workspace.threads if work > _PARALLEL_FLOATS else 1
    # The extra vector takes what is written past a row's end, and keeps rows from sharing cache sets.
    blocks = _blocks(len(reads.rows), padded(width) + LANES, filters, threads)
    floats = blocks.rows * (blocks.in_width + blocks.out_width)
    steps = tuple(stride // 4 for stride in reads.rows.strides)
    fixed = (
        reads._replace(rows=reads.rows.ravel("K"), n_taps=reads.rows.shape[1], steps=steps),
        blocks,
        start,
        weights,
        -1.0 if epsilon is None else epsilon,
        filters,
        finish,
    )

    def run(inputs: Sequence[Tensor], out: Tensor) -> None:
        tables = np.array([(table.data_ptr(), table.numel(), table.shape[1]) for table in inputs], TABLE)
        shared = *fixed, tables, out.numpy(), np.zeros(1, np.int64)

        def take_part(thread: int) -> None:
            run_rows(*shared, Memory.of(workspace, thread, floats, blocks.rows))

        workspace.in_parallel(take_part, range(min(threads, workspace.threads)))

    return run


def copier(rows: np.ndarray, channels: int, workspace: Workspace) -> Run:
    """Copies whichever rows that array holds at the time. Torch's own threads would go on to spin beside ours."""
    reads = Reads(JOIN, records(TERM, 0, 0, 0, channels, 0, 0), rows[:, None], *[NO_ROWS] * 4)
    finish = finish_of(Ending.empty(channels, torch.device("cpu")))
    return row_run(reads, channels, start_of(Opening((channels,))), finish, workspace)


def rows_of_any(chunk: Chunk, out_masks: np.ndarray, masks: Sequence[np.ndarray]) -> np.ndarray:
    """The matching rows of an input that a layer may lack."""
    return chunk.matching(out_masks, *masks) if masks else NO_ROWS
