"""Make recorded calls again, on other images and any number of them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .calls import Call, Node, Untraceable, needed_calls, tensors_in
from .recorder import Recording

_OTHER_CALLS = "it makes other calls for two images than for one, as a loop over the batch or a scripted part does"


@dataclass(frozen=True)
class _Growing:
    """A whole number that follows the size of the batch, as in `view(batch, -1)`."""

    for_one: int
    step: int

    def for_batch(self, batch_size: int) -> int:
        return self.for_one + self.step * (batch_size - 1)


def _are_equal(first: Any, second: Any) -> bool:
    if type(first) is not type(second):
        return False
    return torch.equal(first, second) if isinstance(first, Tensor) else np.array_equal(first, second)


def _general_argument(for_one: Any, for_two: Any) -> Any:
    """Return an argument for any batch, from what it was for one image and for two."""
    if for_one is for_two or (isinstance(for_one, Node) and isinstance(for_two, Node)):
        return for_one
    if type(for_one) is int and type(for_two) is int:
        return for_one if for_one == for_two else _Growing(for_one, for_two - for_one)
    if _are_equal(for_one, for_two):
        return for_one
    raise Untraceable(_OTHER_CALLS)


def _general_call(for_one: Call, for_two: Call) -> Call:
    leaves_for_one = for_one.leaves()
    leaves_for_two = for_two.leaves()
    if (
        for_one.function != for_two.function
        or len(leaves_for_one) != len(leaves_for_two)
        or len(for_one.outputs) != len(for_two.outputs)
    ):
        raise Untraceable(_OTHER_CALLS)
    general_leaves = map(_general_argument, leaves_for_one, leaves_for_two)
    args, kwargs = for_one.arguments(lambda _: next(general_leaves))
    return replace(for_one, args=args, kwargs=kwargs)


def for_any_batch(of_one: Recording, of_two: Recording) -> dict[int, Call]:
    """Return the needed calls of a pass on one image. A pass on two shows which of their numbers follow the batch."""
    if of_two.flaw:
        raise Untraceable(of_two.flaw)
    calls_for_one = of_one.needed()
    calls_for_two = of_two.needed()
    if len(calls_for_one) != len(calls_for_two):
        raise Untraceable(_OTHER_CALLS)
    general_calls = map(_general_call, calls_for_one.values(), calls_for_two.values())
    return dict(zip(calls_for_one, general_calls, strict=True))


class Tail:
    """The calls from place `start` on, with the constants that they need from before it."""

    def __init__(self, calls: dict[int, Call], start: int, output: Node) -> None:
        candidates = {place: call for place, call in calls.items() if place >= start or not call.inputs}
        self.calls = list(needed_calls(candidates, output).values())
        self._output = output

        last_use = {}
        for place, call in enumerate(self.calls):
            for node in (*call.sources(), *call.outputs):
                last_use[node] = place
        self._spent: list[list[Node]] = [[] for _ in self.calls]  # after each call, the nodes that no other needs
        for node, place in last_use.items():
            if node is not output:
                self._spent[place].append(node)

    def __call__(self, tensors: dict[Node, Tensor], batch_size: int) -> Tensor:
        """Return the logits. `tensors` holds the nodes from before `start`, and is used up."""

        def actual(leaf: Any) -> Any:
            if isinstance(leaf, _Growing):
                return leaf.for_batch(batch_size)
            return tensors[leaf] if isinstance(leaf, Node) else leaf

        for call, spent in zip(self.calls, self._spent, strict=True):
            args, kwargs = call.arguments(actual)
            tensors.update(zip(call.outputs, tensors_in(call.function(*args, **kwargs)), strict=True))
            for node in spent:
                del tensors[node]
        return tensors[self._output]
