"""The steps of a program, and which of them merge into one."""

from collections import Counter
from dataclasses import dataclass, replace

from ..kernels.base import Operation
from ..kernels.layer import Layer
from ..kernels.parts import IDENTITY, RELU

IMAGE = 0  # the number of the first value


@dataclass(frozen=True)
class Step:
    """An operation on some values. Step i computes value i + 1."""

    operation: Operation
    inputs: tuple[int, ...]


def _as_ending(first: Layer, second: Layer) -> Layer | None:
    """Return the first layer with the second as part of its ending, if that can be."""
    if second.has_core or not second.opening.plain:
        return None
    ending = first.ending.then(second.ending)
    return None if ending is None else replace(first, ending=ending)


def _as_opening(first: Layer, second: Layer) -> Layer | None:
    """Return the second layer with the first as its opening, if that can be."""
    conv = second.conv
    if first.has_core or conv is None or conv.groups != 1 or not second.opening.plain:
        return None
    if not (conv.in_place or first.opening.plain):
        return None
    ending = first.ending
    if ending.plain:
        return replace(second, opening=first.opening)
    if first.opening.only_joins and ending.skip_gain is None and ending.activation in (IDENTITY, RELU):
        opening = replace(first.opening, factors=(ending.scale, ending.bias), relu=ending.activation == RELU)
        return replace(second, opening=opening)
    return None


def _joined_widths(step: Step) -> tuple[int, ...]:
    """Return the channels of each input of a step that does nothing but join them, and else nothing."""
    layer = step.operation
    if isinstance(layer, Layer) and not layer.has_core and layer.opening.only_joins and layer.ending.plain:
        return layer.opening.widths
    return ()


def _reading_parts(layer: Layer, inputs: tuple[int, ...], earlier: dict[int, Step]) -> Step:
    """Return the layer's step, reading the parts of a concatenation where they lie, so that it need not be made."""
    if layer.conv and not layer.conv.in_place:
        return Step(layer, inputs)
    parts: list[int] = []
    widths: list[int] = []
    for value, width in zip(inputs, layer.opening.widths, strict=False):
        joined_widths = () if value == IMAGE else _joined_widths(earlier[value])
        if joined_widths:
            parts += earlier[value].inputs
            widths += joined_widths
        else:
            parts.append(value)
            widths.append(width)
    gate_and_skip = inputs[len(layer.opening.widths) :]
    opening = replace(layer.opening, widths=tuple(widths))
    return Step(replace(layer, opening=opening), (*parts, *gate_and_skip))


def _merged_step(layer: Layer, inputs: tuple[int, ...], earlier: dict[int, Step], readers: Counter[int]) -> Step:
    """Return the layer's step, with as much of the steps before it as it can take in."""
    step = _reading_parts(layer, inputs, earlier)
    source = inputs[0]
    if source == IMAGE or readers[source] != 1 or step.inputs != inputs:
        return step
    before = earlier[source]
    if not isinstance(before.operation, Layer):
        return step
    both = _as_ending(before.operation, layer) or _as_opening(before.operation, layer)
    return step if both is None else Step(both, (*before.inputs, *inputs[1:]))


def _needed_steps(steps: dict[int, Step], kept: list[int]) -> dict[int, Step]:
    needed = set(kept)
    for value in reversed(steps):
        if value in needed:
            needed.update(steps[value].inputs)
    return {value: step for value, step in steps.items() if value in needed}


def merge_steps(steps: list[Step], kept: list[int]) -> dict[int, Step]:
    """Return fewer steps that give the `kept` values, by the value that each computes."""
    readers = Counter(kept)
    for step in steps:
        readers.update(step.inputs)
    depths = [0]  # by value: the longest chain of steps that leads to it
    merged: dict[int, Step] = {}
    for value, step in enumerate(steps, start=1):
        depths.append(1 + max(depths[source] for source in step.inputs))
        if not isinstance(step.operation, Layer):
            merged[value] = step
            continue
        inputs = step.inputs
        if step.operation.ending.skip_gain is not None:  # a plain sum, which joins the longer branch
            inputs = tuple(sorted(inputs, key=lambda source: -depths[source]))
        merged[value] = _merged_step(step.operation, inputs, merged, readers)
    return _needed_steps(merged, kept)
