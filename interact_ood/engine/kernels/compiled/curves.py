"""Activation functions on vectors, each within a few units in the last place of its input."""

from collections.abc import Callable, Sequence
from math import factorial, log, pi, sqrt

from .values import Value, at_least, at_most, call, multiply_add, power_of_two, select, vector

_ROUNDER = 1.5 * 2**23  # adding it leaves a float's nearest whole number in the lowest bits
_LOG_2_HEAD = 0.693359375  # few enough bits to be multiplied without rounding
_EXP_SERIES = [1 / factorial(power) for power in range(7, -1, -1)]
# Abramowitz and Stegun, 7.1.26: erfc(z) = t * polynomial(t) * exp(-z^2) within 1.5e-7, for t = 1 / (1 + p z).
_ERFC_P = 0.3275911
_ERFC_POLYNOMIAL = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Evaluate a polynomial whose coefficients start with the highest power's."""
    value = vector(coefficients[0])
    for coefficient in coefficients[1:]:
        value = multiply_add(value, x, coefficient)
    return value


def _exp(x: Value) -> Value:
    """Return exp(x) as 2^n exp(r) with a small r."""
    x = at_most(at_least(x, -50), 50)  # keeps subnormal numbers, which are slow, out of later layers
    rounded = multiply_add(x, 1 / log(2), _ROUNDER)
    whole = rounded - _ROUNDER
    rough_rest = multiply_add(whole, -_LOG_2_HEAD, x)
    rest = multiply_add(whole, _LOG_2_HEAD - log(2), rough_rest)
    return _polynomial(rest, _EXP_SERIES) * power_of_two(rounded)


def _gelu(x: Value) -> Value:
    size = call("fabs", x)
    t = 1 / multiply_add(size, _ERFC_P / sqrt(2), 1)
    minus_half_polynomial = _polynomial(t, [-coefficient / 2 for coefficient in _ERFC_POLYNOMIAL])
    minus_tail = minus_half_polynomial * t * _exp(x * x * -0.5)
    return multiply_add(size, minus_tail, at_least(x, 0))


def _gelu_tanh(x: Value) -> Value:
    cubic = multiply_add(x * x, 0.044715, 1) * x
    return x / (1 + _exp(cubic * -sqrt(8 / pi)))


def _hard_sigmoid(x: Value) -> Value:
    return at_most(at_least(x + 3, 0), 6) * (1 / 6)


CURVES: dict[str, Callable[[Value, Value], Value]] = {
    "leaky_relu": lambda x, slope: select(x < 0, x * slope, x),
    "sigmoid": lambda x, slope: 1 / (1 + _exp(x * -1)),
    "silu": lambda x, slope: x / (1 + _exp(x * -1)),
    "gelu": lambda x, slope: _gelu(x),
    "gelu_tanh": lambda x, slope: _gelu_tanh(x),
    "hardsigmoid": lambda x, slope: _hard_sigmoid(x),
    "hardswish": lambda x, slope: x * _hard_sigmoid(x),
}
