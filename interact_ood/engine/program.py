"""A recorded model as steps that run on tables, with its own calls for whatever follows any of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import torch
from torch import Tensor

from . import rules
from .dense import ordinary_batch
from .probe import Size
from .recording import Call, Node, Recording, Untraceable
from .replay import Tail, for_any_batch
from .sites import CHANNELS_FIRST, Site, map_shape
from .steps import Step, merged


@dataclass(frozen=True)
class Cut:
    """A place to hand over: the next call to make, and the value of each earlier node that is still needed."""

    position: int
    live: dict[Node, int]

    @property
    def values(self) -> list[int]:
        return sorted(set(self.live.values()))


class _Reader:
    """Turns the longest start of the calls in which each has a rule into steps, one for each call at most."""

    def __init__(self, calls: dict[int, Call], recording: Recording, device: torch.device) -> None:
        self._last_use = {node: place for place, call in calls.items() for node in call.inputs}
        self._last_use[recording.output] = len(recording.calls)
        self._device, self.axes = device, {recording.image: CHANNELS_FIRST}
        self.steps: list[Step] = []
        self.stopped_at = ""
        self.shapes = [map_shape(recording.image, CHANNELS_FIRST)]
        self.cuts = [Cut(0, {recording.image: 0})]
        for place, call in calls.items():
            if not self._read(place, call):
                self.stopped_at = getattr(call.function, "__name__", "")
                break

    def _site(self, call: Call, live: dict[Node, int]) -> Site | None:
        if len(call.outputs) != 1 or "out" in call.kwargs or not all(node in live for node in call.inputs):
            return None
        output, kinds = call.outputs[0], {(self.axes[node], len(node.shape), node.dtype) for node in call.inputs}
        if len(kinds) > 1 or output.dtype != call.inputs[0].dtype or output.shape[0:1] != (1,):
            return None
        # Writing in place is understood unless it lands in a constant, or shows through a view of a part.
        if call.written and len({value for node, value in live.items() if node.memory == call.written.memory}) != 1:
            return None
        return Site(call, self.axes[call.inputs[0]], self._device) if len(output.shape) in (2, 4) else None

    def _read(self, place: int, call: Call) -> bool:
        live, site = self.cuts[-1].live, self._site(call, self.cuts[-1].live)
        if site is None or (found := rules.match(site)) is None:
            return False
        value, self.axes[site.output] = live[found.inputs[0]], found.axis
        if found.operation:
            self.steps.append(Step(found.operation, tuple(live[node] for node in found.inputs)))
            self.shapes.append(map_shape(site.output, found.axis))
            value = len(self.steps)
        rewritten = [node for node in live if call.written and node.memory == call.written.memory]
        live = live | dict.fromkeys([*rewritten, site.output], value)
        still_needed = {node: value for node, value in live.items() if self._last_use.get(node, 0) > place}
        self.cuts[len(self.steps) :] = [Cut(place + 1, still_needed)]
        return True


def _is_whole(cut: Cut) -> bool:
    """Not if two values are views of one tensor: handed over, they would be two tensors."""
    return len({node.memory for node in cut.live}) == len({(node.memory, value) for node, value in cut.live.items()})


class Program:
    """Attributes:
    steps, shapes: The steps, and the (C, H, W) of each value.
    cuts: The state after each number of steps, where the model's own calls can take over.
    live: The values that later steps or cuts need, after each number of steps.
    rest: What the model's own calls do from each cut on.
    """

    def __init__(self, recording: Recording, device: torch.device, record_two: Callable[[], Recording]) -> None:
        """`record_two` gives an audited pass on two images, which is needed only once something runs."""
        if recording.flaw:
            raise Untraceable(recording.flaw)
        if any(call.autocast for call in recording.needed().values()):
            raise Untraceable("it turns autocast on")
        self._recording, self._record_two, self._tails = recording, record_two, dict[int, Tail]()
        calls = {place: call for place, call in recording.needed().items() if call.inputs}
        read = _Reader(rules.with_channels_sliced(calls), recording, device)
        last = max(index for index, cut in enumerate(read.cuts) if _is_whole(cut))
        steps = merged(read.steps[:last], read.cuts[last].values)
        if not steps:
            raise Untraceable(f"it starts with a call of `{read.stopped_at}` that has no fast rule")
        numbers = {value: number for number, value in enumerate([0, *steps])}
        self.steps = [replace(step, inputs=tuple(map(numbers.__getitem__, step.inputs))) for step in steps.values()]
        self.shapes, self._axes = [read.shapes[value] for value in numbers], read.axes
        self.cuts = {
            number: Cut(cut.position, {node: numbers[value] for node, value in cut.live.items()})
            for value, number in numbers.items()
            if _is_whole(cut := read.cuts[value]) and numbers.keys() >= set(cut.values)
        }
        sizes = (Size.of([calls[place]] if place in calls else []) for place in reversed(range(len(recording.calls))))
        rests = list(accumulate(sizes, initial=Size()))[::-1]
        self.rest = {number: rests[cut.position] for number, cut in self.cuts.items()}
        self.live, wanted = [list[int]() for _ in numbers], set[int]()
        for number in reversed(numbers.values()):
            wanted.update(self.cuts[number].values if number in self.cuts else ())
            self.live[number] = sorted(wanted)
            wanted = wanted - {number} | set(self.steps[number - 1].inputs if number else ())

    @cached_property
    def _calls(self) -> dict[int, Call]:
        return for_any_batch(self._recording, self._record_two())

    def tail(self, n_steps: int) -> Tail:
        if n_steps not in self._tails:
            self._tails[n_steps] = Tail(self._calls, self.cuts[n_steps].position, self._recording.output)
        return self._tails[n_steps]

    def finish(self, n_steps: int, rows_of: Callable[[int], Tensor]) -> Tensor:
        """The logits of a batch. `rows_of` gives a new tensor with a value's rows, image by image."""
        maps, tensors = dict[int, Tensor](), {}
        for node, value in self.cuts[n_steps].live.items():
            (channels, height, width), axis = self.shapes[value], self._axes[node]
            if node.memory not in maps:  # in the order in which the model held it, so that its views work
                found = rows_of(value).view(-1, height, width, channels).permute(0, 3, 1, 2)
                channels_last = node.strides[axis] == 1 and height * width > 1
                maps[node.memory] = found if channels_last else ordinary_batch(found)
            found = maps[node.memory] if axis == CHANNELS_FIRST else maps[node.memory].permute(0, 2, 3, 1)
            tensors[node] = found.view(len(found), *node.shape[1:])
        return self.tail(n_steps)(tensors, len(found))
