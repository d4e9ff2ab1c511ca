"""A model together with the sets that it is to read."""

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from torch import nn

from ..datasets.image_set import ImageSet, float_scales
from ..datasets.scales import Scale
from ..models.classifier import Classifier, as_classifier
from ..models.external import own_classifier
from ..models.trained import FILE_NAME
from ..support.errors import InputError, advised
from ..support.guard import without_wrappers
from ..support.text import distinct_names
from .normalisation import require_one_scale, require_plausible_statistics, require_the_models_scale

_GREY_AT_ZERO = 128 / 255, 0.25


def bare_classifier(module: nn.Module, shape: Sequence[int]) -> Classifier:
    """For a module that is given its input. Mid-grey is taken to be 0 there."""
    model = own_classifier(module, type(module).__name__, type(module), None, "", min(shape[1:]))
    mean, std = ((value,) * (3 if shape[0] == 3 else 1) for value in _GREY_AT_ZERO)
    model.preprocessing, model._shape = replace(model.preprocessing, mean=mean, std=std), tuple(shape)
    model.assumptions = {"grey": "an input of 0, which matters for masking and for drawing"}
    model.checks_statistics = True
    model.score = "knn" if model.is_backbone else model.score
    return model


def _told_scale(images: ImageSet) -> Scale | None:
    """The scale of a set of floats, if that shows its statistics."""
    return next((scale for scale in float_scales(images) if scale.statistics is not None), None)


def _adopt_statistics(model: Classifier, images: ImageSet, scale: Scale) -> None:
    """What a set shows of its statistics is better than a guess at the model's."""
    assert scale.statistics is not None
    channels = 3 if len(scale.low) == 3 else 1
    mean, std = (values[:channels] for values in scale.statistics)
    model.preprocessing = replace(model.preprocessing, mean=mean, std=std)
    model.assumptions = {
        topic: text for topic, text in model.assumptions.items() if topic not in ("grey", "statistics")
    }
    if scale.shown_by == "range":
        grey = (scale.low.min() + scale.high.max()) / 2
        model.assumptions["grey"] = f"an input of {grey:g}, as {images.name} has {scale}"


def _with_floats(given: Any, floats: Sequence[ImageSet], with_pictures: bool) -> Classifier:
    first = floats[0]
    assert first.shape is not None
    for other in floats:
        if other.shape != first.shape:
            raise InputError(f"{first.name} has inputs of shape {first.shape}, but {other.name} of {other.shape}.")
    inner = without_wrappers(given)
    told = _told_scale(first)
    if isinstance(inner, nn.Module) and not isinstance(inner, Classifier) and (told or not with_pictures):
        model = bare_classifier(inner, first.shape)
    else:
        model = copy.copy(as_classifier(inner))

    guessed = bool({"grey", "statistics"} & model.assumptions.keys())
    # Floats that are not normalised are more likely a slip than news, for a network whose layout we know.
    if guessed and told and (told.shown_by == "Normalize" or model.is_users):
        require_one_scale(floats)
        _adopt_statistics(model, first, told)
    elif guessed and not told and not with_pictures:
        require_one_scale(floats)
    else:
        require_the_models_scale(model, floats)
    if with_pictures and first.shape != model.preprocessing.shape:
        raise InputError(
            f"{first.name} has inputs of shape {first.shape}, but pictures would get {model.preprocessing.shape}."
        )
    model._shape = first.shape
    return model


def paired(given: Any, *sets: ImageSet | None) -> Classifier:
    """The model, knowing the shape of any floats among the sets. A bare module will do if they tell enough."""
    present = [images for images in sets if images is not None]
    floats = [images for images in present if images.shape is not None]
    model = _with_floats(given, floats, len(floats) < len(present)) if floats else as_classifier(given)
    if present:
        require_plausible_statistics(model, present[0], in_distribution=False)
    return model


def _ways_to_name(model: Classifier) -> list[str]:
    file = model.weights.partition(" (epoch")[0].removesuffix(f"/{FILE_NAME}")
    return [
        (model.trained_as or {}).get("method", model.name),
        re.sub(r"\.(pt|pth|th|ckpt|bin|safetensors)$", "", file),
    ]


def named_models(given: Any, *sets: ImageSet | None) -> dict[str, Classifier]:
    """By their training methods where those tell them apart, or else by their weights or networks."""
    if isinstance(given, Mapping):
        found = {str(name): paired(model, *sets) for name, model in given.items()}
    else:
        models = [paired(model, *sets) for model in (given if isinstance(given, list | tuple) else [given])]
        ways = [[*_ways_to_name(model), model.weights] for model in models]
        names = next((list(way) for way in zip(*ways, strict=True) if len(set(way)) == len(way)), None)
        found = dict(zip(names or distinct_names([model.name for model in models]), models, strict=True))
    if not found:
        raise advised("Give at least one {model}.")
    return found
