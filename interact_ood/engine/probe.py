"""How large a model is, read off the recording of one pass."""

from dataclasses import dataclass
from math import prod

import torch
from torch import Tensor
from torch.nn import functional as F

from .cost import Machine
from .recording import Call, Recording

_SAVED = 0.6  # a cautious share of the time of convolutions and pooling that tables save
_SCALAR_POOLING = 16  # torch's maximum over a channels-first map costs so many copies of it


def multiplies(call: Call) -> int:
    """By weights: those of a convolution at each position, those of a linear map for each vector."""
    if not call.outputs:
        return 0
    weights = [leaf if isinstance(leaf, Tensor) else getattr(leaf, "constant", None) for leaf in call.leaves()]
    shape, convolves = call.outputs[0].shape, call.function is torch.conv2d
    size = sum(weight.numel() for weight in weights if weight is not None and weight.ndim == (4 if convolves else 2))
    return size * prod(shape[-2:] if convolves else shape[:-1])


def moved_floats(call: Call) -> int:
    """Those written, or what takes as long. Views count for nothing."""
    if call.function is F.max_pool2d and call.inputs[0].strides[-3] != 1:
        return _SCALAR_POOLING * prod(call.inputs[0].shape)
    shared = set() if call.written else {node.memory for node in call.inputs}
    return sum(prod(node.shape) for node in call.outputs if node.memory not in shared)


def _is_convolution(call: Call) -> bool:
    return call.function is torch.conv2d or (call.function is F.linear and len(call.outputs[0].shape) == 4)


@dataclass(frozen=True)
class Size:
    """Of some calls, on one image."""

    multiplies: int = 0
    floats: int = 0

    @staticmethod
    def of(calls: list[Call]) -> "Size":
        return Size(sum(map(multiplies, calls)), sum(map(moved_floats, calls)))

    def __add__(self, other: "Size") -> "Size":
        return Size(self.multiplies + other.multiplies, self.floats + other.floats)

    def seconds(self, machine: Machine) -> float:
        """In the model's own code."""
        return self.multiplies * machine.dense_multiply + self.floats * machine.dense_move


class Probe:
    def __init__(self, recording: Recording) -> None:
        calls = [call for call in recording.calls if call.inputs]
        self.largest = max((prod(node.shape) for call in calls for node in call.outputs), default=0)  # floats
        convolutions = list(filter(_is_convolution, calls))
        pools = [call for call in calls if call.function is F.max_pool2d]
        self.convolutions, self._size = len(convolutions), Size.of(convolutions + pools)

    def tables_may_pay(self, passes: int, check_passes: int, machine: Machine) -> bool:
        """Whether the fast engine could win back its planning and its check. Judged before either."""
        return (_SAVED * passes - check_passes) * self._size.seconds(machine) > self.convolutions * machine.set_up
