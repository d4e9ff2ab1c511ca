"""An item or a batch of a torch data set, as images and labels."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..support.errors import InputError
from .files import as_rgb

_IMAGE_KEYS = ("pixel_values", "image", "images", "img", "data", "input", "x")
LABEL_KEYS = ("label", "labels", "target", "fine_label", "y")
_CHANNELS = (1, 3, 4)

Label = int | str | None  # the number or name of a class
Item = tuple[np.ndarray, Label]


def is_array(value: object) -> bool:
    return isinstance(value, Tensor | np.ndarray)


def is_stack(value: Any) -> bool:
    """Whether it is an array of several images. Grey ones may have no axis for their channel."""
    return is_array(value) and (value.ndim == 4 or (value.ndim == 3 and min(value.shape[::2]) > max(_CHANNELS)))


def is_pair(given: Any) -> bool:
    """Whether it is a pair of all images and all labels."""
    return isinstance(given, tuple | list) and len(given) == 2 and is_stack(given[0]) and not is_stack(given[1])


def parts_of(item: Any, label_key: str | None = None) -> tuple[Any, Any]:
    """Its image and its label, or of a batch those of all. `label_key` is one more name that the label may have."""
    if isinstance(item, Mapping):
        label_keys = [*LABEL_KEYS, label_key]
        keys = [next((key for key in names if key in item), None) for names in (_IMAGE_KEYS, label_keys)]
        if keys[0] is None:
            raise InputError(f"Its items have the keys {list(item)}: call the image's one of {', '.join(_IMAGE_KEYS)}.")
        return item[keys[0]], item.get(keys[1])
    if isinstance(item, tuple | list) and item:
        return item[0], item[1] if len(item) > 1 else None
    return item, None


def _to_numpy(value: Any) -> np.ndarray:
    if isinstance(value, Tensor):
        value = (value.float() if value.dtype == torch.bfloat16 else value).detach().cpu()
    return np.asarray(value)


def as_pixels(image: Any) -> np.ndarray:
    """A picture as (H, W, 3) bytes, or floats as (C, H, W)."""
    if isinstance(image, Image.Image):
        return as_rgb(image, "An image")
    if not is_array(image) or image.ndim not in (2, 3):
        found = f"the shape {tuple(image.shape)}" if is_array(image) else f"the type {type(image).__name__}"
        raise InputError(f"An image is a PIL image, or a tensor or array of two or three axes, but one has {found}.")
    array = _to_numpy(image)
    array = array[None] if array.ndim == 2 else array
    channels_last = array.shape[2] in _CHANNELS and array.shape[0] not in _CHANNELS
    if array.dtype.kind == "f" and not channels_last:
        return np.array(array, dtype=np.promote_types(array.dtype, np.float32), order="C")
    if array.dtype != np.uint8 or not (channels_last or len(array) in _CHANNELS):
        raise InputError(
            f"An image is {array.dtype} of shape {array.shape}. Give pictures as bytes (uint8), "
            "or the model's input as floats of shape (C, H, W)."
        )
    array = array if channels_last else array.transpose(1, 2, 0)
    return as_rgb(Image.fromarray(np.ascontiguousarray(array[..., 0] if array.shape[2] == 1 else array)), "An image")


def as_label(label: Any) -> Label:
    """A class's number or name. One-hot rows count, and whatever else a set has in that place is no label."""
    if label is None or isinstance(label, str):
        return label
    values = _to_numpy(label) if is_array(label) or np.isscalar(label) else np.empty(0)
    if values.dtype.kind not in "biuf":
        return None
    if values.size == 1:
        return int(values.item()) if values.item() >= 0 and values.item() % 1 == 0 else None
    return int(values.argmax()) if values.ndim == 1 and np.count_nonzero(values) == values.sum() == 1 else None


def as_item(item: Any, label_key: str | None = None) -> Item:
    image, label = parts_of(item, label_key)
    return as_pixels(image), as_label(label)


def _is_image(value: Any) -> bool:
    return isinstance(value, Image.Image) or (is_array(value) and value.ndim == 3 and not is_stack(value))


def _is_list_of_items(batch: Any) -> bool:
    """Whether a batch has an entry for each item, as `collate_fn=list` leaves it, and not one for each field."""
    if not isinstance(batch, list | tuple):
        return False
    if all(isinstance(entry, Mapping) for entry in batch):
        return True
    return all(
        _is_image(entry) or (isinstance(entry, tuple | list) and len(entry) > 0 and _is_image(entry[0]))
        for entry in batch
    )


def items_of(batch: Any, batched: bool = False) -> Iterator[Item]:
    """The items of a batch. Unless it is known to be `batched`, it may also be one item."""
    if batched and _is_list_of_items(batch):
        yield from map(as_item, batch)
        return
    images, labels = parts_of(batch)
    if not (batched or is_stack(images) or isinstance(images, tuple | list)):
        yield as_item(batch)
        return
    for index, image in enumerate(images):
        yield as_pixels(image), None if labels is None else as_label(labels[index])
