"""Every compiled operation but Winograd's: gather a block of rows, multiply it if there are filters, and finish it."""

from typing import NamedTuple

import numpy as np

from ..jit import compiled, helper, inlined
from .ends import Finish, Start, finish_row, start_row
from .products import multiply_rows, want
from .records import record
from .vectors import (
    LANES,
    add,
    element,
    floats_at,
    larger,
    load,
    load_4,
    load_up_to,
    multiply,
    multiply_add,
    repeat,
    repeat_4,
    store,
    take_next,
    total,
)

JOIN, SUM, LARGEST = range(3)  # what becomes of the rows that an output row reads
TABLE = record("address size channels")
TERM = record("table column channel")  # one such read: its input; where it goes; and its first channel in `Start`


class Reads(NamedTuple):
    """The last three arrays have an entry for each output row, or are empty."""

    mode: int
    terms: np.ndarray
    rows: np.ndarray  # (output rows, terms)
    kinds: np.ndarray  # of weights
    gate_rows: np.ndarray  # in the table after those of the terms
    skip_rows: np.ndarray  # in the last table


class Blocks(NamedTuple):
    rows: int
    per_task: int
    in_width: int  # of a row in scratch memory
    out_width: int


@inlined
def _join(reads: Reads, row: int, tables: np.ndarray, start: Start, scratch: np.ndarray, place: int) -> None:
    for index in range(len(reads.terms)):
        term, source = element(reads.terms, index), element(reads.rows, row * len(reads.terms) + index)
        table = element(tables, term.table)
        if source < 0:
            for c in range(0, table.channels, LANES):
                store(scratch, place + term.column + c, repeat(0))
        else:
            values = floats_at(table.address, table.size)
            start_row(values, source, table.channels, start, term.channel, scratch, place + term.column)


@inlined
def _mix(reads: Reads, row: int, table: np.ndarray, channels: int, weights: np.ndarray, scratch: np.ndarray, place: int) -> None:
    taps, width = len(reads.terms), weights.shape[2]
    sources, first = reads.rows, 0
    if len(reads.kinds):
        first = element(reads.kinds, row) * taps * width
    # Four vectors at a time: each tap's bookkeeping then serves more floats.
    done = channels // (4 * LANES) * (4 * LANES) if reads.mode == SUM else 0
    for c in range(0, done, 4 * LANES):
        sums = repeat_4(0)
        for tap in range(taps):
            source = element(sources, row * taps + tap)
            if source >= 0:
                sums = multiply_add(load_4(table, source * channels + c), load_4(weights, first + tap * width + c), sums)
        store(scratch, place + c, sums)
    neutral = 0.0 if reads.mode == SUM else -np.inf
    for c in range(done, channels, LANES):
        value = repeat(neutral)
        for tap in range(taps):
            source = element(sources, row * taps + tap)
            if source >= 0:
                read = load_up_to(table, source * channels + c, channels - c)
                if reads.mode == SUM:
                    value = multiply_add(read, load(weights, first + tap * width + c), value)
                else:
                    value = larger(value, read)
        store(scratch, place + c, value)


@helper
def _standardise(scratch: np.ndarray, place: int, channels: int, epsilon: float) -> None:
    sums, squares = repeat(0), repeat(0)
    for c in range(0, channels, LANES):
        sums = add(sums, load_up_to(scratch, place + c, channels - c))
    minus_mean = repeat(-total(sums) / channels)
    for c in range(0, channels, LANES):
        store(scratch, place + c, add(load(scratch, place + c), minus_mean))
        centred = load_up_to(scratch, place + c, channels - c)
        squares = multiply_add(centred, centred, squares)
    gain = repeat((total(squares) / channels + epsilon) ** -0.5)
    for c in range(0, channels, LANES):
        store(scratch, place + c, multiply(load(scratch, place + c), gain))


@compiled
def run_rows(
    reads: Reads,
    blocks: Blocks,
    start: Start,
    weights: np.ndarray,
    epsilon: float,
    filters: np.ndarray,
    finish: Finish,
    tables: np.ndarray,
    out: np.ndarray,
    counter: np.ndarray,
    scratch: np.ndarray,
    wanted: np.ndarray,
    listed: np.ndarray,
) -> None:
    """Take tasks until none is left. `weights` are (kinds, taps, channels). A negative `epsilon` is no LayerNorm."""
    head, last = element(tables, 0), element(tables, len(tables) - 1)
    gate = element(tables, len(tables) - 1 - (len(reads.skip_rows) > 0))
    products = blocks.rows * blocks.in_width if len(filters) else 0
    first = end_of_task = 0
    while True:
        if first == end_of_task:
            first = take_next(counter) * blocks.per_task * blocks.rows
            end_of_task = first + blocks.per_task * blocks.rows
        count = blocks.rows if first + blocks.rows < len(out) else len(out) - first
        if count <= 0:
            return
        for index in range(count):
            row, place = first + index, index * blocks.in_width
            if reads.mode == JOIN:
                _join(reads, row, tables, start, scratch, place)
            else:
                _mix(reads, row, floats_at(head.address, head.size), head.channels, weights, scratch, place)
            for c in range(0, gate.channels if len(reads.gate_rows) else 0, LANES):
                at = element(reads.gate_rows, row) * gate.channels + c
                factor = load_up_to(floats_at(gate.address, gate.size), at, gate.channels - c)
                store(scratch, place + c, multiply(load(scratch, place + c), factor))
            if epsilon >= 0:
                _standardise(scratch, place, finish.channels, epsilon)
            element(listed, index).factor, element(listed, index).product = place, products + index * blocks.out_width

        if len(filters):
            # This block's stores and the next one's loads are fetched during the multiplications.
            size, n_terms = 4 * finish.channels, len(reads.terms)
            lines = want(np.int64(out.ctypes.data) + first * size, count * size, wanted, 1)
            for row in range(first, first + count if len(reads.skip_rows) else 0):
                lines = want(last.address + element(reads.skip_rows, row) * size, size, wanted, lines)
            for index in range(n_terms):
                table = element(tables, element(reads.terms, index).table)
                size = 4 * table.channels
                for row in range(first + count, first + 2 * count if first + 2 * count < len(out) else len(out)):
                    lines = want(table.address + element(reads.rows, row * n_terms + index) * size, size, wanted, lines)
            multiply_rows(listed, count, filters, 0, scratch, wanted, 0, lines)
        for index in range(count):
            skip_row = element(reads.skip_rows, first + index) if len(reads.skip_rows) else -1
            skip, place = floats_at(last.address, last.size), products + index * blocks.out_width
            finish_row(scratch, place, finish, skip, skip_row, out, first + index)
        first += blocks.rows
