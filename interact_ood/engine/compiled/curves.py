"""Activation functions on vectors, each within a few units of float32's last place of its input's size."""

from collections.abc import Callable
from functools import reduce
from math import factorial, log, pi, sqrt
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..jit import call_llvm
from .vectors import FLOATS, LANES, repeated

_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_ROUNDER = 1.5 * 2**23  # adding it leaves a float's nearest whole number in the lowest bits
_LOG_2_HEAD = 0.693359375  # few enough bits to be multiplied without rounding
# Abramowitz and Stegun, 7.1.26: erfc(z) = t * polynomial(t) * exp(-z^2) within 1.5e-7, for t = 1 / (1 + p z).
_ERFC_P, _ERFC = 0.3275911, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)


class _Term:
    """A vector in LLVM's code, so that formulas can be written as formulas."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    def like(self, other: Any) -> "_Term":
        if isinstance(other, _Term):
            return other
        return _Term(self.builder, FLOATS([float(other)] * LANES) if isinstance(other, int | float) else other)

    def __add__(self, other: Any) -> "_Term":
        return self.like(self.builder.fadd(self.value, self.like(other).value))

    def __mul__(self, other: Any) -> "_Term":
        return self.like(self.builder.fmul(self.value, self.like(other).value))

    def __truediv__(self, other: Any) -> "_Term":
        return self.like(self.builder.fdiv(self.value, self.like(other).value))

    def __abs__(self) -> "_Term":
        return self.like(call_llvm(self.builder, f"llvm.fabs.v{LANES}f32", FLOATS, [self.value]))

    def times_plus(self, factor: Any, addend: Any) -> "_Term":
        arguments = self.value, self.like(factor).value, self.like(addend).value
        return self.like(call_llvm(self.builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, arguments))

    def unless(self, comparison: str, bound: Any, then: Any = None) -> "_Term":
        """Where it compares so with the bound, `then` or else the bound. A NaN stays."""
        holds = self.builder.fcmp_ordered(comparison, self.value, self.like(bound).value)
        return self.like(self.builder.select(holds, self.like(bound if then is None else then).value, self.value))

    def between(self, low: Any, high: Any) -> "_Term":
        return self.unless("<", low).unless(">", high)


def _polynomial(x: _Term, coefficients: Any) -> _Term:
    return reduce(lambda value, coefficient: value.times_plus(x, coefficient), coefficients[1:], x.like(coefficients[0]))


def _exp(x: _Term) -> _Term:
    """As 2^n exp(r) with a small r. The bounds keep subnormal numbers, which are slow, out of later layers."""
    x, builder = x.between(-50, 50), x.builder
    rounded = x.times_plus(1 / log(2), _ROUNDER)
    whole = rounded + -_ROUNDER
    rest = whole.times_plus(_LOG_2_HEAD - log(2), whole.times_plus(-_LOG_2_HEAD, x))
    exponent = builder.add(builder.bitcast(rounded.value, _INTEGERS), _INTEGERS([127] * LANES))
    power = builder.bitcast(builder.shl(exponent, _INTEGERS([23] * LANES)), FLOATS)
    return _polynomial(rest, [1 / factorial(k) for k in range(7, -1, -1)]) * power


def _gelu(x: _Term) -> _Term:
    t = x.like(1) / abs(x).times_plus(_ERFC_P / sqrt(2), 1)
    minus_tail = _polynomial(t, [-coefficient / 2 for coefficient in _ERFC]) * t * _exp(x * x * -0.5)
    return abs(x).times_plus(minus_tail, x.unless("<", 0))


def _hard_sigmoid(x: _Term) -> _Term:
    return (x + 3).between(0, 6) * (1 / 6)


_FORMULAS: dict[str, Callable[[_Term, _Term], _Term]] = {
    "line": lambda x, slope: x,
    "leaky_relu": lambda x, slope: x.unless("<", 0, x * slope),
    "sigmoid": lambda x, slope: x.like(1) / (_exp(x * -1) + 1),
    "silu": lambda x, slope: x / (_exp(x * -1) + 1),
    "gelu": lambda x, slope: _gelu(x),
    "gelu_tanh": lambda x, slope: x / (_exp((x * x).times_plus(0.044715, 1) * x * -sqrt(8 / pi)) + 1),
    "hardsigmoid": lambda x, slope: _hard_sigmoid(x),
    "hardswish": lambda x, slope: x * _hard_sigmoid(x),
}
CURVES = tuple(_FORMULAS)


@intrinsic
def curved(_: Any, vector: Any, curve: Any, slope: Any) -> Any:
    """`CURVES[curve]` of a vector."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result, x = cgutils.alloca_once(builder, FLOATS), _Term(builder, args[0])
        builder.store(args[0], result)
        for number, formula in enumerate(_FORMULAS.values()):
            with builder.if_then(builder.icmp_signed("==", args[1], args[1].type(number))):
                builder.store(formula(x, x.like(repeated(builder, args[2]))).value, result)
        return builder.load(result)

    return vector(vector, types.int64, types.float32), generate


@intrinsic
def clamped(_: Any, vector: Any, low: Any, high: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _Term(builder, args[0]).between(repeated(builder, args[1]), repeated(builder, args[2])).value

    return vector(vector, types.float32, types.float32), generate
