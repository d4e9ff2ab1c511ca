"""What a torch data set lists about its items: their labels, the names of its classes, and the sets inside it.

A listing lets us choose images by class without reading them all. It is never trusted for an image's label.
"""

import os
from collections.abc import Hashable, Sequence, Sized
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from torch.utils import data

from .items import LABEL_KEYS, Label, as_item, as_label, is_array

_CONTAINERS = ("TensorDataset", "Subset", "ConcatDataset", "DatasetFolder", "ImageFolder", "Dataset")


@dataclass(frozen=True)
class Part:
    """One of the sets that were joined, or else the whole set.

    Attributes:
        classes: The name of each label, if it gives them.
        is_tensor: Whether its images were computed beforehand, and not by a transform.
        is_wrapped: Whether the `classes` are those of a set inside it, whose labels it may have renumbered.
    """

    classes: Sequence[str] | None = None
    is_tensor: bool = False
    is_wrapped: bool = False


@dataclass(frozen=True)
class Listing:
    """What a data set says of its items before they are read.

    Attributes:
        labels: The label of each item; None where none is listed.
        part_of: The number of each item's part.
    """

    labels: Sequence[Label]
    part_of: np.ndarray
    parts: Sequence[Part]

    @classmethod
    def of_one_part(cls, labels: Sequence[Any], part: Part) -> "Listing":
        return cls([as_label(label) for label in labels], np.zeros(len(labels), int), [part])

    def take(self, indices: Sequence[int]) -> "Listing":
        indices = [int(index) for index in indices]
        return Listing([self.labels[index] for index in indices], self.part_of[indices], self.parts)


def _joined(listings: Sequence[Listing]) -> Listing:
    labels: list[Label] = []
    parts: list[Part] = []
    part_of = []
    for listing in listings:
        labels += listing.labels
        part_of.append(listing.part_of + len(parts))
        parts += listing.parts
    return Listing(labels, np.concatenate(part_of), parts)


def label_column(dataset: Any) -> str | None:
    """Return the column of a Hugging Face data set that holds its classes."""
    features = getattr(dataset, "features", None)
    if not isinstance(features, dict):
        return None
    named = [key for key, feature in features.items() if hasattr(feature, "int2str")]
    usual = [key for key in LABEL_KEYS if key in features]
    if usual:
        return usual[0]
    return named[0] if len(named) == 1 else None


def class_names(dataset: Any) -> Sequence[str] | None:
    """Return the class names that a data set itself gives, as torchvision's and Hugging Face's do."""
    if column := label_column(dataset):
        names = getattr(dataset.features[column], "names", None)
    else:
        names = getattr(dataset, "classes", None)
    if isinstance(names, list | tuple | np.ndarray) and len(names) and all(isinstance(name, str) for name in names):
        return [str(name) for name in names] if _keeps_labels(dataset, len(names)) else None
    return None


def _keeps_labels(dataset: Any, n_classes: int) -> bool:
    """Names are those of the labels as they were stored, so they do not hold once a transform renumbers these."""
    transform = getattr(dataset, "target_transform", None)
    try:
        return transform is None or all(as_label(transform(label)) == label for label in range(n_classes))
    except Exception:  # the user's code takes labels of another kind
        return False


def _own_labels(dataset: Any) -> Sequence[Any] | None:
    if (column := label_column(dataset)) and hasattr(dataset, "with_format"):
        return dataset.with_format(None)[column][:]
    labels: Any = getattr(dataset, "targets", getattr(dataset, "labels", None))
    is_list = isinstance(labels, list) or (is_array(labels) and labels.ndim > 0)
    return labels if is_list and len(labels) == len(dataset) else None


def _held_set(wrapper: Any) -> Any:
    """Return the one data set or loader among an object's attributes, if there is just one."""
    held = [
        value
        for value in getattr(wrapper, "__dict__", {}).values()
        if isinstance(value, data.Dataset | data.DataLoader) or label_column(value)
    ]
    return held[0] if len(held) == 1 else None


