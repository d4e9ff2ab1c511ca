"""An array of images, however it is laid out, as an image set."""

import zipfile
import zlib
from collections.abc import Sequence

import numpy as np
from PIL import Image

from ..support.errors import InputError
from .image_set import NO_LABEL, ImageSet, ThreadSafeRead

# What reading a damaged array raises. MemoryError is among them, since a damaged header can claim any size.
READ_ERRORS = (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error)

_ROUNDING = 1e-3  # under half a grey level


def check_pixel_count(count: int, source: str) -> None:
    if Image.MAX_IMAGE_PIXELS and count > Image.MAX_IMAGE_PIXELS:
        raise InputError(f"An image in {source} has more than {Image.MAX_IMAGE_PIXELS:,} pixels: shrink it first.")


def _channels_last(images: np.ndarray, source: str) -> np.ndarray:
    if images.ndim == 3 and images.shape[-1] == 3:
        return images[None]
    if images.ndim == 3 and len(images) != 3:
        return images[..., None]
    if images.ndim == 4 and images.shape[-1] in (1, 3):
        return images
    if images.ndim == 4 and images.shape[1] in (1, 3):
        return images.transpose(0, 2, 3, 1)
    raise InputError(
        f"Cannot tell the images in {source}, of shape {images.shape}. Save them as (N, H, W, C) or (N, C, H, W), "
        "with C being 1 or 3."
    )


def _value_of_white(images: np.ndarray, source: str) -> int:
    if images.dtype == np.uint8 or not images.size:
        return 255
    if images.dtype.kind not in "biuf":
        raise InputError(f"{source} holds {images.dtype}, not pixel values.")
    low = images.min()
    high = images.max()
    if low >= -_ROUNDING and high <= 1 + _ROUNDING:
        return 1
    # Floats a little above 1 are overshooting or normalised data, not a very dark picture.
    if low >= 0 and high <= 255 and (high > 16 or images.dtype.kind != "f"):
        return 255
    raise InputError(
        f"{source} holds values from {low:.3g} to {high:.3g}. Save pixels from 0 to 255 or from 0 to 1, "
        "before any normalisation."
    )


def _checked_labels(labels: np.ndarray | None, count: int, classes: Sequence[str] | None, source: str) -> np.ndarray:
    if labels is None:
        return np.full(count, NO_LABEL)
    labels = np.ravel(labels)
    if len(labels) != count or labels.dtype.kind not in "iuf" or (labels % 1).any():
        raise InputError(f"{source} needs one whole-number label for each of its {count} images.")
    if classes is not None and count and labels.max() >= len(classes):
        raise InputError(f"{source} has the label {labels.max()}, but only {len(classes)} classes.")
    return np.maximum(labels.astype(np.int64), NO_LABEL)


def array_set(
    name: str, source: str, images: np.ndarray, labels: np.ndarray | None, classes: Sequence[str] | None = None
) -> ImageSet:
    images = _channels_last(images, source)
    check_pixel_count(images.shape[1] * images.shape[2], source)
    white = _value_of_white(images, source)

    def read(index: int) -> np.ndarray:
        image = images[index]
        if image.dtype != np.uint8:
            image = np.round(image * np.float64(255 / white))
        return np.broadcast_to(image, (*image.shape[:2], 3)).astype(np.uint8, order="C")

    names = [f"#{index}" for index in range(len(images))]
    labels = _checked_labels(labels, len(images), classes, source)
    return ImageSet(name, source, names, ThreadSafeRead(read), labels, classes, images)
