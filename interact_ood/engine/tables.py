"""An activation under all coalitions at once, without repeats.

Each position has a *mask*: the bit set of the players it depends on. With k bits set it has only 2^k
distinct values, so it owns 2^k consecutive rows of a (rows, channels) *table*. A coalition's row is the
position's offset plus the coalition's bits under the mask, packed together.
"""

import warnings

import numpy as np
import torch
from scipy import sparse


def row_counts(masks: np.ndarray) -> np.ndarray:
    return 1 << np.bitwise_count(masks).astype(np.int64).ravel()


def row_offsets(masks: np.ndarray) -> np.ndarray:
    """Each position's first row, and then the number of rows."""
    return np.concatenate([[0], np.cumsum(row_counts(masks))])


def pack_bits(coalition: int, masks: np.ndarray) -> np.ndarray:
    """The coalition's row within each position."""
    packed = np.zeros_like(masks)
    for player in range(coalition.bit_length()):
        if coalition >> player & 1:
            packed |= (masks >> player & 1) << np.bitwise_count(masks & ((1 << player) - 1))
    return packed


def subsets(mask: int) -> np.ndarray:
    """Every coalition of the players in `mask`, in the order of a position's rows."""
    found = np.zeros(1, dtype=np.int64)
    for player in range(mask.bit_length()):
        if mask >> player & 1:
            found = np.concatenate([found, found | 1 << player])
    return found


def spread(masks: np.ndarray, reads: np.ndarray, axis: int) -> np.ndarray:
    """The masks after each output along `axis` has read the inputs marked in its row of `reads`."""
    outputs, inputs = np.nonzero(reads)
    lines = np.moveaxis(masks, axis, 0)
    merged = np.zeros((len(reads), lines.shape[1]), dtype=masks.dtype)
    used, starts = np.unique(outputs, return_index=True)
    merged[used] = np.bitwise_or.reduceat(lines[inputs], starts)
    return np.moveaxis(merged, 0, axis)


def _row_patterns(out_masks: np.ndarray, in_masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of masks, the input row that serves each output row: `patterns[starts[pair] + row]`.

    Players that only the input depends on are read as absent.
    """
    pairs, pair_ids = np.unique(out_masks << 32 | in_masks, return_inverse=True)
    sizes = np.bitwise_count(pairs >> 32)
    starts = np.empty(len(pairs), dtype=np.int64)
    patterns, total = [], 0
    for size in np.unique(sizes):
        group = np.flatnonzero(sizes == size)
        remaining, source = pairs[group] >> 32, pairs[group] & 0xFFFFFFFF
        rows = np.zeros((len(group), 1), dtype=np.int32)
        for _ in range(size):
            lowest = remaining & -remaining
            remaining ^= lowest
            stride = (source & lowest != 0).astype(np.int32) << np.bitwise_count(source & (lowest - 1))
            rows = np.concatenate([rows, rows + stride[:, None]], axis=1)
        starts[group] = total + np.arange(len(group)) * rows.shape[1]
        total += rows.size
        patterns.append(rows.ravel())
    return np.concatenate(patterns or [np.zeros(0, dtype=np.int32)]), starts[pair_ids]


def _lift(
    bounds: np.ndarray, sources: np.ndarray, out_masks: np.ndarray, in_masks: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Turn "position q reads `sources[bounds[q]:bounds[q + 1]]`" into the same statement about rows.

    Returns the rows' bounds, the rows that they read, and for each read its index in `sources`.
    """
    out_masks, in_masks = out_masks.ravel(), in_masks.ravel()
    counts, reads = row_counts(out_masks), np.diff(bounds)
    patterns, starts = _row_patterns(np.repeat(out_masks, reads), in_masks[sources])
    row_reads = np.repeat(reads, counts)
    row_bounds = np.concatenate([[0], np.cumsum(row_reads)])
    local_row = np.arange(len(row_reads)) - np.repeat(row_offsets(out_masks)[:-1], counts)
    # The arrays from here on have one entry per read; int32 halves the time spent on them.
    term = np.repeat((np.repeat(bounds[:-1], counts) - row_bounds[:-1]).astype(np.int32), row_reads)
    term += np.arange(len(term), dtype=np.int32)
    lookup = starts.astype(np.int32).take(term)
    lookup += np.repeat(local_row.astype(np.int32), row_reads)
    rows = patterns.take(lookup)
    rows += row_offsets(in_masks)[sources].astype(np.int32).take(term)
    return row_bounds, rows, term


def gather_rows(sources: np.ndarray, out_masks: np.ndarray, in_masks: np.ndarray) -> np.ndarray:
    """The (output rows, taps) input rows to read, given the (output positions, taps) input positions."""
    positions, taps = sources.shape
    _, rows, _ = _lift(np.arange(positions + 1) * taps, sources.ravel(), out_masks, in_masks)
    return rows.reshape(-1, taps)


def matching_rows(out_masks: np.ndarray, in_masks: np.ndarray) -> np.ndarray:
    """The rows to read to hold the same positions under other masks."""
    return gather_rows(np.arange(out_masks.size)[:, None], out_masks, in_masks).ravel()


def along_axis(matrix: np.ndarray, axis: int, in_shape: tuple[int, ...]) -> sparse.csr_array:
    """A linear map along one axis of a feature map, as a map of its flattened positions."""
    line, identity = sparse.csr_array(matrix), sparse.eye_array(in_shape[1 - axis])
    return sparse.kron(*((line, identity) if axis == 0 else (identity, line)), format="csr")


def row_matrix(
    matrix: sparse.csr_array, out_masks: np.ndarray, in_masks: np.ndarray, like: torch.Tensor
) -> torch.Tensor:
    """A linear map of positions, as a sparse matrix that maps tables."""
    matrix.eliminate_zeros()
    matrix.sort_indices()
    bounds, rows, term = _lift(matrix.indptr, matrix.indices, out_masks, in_masks)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support")
        return torch.sparse_csr_tensor(
            torch.from_numpy(bounds.astype(np.int32)),
            torch.from_numpy(rows),
            torch.from_numpy(matrix.data).to(like.dtype).index_select(0, torch.from_numpy(term)),
            (len(bounds) - 1, int(row_counts(in_masks).sum())),
            check_invariants=False,
        ).to(like.device)
