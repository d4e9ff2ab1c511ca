"""Refusing inputs that were normalised wrongly. Such a slip alone can give an AUROC of 0 or 1."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..datasets.image_set import ImageSet, float_scales
from ..datasets.loading import load_images
from ..datasets.scales import Scale, contradicts, known_scale
from ..models.classifier import Classifier
from ..models.input_spread import has_memory_of_inputs, slip_of, spread_ratio
from ..models.preprocessing import Preprocessing
from ..support.errors import InputError, advised, spell

_TRIED = 16  # images whose spread is measured


def _scale_of_model(steps: Preprocessing) -> Scale:
    order = slice(None, None, -1 if steps.bgr else 1)
    return known_scale((steps.mean[order], steps.std[order]))


def require_the_models_scale(model: Classifier, sets: Sequence[ImageSet]) -> None:
    expected = _scale_of_model(model.preprocessing)
    for images in sets:
        for scale in float_scales(images):
            if len(scale.low) == len(expected.low) and contradicts(scale, expected):
                raise advised(
                    f"{images.name} has {scale}, but {model.name} takes {expected}.",
                    "Give pictures, or normalise the floats as the model needs. "
                    "If the floats are right, load the model with their {mean} and {std}.",
                )


def require_one_scale(sets: Sequence[ImageSet]) -> None:
    """Every part of every set must agree with the first part of the first."""
    first = sets[0]
    reference = float_scales(first)[0]
    for images in sets:
        for scale in float_scales(images):
            if scale is not reference and contradicts(scale, reference):
                other = "a part of it" if images is first else images.name
                raise InputError(
                    f"{first.name} has {reference}, but {other} has {scale}, which were scaled in another way. That "
                    "alone would tell them apart. Give all images the same conversion and normalisation."
                )


def _some_inputs(model: Classifier, images: ImageSet) -> list[np.ndarray]:
    inputs = []
    for index in np.unique(np.linspace(0, len(images) - 1, _TRIED).astype(int)).tolist():
        with suppress(InputError):  # it is named when it is used
            inputs.append(model._input(images[index]))
    return inputs


def _applied_steps(model: Classifier, images: ImageSet) -> Preprocessing | None:
    """A preprocessing that scales pictures as those of the set were scaled, if that can be told."""
    steps = model.preprocessing
    if images.shape is None:
        return steps
    scale = float_scales(images)[0]
    if len(scale.low) not in (1, 3):
        return None
    if scale.statistics is not None:
        return replace(steps, mean=scale.statistics[0], std=scale.statistics[1], bgr=False)
    if scale.step is None:
        return None
    std = 1 / (255 * scale.step)
    return replace(steps, mean=tuple(-scale.low * std), std=tuple(std), bgr=False)


def require_plausible_statistics(model: Classifier, images: ImageSet) -> None:
    """Refuse statistics that the model's first BatchNorm contradicts.

    Foggy images vary little under the right statistics too, and X-rays differ from photos. So both the user's images
    and an ordinary photograph must be far off, and in the same direction.
    """
    if not model.checks_statistics or not has_memory_of_inputs(model.network):
        return
    steps = _applied_steps(model, images)
    if steps is None or not (inputs := _some_inputs(model, images)):
        return
    ratio = spread_ratio(model, np.stack(inputs))
    if not slip_of(ratio):
        return
    photograph = steps.normalise(steps.fit(load_images()[0]))
    if slip_of(spread_ratio(model, photograph[None])) != slip_of(ratio):
        return
    unchecked = spell("assume", {"check_statistics": False})
    raise InputError(
        f"The input statistics are not those that {model.name} was trained with. It is given "
        f"{_scale_of_model(steps)}, and then {images.name} varies {ratio:.2f} times as much as its first BatchNorm "
        f"layer remembers. Normalise as in its training, by loading it with that {spell('mean')} and {spell('std')} or "
        f"in your own transform. If you are sure of these, load it with {unchecked}.",
        setting="mean",
    )
