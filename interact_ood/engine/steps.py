"""The steps of a program, and which of them merge into one."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from .kernels import Operation
from .layer import Layer
from .parts import IDENTITY, RELU


@dataclass(frozen=True)
class Step:
    """Step i computes value i + 1; value 0 is the image."""

    operation: Operation
    inputs: tuple[int, ...]


def _as_ending(first: Layer, second: Layer) -> Layer | None:
    ending = first.ending.then(second.ending) if second.opening.plain and not second.has_core else None
    return replace(first, ending=ending) if ending else None


def _as_opening(first: Layer, second: Layer) -> Layer | None:
    opening, ending, conv = first.opening, first.ending, second.conv
    if first.has_core or not (conv and conv.groups == 1 and second.opening.plain and (conv.in_place or opening.plain)):
        return None
    if ending.plain:
        return replace(second, opening=opening)
    if opening.only_joins and ending.skip_gain is None and ending.activation in (IDENTITY, RELU):
        factors, relu = (ending.scale, ending.bias), ending.activation == RELU
        return replace(second, opening=replace(opening, factors=factors, relu=relu))
    return None


def _with_parts(step: Step, steps: dict[int, Step]) -> Step:
    """Reading the parts of a concatenation where they lie, so that it need not be made."""
    layer, inputs, widths = step.operation, list[int](), list[int]()
    if not isinstance(layer, Layer) or (layer.conv and not layer.conv.in_place):
        return step
    for value, width in zip(step.inputs, layer.opening.widths, strict=False):
        source = steps[value].operation if value else None
        if isinstance(source, Layer) and not source.has_core and source.opening.only_joins and source.ending.plain:
            inputs, widths = [*inputs, *steps[value].inputs], [*widths, *source.opening.widths]
        else:
            inputs, widths = [*inputs, value], [*widths, width]
    others = step.inputs[len(layer.opening.widths) :]
    return Step(replace(layer, opening=replace(layer.opening, widths=tuple(widths))), (*inputs, *others))


def merged(steps: list[Step], kept: Iterable[int]) -> dict[int, Step]:
    """Fewer steps that give the `kept` values, by the value that each computes."""
    readers = Counter([*kept, *(value for step in steps for value in step.inputs)])
    depths, found = [0], dict[int, Step]()
    for value, step in enumerate(steps, start=1):
        depths.append(1 + max(depths[source] for source in step.inputs))
        layer, inputs = step.operation, step.inputs
        if isinstance(layer, Layer):
            if layer.ending.skip_gain is not None:  # a plain sum, which joins the longer branch
                inputs = tuple(sorted(inputs, key=lambda source: -depths[source]))
            step = _with_parts(Step(layer, inputs), found)
            before = found[inputs[0]] if inputs[0] and readers[inputs[0]] == 1 and step.inputs == inputs else None
            if before and isinstance(first := before.operation, Layer):
                both = _as_ending(first, layer) or _as_opening(first, layer)
                step = Step(both, (*before.inputs, *inputs[1:])) if both else step
        found[value] = step
    needed = set(kept)
    for value in reversed(found):
        needed.update(found[value].inputs if value in needed else ())
    return {value: step for value, step in found.items() if value in needed}
