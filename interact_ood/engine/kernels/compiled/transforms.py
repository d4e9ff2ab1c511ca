"""Winograd's transforms of rows in scratch memory."""

from ..winograd import FAR, NEAR
from .flow import Variable, loop
from .schedule import Transforms
from .values import LANES, Array, Record, Value, multiply_add, select, vector


def _sum(entry: Record, terms: Array, scratch: Array, source: Value, target: Value) -> None:
    """Write one row of the stage at `target`, as a weighted sum of rows of the stage at `source`."""
    place = target + entry.place
    length = entry.length
    first_term = entry.first_term
    end_term = entry.end_term
    done: Value | int = 0
    for n_vectors in (4, 2, 1):  # the most that fit: each term's bookkeeping then serves the most floats
        end = length & -(n_vectors * LANES)
        for channel in loop(done, end, n_vectors * LANES):
            sums = [Variable(vector(0)) for _ in range(n_vectors)]
            for term in loop(first_term, end_term):
                start = source + channel + terms[term].place
                coefficient = vector(terms[term].coefficient)
                for index, total in enumerate(sums):
                    total.set(multiply_add(coefficient, scratch.load(start + index * LANES), total.get()))
            for index, total in enumerate(sums):
                scratch.store(place + channel + index * LANES, total.get())
        done = end


def _forth(x: list[Value], first_weight: Value, last_weight: Value) -> list[Value]:
    """Turn six inputs into six factors. The first and the last input have weights."""
    minus_sum = -(NEAR**2) - FAR**2
    product = NEAR**2 * FAR**2
    at_zero = multiply_add(first_weight * product, x[0], multiply_add(minus_sum, x[2], x[4]))
    at_infinity = multiply_add(last_weight, x[5], multiply_add(minus_sum, x[3], product * x[1]))
    factors = [at_zero, at_infinity]
    for point, other in ((NEAR, FAR), (FAR, NEAR)):  # opposite points share an even and an odd part
        even = multiply_add(-(other**2), x[2], x[4])
        odd = multiply_add(-(other**2), x[1], x[3])
        factors.append(multiply_add(point, odd, even))
        factors.append(multiply_add(-point, odd, even))
    return factors


def _back(products: list[Value]) -> list[Value]:
    """Turn six products into four outputs."""
    at_zero, at_infinity, near, minus_near, far, minus_far = products
    near_even = near + minus_near
    near_odd = near - minus_near
    far_even = far + minus_far
    far_odd = far - minus_far
    return [
        near_even + far_even + at_zero,
        multiply_add(NEAR, near_odd, FAR * far_odd),
        multiply_add(NEAR**2, near_even, FAR**2 * far_even),
        multiply_add(NEAR**3, near_odd, multiply_add(FAR**3, far_odd, at_infinity)),
    ]


def _butterfly(entry: Record, forth: bool, scratch: Array, source: Value, target: Value) -> None:
    """Transform a whole line of an F(4, 3) tile, so that every row is read once."""
    length = entry.length
    places = [getattr(entry, f"x{index}") for index in range(6)]
    # Padding reads another row, with a weight of zero.
    first_weight = select(places[0] < 0, 0.0, 1.0)
    last_weight = select(places[5] < 0, 0.0, 1.0)
    inputs = [scratch.part(source + select(place < 0, places[1], place), length) for place in places]
    n_outputs = 6 if forth else 4
    outputs = [scratch.part(target + getattr(entry, f"y{index}"), length) for index in range(n_outputs)]
    for channel in loop(0, length, LANES):
        values = [row.load(channel) for row in inputs]
        results = _forth(values, first_weight, last_weight) if forth else _back(values)
        for row, result in zip(outputs, results, strict=True):
            row.store(channel, result)


def transform(
    lists: Transforms, tile: Value, forth: bool, scratch: Array, first: Value, between: Value, last: Value
) -> None:
    """Make a tile's two passes before or after the products, through the stages that start at these places."""
    first_pass = 0 if forth else 2
    n_tiles = lists.passes.shape[1]
    for axis in loop(0, 2):
        work = lists.passes[(axis + first_pass) * n_tiles + tile]
        source = select(axis == 0, first, between)
        target = select(axis == 0, between, last)
        for index in loop(work.first_sum, work.end_sum):
            _sum(lists.sums[index], lists.terms, scratch, source, target)
        for index in loop(work.first_butterfly, work.end_butterfly):
            _butterfly(lists.butterflies[index], forth, scratch, source, target)
