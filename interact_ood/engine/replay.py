"""Make recorded calls again, on other images and any number of them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .recording import Call, Node, Recording, Untraceable, needed_calls, tensors_in

_OTHER_CALLS = "it makes other calls for two images than for one, as a loop over the batch or a scripted part does"


@dataclass(frozen=True)
class _Growing:
    """A whole number that follows the size of the batch, as in `view(batch, -1)`."""

    for_one: int
    step: int


def _general(one: Any, two: Any) -> Any:
    """An argument for any batch, from what it was for one image and for two."""
    if one is two or (isinstance(one, Node) and isinstance(two, Node)):
        return one
    if type(one) is int and type(two) is int:
        return one if one == two else _Growing(one, two - one)
    if type(one) is type(two) and (torch.equal(one, two) if isinstance(one, Tensor) else np.array_equal(one, two)):
        return one
    raise Untraceable(_OTHER_CALLS)


def for_any_batch(one: Recording, two: Recording) -> dict[int, Call]:
    """The needed calls of a pass on one image, told by a pass on two which of their numbers depend on that."""
    firsts, seconds = one.needed(), two.needed()
    if two.flaw or len(firsts) != len(seconds):
        raise Untraceable(two.flaw or _OTHER_CALLS)
    calls = {}
    for (place, first), second in zip(firsts.items(), seconds.values(), strict=True):
        kinds = [(call.function, len(call.leaves()), len(call.outputs)) for call in (first, second)]
        if kinds[0] != kinds[1]:
            raise Untraceable(_OTHER_CALLS)
        general = map(_general, first.leaves(), second.leaves())
        args, kwargs = first.arguments(lambda _: next(general))  # noqa: B023
        calls[place] = replace(first, args=args, kwargs=kwargs)
    return calls


class Tail:
    """The calls from place `start` on, with the constants that they need from before it."""

    def __init__(self, calls: dict[int, Call], start: int, output: Node) -> None:
        candidates = {place: call for place, call in calls.items() if place >= start or not call.inputs}
        self.calls, self._output = list(needed_calls(candidates, output).values()), output
        last_reader = {node: place for place, call in enumerate(self.calls) for node in call.sources()}
        self._spent = [
            {node for node in (*call.sources(), *call.outputs) if last_reader.get(node, place) == place} - {output}
            for place, call in enumerate(self.calls)
        ]

    def __call__(self, tensors: dict[Node, Tensor], batch_size: int) -> Tensor:
        """`tensors` holds the nodes from before `start`, and is used up."""

        def actual(leaf: Any) -> Any:
            if isinstance(leaf, _Growing):
                return leaf.for_one + leaf.step * (batch_size - 1)
            return tensors[leaf] if isinstance(leaf, Node) else leaf

        for call, spent in zip(self.calls, self._spent, strict=True):
            args, kwargs = call.arguments(actual)
            tensors.update(zip(call.outputs, tensors_in(call.function(*args, **kwargs)), strict=True))
            for node in spent:
                del tensors[node]
        return tensors[self._output]
