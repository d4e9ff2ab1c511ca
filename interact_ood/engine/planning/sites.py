"""A recorded call as the rules see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..kernels.base import Operation
from ..recording.calls import Args, Call, Kwargs, Node

# The axis of a node's channels. A node of shape (batch, channels) has them first.
CHANNELS_FIRST = 1
CHANNELS_LAST = 3


def map_shape(node: Node, axis: int) -> tuple[int, int, int]:
    """Return the (C, H, W) of a node whose channels are on `axis`."""
    lengths = [length for index, length in enumerate(node.shape) if index not in (0, axis)]
    height, width = [*lengths, 1, 1][:2]
    return node.shape[axis], height, width


class Match(NamedTuple):
    """What a rule makes of a call. Without an operation, the output holds the numbers of the one input."""

    operation: Operation | None
    inputs: Sequence[Node]
    axis: int  # of the output's channels


@dataclass(frozen=True)
class Site:
    """A call with one output, all of whose inputs have their channels on `axis`."""

    call: Call
    axis: int
    device: torch.device

    @property
    def first(self) -> Node:
        return self.call.inputs[0]

    @property
    def output(self) -> Node:
        return self.call.outputs[0]

    @property
    def channels(self) -> int:
        return self.first.shape[self.axis]

    @property
    def varying_arguments(self) -> list[Node]:
        """The arguments that depend on the image, each as often as it is passed."""
        return [node for node in self.call.sources() if node in self.call.inputs]

    @property
    def has_one_input(self) -> bool:
        """Whether the first argument depends on the image, and no other."""
        return self.varying_arguments == list(self.call.args[:1])

    @property
    def is_of_a_map(self) -> bool:
        """Whether the call has one input, of shape (batch, C, H, W)."""
        return self.has_one_input and self.axis == CHANNELS_FIRST and len(self.first.shape) == 4

    @cached_property
    def constants(self) -> list[Tensor]:
        """The tensors among the arguments that do not depend on the image."""
        constants = []
        for leaf in self.call.leaves():
            if isinstance(leaf, Tensor):
                constants.append(leaf)
            elif isinstance(leaf, Node) and leaf.constant is not None and leaf not in self.call.inputs:
                constants.append(leaf.constant)
        return constants

    def on(self, *inputs: Tensor) -> Tensor:
        """Make the same call on other inputs, which it leaves unchanged."""
        safe_inputs = []
        for node, tensor in zip(self.call.inputs, inputs, strict=True):
            safe_inputs.append(tensor.clone() if node is self.call.written else tensor)
        args, kwargs = self._arguments(safe_inputs)
        return self.call.function(*args, **kwargs)

    def on_rows(self, *tables: Tensor) -> Tensor:
        """Make the same call on (rows, channels) tables, taking each row for an image of one pixel."""
        pixel_shape = [-1 if index == self.axis else 1 for index in range(1, len(self.first.shape))]
        images = [table.view(len(table), *pixel_shape) for table in tables]
        return self.on(*images).flatten(1)

    def named(self, **defaults: object) -> Kwargs:
        """Return the arguments after the first by name. The `defaults` list the positional ones in their order."""
        args, kwargs = self._arguments(self.call.inputs)
        return defaults | dict(zip(defaults, args[1:], strict=False)) | kwargs

    def is_alike_everywhere(self) -> bool:
        """Return whether the constants, once broadcast, vary at most from channel to channel."""
        if len(self.output.shape) != len(self.first.shape):
            return False
        channels_from_end = self.axis - len(self.first.shape)
        for constant in self.constants:
            for index_from_end, length in enumerate(constant.shape, start=-constant.ndim):
                if length != 1 and index_from_end != channels_from_end:
                    return False
        return True

    def match(self, operation: Operation, inputs: Sequence[Node] = ()) -> Match:
        return Match(operation, inputs or self.call.inputs, self.axis)

    def _arguments(self, inputs: Sequence[Tensor | Node]) -> tuple[Args, Kwargs]:
        """Return the arguments with these in place of the call's inputs, and each constant node as its tensor."""
        replacements = dict(zip(self.call.inputs, inputs, strict=True))

        def actual(leaf: Any) -> Any:
            return replacements.get(leaf, leaf.constant) if isinstance(leaf, Node) else leaf

        return self.call.arguments(actual)
