"""The exact percentile of more floats than can be held. Their bits are counted, 16 in each pass."""

import math
from collections.abc import Iterable
from functools import cache

import numpy as np

_DIGIT_BITS = 16
_DIGITS = np.arange(1 << _DIGIT_BITS)
_FIRST_NEGATIVE = 1 << (_DIGIT_BITS - 1)  # a float's highest bit is its sign


def percentile(blocks: Iterable[np.ndarray], percent: float) -> float:
    """Return what `np.percentile` would of all values of the blocks together. These are read several times."""
    dtype = next(iter(blocks)).dtype
    unsigned = np.dtype(f"u{dtype.itemsize}")
    shifts = range(8 * dtype.itemsize - _DIGIT_BITS, -1, -_DIGIT_BITS)

    @cache
    def digit_counts(shift: int, prefix: int) -> np.ndarray:
        """Count each digit at the `shift`, among the values whose higher bits are the `prefix`."""
        counts = np.zeros(len(_DIGITS), np.int64)
        for block in blocks:
            bits = block.reshape(-1).view(unsigned)
            if shift != shifts[0]:
                bits = bits[bits >> (shift + _DIGIT_BITS) == prefix]
            counts += np.bincount((bits >> shift).astype(np.uint16), minlength=len(_DIGITS))
        return counts

    def value_at(rank: int) -> float:
        prefix = 0
        # Negative floats come first, and fall as their bits rise.
        rising_digits = np.concatenate([_DIGITS[_FIRST_NEGATIVE:][::-1], _DIGITS[:_FIRST_NEGATIVE]])
        for shift in shifts:
            counts = digit_counts(shift, prefix)[rising_digits]
            place = np.searchsorted(counts.cumsum(), rank, side="right")
            rank -= int(counts[:place].sum())
            prefix = prefix << _DIGIT_BITS | int(rising_digits[place])
            if shift == shifts[0]:
                rising_digits = _DIGITS[::-1] if prefix >= _FIRST_NEGATIVE else _DIGITS
        return float(np.array(prefix, unsigned).view(dtype))

    position = (int(digit_counts(shifts[0], 0).sum()) - 1) * percent / 100
    below = value_at(math.floor(position))
    above = value_at(math.ceil(position))
    return below + (above - below) * (position % 1)
