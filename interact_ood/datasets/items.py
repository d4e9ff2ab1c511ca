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
    """Tell whether it is an array of several images. Grey ones may have no axis for their channel."""
    return is_array(value) and (value.ndim == 4 or (value.ndim == 3 and min(value.shape[::2]) > max(_CHANNELS)))


def is_single_image(value: object) -> bool:
    """Tell whether it is one picture of Pillow's, or the array of one image."""
    return hasattr(value, "getbands") or (is_array(value) and not is_stack(value))


def is_pair(value: object) -> bool:
    """Tell whether it is a pair of all images and all labels."""
    return isinstance(value, tuple | list) and len(value) == 2 and is_stack(value[0]) and not is_stack(value[1])


def parts_of(item: Any, label_key: str | None = None) -> tuple[Any, Any]:
    """Return an item's image and label, or those of a whole batch. `label_key` is one more name for the label."""
    if isinstance(item, Mapping):
        image_keys = [key for key in _IMAGE_KEYS if key in item]
        label_keys = [key for key in (*LABEL_KEYS, label_key) if key in item]
        if not image_keys:
            raise InputError(f"Its items have the keys {list(item)}: call the image's one of {', '.join(_IMAGE_KEYS)}.")
        label = item[label_keys[0]] if label_keys else None
        return item[image_keys[0]], label
    if isinstance(item, tuple | list) and item:
        label = item[1] if len(item) > 1 else None
        return item[0], label
    return item, None


def _to_numpy(value: Any) -> np.ndarray:
    if isinstance(value, Tensor):
        value = (value.float() if value.dtype == torch.bfloat16 else value).detach().cpu()
    return np.asarray(value)


def as_pixels(image: Any) -> np.ndarray:
    """Return a picture as (H, W, 3) bytes, or floats as (C, H, W)."""
    if isinstance(image, Image.Image):
        return as_rgb(image, "An image")
    if not is_array(image) or image.ndim not in (2, 3):
        what = f"the shape {tuple(image.shape)}" if is_array(image) else f"the type {type(image).__name__}"
        raise InputError(f"An image is a PIL image, or a tensor or array of two or three axes, but one has {what}.")
    array = _to_numpy(image)
    if array.ndim == 2:
        array = array[None]
    channels_last = array.shape[2] in _CHANNELS and array.shape[0] not in _CHANNELS
    if array.dtype.kind == "f" and not channels_last:
        return np.array(array, dtype=np.promote_types(array.dtype, np.float32), order="C")
    if array.dtype != np.uint8 or not (channels_last or len(array) in _CHANNELS):
        raise InputError(
            f"An image is {array.dtype} of shape {array.shape}. Give pictures as bytes (uint8), "
            "or the model's input as floats of shape (C, H, W)."
        )
    if not channels_last:
        array = array.transpose(1, 2, 0)
    if array.shape[2] == 1:
        array = array[..., 0]
    return as_rgb(Image.fromarray(np.ascontiguousarray(array)), "An image")


def as_label(label: Any) -> Label:
    """Return a class's number or name. One-hot rows count, and whatever else a set has in that place is no label."""
    if label is None or isinstance(label, str):
        return label
    values = _to_numpy(label) if is_array(label) or np.isscalar(label) else np.empty(0)
    if values.dtype.kind not in "biuf":
        return None
    if values.size == 1:
        number = values.item()
        return int(number) if number >= 0 and number % 1 == 0 else None
    is_one_hot = values.ndim == 1 and np.count_nonzero(values) == values.sum() == 1
    return int(values.argmax()) if is_one_hot else None


def as_item(item: Any, label_key: str | None = None) -> Item:
    image, label = parts_of(item, label_key)
    return as_pixels(image), as_label(label)


def _is_image(value: Any) -> bool:
    return isinstance(value, Image.Image) or (is_array(value) and value.ndim == 3 and not is_stack(value))


def _is_list_of_items(batch: Any) -> bool:
    """Tell whether a batch has an entry for each item, as `collate_fn=list` leaves it, and not one for each field."""
    if not isinstance(batch, list | tuple):
        return False
    if all(isinstance(entry, Mapping) for entry in batch):
        return True
    return all(
        _is_image(entry) or (isinstance(entry, tuple | list) and len(entry) > 0 and _is_image(entry[0]))
        for entry in batch
    )


def items_of(batch: Any, batched: bool = False) -> Iterator[Item]:
    """Yield the items of a batch. Unless it is known to be `batched`, it may also be one item."""
    if batched and _is_list_of_items(batch):
        yield from map(as_item, batch)
        return
    images, labels = parts_of(batch)
    if not (batched or is_stack(images) or isinstance(images, tuple | list)):
        yield as_item(batch)
        return
    for index, image in enumerate(images):
        yield as_pixels(image), None if labels is None else as_label(labels[index])
