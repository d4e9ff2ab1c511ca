"""A model together with the sets that it is to read."""

import copy
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from ..datasets.image_set import ImageSet
from ..models.classifier import Classifier, as_classifier
from ..models.external import own_classifier
from ..models.preprocessing import Statistics
from ..models.trained import FILE_NAME
from ..support.errors import InputError, advised
from ..support.guard import without_wrappers
from ..support.text import distinct_names

_GREY_AT_ZERO = 128 / 255, 0.25


def some_of_set(images: ImageSet) -> np.ndarray:
    return np.stack([images[index] for index in range(0, len(images), -(-len(images) // 32))])


def told_statistics(images: ImageSet) -> tuple[Statistics, str] | None:
    """How the floats of a set were normalised, and what shows it."""
    assert images.shape is not None
    channels = images.shape[0] if images.shape[0] in (1, 3) else 1
    if images.statistics is not None:
        mean, std = (tuple(np.resize(numbers, channels).tolist()) for numbers in images.statistics)
        return (mean, std), f"those of the Normalize of {images.name}"
    if 0 <= (some := some_of_set(images)).min() <= some.max() <= 1:
        return ((0.0,) * channels, (1.0,) * channels), f"none, since the floats of {images.name} lie from 0 to 1"
    return None


def bare_classifier(module: nn.Module, shape: Sequence[int]) -> Classifier:
    """For a module that is given its input. Mid-grey is taken to be 0 there."""
    model = own_classifier(module, type(module).__name__, type(module), None, "", min(shape[1:]))
    mean, std = ((value,) * (3 if shape[0] == 3 else 1) for value in _GREY_AT_ZERO)
    model.preprocessing, model._shape = replace(model.preprocessing, mean=mean, std=std), tuple(shape)
    model.assumptions = {"grey": "an input of 0, which matters for masking and for drawing"}
    model.score = "knn" if model.is_backbone else model.score
    return model


def paired(given: Any, *sets: ImageSet | None) -> Classifier:
    """The model, knowing the shape of any floats among the sets. A bare module will do if they tell enough."""
    floats = [images for images in sets if images is not None and images.shape is not None]
    if not floats:
        return as_classifier(given)
    first, inner = floats[0], without_wrappers(given)
    assert first.shape is not None
    told, pictures = told_statistics(first), any(images is not None and images.shape is None for images in sets)
    for other in floats:
        if other.shape != first.shape:
            raise InputError(f"{first.name} has inputs of shape {first.shape}, but {other.name} of {other.shape}.")
        if first.statistics and other.statistics not in (None, first.statistics):
            warnings.warn(
                f"{first.name} and {other.name} are normalised differently, which alone tells them apart.", stacklevel=3
            )
    if isinstance(inner, nn.Module) and not isinstance(inner, Classifier) and (told or not pictures):
        model = bare_classifier(inner, first.shape)
        if told:
            model.preprocessing = replace(model.preprocessing, mean=told[0][0], std=told[0][1])
            model.assumptions = (
                {} if first.statistics else {"grey": f"an input of 0.5, as {first.name} lies from 0 to 1"}
            )
    else:
        model = copy.copy(as_classifier(inner))
        _warn_of_other_statistics(model, floats)
    if pictures and first.shape != (wanted := (len(model.preprocessing.mean), *[model.preprocessing.size] * 2)):
        raise InputError(f"{first.name} has inputs of shape {first.shape}, but pictures would get the shape {wanted}.")
    model._shape = first.shape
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


def _warn_of_other_statistics(model: Classifier, floats: list[ImageSet]) -> None:
    own = model.preprocessing.mean, model.preprocessing.std
    for images in floats:
        if (told := told_statistics(images)) and np.abs(np.subtract(told[0], own)).max() > 0.01:
            warnings.warn(
                f"Floats are the model's input as they are. Their statistics are {told[1]}, but those of "
                f"{model.name} are the mean {own[0]} and the standard deviation {own[1]}. Give pictures, normalise "
                "the floats so, or load the model with the right statistics.",
                stacklevel=4,
            )
