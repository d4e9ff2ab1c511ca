"""The two ends of every compiled kernel: from a table into scratch memory, and back."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from ..jit import inlined
from ..parts import Ending, Opening
from .curves import CURVES, clamped, curved
from .products import padded
from .vectors import LANES, at_least, load, load_up_to, multiply_add, repeat, store, store_up_to


class Start(NamedTuple):
    """max(gain * x + shift, floor). The arrays have a vector to spare."""

    gain: np.ndarray
    shift: np.ndarray
    floor: np.float32


class Finish(NamedTuple):
    """curve(scale * x + bias + skip_gain * skip), clamped."""

    factors: np.ndarray  # vectors of the scale, the bias and the skip's gain, in turns
    channels: int
    curve: int
    slope: np.float32
    low: np.float32
    high: np.float32


def floats(values: Tensor | float, count: int) -> np.ndarray:
    found = np.zeros(padded(count) + LANES, np.float32)
    found[:count] = values.numpy() if isinstance(values, Tensor) else values
    return found


def start_of(opening: Opening) -> Start:
    gain, shift = (floats(factor, opening.channels) for factor in opening.factors or (1, 0))
    return Start(gain, shift, np.float32(0 if opening.relu else -np.inf))


def finish_of(ending: Ending) -> Finish:
    channels, activation = len(ending.bias), ending.activation
    parts = ending.scale, ending.bias, 0 if ending.skip_gain is None else ending.skip_gain
    factors = np.hstack([floats(part, channels).reshape(-1, LANES) for part in parts]).ravel()
    numbers = map(np.float32, (activation.slope, activation.low, activation.high))
    return Finish(factors, channels, CURVES.index(activation.curve), *numbers)


@inlined
def start_row(
    table: np.ndarray, row: int, channels: int, start: Start, column: int, scratch: np.ndarray, place: int
) -> None:
    """A row whose channels are the layer's from `column` on. It is followed by up to a vector of finite rubbish."""
    for c in range(0, channels, LANES):
        value = load_up_to(table, row * channels + c, channels - c)
        value = multiply_add(value, load(start.gain, column + c), load(start.shift, column + c))
        store(scratch, place + c, at_least(value, repeat(start.floor)))


@inlined
def finish_row(
    scratch: np.ndarray, place: int, finish: Finish, skip: np.ndarray, skip_row: int, out: np.ndarray, row: int
) -> None:
    """A negative `skip_row` is none."""
    channels, factors = finish.channels, finish.factors
    for c in range(0, channels, LANES):
        value = multiply_add(load(scratch, place + c), load(factors, 3 * c), load(factors, 3 * c + LANES))
        if skip_row >= 0:
            other = load_up_to(skip, skip_row * channels + c, channels - c)
            value = multiply_add(other, load(factors, 3 * c + 2 * LANES), value)
        value = curved(value, finish.curve, finish.slope) if finish.curve else clamped(value, finish.low, finish.high)
        store_up_to(out, row * channels + c, channels - c, value)
