"""What a training starts from: its images, its classes and its weights."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
from torch import nn

from ..datasets.class_rule import model_labels
from ..datasets.image_set import NO_LABEL, ImageSet
from ..datasets.members import shared_images
from ..detection.inference import fitted_pixels
from ..detection.normalisation import require_the_models_scale
from ..models.classifier import Classifier
from ..models.description import assumption_lines
from ..models.loading import load_model
from ..models.names import is_users
from ..models.networks import Encoder
from ..models.preprocessing import SMALL_IMAGE, Preprocessing
from ..support.errors import InputError, input_error, spell
from .method import Method


@dataclass(frozen=True)
class Split:
    """The indices of the images to train on, and of those to hold out."""

    training: list[int]
    held_out: list[int]


@dataclass(frozen=True)
class Arrays:
    """The images of a training that could be read, at the network's size."""

    pixels: np.ndarray
    labels: np.ndarray
    held_out_pixels: np.ndarray
    held_out_labels: np.ndarray
    outliers: np.ndarray | None


def require_suitable_outliers(kind: type[Method], images: ImageSet, outliers: ImageSet | None) -> None:
    setting = spell("outliers")
    if outliers is None:
        if kind.needs_outliers:
            raise InputError(f"{kind.name} needs outliers: give a folder or array with {setting}.", setting="outliers")
    elif not kind.needs_outliers:
        raise InputError(f"{kind.name} uses no outliers: leave out {setting}.", setting="outliers")
    elif shared_images(outliers, images):
        problem = f"{outliers.name} has images of the training set, so it cannot be the outliers too."
        raise input_error(problem, "Give images of other classes as {outliers}.")


def split_off_validation(images: ImageSet, limit: int | None, validation: float, by_class: bool) -> Split:
    """Choose the images to train on and to hold out. No seed enters that, so all seeds see the same data."""
    _require_training_set(images)
    if not by_class:
        images = replace(images, labels=np.zeros_like(images.labels))
    chosen = images.select(len(images) if limit is None else limit)
    n_held_out = round(validation * len(chosen)) if 0 <= validation < 1 else len(chosen)
    if n_held_out == len(chosen) or (validation and not n_held_out):
        raise input_error(
            f"To hold out {validation:g} of {len(chosen)} images leaves none to train on, or none to hold out.",
            "Give {validation} as a fraction between 0 and 1, such as 0.1.",
        )
    return Split(training=sorted(chosen[n_held_out:]), held_out=sorted(chosen[:n_held_out]))


def _require_training_set(images: ImageSet) -> None:
    if images.labels.min() == NO_LABEL:
        example = images.names[int(images.labels.argmin())]
        raise InputError(
            f"Training needs a label for every image, and {images.name} lacks some, as for {example}. "
            f"Use one folder for each class, or give the labels of an array or a table with {spell('labels')}."
        )
    if images.name.rpartition(" ")[2] in ("test", "val"):
        raise InputError(f"{images.name} is a test set. Train on the training split.")


def read_arrays(
    images: ImageSet,
    labels: np.ndarray,
    split: Split,
    outliers: ImageSet | None,
    preprocessing: Preprocessing,
    progress: bool,
) -> Arrays:
    pixels, training = fitted_pixels(images, split.training, preprocessing, progress)
    held_out_pixels, held_out = fitted_pixels(images, split.held_out, preprocessing, progress)
    outlier_pixels = None
    if outliers is not None:
        outlier_pixels, _ = fitted_pixels(outliers, range(len(outliers)), preprocessing, progress)
    if not len(pixels) or (outlier_pixels is not None and not len(outlier_pixels)):
        raise InputError("None of the training images, or none of the outliers, can be read.")
    return Arrays(pixels, labels[training], held_out_pixels, labels[held_out], outlier_pixels)


