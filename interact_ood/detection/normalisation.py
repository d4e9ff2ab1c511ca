"""Refuse inputs that were normalised wrongly. Such a slip alone can give an AUROC of 0 or 1."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..datasets.image_set import ImageSet, float_scales
from ..datasets.loading import load_images
from ..datasets.scales import Scale, contradicts, known_scale
from ..models.classifier import Classifier
from ..models.input_spread import InputSpread, has_memory_of_inputs, input_spread
from ..models.preprocessing import Preprocessing
from ..support.errors import InputError, input_error, spell

_ON_PURPOSE = "To keep floats that you have changed on purpose, make that change after a Normalize of torchvision."
_MID_GREY = np.full((64, 64, 3), 115, np.uint8)  # as bright as photos are on average
_N_MEASURED = 16  # images of a set whose spread is measured


def _scale_of(steps: Preprocessing) -> Scale:
    """Return the scale of the floats that a preprocessing makes, in the order of their channels."""
    if steps.bgr:
        return known_scale((steps.mean[::-1], steps.std[::-1]))
    return known_scale((steps.mean, steps.std))


def require_the_models_scale(model: Classifier, sets: Sequence[ImageSet]) -> None:
    """Refuse floats that were not normalised by the model's statistics."""
    expected = _scale_of(model.preprocessing)
    for images in sets:
        for scale in float_scales(images):
            if len(scale.low) == len(expected.low) and contradicts(scale, expected):
                raise input_error(
                    f"{images.name} has {scale}, but {model.name} takes {expected}.",
                    "Give pictures, or normalise the floats as the model needs. "
                    "If its statistics are wrong, load it with the right {mean} and {std}. " + _ON_PURPOSE,
                )


def require_one_scale(sets: Sequence[ImageSet]) -> None:
    """Refuse sets of floats unless every part of each agrees with the first part of the first."""
    first = sets[0]
    reference = float_scales(first)[0]
    for images in sets:
        for scale in float_scales(images):
            if scale is not reference and contradicts(scale, reference):
                other = "a part of it" if images is first else images.name
                raise InputError(
                    f"{first.name} has {reference}, but {other} has {scale}, which were scaled in another way. That "
                    "alone would tell them apart. Give all images the same conversion and normalisation. " + _ON_PURPOSE
                )


def require_plausible_statistics(model: Classifier, images: ImageSet, in_distribution: bool) -> None:
    """Refuse statistics that the model's first BatchNorm contradicts on a set.

    The check is stricter for a set that is known to be like the model's training images.
    """
    is_checked = model.checks_statistics
    if is_checked is None:
        # Statistics that came with the weights say nothing of floats that the user has normalised.
        is_checked = in_distribution and images.shape is not None
    if not is_checked or not has_memory_of_inputs(model.network):
        return
    steps = _applied_steps(model, images)
    if steps is None:
        return
    inputs = _some_inputs(model, images)
    if inputs:
        require_plausible_inputs(model, np.stack(inputs), steps, in_distribution)


def require_plausible_inputs(
    model: Classifier, inputs: np.ndarray, steps: Preprocessing, in_distribution: bool = False
) -> None:
    """Refuse statistics that the model's first BatchNorm contradicts. `steps` have those of the (N, C, H, W) inputs."""
    if not has_memory_of_inputs(model.network):
        return
    slip = _describe_slip(model, inputs, steps, in_distribution)
    if not slip:
        return
    unchecked = spell("assume", {"check_statistics": False})
    raise InputError(
        f"The input statistics are not those that {model.name} was trained with. It is given {_scale_of(steps)}, "
        f"which {slip}. Normalise as in its training, by loading it with that {spell('mean')} and {spell('std')} or "
        f"in your own transform. If you are sure of these, load it with {unchecked}.",
        setting="mean",
    )


def _some_inputs(model: Classifier, images: ImageSet) -> list[np.ndarray]:
    evenly_spaced = np.linspace(0, len(images) - 1, _N_MEASURED).astype(int)
    inputs = []
    for index in np.unique(evenly_spaced).tolist():
        with suppress(InputError):  # an unreadable image is named when it is used
            inputs.append(model.to_input(images[index]))
    return inputs


def _applied_steps(model: Classifier, images: ImageSet) -> Preprocessing | None:
    """Return a preprocessing that scales pictures as those of the set were scaled, if that can be told."""
    if images.shape is None:
        return model.preprocessing
    scale = float_scales(images)[0]
    if len(scale.low) not in (1, 3):
        return None
    if scale.statistics is not None:
        mean, std = scale.statistics
    elif scale.step is not None:
        deviations = 1 / (255 * scale.step)
        mean = tuple(-scale.low * deviations)
        std = tuple(deviations)
    else:
        return None
    return replace(model.preprocessing, mean=mean, std=std, bgr=False, processor=None)


def _describe_slip(model: Classifier, inputs: np.ndarray, steps: Preprocessing, in_distribution: bool) -> str:
    """Say what the first BatchNorm finds wrong with the inputs, if anything.

    Foggy images vary little under the right statistics too, and X-rays differ from photos. So an ordinary picture must
    be far off in the same way.
    """
    spread = input_spread(model, inputs)
    if spread is None:
        return ""

    def spread_of(picture: np.ndarray) -> InputSpread:
        batch = steps.normalise(steps.fit(picture))[None]
        return input_spread(model, batch) or spread

    direction = spread.direction(in_distribution)
    if direction != 0 and spread_of(load_images()[0]).direction(in_distribution) == direction:
        return f"vary {spread.ratio:.2f} times as much as its first BatchNorm layer remembers"
    if in_distribution and spread.is_off_centre and spread_of(_MID_GREY).is_off_centre:
        return f"lie {spread.offset:.1f} standard deviations from the mean that its first BatchNorm layer remembers"
    return ""
