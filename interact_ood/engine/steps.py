"""The steps of a program, and which neighbours merge into one."""

from dataclasses import dataclass, replace

import torch

from . import rules
from .convolution import Convolution
from .kernels import Normalise, Operation


@dataclass(frozen=True)
class Step:
    """Step i computes value i + 1; value 0 is the image."""

    operation: Operation
    inputs: tuple[int, ...]
    relu: bool = False  # a convolution holds its own


def merged(last: Step, value: int, step: Step, call: rules.Call) -> Step | None:
    """One step for both, if there is one. `step` is the only reader of `value`, which `last` computes."""
    first, second = last.operation, step.operation
    if isinstance(first, Normalise) and last.relu and isinstance(second, Convolution):
        return Step(replace(second, activation=(first.gain, first.shift)), last.inputs)
    if not isinstance(first, Convolution):
        return replace(last, relu=True) if rules.is_relu(call) else None
    if first.relu:
        return None
    if rules.is_relu(call):
        return replace(last, operation=replace(first, relu=True))
    if isinstance(second, Normalise):
        scale, bias = first.scale * second.gain, first.bias * second.gain + second.shift
        skip_gain = None if first.skip_gain is None else first.skip_gain * second.gain
        return replace(last, operation=replace(first, scale=scale, bias=bias, skip_gain=skip_gain))
    if rules.is_plain_sum(call) and first.skip_gain is None:
        (skip,) = set(step.inputs) - {value}
        return Step(replace(first, skip_gain=torch.ones_like(first.bias)), (*last.inputs, skip))
    return None