def starting_model(
    model: str | nn.Module | None,
    images: ImageSet,
    *,
    checkpoint: str | PathLike[str] | None = None,
    input_size: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    assume: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Classifier:
    """Return the model that a training on these images starts from, on the CPU. A module is copied."""
    if isinstance(model, Classifier):
        if any(option is not None for option in (checkpoint, input_size, mean, std, assume)):
            raise InputError("A loaded model brings its weights and preprocessing: give those options to load_model.")
        return copy.deepcopy(model).cpu()

    side = images.side()
    from_scratch = checkpoint is None and not is_users(model)
    start = load_model(
        copy.deepcopy(model),
        checkpoint,
        untrained=from_scratch,
        device="cpu",
        assume=assume,
        input_size=input_size,
        mean=mean,
        std=std,
        seed=seed,
        data_size=side,
    )
    if from_scratch:
        size = input_size or _size_from_scratch(start, side)
        steps = replace(start.preprocessing, size=size, resize=size, bgr=False, processor=None)
        start = start.with_record(replace(start.record, preprocessing=steps))
    elif checkpoint is not None:
        _warn_of_assumptions(start)
    return start


def _size_from_scratch(start: Classifier, side: int | None) -> int:
    """Return the side of small images, which are trained on as they are, or else the architecture's own size."""
    if side and side <= SMALL_IMAGE and not isinstance(start.network, Encoder):
        return side
    return start.preprocessing.size


def _warn_of_assumptions(start: Classifier) -> None:
    # What was assumed of the classes does not matter, since they become the set's.
    assumed = {topic: text for topic, text in start.assumptions.items() if topic != "classes"}
    for line in assumption_lines({"assumptions": assumed}, {"preprocessing": start.preprocessing.settings()}):
        warnings.warn(f"Assuming {line}.", stacklevel=4)  # the caller of `train`


def preprocessing_for_floats(images: ImageSet, preprocessing: Preprocessing, statistics_given: bool) -> Preprocessing:
    """Return the preprocessing that made a set of floats.

    Augmentation needs it to know black and white, and the checkpoint needs it to treat pictures alike.
    """
    assert images.shape is not None
    channels, height, width = images.shape
    if channels not in (1, 3) or height != width:
        raise InputError(
            f"Training takes square images of one or three channels, and {images.name} has {images.shape}."
        )
    preprocessing = replace(preprocessing, size=height, resize=height, processor=None)
    if statistics_given:
        return preprocessing
    if images.statistics is None:
        raise input_error(
            f"Cannot tell which floats of {images.name} are black and white, which training needs.",
            "Give the {mean} and {std} by which they were normalised.",
        )
    mean, std = images.statistics
    return replace(preprocessing, mean=mean, std=std)


def require_trainable_inputs(start: Classifier, sets: Sequence[ImageSet]) -> None:
    """Refuse inputs that training cannot make. `start` has the preprocessing that training will use."""
    _, height, width = start.preprocessing.shape
    if start.preprocessing.bgr or height != width:
        raise InputError(
            f"Training takes square inputs in RGB order, unlike those of {start.name}. Choose another "
            f"{spell('model')}.",
            setting="model",
        )
    require_the_models_scale(start, sets)


def classes_and_labels(images: ImageSet, start: Classifier, keeps_head: bool) -> tuple[list[str], np.ndarray]:
    """Return the class names, and each image's label among them."""
    names = list(images.classes or map(str, range(images.labels.max() + 1)))
    if len(np.unique(images.labels)) < 2:
        raise InputError(
            f"{images.name} has only one class. Training needs at least two: use one folder for each class."
        )
    is_backbone = isinstance(start.network, Encoder) and not hasattr(start.network, "head")
    if not keeps_head or is_backbone:
        return names, images.labels

    advice = f"To keep its other layers and learn a new last one, add {spell('new_head', True)}."
    if start.n_classes != len(names):
        problem = f"The starting {start.name} has {start.n_classes} classes, but {images.name} has {len(names)}."
        raise InputError(f"{problem} {advice}", setting="new_head")
    models_names = None if "classes" in start.assumptions else start.classes
    labels = model_labels(images, models_names, start.n_classes, start.imagenet_weights, advice)
    return list(models_names or names), labels
