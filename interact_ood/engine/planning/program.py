"""A recorded model as steps that run on tables, with its own calls for whatever follows any of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from ..dense import ordinary_batch
from ..kernels.base import Operation
from ..recording.calls import Call, Node, Untraceable, function_name
from ..recording.recorder import Recording
from ..recording.replay import Tail, for_any_batch
from . import rules
from .probe import Size
from .sites import CHANNELS_FIRST, Site, map_shape
from .steps import IMAGE, Step, merge_steps
from .zeros import note_live_shares


@dataclass(frozen=True)
class Cut:
    """A place to hand over: the next call to make, and the value of each earlier node that is still needed."""

    position: int
    live: dict[Node, int]

    @property
    def values(self) -> list[int]:
        return sorted(set(self.live.values()))

    @property
    def is_whole(self) -> bool:
        """Whether no two values are views of one tensor. Handed over, they would be two tensors."""
        memories = {node.memory for node in self.live}
        values_in_memories = {(node.memory, value) for node, value in self.live.items()}
        return len(memories) == len(values_in_memories)


class _Reader:
    """Turns the longest start of the calls in which each has a rule into steps, one for each call at most.

    Attributes:
        shapes: The (C, H, W) of each value.
        axes: The axis of each node's channels.
        cuts: The state after each number of steps.
        sites: The calls that were read, each with its operation if it has one.
        stopped_at: The name of the first call without a rule.
    """

    def __init__(self, calls: dict[int, Call], recording: Recording, device: torch.device) -> None:
        self._device = device
        self._last_use = {node: place for place, call in calls.items() for node in call.inputs}
        self._last_use[recording.output] = len(recording.calls)
        self.steps: list[Step] = []
        self.shapes = [map_shape(recording.image, CHANNELS_FIRST)]
        self.axes = {recording.image: CHANNELS_FIRST}
        self.cuts = [Cut(0, {recording.image: IMAGE})]
        self.sites: list[tuple[Site, Operation | None]] = []
        self.stopped_at = ""
        for place, call in calls.items():
            if not self._read(place, call):
                self.stopped_at = function_name(call.function)
                break

    def _site(self, call: Call, live: dict[Node, int]) -> Site | None:
        """Return the call as a site, unless it is of a form that no rule takes."""
        if len(call.outputs) != 1 or "out" in call.kwargs or not all(node in live for node in call.inputs):
            return None
        output = call.outputs[0]
        layouts = {(self.axes[node], len(node.shape), node.dtype) for node in call.inputs}
        if len(layouts) > 1 or output.dtype != call.inputs[0].dtype:
            return None
        if len(output.shape) not in (2, 4) or output.shape[0] != 1:
            return None
        if call.written:
            # Writing in place is understood unless it lands in a constant, or shows through a view of a part.
            changed_values = {value for node, value in live.items() if node.memory == call.written.memory}
            if len(changed_values) != 1:
                return None
        return Site(call, self.axes[call.inputs[0]], self._device)

    def _read(self, place: int, call: Call) -> bool:
        """Take in one more call, and return whether it has a rule."""
        live = self.cuts[-1].live
        site = self._site(call, live)
        if site is None:
            return False
        match = rules.match(site)
        if match is None:
            return False

        self.sites.append((site, match.operation))
        self.axes[site.output] = match.axis
        if match.operation is None:
            result = live[match.inputs[0]]
        else:
            self.steps.append(Step(match.operation, tuple(live[node] for node in match.inputs)))
            self.shapes.append(map_shape(site.output, match.axis))
            result = len(self.steps)

        rewritten = [node for node in live if call.written and node.memory == call.written.memory]
        live = live | dict.fromkeys([*rewritten, site.output], result)
        still_needed = {node: value for node, value in live.items() if self._last_use.get(node, 0) > place}
        self.cuts[len(self.steps) :] = [Cut(place + 1, still_needed)]  # a call without a step moves the last cut on
        return True


def _renumbered_cuts(cuts: list[Cut], numbers: dict[int, int]) -> dict[int, Cut]:
    """Return the cuts that are left when only some values are, and have these new numbers."""
    renumbered = {}
    for old, new in numbers.items():
        cut = cuts[old]
        if cut.is_whole and numbers.keys() >= set(cut.values):
            renumbered[new] = Cut(cut.position, {node: numbers[value] for node, value in cut.live.items()})
    return renumbered


def _sizes_from_each_place(calls: dict[int, Call], n_places: int) -> list[Size]:
    sizes = [Size()] * (n_places + 1)
    for place in reversed(range(n_places)):
        own_size = Size.of([calls[place]]) if place in calls else Size()
        sizes[place] = sizes[place + 1] + own_size
    return sizes


def _live_values(steps: list[Step], cuts: dict[int, Cut]) -> list[list[int]]:
    live = []
    wanted: set[int] = set()
    for n_steps in reversed(range(len(steps) + 1)):
        if n_steps in cuts:
            wanted.update(cuts[n_steps].values)
        live.append(sorted(wanted))
        if n_steps:
            wanted.discard(n_steps)  # the value that the last of those steps computes
            wanted.update(steps[n_steps - 1].inputs)
    return live[::-1]


class Program:
    """A model as steps on tables, and the places between them where its own calls can take over.

    `record_two` gives an audited pass on two images, which is needed only once something runs.

    Attributes:
        shapes: The (C, H, W) of each value.
        cuts: The state after each number of steps, where the model's own calls can take over.
        live: The values that later steps or cuts need, after each number of steps.
        rest: The work of the model's own calls from each cut on.
    """

    def __init__(self, recording: Recording, device: torch.device, record_two: Callable[[], Recording]) -> None:
        if recording.flaw:
            raise Untraceable(recording.flaw)
        needed = recording.needed()
        if any(call.autocast for call in needed.values()):
            raise Untraceable("it turns autocast on")
        self._recording = recording
        self._record_two = record_two
        self._tails: dict[int, Tail] = {}

        calls = {place: call for place, call in needed.items() if call.inputs}
        reader = _Reader(rules.with_channels_sliced(calls), recording, device)
        last_cut = max(index for index, cut in enumerate(reader.cuts) if cut.is_whole)
        steps = merge_steps(reader.steps[:last_cut], reader.cuts[last_cut].values)
        if not steps:
            raise Untraceable(f"it starts with a call of `{reader.stopped_at}` that has no fast rule")

        self._sites = reader.sites
        numbers = {value: number for number, value in enumerate([IMAGE, *steps])}  # merging has left gaps
        self.steps: list[Step] = []
        for step in steps.values():
            self.steps.append(replace(step, inputs=tuple(numbers[value] for value in step.inputs)))
        self.shapes = [reader.shapes[value] for value in numbers]
        self._axes = reader.axes
        self.cuts = _renumbered_cuts(reader.cuts, numbers)
        self.live = _live_values(self.steps, self.cuts)
        sizes = _sizes_from_each_place(calls, len(recording.calls))
        self.rest = {n_steps: sizes[cut.position] for n_steps, cut in self.cuts.items()}

    def estimate_zeros(self, like: Tensor) -> None:
        """Tell each convolution how many of its inputs are likely to be zero. That takes one pass."""
        note_live_shares(self._sites, self._recording.image, like)

    @cached_property
    def _calls(self) -> dict[int, Call]:
        return for_any_batch(self._recording, self._record_two())

    def tail(self, n_steps: int) -> Tail:
        """Return the model's own calls after so many steps."""
        if n_steps not in self._tails:
            self._tails[n_steps] = Tail(self._calls, self.cuts[n_steps].position, self._recording.output)
        return self._tails[n_steps]

    def finish(self, n_steps: int, rows_of: Callable[[int], Tensor]) -> Tensor:
        """Return the logits of a batch. `rows_of` gives a new tensor with a value's rows, image by image."""
        maps: dict[int, Tensor] = {}  # by memory
        tensors = {}
        for node, value in self.cuts[n_steps].live.items():
            if node.memory not in maps:
                maps[node.memory] = self._as_map(rows_of(value), node, value)
            feature_map = maps[node.memory]
            if self._axes[node] != CHANNELS_FIRST:
                feature_map = feature_map.permute(0, 2, 3, 1)
            tensors[node] = feature_map.view(len(feature_map), *node.shape[1:])
        return self.tail(n_steps)(tensors, len(feature_map))

    def _as_map(self, rows: Tensor, node: Node, value: int) -> Tensor:
        """Return rows as (batch, C, H, W), laid out in memory as the model held them, so that its views work."""
        channels, height, width = self.shapes[value]
        feature_map = rows.view(-1, height, width, channels).permute(0, 3, 1, 2)
        channels_last = node.strides[self._axes[node]] == 1 and height * width > 1
        return feature_map if channels_last else ordinary_batch(feature_map)
