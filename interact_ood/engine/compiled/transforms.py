"""Winograd's transforms of rows in scratch memory."""

import numpy as np

from ..jit import helper
from ..winograd import FAR, NEAR
from .schedule import Transforms
from .vectors import (
    LANES,
    add,
    element,
    load,
    load_2,
    load_4,
    multiply,
    multiply_add,
    repeat,
    repeat_2,
    repeat_4,
    store,
)


@helper
def _sum(
    sums: np.ndarray, first: int, end: int, terms: np.ndarray, scratch: np.ndarray, source: int, target: int
) -> None:
    for index in range(first, end):
        entry, done = element(sums, index), 0
        place, length, first_term, end_term = target + entry.place, entry.length, entry.first_term, entry.end_term
        # The widest vectors that fit: each term's bookkeeping then serves the most floats.
        while done + 4 * LANES <= length:
            total_4 = repeat_4(0)
            for term in range(first_term, end_term):
                row_4 = load_4(scratch, source + done + element(terms, term).place)
                total_4 = multiply_add(repeat_4(element(terms, term).coefficient), row_4, total_4)
            store(scratch, place + done, total_4)
            done += 4 * LANES
        if done + 2 * LANES <= length:
            total_2 = repeat_2(0)
            for term in range(first_term, end_term):
                row_2 = load_2(scratch, source + done + element(terms, term).place)
                total_2 = multiply_add(repeat_2(element(terms, term).coefficient), row_2, total_2)
            store(scratch, place + done, total_2)
            done += 2 * LANES
        if done < length:
            total = repeat(0)
            for term in range(first_term, end_term):
                row = load(scratch, source + done + element(terms, term).place)
                total = multiply_add(repeat(element(terms, term).coefficient), row, total)
            store(scratch, place + done, total)


@helper
def _butterflies_forth(entries: np.ndarray, first: int, end: int, scratch: np.ndarray, source: int, target: int) -> None:
    """Six inputs to six factors. Opposite points share an even and an odd part, and every row is read once."""
    for index in range(first, end):
        e = element(entries, index)
        length, x0, x1, x2, x3, x4, x5 = e.length, e.x0, e.x1, e.x2, e.x3, e.x4, e.x5
        at_zero, at_infinity, near, minus_near, far, minus_far = e.y0, e.y1, e.y2, e.y3, e.y4, e.y5
        # Padding reads another row, with a weight of zero.
        of_first, of_last = repeat(NEAR**2 * FAR**2 * (x0 >= 0)), repeat(x5 >= 0)
        x0, x5 = x1 if x0 < 0 else x0, x4 if x5 < 0 else x5
        for c in range(0, length, LANES):
            read, write = source + c, target + c
            d1, d2 = load(scratch, read + x1), load(scratch, read + x2)
            d3, d4 = load(scratch, read + x3), load(scratch, read + x4)
            both = repeat(-(NEAR**2) - FAR**2)
            even = multiply_add(both, d2, d4)
            store(scratch, write + at_zero, multiply_add(of_first, load(scratch, read + x0), even))
            odd = multiply_add(both, d3, multiply(repeat(NEAR**2 * FAR**2), d1))
            store(scratch, write + at_infinity, multiply_add(of_last, load(scratch, read + x5), odd))
            even, odd = multiply_add(repeat(-(FAR**2)), d2, d4), multiply_add(repeat(-(FAR**2)), d1, d3)
            store(scratch, write + near, multiply_add(repeat(NEAR), odd, even))
            store(scratch, write + minus_near, multiply_add(repeat(-NEAR), odd, even))
            even, odd = multiply_add(repeat(-(NEAR**2)), d2, d4), multiply_add(repeat(-(NEAR**2)), d1, d3)
            store(scratch, write + far, multiply_add(repeat(FAR), odd, even))
            store(scratch, write + minus_far, multiply_add(repeat(-FAR), odd, even))


@helper
def _butterflies_back(entries: np.ndarray, first: int, end: int, scratch: np.ndarray, source: int, target: int) -> None:
    """Six products to four outputs."""
    for index in range(first, end):
        e = element(entries, index)
        at_zero, at_infinity, near, minus_near, far, minus_far = e.x0, e.x1, e.x2, e.x3, e.x4, e.x5
        length, y0, y1, y2, y3 = e.length, e.y0, e.y1, e.y2, e.y3
        for c in range(0, length, LANES):
            read, write = source + c, target + c
            plus, minus = load(scratch, read + near), load(scratch, read + minus_near)
            near_even, near_odd = add(plus, minus), multiply_add(repeat(-1), minus, plus)
            plus, minus = load(scratch, read + far), load(scratch, read + minus_far)
            far_even, far_odd = add(plus, minus), multiply_add(repeat(-1), minus, plus)
            store(scratch, write + y0, add(add(near_even, far_even), load(scratch, read + at_zero)))
            store(scratch, write + y1, multiply_add(repeat(NEAR), near_odd, multiply(repeat(FAR), far_odd)))
            store(scratch, write + y2, multiply_add(repeat(NEAR**2), near_even, multiply(repeat(FAR**2), far_even)))
            rest = multiply_add(repeat(FAR**3), far_odd, load(scratch, read + at_infinity))
            store(scratch, write + y3, multiply_add(repeat(NEAR**3), near_odd, rest))


@helper
def transform(lists: Transforms, tile: int, index: int, scratch: np.ndarray, source: int, target: int) -> None:
    """One of a tile's four passes, between the stages that start at `source` and `target`."""
    work = lists.passes[index, tile]
    _sum(lists.sums, work.first_sum, work.end_sum, lists.terms, scratch, source, target)
    if index < 2:
        _butterflies_forth(lists.butterflies, work.first_butterfly, work.end_butterfly, scratch, source, target)
    else:
        _butterflies_back(lists.butterflies, work.first_butterfly, work.end_butterfly, scratch, source, target)
