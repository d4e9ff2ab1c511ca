"""kNN's distances, with the precision of float64 at about the cost of float32.

In float32, the distances between nearly parallel rows are rounding error. But that error has a bound. So float32 ranks
the whole bank, and only the rows that it leaves too near to the k-th are measured again in float64. A query that has
too many of those is held against the whole bank in float64.

Rows are ranked by their *closeness* to a query of unit length. That is their cosine, or 1/2 for a row of zeros, so that
the squared distance is always 2 - 2 closeness.
"""

import math
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from ..support.errors import input_error
from ..support.precision import true_float32

_BANK_VALUES = 1 << 24  # in a block of the bank
_PAIRS_ON_CPU = 1 << 22  # of a query and a row, whose closeness is held at a time
_PAIRS_ON_GPU = 1 << 25
_MEASURED_VALUES = 1 << 18  # of the rows that are measured again at a time
_SPARE_CANDIDATES = 16  # beyond the k-th, and one more for every eight of k
_ROWS_FOR_A_CANDIDATE = 32  # in a smaller bank, measuring again costs more than float32 saves
_GROUP = 16  # columns that are passed over together if their largest is too small
_FLOAT32_ROUNDING = 2.0**-24
_LONGEST_ROW = 1e15  # rows from its inverse up to it neither overflow nor vanish in float32


class Neighbours:
    """Minus the squared distance to the k-th nearest row of the bank, all rows at unit length (Sun et al.).

    The bank is used as it is, without a copy. A call reads it once, on the device of the queries. A GPU keeps it if it
    takes at most half of the free memory there, and is otherwise sent a block at a time.
    """

    def __init__(self, bank: np.ndarray, k: int) -> None:
        if not 1 <= k <= len(bank):
            problem = f"kNN's k must be from 1 to the {len(bank):,} training images, not {k}."
            raise input_error(problem, "Change {k}, or fit on more images.")
        lengths = np.sqrt(np.einsum("ij,ij->i", bank, bank, dtype=np.float64))
        divisors = np.where(lengths > 0, lengths, 1)
        self._k = k
        self._bank = torch.from_numpy(np.require(bank, requirements=["C", "W"]))
        self._scales = torch.from_numpy(1 / divisors)
        self._offsets = torch.from_numpy(np.where(lengths > 0, 0, 0.5))
        self._suits_float32 = bool(divisors.min() > 1 / _LONGEST_ROW and divisors.max() < _LONGEST_ROW)
        self._banks: dict[torch.device, Tensor] = {}

    def __call__(self, features: Tensor) -> np.ndarray:
        device = features.device if features.is_cuda else torch.device("cpu")  # other devices may lack float64
        with torch.no_grad(), torch.autocast(device.type, enabled=False), true_float32():
            queries = features.to(device).double()
            lengths = torch.linalg.vector_norm(queries, dim=1)
            queries = queries / torch.where(lengths > 0, lengths, 1)[:, None]
            closeness = self._closeness_of_kth(queries)
            return (2 * closeness - 1 - queries.square().sum(dim=1)).cpu().numpy()

    def _bank_for(self, device: torch.device) -> Tensor:
        if device not in self._banks:
            bank = self._bank
            if device.type == "cuda" and bank.nbytes <= torch.cuda.mem_get_info(device)[0] // 2:
                with suppress(torch.OutOfMemoryError):  # as under a limit for this process
                    bank = bank.to(device)
            self._banks[device] = bank
        return self._banks[device]

    def _closeness_of_kth(self, queries: Tensor) -> Tensor:
        k = self._k
        n_candidates = k + _SPARE_CANDIDATES + k // 8
        if len(self._bank) < _ROWS_FOR_A_CANDIDATE * n_candidates or not self._suits_float32:
            return self._closest(queries, k)[0][:, -1]

        rough, rows = self._closest(queries.float(), n_candidates)
        closeness = rough.double()
        # The bound of a sum of products in any order, with a few more roundings for the casts and the scaling.
        error = math.expm1((queries.shape[1] + 8) * _FLOAT32_ROUNDING)
        is_in_doubt = (closeness - closeness[:, k - 1, None]).abs() <= 2 * error
        has_too_many = is_in_doubt[:, -1].clone()
        is_in_doubt &= ~has_too_many[:, None]
        for pairs in is_in_doubt.nonzero().split(max(1, _MEASURED_VALUES // queries.shape[1])):
            query, place = pairs.unbind(dim=1)
            closeness[query, place] = self._closeness_of_pairs(queries[query], rows[query, place])
        of_kth = closeness.topk(k, dim=1).values[:, -1]
        if has_too_many.any():
            of_kth[has_too_many] = self._closest(queries[has_too_many], k)[0][:, -1]
        return of_kth

    def _closeness_of_pairs(self, queries: Tensor, rows: Tensor) -> Tensor:
        """Return the closeness of each query to the row whose number stands in its place."""
        rows = rows.cpu()
        products = (queries * self._bank[rows].to(queries)).sum(dim=1)
        return products * self._scales[rows].to(queries) + self._offsets[rows].to(queries)

    def _closest(self, queries: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Return each query's `count` highest closenesses in its own dtype, from the highest down, and their rows."""
        bank = self._bank_for(queries.device)
        scales = self._scales.to(queries)
        offsets = self._offsets.to(queries)
        block_rows = min(len(bank), max(1, _BANK_VALUES // bank.shape[1]))
        n_pairs = _PAIRS_ON_GPU if queries.is_cuda else _PAIRS_ON_CPU
        parts = queries.split(max(1, n_pairs // block_rows))
        best = [(part.new_empty(len(part), 0), part.new_empty(len(part), 0, dtype=torch.long)) for part in parts]
        for start in range(0, len(bank), block_rows):
            in_block = slice(start, start + block_rows)
            block = bank[in_block].to(queries.device).to(queries.dtype)
            for number, part in enumerate(parts):
                closeness = part @ block.T
                torch.addcmul(offsets[in_block], closeness, scales[in_block], out=closeness)
                values, columns = _contenders(closeness, count)
                best_values, best_rows = best[number]
                values = torch.cat([best_values, values], dim=1)
                rows = torch.cat([best_rows, start + columns], dim=1)
                values, places = values.topk(min(count, values.shape[1]), dim=1, sorted=in_block.stop >= len(bank))
                best[number] = values, rows.gather(1, places)
        return torch.cat([values for values, _ in best]), torch.cat([rows for _, rows in best])


def _contenders(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return some values of each row, among which are its `count` largest, and their columns.

    These lie in the `count` groups with the largest maxima, and a maximum is far cheaper than a ranking.
    """
    n_rows, n_columns = values.shape
    columns = torch.arange(n_columns, device=values.device)
    n_groups = n_columns // _GROUP
    if n_groups < 2 * count:
        return values, columns.expand(n_rows, -1)
    n_grouped = n_groups * _GROUP
    maxima = values[:, :n_grouped].unflatten(1, (_GROUP, n_groups)).amax(dim=1)
    groups = maxima.topk(count, dim=1, sorted=False).indices
    members = groups[:, None, :] + columns[:n_grouped:n_groups, None]
    chosen = torch.cat([members.flatten(1), columns[n_grouped:].expand(n_rows, -1)], dim=1)
    return values.gather(1, chosen), chosen
