"""Noise: grain that changes from each pixel to the next, all over the image.

Real detail fades towards the finest scale, and sits at edges. White noise does neither. So noise is measured at the
very finest scale, by a median over the image. It cannot be taken out, so it is added to the cleaner image.
"""

from math import comb
from zlib import crc32

import numpy as np

from ...models.preprocessing import GREY
from .colour import centred, luminance_of, per_image

TOLERANCE = 3 / 255  # the detail of clean photos reads as up to this much noise

_ORDER = 4  # of the differences: lower ones let more real detail through
_MEDIAN_OF_NORMAL = 0.6745  # of its absolute value
_LUMINANCE_OF_NOISE = float(np.linalg.norm(GREY))  # the spread of the luminance of unit noise in each channel


def _grain(planes: np.ndarray) -> np.ndarray:
    """Return the standard deviation of the white noise in each of (N, H, W) planes."""
    finest = np.diff(np.diff(planes, _ORDER, axis=1), _ORDER, axis=2)
    median = np.median(np.abs(finest).reshape(len(planes), -1), axis=1)
    return median / (_MEDIAN_OF_NORMAL * comb(2 * _ORDER, _ORDER))


def noise(images: np.ndarray) -> np.ndarray:
    """Return (N, 2): the standard deviation of the noise in luminance, and of that in colour."""
    in_luminance = _grain(luminance_of(images)[:, 0])
    in_colour = _grain(images[:, 0] - images[:, -1]) / np.sqrt(2)
    return np.stack([in_luminance, in_colour], axis=1)


def _unit_noise(image: np.ndarray) -> np.ndarray:
    """Return normal noise that depends on the image alone, so that all models and all shards get the same."""
    grey_levels = np.rint(255 * image).astype(np.int32)
    return np.random.default_rng(crc32(grey_levels.tobytes())).standard_normal(image.shape, np.float32)


def set_noise(images: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    for_luminance, for_colour = np.sqrt(np.maximum(0, wanted**2 - noise(images) ** 2)).T
    fields = centred(np.stack([_unit_noise(image) for image in images]))
    if images.shape[1] == 1:
        return images + per_image(for_luminance) * fields
    luminance = luminance_of(fields)
    colour = fields - luminance
    return images + per_image(for_luminance / _LUMINANCE_OF_NOISE) * luminance + per_image(for_colour) * colour
