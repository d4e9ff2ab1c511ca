"""The two ends of every compiled kernel: from a table into scratch memory, and back."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from ..parts import Ending, Opening
from .curves import CURVES
from .filters import padded
from .flow import either, loop, vectors_of, when
from .values import LANES, Array, ArrayField, NumberField, Value, at_least, at_most, multiply_add

_NO_CURVE = -1


class Start(NamedTuple):
    """max(gain * x + shift, floor). The arrays have a vector to spare."""

    gain: ArrayField
    shift: ArrayField
    floor: NumberField


class Finish(NamedTuple):
    """curve(scale * x + bias + skip_gain * skip), or without a curve that line clamped."""

    factors: ArrayField  # vectors of the scale, the bias and the skip's gain, in turns
    channels: NumberField
    curve: NumberField  # its place in CURVES, or _NO_CURVE
    slope: NumberField
    low: NumberField
    high: NumberField


def _padded_floats(values: Tensor | float, count: int) -> np.ndarray:
    floats = np.zeros(padded(count) + LANES, np.float32)
    floats[:count] = values.numpy() if isinstance(values, Tensor) else values
    return floats


def start_of(opening: Opening) -> Start:
    gain, shift = opening.factors or (1, 0)
    return Start(
        gain=_padded_floats(gain, opening.channels),
        shift=_padded_floats(shift, opening.channels),
        floor=0.0 if opening.relu else -np.inf,
    )


def finish_of(ending: Ending) -> Finish:
    activation = ending.activation
    skip_gain = 0 if ending.skip_gain is None else ending.skip_gain
    vectors = []
    for factor in (ending.scale, ending.bias, skip_gain):
        vectors.append(_padded_floats(factor, ending.channels).reshape(-1, LANES))
    return Finish(
        factors=np.hstack(vectors).ravel(),
        channels=ending.channels,
        curve=_NO_CURVE if activation.curve == "line" else list(CURVES).index(activation.curve),
        slope=float(activation.slope),
        low=float(activation.low),
        high=float(activation.high),
    )


def start_row(
    table: Array, source: Value, channels: Value, start: Start, first_channel: Value | int, scratch: Array, place: Value
) -> None:
    """Copy floats from `source` in the table to `place`, through `start`. Up to a vector of rubbish follows them.

    They are the layer's channels from `first_channel` on.
    """
    for channel, count in vectors_of(channels):
        x = table.load(source + channel, count)
        gain = start.gain.load(first_channel + channel)
        shift = start.shift.load(first_channel + channel)
        value = multiply_add(x, gain, shift)
        scratch.store(place + channel, at_least(value, start.floor))


def finish_row(
    scratch: Array, place: Value, finish: Finish, skip: Array, skip_row: Value, out: Array, row: Value
) -> None:
    """Copy the floats at `place` to a row of the output, through `finish`. A negative `skip_row` is none."""
    channels = finish.channels

    def line(channel: Value, count: Value | None, has_skip: bool) -> Value:
        x = scratch.load(place + channel)
        scale = finish.factors.load(3 * channel)
        bias = finish.factors.load(3 * channel + LANES)
        value = multiply_add(x, scale, bias)
        if not has_skip:
            return value
        skipped = skip.load(skip_row * channels + channel, count)
        skip_gain = finish.factors.load(3 * channel + 2 * LANES)
        return multiply_add(skipped, skip_gain, value)

    for has_skip in either(skip_row >= 0):
        for has_curve in either(finish.curve >= 0):
            for channel, count in vectors_of(channels):
                if has_curve:
                    scratch.store(place + channel, line(channel, count, has_skip))
                else:
                    target = row * channels + channel
                    clamped = at_most(at_least(line(channel, count, has_skip), finish.low), finish.high)
                    out.store(target, clamped, count)
    with when(finish.curve >= 0):
        for number, curve in enumerate(CURVES.values()):
            with when(finish.curve == number):
                for index in loop(place, place + channels, LANES):
                    scratch.store(index, curve(scratch.load(index), finish.slope))
        for channel, count in vectors_of(channels):
            out.store(row * channels + channel, scratch.load(place + channel), count)
