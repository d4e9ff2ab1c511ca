"""The kernels that `row_loops` runs, as the planner and the executors see them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from ..chunks import Chunk
from ..cost import Levels, Work
from ..kernels import Chain, Kernel, Run
from ..parts import Ending, Opening
from ..tables import row_counts, starts
from ..workspace import Workspace, aligned_floats
from .ends import Finish, Start, finish_of, start_of
from .filters import pack_filters, padded
from .products import BLOCK_ROWS, Memory
from .records import records
from .row_loops import JOIN, LARGEST, SUM, TABLE, TERM, Blocks, Reads, run_rows
from .values import LANES

if TYPE_CHECKING:
    from ..layer import Layer

_NO_ROWS, _NO_WEIGHTS = np.empty(0, np.int32), np.empty((0, 0, 0), np.float32)
_BLOCK_FLOATS = 6 << 10  # of rows in scratch memory: half of a first-level cache
_CACHED = 96 << 10  # floats that are sure to stay in the second-level cache
_TASKS = 6  # for each thread, so that all end at about the same time
_PARALLEL_FLOATS = 64 << 10  # less work is over before another thread has woken
_PARTIAL_SUM = 24  # writing one and reading it costs as much as this many input channels


def _blocks(n_rows: int, in_width: int, filters: np.ndarray, threads: int) -> Blocks:
    out_width = filters.shape[1] * LANES + LANES if len(filters) else in_width
    rows = max(1, _BLOCK_FLOATS // (in_width + out_width))
    if len(filters):  # those from a slower cache need more rows to pay for that
        rows = max(rows, 48 if filters.size <= _CACHED else 96 if filters.size <= 4 * _CACHED else 192)
        n_blocks = threads * -(-n_rows // (rows * threads))
        rows = -(-n_rows // (n_blocks * BLOCK_ROWS)) * BLOCK_ROWS
    return Blocks(rows, max(1, n_rows // (rows * threads * _TASKS)), in_width, out_width)


def _runner(
    reads: Reads,
    width: int,
    start: Start,
    finish: Finish,
    workspace: Workspace,
    weights: np.ndarray = _NO_WEIGHTS,
    epsilon: float | None = None,
    filters: np.ndarray = _NO_WEIGHTS,
) -> Run:
    """`width` is the floats of a gathered row."""
    work = len(reads.rows) * (width + finish.channels + weights[:1].size + filters.size // 32)
    threads = workspace.threads if work > _PARALLEL_FLOATS else 1
    # The extra vector takes what is written past a row's end, and keeps rows from sharing cache sets.
    blocks = _blocks(len(reads.rows), padded(width) + LANES, filters, threads)
    floats = blocks.rows * (blocks.in_width + blocks.out_width)
    steps = tuple(stride // 4 for stride in reads.rows.strides)
    fixed = (
        reads._replace(rows=reads.rows.ravel("K"), steps=steps),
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
    reads = Reads(JOIN, np.zeros(1, TERM), rows[:, None], *[_NO_ROWS] * 4)
    finish = finish_of(Ending.empty(channels, torch.device("cpu")))
    return _runner(reads, channels, start_of(Opening((channels,))), finish, workspace)


def _matching(chunk: Chunk, out_masks: np.ndarray, masks: Sequence[np.ndarray]) -> np.ndarray:
    return chunk.matching(out_masks, *masks) if masks else _NO_ROWS


@dataclass
class Mixed(Kernel):
    """Each channel alone: a sum of rows with (kinds, taps, channels or 1) weights, or without any their maximum."""

    sources: np.ndarray  # (output positions, taps)
    masks: Sequence[np.ndarray]
    out_masks: np.ndarray
    channels: int
    weights: np.ndarray | None = None
    kinds: np.ndarray | None = None  # by output position
    ending: Ending | None = None

    def work(self, levels: Levels) -> Work:
        rows, taps = levels.rows(self.out_masks), self.sources.shape[1]
        floats = (levels.rows(self.masks[0]) + rows * len(self.masks)) * self.channels
        sums = 2 * rows * taps * padded(self.channels)
        return Work(compiled_sums=sums, copied=floats, floats=floats, indices=rows * (taps + 1) / 2, calls=3)

    def build(self, chunk: Chunk, workspace: Workspace) -> Run:
        terms, weights = np.zeros(self.sources.shape[1], TERM), _NO_WEIGHTS
        if self.weights is not None:
            shape = *self.weights.shape[:2], padded(self.channels)
            weights = aligned_floats(int(np.prod(shape))).reshape(shape)
            weights[..., self.channels :], weights[..., : self.channels] = 0, self.weights
        kinds = _NO_ROWS if self.kinds is None else np.repeat(self.kinds.astype(np.int32), chunk.counts(self.out_masks))
        rows, skips = chunk.gather(self.sources, self.out_masks, self.masks[0]), self.masks[1:]
        skip_rows, order = _matching(chunk, self.out_masks, skips), _NO_ROWS
        if self.ending and rows.size * self.channels > _CACHED * self.out_masks.size:
            # Coalition by coalition, so that neighbouring positions find their common inputs in cache.
            counts = chunk.counts(self.out_masks)
            shares = (np.arange(len(rows)) - np.repeat(starts(counts)[:-1], counts)) * 256 // np.repeat(counts, counts)
            order = shares.astype(np.uint8).argsort(kind="stable").astype(np.int32)
            rows, skip_rows = rows[order], skip_rows[order] if skips else skip_rows
        reads = Reads(LARGEST if self.weights is None else SUM, terms, rows, kinds, _NO_ROWS, skip_rows, order)
        finish = finish_of(self.ending or Ending.empty(self.channels, torch.device("cpu")))
        return _runner(reads, self.channels, start_of(Opening((1,))), finish, workspace, weights)


@dataclass
class Joined(Kernel):
    """A layer whose inputs, or the taps of its one input, lie side by side in a row."""

    layer: "Layer"
    masks: Sequence[np.ndarray]
    out_masks: np.ndarray

    def work(self, levels: Levels) -> Work:
        opening, conv, rows = self.layer.opening, self.layer.conv, levels.rows(self.out_masks)
        taps, channels = conv.taps if conv else 1, len(self.layer.ending.bias)
        filters, terms = taps * opening.channels * padded(channels) * bool(conv), taps * len(opening.widths)
        read = levels.rows(self.masks[0]) if taps > 1 else rows
        floats = read * opening.channels + rows * channels * (1 + (self.layer.ending.skip_gain is not None))
        return Work(
            compiled_multiplies=rows * filters,
            compiled_sums=3 * rows * taps * sum(padded(width) + LANES for width in opening.widths),
            copied=floats,
            weights=filters,
            prepared=filters,
            indices=rows * (terms + 1) / 2,
            floats=floats,
            calls=3,
        )

    def build(self, chunk: Chunk, workspace: Workspace) -> Run:
        layer, conv, widths, filters = self.layer, self.layer.conv, self.layer.opening.widths, _NO_WEIGHTS
        parts, gates, skips = (self.masks[a:b] for a, b in pairwise([0, len(widths), layer.opening.n_inputs, None]))
        if conv is None or conv.in_place:
            terms = records(TERM, np.arange(len(widths)), columns := starts(np.array(widths))[:-1], columns)
            rows = np.stack([chunk.matching(self.out_masks, masks) for masks in parts]).T
        else:
            terms = records(TERM, 0, np.arange(conv.taps) * conv.in_channels, 0)
            rows = chunk.gather(conv.sources, self.out_masks, parts[0])
        if conv:
            by_tap = conv.weight.permute(0, 2, 3, 1)
            filters = conv.prepared(
                "joined", lambda: pack_filters(by_tap.numpy().reshape(len(by_tap), -1, 1), np.ones((1, 1)), workspace)
            )
        gate_rows, skip_rows = (_matching(chunk, self.out_masks, masks) for masks in (gates, skips))
        reads = Reads(JOIN, terms, rows, _NO_ROWS, gate_rows, skip_rows, _NO_ROWS)
        width, ends = (conv.taps if conv else 1) * sum(widths), (start_of(layer.opening), finish_of(layer.ending))
        return _runner(reads, width, *ends, workspace, epsilon=layer.epsilon, filters=filters)


def _best_groups(rows: list[int], columns: np.ndarray) -> list[int]:
    """The bounds of the groups of parts that leave the least work. `rows` are those of each part and all before it."""
    best: list[tuple[float, list[int]]] = [(0, [0])]
    for end, count in enumerate(rows, start=1):
        options = enumerate(best)
        cost, bounds = min(
            (cost + count * (columns[end] - columns[at] + _PARTIAL_SUM), it) for at, (cost, it) in options
        )
        best.append((cost, [*bounds, end]))
    return best[-1][1]


def in_groups(layer: "Layer", masks: Sequence[np.ndarray]) -> list[Kernel]:
    """A 1x1 convolution of joined parts as a sum over groups of them. Early parts have few rows, so that saves work."""
    opening, conv, ending = layer.opening, layer.conv, layer.ending
    if conv is None or len(masks) != len(opening.widths) or len(masks) == 1:
        return []
    reached, columns = list(accumulate(masks, np.bitwise_or)), starts(np.array(opening.widths))
    bounds = _best_groups([int(row_counts(one).sum()) for one in reached], columns)
    links: list[tuple[Kernel, slice]] = []
    for first, end in pairwise(bounds):
        some, own = slice(columns[first], columns[end]), ending
        factors = opening.factors and (opening.factors[0][some], opening.factors[1][some])
        if end < len(masks):
            own = Ending.empty(conv.out_channels, ending.bias.device)
        part = replace(
            layer,
            opening=replace(opening, widths=opening.widths[first:end], factors=factors),
            conv=replace(conv, weight=conv.weight[:, some]),
            ending=replace(own, skip_gain=own.scale if first else None),
        )
        links.append((Joined(part, [*masks[first:end], *reached[:first][-1:]], reached[end - 1]), slice(first, end)))
    return [Chain(links, [reached[end - 1] for end in bounds[1:-1]], conv.out_channels)] if len(links) > 1 else []
