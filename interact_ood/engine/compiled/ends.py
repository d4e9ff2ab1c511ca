"""The two ends of every compiled kernel: from a table into scratch memory, and back."""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from ..parts import Ending, Opening
from .curves import CURVES
from .filters import padded
from .flow import either, loop, vectors_of, when
from .values import LANES, Array, Value, at_least, at_most, multiply_add


class Start(NamedTuple):
    """max(gain * x + shift, floor). The arrays have a vector to spare."""

    gain: Any
    shift: Any
    floor: Any


class Finish(NamedTuple):
    """curve(scale * x + bias + skip_gain * skip), clamped."""

    factors: Any  # vectors of the scale, the bias and the skip's gain, in turns
    channels: Any
    curve: Any  # its place in CURVES, or -1
    slope: Any
    low: Any
    high: Any


def _floats(values: Tensor | float, count: int) -> np.ndarray:
    found = np.zeros(padded(count) + LANES, np.float32)
    found[:count] = values.numpy() if isinstance(values, Tensor) else values
    return found


def start_of(opening: Opening) -> Start:
    gain, shift = (_floats(factor, opening.channels) for factor in opening.factors or (1, 0))
    return Start(gain, shift, 0.0 if opening.relu else -np.inf)


def finish_of(ending: Ending) -> Finish:
    channels, activation = len(ending.bias), ending.activation
    parts = ending.scale, ending.bias, 0 if ending.skip_gain is None else ending.skip_gain
    factors = np.hstack([_floats(part, channels).reshape(-1, LANES) for part in parts]).ravel()
    numbers = map(float, (activation.slope, activation.low, activation.high))
    return Finish(factors, channels, ["line", *CURVES].index(activation.curve) - 1, *numbers)


def start_row(table: Array, at: Value, channels: Value, start: Start, first: Any, scratch: Array, place: Value) -> None:
    """Floats from `at` on, which are the layer's channels from `first` on. Up to a vector of rubbish follows them."""
    for c, count in vectors_of(channels):
        value = multiply_add(table.load(at + c, count), *(part.load(first + c) for part in start[:2]))
        scratch.store(place + c, at_least(value, start.floor))


def finish_row(
    scratch: Array, place: Value, finish: Finish, skip: Array, skip_row: Value, out: Array, row: Value
) -> None:
    """A negative `skip_row` is none."""
    channels, factors = finish.channels, finish.factors

    def line(c: Value, count: Value | None, skips: bool) -> Value:
        value = multiply_add(scratch.load(place + c), factors.load(3 * c), factors.load(3 * c + LANES))
        skipped = skip.load(skip_row * channels + c, count) if skips else None
        return value if skipped is None else multiply_add(skipped, factors.load(3 * c + 2 * LANES), value)

    for skips in either(skip_row >= 0):
        for curved in either(finish.curve >= 0):
            for c, count in vectors_of(channels):
                if curved:
                    scratch.store(place + c, line(c, count, skips))
                else:
                    out.store(
                        row * channels + c, at_most(at_least(line(c, count, skips), finish.low), finish.high), count
                    )
    with when(finish.curve >= 0):
        for number, curve in enumerate(CURVES.values()):
            with when(finish.curve == number):
                for c in loop(place, place + channels, LANES):
                    scratch.store(c, curve(scratch.load(c), finish.slope))
        for c, count in vectors_of(channels):
            out.store(row * channels + c, scratch.load(place + c), count)