def classes_within(dataset: Any) -> list[Sequence[str]]:
    """Return the class names of each named set at any depth. What lies around those may have renumbered labels."""
    if isinstance(dataset, data.ConcatDataset):
        return [classes for part in dataset.datasets for classes in classes_within(part)]
    if classes := class_names(dataset):
        return [classes]
    inner = _held_set(dataset)
    return [] if inner is None else classes_within(inner)


def _wrapped(dataset: Any) -> Listing | None:
    """Return the listing of the one data set that a wrapper holds, if its items can be those of the wrapper."""
    inner = _held_set(dataset)
    if not has_index(inner):
        return None
    indices: Any = getattr(dataset, "indices", range(len(inner)))
    if not isinstance(indices, Sized) or len(indices) != len(dataset):
        return None
    listing = listing_of(inner)
    if any(part.classes for part in listing.parts) and all(label is None for label in listing.labels):
        # Its names hold only if the wrapper keeps its labels, which takes those labels to tell.
        listing = replace(listing, labels=[as_item(inner[index])[1] for index in range(len(inner))])
    parts = [Part(part.classes, is_wrapped=True) for part in listing.parts]
    return replace(listing.take(cast(Sequence[int], indices)), parts=parts)


def has_index(dataset: Any) -> bool:
    is_stream = isinstance(dataset, data.IterableDataset)
    return not is_stream and hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")


def listing_of(dataset: Any) -> Listing:
    classes = class_names(dataset)
    if isinstance(dataset, data.Subset) and classes is None:
        return listing_of(dataset.dataset).take(dataset.indices)
    if isinstance(dataset, data.ConcatDataset) and classes is None:
        return _joined([listing_of(part) for part in dataset.datasets])
    unlisted = [None] * len(dataset)
    if isinstance(dataset, data.TensorDataset):
        listed: Any = dataset.tensors[1] if len(dataset.tensors) > 1 else unlisted
        return Listing.of_one_part(listed, Part(classes, is_tensor=True))
    if (labels := _own_labels(dataset)) is not None and classes is not None:
        return Listing.of_one_part(labels, Part(classes))
    if classes is None and (inner := _wrapped(dataset)):
        return inner
    part = Part(classes, is_tensor=is_array(dataset) or isinstance(dataset, list | tuple))
    return Listing.of_one_part(unlisted if labels is None else labels, part)


def innermost(dataset: Any) -> Any:
    return innermost(dataset.dataset) if isinstance(dataset, data.Subset | data.DataLoader) else dataset


def set_name(dataset: Any, usual: str) -> str:
    """Return what people call a set: its folder or its class, or else `usual`."""
    dataset = innermost(dataset)
    kind = type(dataset).__name__
    if kind == "ImageFolder":
        return Path(dataset.root).resolve().name
    if kind in _CONTAINERS or not isinstance(dataset, data.Dataset):
        return usual
    train = getattr(dataset, "train", None)
    if isinstance(train, bool):
        return f"{kind} {'train' if train else 'test'}"
    return kind


def indices_beneath(dataset: Any, indices: Sequence[int]) -> tuple[Any, Sequence[int]]:
    """Return the data set beneath any `Subset`, and these items' indices in that."""
    if isinstance(dataset, data.Subset):
        return indices_beneath(dataset.dataset, [int(dataset.indices[index]) for index in indices])
    return dataset, indices


def image_names(dataset: Any, indices: Sequence[int]) -> list[str]:
    """Name items by their files where the set lists those, and otherwise by their index in the data set itself."""
    dataset, indices = indices_beneath(dataset, indices)
    if type(dataset).__name__ == "ImageFolder":
        return [Path(dataset.samples[index][0]).relative_to(dataset.root).as_posix() for index in indices]
    return [f"#{index}" for index in indices]


def origins(dataset: Any, indices: Sequence[int]) -> list[Hashable]:
    """Return where each item comes from: its file, or its place in an object."""
    dataset, indices = indices_beneath(dataset, indices)
    if type(dataset).__name__ == "ImageFolder":
        return [os.path.abspath(dataset.samples[index][0]) for index in indices]  # noqa: PTH100
    return [(id(dataset), index) for index in indices]
