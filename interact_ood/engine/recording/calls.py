"""What a recording consists of: calls of torch, and the nodes that flow between them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx.node import map_aggregate

Args = tuple[Any, ...]  # whatever a model passes to torch
Kwargs = dict[str, Any]
TorchFunction = Callable[..., Any]


class Untraceable(Exception):
    """The model has no record that the engine can trust; the message says why."""


@dataclass(eq=False)
class Node:
    """The image, or a result of one call."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    memory: int  # the same number for all views of one tensor
    constant: Tensor | None  # its value, if the image has no part in it


@dataclass(frozen=True)
class Call:
    """One call of torch. Its arguments hold nodes in place of all tensors but those from outside, such as weights."""

    function: TorchFunction
    args: Args
    kwargs: Kwargs
    inputs: list[Node]  # the arguments that depend on the image
    outputs: list[Node]
    written: Node | None  # the argument that it changes in place
    autocast: torch.dtype | None  # the precision of the model's own autocast block around it, if there is one

    def leaves(self) -> list[Any]:
        """Return every argument, with lists, tuples and slices taken apart."""
        return leaves((self.args, self.kwargs))

    def sources(self) -> list[Node]:
        """Return the nodes among the arguments, constant ones included."""
        return [leaf for leaf in self.leaves() if isinstance(leaf, Node)]

    def arguments(self, swap: Callable[[Any], Any]) -> tuple[Args, Kwargs]:
        """Return the `args` and `kwargs`, with each of the `leaves` swapped."""
        return map_leaves((self.args, self.kwargs), swap)


def function_name(function: TorchFunction) -> str:
    return getattr(function, "__name__", "")


def map_leaves(nested: Any, swap: Callable[[Any], Any]) -> Any:
    """Return the same nest of lists, tuples, dicts and slices, with each thing in it swapped."""
    return map_aggregate(nested, swap)


def leaves(nested: Any) -> list[Any]:
    flattened: list[Any] = []
    map_aggregate(nested, flattened.append)
    return flattened


def tensors_in(nested: Any) -> list[Tensor]:
    if isinstance(nested, Tensor):
        return [nested]
    return [leaf for leaf in leaves(nested) if isinstance(leaf, Tensor)]


def needed_calls(calls: dict[int, Call], output: Node) -> dict[int, Call]:
    """Return the calls that the output depends on, by their places in the recording."""
    wanted_nodes = {output}
    wanted_memories = {output.memory}
    needed = {}
    for place, call in reversed(calls.items()):
        writes_to_wanted = call.written is not None and call.written.memory in wanted_memories
        if writes_to_wanted or wanted_nodes.intersection(call.outputs):
            sources = call.sources()
            wanted_nodes.update(sources)
            wanted_memories.update(source.memory for source in sources)
            needed[place] = call
    return dict(reversed(needed.items()))
