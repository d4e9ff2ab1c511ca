"""An activation under all coalitions at once, without repeats.

Each position has a *mask*: the bit set of the players it depends on. With k bits set it has only 2^k
distinct values, so it owns 2^k consecutive rows of a (rows, channels) *table*. A coalition's row is the
position's offset plus the coalition's bits under the mask, packed together.
"""

import numpy as np

from ..jit import compiled, count_bits, row_of

NOWHERE = -1  # in place of a position or a row: zero padding, or a tap that is not used


def flat(values: np.ndarray) -> np.ndarray:
    """Return whole numbers as compiled code takes them. Each other kind of array would be compiled for anew."""
    return np.require(values, np.int64, ["C", "W"]).ravel()


def divide_up(count: int, size: int) -> int:
    """Return how many parts of `size` it takes to hold `count`."""
    return -(-count // size)


def row_counts(masks: np.ndarray) -> np.ndarray:
    """Return the number of rows of each position."""
    return 1 << np.bitwise_count(masks).astype(np.int64).ravel()


def starts(counts: np.ndarray) -> np.ndarray:
    """Return where each of some runs starts, and then where the last ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


@compiled
def _gather(
    sources: np.ndarray, out_masks: np.ndarray, in_masks: np.ndarray, first_rows: np.ndarray, rows: np.ndarray
) -> None:
    taps = rows.shape[1]
    row = 0
    for position in range(len(out_masks)):
        mask = out_masks[position]
        coalition = 0
        for _ in range(1 << count_bits(mask)):
            for tap in range(taps):
                source = sources[position * taps + tap]
                rows[row, tap] = source if source < 0 else first_rows[source] + row_of(coalition, in_masks[source])
            row += 1
            coalition = (coalition - mask) & mask  # the next subset of the mask


def gather_rows(
    sources: np.ndarray, out_masks: np.ndarray, in_masks: np.ndarray, first_rows: np.ndarray | None = None
) -> np.ndarray:
    """Return the (output rows, taps) input rows to read, given the (output positions, taps) input positions.

    Players that only the input depends on are read as absent. `first_rows` are those of the input's positions.
    """
    if first_rows is None:
        first_rows = starts(row_counts(in_masks))
    rows = np.empty((row_counts(out_masks).sum(), sources.shape[1]), np.int32)
    _gather(flat(sources), flat(out_masks), flat(in_masks), flat(first_rows), rows)
    return rows


def matching_rows(out_masks: np.ndarray, in_masks: np.ndarray, first_rows: np.ndarray | None = None) -> np.ndarray:
    """Return the rows to read to hold the same positions under other masks."""
    own_positions = np.arange(out_masks.size)[:, None]
    return gather_rows(own_positions, out_masks, in_masks, first_rows).ravel()


def subsets_of_each(masks: np.ndarray) -> np.ndarray:
    """Return the coalition of each row of a table with these masks."""
    everyone = np.full(masks.size, (1 << 31) - 1)  # under this mask, a coalition is its own row
    return matching_rows(masks, everyone, np.zeros(masks.size, int)).astype(np.int64)


def subsets(mask: int) -> np.ndarray:
    """Return every coalition of the players in `mask`, in the order of a position's rows."""
    return subsets_of_each(np.array([mask]))


def banded(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns of each row's non-zero entries, filled up with NOWHERE, and those entries."""
    rows, columns = np.nonzero(matrix)
    taps = np.arange(len(rows)) - rows.searchsorted(rows)
    places = np.full((len(matrix), taps.max(initial=0) + 1), NOWHERE)
    places[rows, taps] = columns
    entries = np.zeros(places.shape)
    entries[rows, taps] = matrix[rows, columns]
    return places, entries


def along_axis(places: np.ndarray, axis: int, in_shape: tuple[int, ...]) -> np.ndarray:
    """Return (H, W, taps) flat positions of a feature map, from (outputs, taps) places along one of its axes."""
    height, width = in_shape
    if axis == 0:
        rows = places[:, None]
        return np.where(rows < 0, NOWHERE, rows * width + np.arange(width)[:, None])
    return np.where(places < 0, NOWHERE, places + np.arange(height)[:, None, None] * width)


@compiled
def _spread(masks: np.ndarray, reads: np.ndarray, merged: np.ndarray) -> None:
    for output in range(reads.shape[0]):
        for source in range(reads.shape[1]):
            if reads[output, source]:
                for column in range(masks.shape[1]):
                    merged[output, column] |= masks[source, column]


def spread(masks: np.ndarray, reads: np.ndarray, axis: int) -> np.ndarray:
    """Return the masks after each output along `axis` has read the inputs marked in its row of `reads`."""
    lines = np.array(masks.T if axis else masks, np.int64, order="C")
    merged = np.zeros((len(reads), lines.shape[1]), np.int64)
    _spread(lines, np.array(reads, bool, order="C"), merged)
    return np.ascontiguousarray(merged.T) if axis else merged


def spread_both(masks: np.ndarray, down: np.ndarray, along: np.ndarray) -> np.ndarray:
    """Return the masks after `spread` down the columns and then along the rows."""
    return spread(spread(masks, down, 0), along, 1)
