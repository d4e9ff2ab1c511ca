"""What a training starts from: its images, its classes, its weights, and earlier work in its folder."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import load_file
from torch import nn

from ..datasets.class_rule import model_labels
from ..datasets.image_set import NO_LABEL, ImageSet
from ..detection.normalisation import require_the_models_scale
from ..models.classifier import Classifier
from ..models.description import assumption_lines
from ..models.loading import load_model
from ..models.migration import settings_to_resume
from ..models.names import is_users
from ..models.networks import Encoder
from ..models.preprocessing import SMALL_IMAGE, Preprocessing
from ..models.state_dicts import State
from ..models.trained import FILE_NAME, read_description
from ..support.errors import InputError, advised, occupied, spell
from ..support.safe_files import differences, sole_writer
from . import distributed
from .loop import Row


def split_off_validation(
    images: ImageSet, limit: int | None, validation: float, by_class: bool
) -> tuple[list[int], list[int]]:
    """The indices to train on and to hold out. Neither depends on the training seed, so seeds see the same data."""
    if images.labels.min() == NO_LABEL:
        example = images.names[int(images.labels.argmin())]
        raise InputError(
            f"Training needs a label for every image, and {images.name} lacks some, as for {example}. "
            "Use one folder for each class."
        )
    if images.name.rpartition(" ")[2] in ("test", "val"):
        raise InputError(f"{images.name} is a test set. Train on the training split.")
    order = (images if by_class else replace(images, labels=np.zeros_like(images.labels))).select(
        len(images) if limit is None else limit
    )
    held = round(validation * len(order)) if 0 <= validation < 1 else len(order)
    if held == len(order) or (validation and not held):
        raise InputError(
            f"{spell('validation')} {validation:g} of {len(order)} images leaves none on one side. It is a fraction.",
            setting="validation",
        )
    return sorted(order[held:]), sorted(order[:held])


def starting_model(
    model: str | nn.Module | None,
    checkpoint: str | PathLike[str] | None,
    images: ImageSet,
    input_size: int | None,
    mean: Sequence[float] | None,
    std: Sequence[float] | None,
    seed: int,
    assume: Mapping[str, Any] | None = None,
) -> Classifier:
    if isinstance(model, Classifier):
        if any(option is not None for option in (checkpoint, input_size, mean, std, assume)):
            raise InputError("A loaded model brings its weights and preprocessing: give those options to load_model.")
        return copy.deepcopy(model).cpu()
    side, scratch = images.side(), checkpoint is None and not is_users(model)
    options: dict[str, Any] = {"input_size": input_size, "mean": mean, "std": std, "seed": seed, "data_size": side}
    start = load_model(copy.deepcopy(model), checkpoint, untrained=scratch, device="cpu", assume=assume, **options)
    if scratch:
        small = side is not None and side <= SMALL_IMAGE and not isinstance(start.network, Encoder)
        size = input_size or (side if small and side else start.preprocessing.size)
        steps = replace(start.preprocessing, size=size, resize=size, bgr=False, processor=None)
        start = start.with_record(replace(start.record, preprocessing=steps))
    elif checkpoint is not None:
        # The classes are the set's.
        assumed = {topic: text for topic, text in start.assumptions.items() if topic != "classes"}
        for line in assumption_lines({"assumptions": assumed}, {"preprocessing": start.preprocessing.settings()}):
            warnings.warn(f"Assuming {line}.", stacklevel=3)
    return start


def for_floats(images: ImageSet, steps: Preprocessing, statistics_given: bool) -> Preprocessing:
    """Augmentation needs to know black and white, and the checkpoint how to treat pictures."""
    assert images.shape is not None
    channels, height, width = images.shape
    if channels not in (1, 3) or height != width:
        raise InputError(
            f"Training takes square images of one or three channels, and {images.name} has {images.shape}."
        )
    steps = replace(steps, size=height, resize=height, processor=None)
    if statistics_given:
        return steps
    if images.statistics is None:
        raise advised(
            f"Cannot tell which floats of {images.name} are black and white, which training needs.",
            "Give the {mean} and {std} by which they were normalised.",
        )
    return replace(steps, mean=images.statistics[0], std=images.statistics[1])


def require_trainable_inputs(start: Classifier, sets: Sequence[ImageSet]) -> None:
    """`start` has the preprocessing that training will use."""
    steps = start.preprocessing
    if steps.bgr or steps.shape[1] != steps.shape[2]:
        raise InputError(f"Training takes square inputs with red first, unlike those of {start.name}.", setting="model")
    require_the_models_scale(start, sets)


def classes_and_labels(images: ImageSet, start: Classifier, keeps_head: bool) -> tuple[list[str], np.ndarray]:
    """The class names, and each image's label among them."""
    names = list(images.classes or map(str, range(images.labels.max() + 1)))
    if len(set(images.labels.tolist())) < 2:
        raise InputError(f"{images.name} has only one class. Training needs at least two.")
    if not keeps_head or (isinstance(start.network, Encoder) and not hasattr(start.network, "head")):
        return names, images.labels
    advice = f"To keep only its trunk, add {spell('new_head', True)}."
    if start.n_classes != len(names):
        problem = f"The starting {start.name} has {start.n_classes} classes, but {images.name} has {len(names)}."
        raise InputError(f"{problem} {advice}", setting="new_head")
    known = None if "classes" in start.assumptions else start.classes
    labels = model_labels(images, known, start.n_classes, start.imagenet_weights, advice)
    return list(known or names), labels


def earlier_work(
    folder: Path, settings: dict[str, Any], rehearsal: str | None, stack: ExitStack
) -> tuple[State, list[Row]] | None:
    """The tensors and log of this very training, if the folder has them. Only the first process looks."""
    found: Any = None
    if distributed.rank() == 0:
        try:
            if folder.is_file():
                raise InputError(f"{spell('out')} names a folder, but {folder} is a file.", setting="out")
            stack.enter_context(sole_writer(folder / FILE_NAME))
            found = _read_folder(folder, settings, rehearsal)
        except (InputError, OSError) as error:
            found = error
    found = distributed.from_first(found)
    if isinstance(found, Exception):
        raise found
    return found


def _read_folder(folder: Path, settings: dict[str, Any], rehearsal: str | None) -> tuple[State, list[Row]] | None:
    path = folder / FILE_NAME
    if not path.exists():
        for entry in folder.glob("*"):
            if not entry.name.startswith((".", "epoch-0001.")):
                raise occupied(f"{folder} holds other files, such as {entry.name}, and training needs an empty folder.")
        return None
    description = read_description(path)
    if description is None:
        raise occupied(f"{path} is damaged, or was not written by train. It was left as it is.")
    recorded = settings_to_resume(description, folder)
    if changed := "; ".join(differences(recorded, settings)):
        hint = " To resume a module, build it from the same seed." * (recorded["start"] != settings["start"])
        raise InputError(
            f"{folder} holds another training ({changed}). Choose another {spell('out')}.{hint}", setting="out"
        )
    if description.get("rehearsal") not in (None, rehearsal):
        raise occupied(f"{folder} holds another training: your model or method no longer computes the same loss.")
    # Copies, since Windows does not replace a file that is still mapped.
    return {key: tensor.clone() for key, tensor in load_file(path).items()}, description["log"]
