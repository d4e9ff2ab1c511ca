"""Winograd's transforms of rows in scratch memory."""

from ..winograd import FAR, NEAR
from .flow import Variable, loop
from .schedule import Transforms
from .values import LANES, Array, Record, Value, multiply_add, select, vector


def _sum(entry: Record, terms: Array, scratch: Array, source: Value, target: Value) -> None:
    place, length, first_term, end_term = target + entry.place, entry.length, entry.first_term, entry.end_term
    done: Value | int = 0
    for width in (4, 2, 1):  # the most vectors that fit: each term's bookkeeping then serves the most floats
        end = length & -(width * LANES)
        for c in loop(done, end, width * LANES):
            sums = [Variable(vector(0)) for _ in range(width)]
            for index in loop(first_term, end_term):
                start, coefficient = source + c + terms[index].place, vector(terms[index].coefficient)
                for k, part in enumerate(sums):
                    part.set(multiply_add(coefficient, scratch.load(start + k * LANES), part.get()))
            for k, part in enumerate(sums):
                scratch.store(place + c + k * LANES, part.get())
        done = end


def _forth(d: list[Value], first: Value, last: Value) -> list[Value]:
    """Six inputs to six factors. Opposite points share an even and an odd part. The outer inputs have weights."""
    both, product = -(NEAR**2) - FAR**2, NEAR**2 * FAR**2
    found = [
        multiply_add(first * product, d[0], multiply_add(both, d[2], d[4])),
        multiply_add(last, d[5], multiply_add(both, d[3], product * d[1])),
    ]
    for point, other in ((NEAR, FAR), (FAR, NEAR)):
        even, odd = multiply_add(-(other**2), d[2], d[4]), multiply_add(-(other**2), d[1], d[3])
        found += [multiply_add(point, odd, even), multiply_add(-point, odd, even)]
    return found


def _back(
    at_zero: Value, at_infinity: Value, near: Value, minus_near: Value, far: Value, minus_far: Value
) -> list[Value]:
    """Six products to four outputs."""
    near_even, near_odd, far_even, far_odd = near + minus_near, near - minus_near, far + minus_far, far - minus_far
    return [
        near_even + far_even + at_zero,
        multiply_add(NEAR, near_odd, FAR * far_odd),
        multiply_add(NEAR**2, near_even, FAR**2 * far_even),
        multiply_add(NEAR**3, near_odd, multiply_add(FAR**3, far_odd, at_infinity)),
    ]


def _butterfly(entry: Record, forth: bool, scratch: Array, source: Value, target: Value) -> None:
    """A whole line of an F(4, 3) tile, so that every row is read once."""
    length, places = entry.length, [getattr(entry, f"x{k}") for k in range(6)]
    # Padding reads another row, with a weight of zero.
    weights = [select(places[k] < 0, 0.0, 1.0) for k in (0, 5)]
    reads = [scratch.part(source + select(place < 0, places[1], place), length) for place in places]
    writes = [scratch.part(target + getattr(entry, f"y{k}"), length) for k in range(6 if forth else 4)]
    for c in loop(0, length, LANES):
        values = [read.load(c) for read in reads]
        for write, value in zip(writes, _forth(values, *weights) if forth else _back(*values), strict=True):
            write.store(c, value)


def transform(
    lists: Transforms, tile: Value, forth: bool, scratch: Array, first: Value, between: Value, last: Value
) -> None:
    """A tile's two passes before or after the products, through the stages that start at these places."""
    for axis in loop(0, 2):
        work = lists.passes[(axis + 2 * (not forth)) * lists.passes.shape[1] + tile]
        source, target = select(axis == 0, first, between), select(axis == 0, between, last)
        for index in loop(work.first_sum, work.end_sum):
            _sum(lists.sums[index], lists.terms, scratch, source, target)
        for index in loop(work.first_butterfly, work.end_butterfly):
            _butterfly(lists.butterflies[index], forth, scratch, source, target)
