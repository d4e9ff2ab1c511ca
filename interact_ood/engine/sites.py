"""A recorded call as the rules see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .kernels import Operation
from .recording import Call, Node

CHANNELS_FIRST, CHANNELS_LAST = 1, 3  # the axis of a node's channels. One of shape (batch, channels) has them first


def map_shape(node: Node, axis: int) -> tuple[int, int, int]:
    """(C, H, W)."""
    height, width = (*(size for index, size in enumerate(node.shape) if index not in (0, axis)), 1, 1)[:2]
    return node.shape[axis], height, width


class Match(NamedTuple):
    """Without an operation, the output holds the numbers of the one input, with its channels on `axis`."""

    operation: Operation | None
    inputs: Sequence[Node]
    axis: int


@dataclass(frozen=True)
class Site:
    call: Call
    axis: int  # of all its inputs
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
    def has_one_input(self) -> bool:
        """Whether its first argument depends on the image, and no other."""
        return [node for node in self.call.sources() if node in self.call.inputs] == list(self.call.args[:1])

    @property
    def is_of_a_map(self) -> bool:
        """Whether that input is (batch, C, H, W)."""
        return self.has_one_input and self.axis == CHANNELS_FIRST and len(self.first.shape) == 4

    def _arguments(self, inputs: Sequence[Any]) -> Any:
        given = dict(zip(self.call.inputs, inputs, strict=True))
        return self.call.arguments(lambda leaf: given.get(leaf, leaf.constant) if isinstance(leaf, Node) else leaf)

    def on(self, *inputs: Tensor) -> Tensor:
        """The same call on other inputs, which it leaves unchanged."""
        args, kwargs = self._arguments(
            [x.clone() if node is self.call.written else x for node, x in zip(self.call.inputs, inputs, strict=True)]
        )
        return self.call.function(*args, **kwargs)

    def on_rows(self, *tables: Tensor) -> Tensor:
        """With (rows, channels) as images of one pixel."""
        shape = [-1 if index == self.axis else 1 for index in range(1, len(self.first.shape))]
        return self.on(*(table.view(len(table), *shape) for table in tables)).flatten(1)

    def named(self, **defaults: Any) -> dict[str, Any]:
        """The arguments after the first, listed in their order."""
        args, kwargs = self._arguments(self.call.inputs)
        return defaults | dict(zip(defaults, args[1:], strict=False)) | kwargs

    @cached_property
    def constants(self) -> list[Tensor]:
        others = (leaf for leaf in self.call.leaves() if not any(leaf is node for node in self.call.inputs))
        values = (leaf.constant if isinstance(leaf, Node) else leaf for leaf in others)
        return [value for value in values if isinstance(value, Tensor)]

    def is_alike_everywhere(self) -> bool:
        """Whether its constants, once broadcast, vary at most from channel to channel."""
        from_the_end = self.axis - len(self.first.shape)
        sizes = ((index - one.ndim, size) for one in self.constants for index, size in enumerate(one.shape))
        return len(self.output.shape) == len(self.first.shape) and all(n == 1 or i == from_the_end for i, n in sizes)

    def match(self, operation: Operation, inputs: Sequence[Node] = ()) -> Match:
        return Match(operation, inputs or self.call.inputs, self.axis)
