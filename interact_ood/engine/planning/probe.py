"""How large a model is, read off the recording of one pass."""

from dataclasses import dataclass
from math import prod

import torch
from torch import Tensor
from torch.nn import functional as F

from ..recording.calls import Call, Node
from ..recording.recorder import Recording
from ..tables.cost import Machine

_SAVED = 0.6  # a cautious share of the time of convolutions and pooling that tables save
_SCALAR_POOLING = 16  # torch's maximum over a channels-first map costs so many copies of it


def _weight_count(call: Call, ndim: int) -> int:
    """Return the size of the call's constant tensors that have so many axes."""
    count = 0
    for leaf in call.leaves():
        weight = leaf.constant if isinstance(leaf, Node) else leaf
        if isinstance(weight, Tensor) and weight.ndim == ndim:
            count += weight.numel()
    return count


def _multiplies(call: Call) -> int:
    """Return the multiplications by weights: a convolution's at each position, a linear map's for each vector."""
    if not call.outputs:
        return 0
    shape = call.outputs[0].shape
    if call.function is torch.conv2d:
        return _weight_count(call, 4) * prod(shape[-2:])
    return _weight_count(call, 2) * prod(shape[:-1])


def _moved_floats(call: Call) -> int:
    """Return the floats that the call writes, or as many as take as long. Views count for nothing."""
    if call.function is F.max_pool2d and call.inputs[0].strides[-3] != 1:
        return _SCALAR_POOLING * prod(call.inputs[0].shape)
    viewed = set() if call.written else {node.memory for node in call.inputs}
    return sum(prod(node.shape) for node in call.outputs if node.memory not in viewed)


def _is_convolution(call: Call) -> bool:
    return call.function is torch.conv2d or (call.function is F.linear and len(call.outputs[0].shape) == 4)


@dataclass(frozen=True)
class Size:
    """The work of some calls on one image."""

    multiplies: int = 0
    floats: int = 0

    @staticmethod
    def of(calls: list[Call]) -> "Size":
        return Size(sum(map(_multiplies, calls)), sum(map(_moved_floats, calls)))

    def __add__(self, other: "Size") -> "Size":
        return Size(self.multiplies + other.multiplies, self.floats + other.floats)

    def seconds(self, machine: Machine) -> float:
        """Return the time that this takes in the model's own code."""
        return self.multiplies * machine.dense_multiply + self.floats * machine.dense_move


class Probe:
    """A first look at a model.

    Attributes:
        largest: The floats of its largest activation.
        convolutions: The number of its convolutions.
    """

    def __init__(self, recording: Recording) -> None:
        calls = [call for call in recording.calls if call.inputs]
        activations = [node for call in calls for node in call.outputs]
        self.largest = max((prod(node.shape) for node in activations), default=0)
        convolutions = [call for call in calls if _is_convolution(call)]
        pools = [call for call in calls if call.function is F.max_pool2d]
        self.convolutions = len(convolutions)
        self._size = Size.of(convolutions + pools)

    def tables_may_pay(self, passes: int, check_passes: int, machine: Machine) -> bool:
        """Return whether the fast engine could win back its planning and its check, judged before either."""
        saved_seconds = (_SAVED * passes - check_passes) * self._size.seconds(machine)
        return saved_seconds > self.convolutions * machine.set_up
