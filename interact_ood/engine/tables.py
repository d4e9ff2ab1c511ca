"""An activation under all coalitions at once, without repeats.

Each position has a *mask*: the bit set of the players it depends on. With k bits set it has only 2^k
distinct values, so it owns 2^k consecutive rows of a (rows, channels) *table*. A coalition's row is the
position's offset plus the coalition's bits under the mask, packed together.
"""

import warnings

import numpy as np
import torch
from scipy import sparse

from .jit import compiled, count_bits, row_of


def row_counts(masks: np.ndarray) -> np.ndarray:
    return 1 << np.bitwise_count(masks).astype(np.int64).ravel()


def row_offsets(masks: np.ndarray) -> np.ndarray:
    """Each position's first row, and then the number of rows."""
    return np.concatenate([[0], np.cumsum(row_counts(masks))])


@compiled
def pack_bits(coalition: int, masks: np.ndarray) -> np.ndarray:
    """The coalition's row within each position."""
    return np.array([row_of(coalition, mask) for mask in masks])


@compiled
def subsets_of_each(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of a table with these masks, its position and its coalition."""
    rows = 0
    for mask in masks:
        rows += 1 << count_bits(mask)
    positions, coalitions, row = np.empty(rows, np.int64), np.empty(rows, np.int64), 0
    for position, mask in enumerate(masks):
        coalition = 0
        for _ in range(1 << count_bits(mask)):
            positions[row], coalitions[row] = position, coalition
            row, coalition = row + 1, (coalition - mask) & mask
    return positions, coalitions


def subsets(mask: int) -> np.ndarray:
    """Every coalition of the players in `mask`, in the order of a position's rows."""
    return subsets_of_each(np.array([mask]))[1]


@compiled
def _spread(masks: np.ndarray, reads: np.ndarray, axis: int) -> np.ndarray:
    merged = np.zeros((masks.shape[0], len(reads)) if axis else (len(reads), masks.shape[1]), np.int64)
    for output in range(len(reads)):
        for source in range(reads.shape[1]):
            if reads[output, source] and axis:
                for row in range(masks.shape[0]):
                    merged[row, output] |= masks[row, source]
            elif reads[output, source]:
                for column in range(masks.shape[1]):
                    merged[output, column] |= masks[source, column]
    return merged


def spread(masks: np.ndarray, reads: np.ndarray, axis: int) -> np.ndarray:
    """The masks after each output along `axis` has read the inputs marked in its row of `reads`."""
    return _spread(np.ascontiguousarray(masks, np.int64), np.ascontiguousarray(reads, bool), axis)


@compiled
def _lift(
    bounds: np.ndarray, sources: np.ndarray, out_masks: np.ndarray, in_masks: np.ndarray, first_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n_rows, n_reads = 0, 0
    for position, mask in enumerate(out_masks):
        n_rows += 1 << count_bits(mask)
        n_reads += (bounds[position + 1] - bounds[position]) << count_bits(mask)
    row_bounds, rows, terms = np.zeros(n_rows + 1, np.int32), np.empty(n_reads, np.int32), np.empty(n_reads, np.int32)
    row, read = 0, 0
    for position, mask in enumerate(out_masks):
        coalition = 0
        for _ in range(1 << count_bits(mask)):
            for term in range(bounds[position], bounds[position + 1]):
                rows[read], terms[read] = first_rows[sources[term]] + row_of(coalition, in_masks[sources[term]]), term
                read += 1
            row, coalition = row + 1, (coalition - mask) & mask
            row_bounds[row] = read
    return row_bounds, rows, terms


def lift(
    bounds: np.ndarray, sources: np.ndarray, out_masks: np.ndarray, in_masks: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Turn "position q reads `sources[bounds[q]:bounds[q + 1]]`" into the same statement about rows.

    Returns the rows' bounds, the rows that they read, and for each read its index in `sources`. Players that only
    the input depends on are read as absent.
    """
    arrays = bounds, sources, out_masks, in_masks, row_offsets(in_masks)
    return _lift(*(array.astype(np.int64).ravel() for array in arrays))


def gather_rows(sources: np.ndarray, out_masks: np.ndarray, in_masks: np.ndarray) -> np.ndarray:
    """The (output rows, taps) input rows to read, given the (output positions, taps) input positions."""
    positions, taps = sources.shape
    _, rows, _ = lift(np.arange(positions + 1) * taps, sources.ravel(), out_masks, in_masks)
    return rows.reshape(-1, taps)


def matching_rows(out_masks: np.ndarray, in_masks: np.ndarray) -> np.ndarray:
    """The rows to read to hold the same positions under other masks."""
    return gather_rows(np.arange(out_masks.size)[:, None], out_masks, in_masks).ravel()


def along_axis(matrix: np.ndarray, axis: int, in_shape: tuple[int, ...]) -> sparse.csr_array:
    """A linear map along one axis of a feature map, as a map of its flattened positions."""
    (outputs, inputs), lines = np.nonzero(matrix), np.arange(in_shape[1 - axis])[:, None]
    if axis == 0:
        rows, columns = outputs * len(lines) + lines, inputs * len(lines) + lines
    else:
        rows, columns = lines * len(matrix) + outputs, lines * matrix.shape[1] + inputs
    entries = np.tile(matrix[outputs, inputs], len(lines)), (rows.ravel(), columns.ravel())
    return sparse.csr_array(entries, shape=(len(matrix) * len(lines), matrix.shape[1] * len(lines)))


def row_matrix(
    matrix: sparse.csr_array, out_masks: np.ndarray, in_masks: np.ndarray, like: torch.Tensor
) -> torch.Tensor:
    """A linear map of positions, as a sparse matrix that maps tables."""
    matrix.sort_indices()
    bounds, rows, term = lift(matrix.indptr, matrix.indices, out_masks, in_masks)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support")
        return torch.sparse_csr_tensor(
            torch.from_numpy(bounds),
            torch.from_numpy(rows),
            torch.from_numpy(matrix.data).to(like.dtype).index_select(0, torch.from_numpy(term)),
            (len(bounds) - 1, int(row_counts(in_masks).sum())),
            check_invariants=False,
        ).to(like.device)
