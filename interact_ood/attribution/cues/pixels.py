"""Between a model's inputs and the images that cues edit, which run from 0 for black to 1 for white."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ...datasets.image_set import ImageSet
from ...detection.inference import fitted_pixels
from ...models.classifier import Classifier
from ...models.preprocessing import Preprocessing
from ...support.errors import InputError, input_error
from . import THUMBNAIL_SIDE
from .colour import luminance_of

_SMALLEST_SIDE = 8


@dataclass(frozen=True)
class PixelSpace:
    """The images of one model, before its normalisation."""

    preprocessing: Preprocessing

    def read(self, images: ImageSet, indices: Sequence[int]) -> np.ndarray:
        """Return some images of a set as (N, C, H, W) floats at the model's input size."""
        steps = self.preprocessing
        if images.shape is not None:
            inputs = np.stack([images[index] for index in indices])
            mean, std = self._statistics()
            return (self._other_order(inputs) * std + mean).astype(np.float32)
        fitted, _ = fitted_pixels(images, indices, steps)
        colours = np.ascontiguousarray(fitted.transpose(0, 3, 1, 2), np.float32) / 255
        return colours if len(steps.mean) == 3 else luminance_of(colours)

    def inputs(self, pixels: np.ndarray) -> np.ndarray:
        mean, std = self._statistics()
        return np.ascontiguousarray(self._other_order((pixels - mean) / std))

    def _statistics(self) -> np.ndarray:
        return np.array([self.preprocessing.mean, self.preprocessing.std], np.float32)[:, :, None, None]

    def _other_order(self, images: np.ndarray) -> np.ndarray:
        return images[:, ::-1] if self.preprocessing.bgr else images


def pixel_space(model: Classifier, sets: Sequence[ImageSet]) -> PixelSpace:
    """Return a model's pixel space, or refuse inputs of which the brightness and colour cannot be told."""
    channels, height, width = model.input_shape
    if channels not in (1, 3) or channels != len(model.preprocessing.mean):
        raise InputError(f"Cues are those of grey or RGB images, but {model.name} takes {channels} channels.")
    if min(height, width) < _SMALLEST_SIDE:
        problem = f"Cues need images of at least {_SMALLEST_SIDE} px a side, not {height}x{width}."
        raise input_error(problem, "Use a larger {input_size}.")
    floats = [images for images in sets if images.shape is not None]
    is_told = any(images.statistics is not None for images in floats)
    is_guessed = "grey" in model.assumptions or (model.is_users and "statistics" in model.assumptions)
    if floats and is_guessed and not is_told:
        raise input_error(
            f"Cues are measured in pixels, and nothing tells how the floats of {floats[0].name} were normalised.",
            "Give pictures, or a set whose transform has torchvision's Normalize, or load the model with its {mean} "
            "and {std}.",
        )
    return PixelSpace(model.preprocessing)


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """Return the (H, W, 3) bytes of one image, at a size for figures."""
    levels = np.rint(255 * pixels.clip(0, 1)).astype(np.uint8).transpose(1, 2, 0)
    picture = Image.fromarray(np.broadcast_to(levels, (*levels.shape[:2], 3)).copy())
    picture.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    return np.asarray(picture)
