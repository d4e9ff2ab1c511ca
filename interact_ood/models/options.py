"""How the options of `load_model` change a model's record. switches.py does the same for `assume`."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from ..support.class_names import CIFAR_CLASSES
from ..support.errors import InputError, input_error, spell
from ..support.text_files import read_lines
from .imagenet import imagenet_classes
from .preprocessing import SMALL_IMAGE
from .record import ModelRecord


def with_input_size(record: ModelRecord, size: int) -> ModelRecord:
    steps = record.preprocessing
    processor_gives_it = steps.processor is not None and steps.processor.has_one_shape
    if processor_gives_it and steps.shape[1:] == (size, size):
        return record
    # Networks for small images see them whole. The margin for cropping is a habit of ImageNet's.
    resize = size if size <= SMALL_IMAGE else round(size * steps.resize / steps.size)
    steps = replace(steps, size=size, resize=resize, processor=None)
    return replace(record, preprocessing=steps).not_assuming("size")


def with_statistics(record: ModelRecord, mean: Sequence[float] | None, std: Sequence[float] | None) -> ModelRecord:
    """Take the user's statistics, if any. Those and assumed ones are checked against the first BatchNorm layer."""
    if mean is None and std is None:
        is_undecided_guess = "statistics" in record.assumptions and record.checks_statistics is None
        return replace(record, checks_statistics=True) if is_undecided_guess else record
    if mean is None or std is None:
        raise input_error("Give {mean} and {std} together.")
    steps = replace(record.preprocessing, mean=tuple(map(float, mean)), std=tuple(map(float, std)))
    return replace(record, preprocessing=steps, checks_statistics=True).not_assuming("statistics")


def with_classes(record: ModelRecord, classes: str | PathLike[str] | Sequence[str]) -> ModelRecord:
    return replace(record, classes=_class_names(classes)).not_assuming("classes")


def _class_names(classes: str | PathLike[str] | Sequence[str]) -> tuple[str, ...]:
    if not isinstance(classes, str | PathLike) and isinstance(classes, Iterable):
        return tuple(classes)
    if classes == "imagenet":
        return imagenet_classes()
    text = str(classes)
    if text in CIFAR_CLASSES:
        return CIFAR_CLASSES[text]
    if span := re.fullmatch(r"(?P<first>[0-9]{1,6})-(?P<last>[0-9]{1,6})", text):
        return tuple(map(str, range(int(span["first"]), int(span["last"]) + 1)))
    if os.path.isfile(text):  # noqa: PTH113, since Path refuses long names
        return tuple(line for _, line in read_lines(Path(text)))
    if "," in text:
        return tuple(name.strip() for name in text.split(","))
    raise InputError(
        f"{spell('classes')} takes cifar10, cifar100, imagenet, names with commas, numbers as in 1-10, or a file "
        f"of names; {text} is none of those.",
        setting="classes",
    )
