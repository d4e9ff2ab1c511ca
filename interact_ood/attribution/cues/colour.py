"""Brightness, tint, contrast and saturation: the means and spreads of an image's luminance and of its colour.

An image is its luminance plus its colour, which has no luminance. So each of the four edits leaves the other three as
they are. All images here are (N, C, H, W) floats.
"""

import numpy as np

from ...models.preprocessing import GREY

FLAT = 1e-5  # a smaller spread is the rounding of float32

_WEIGHTS = np.array(GREY, np.float32)


def luminance_of(images: np.ndarray) -> np.ndarray:
    """Return the (N, 1, H, W) luminance, by the weights with which Pillow and torchvision make an image grey."""
    count, channels, height, width = images.shape
    if channels == 1:
        return images
    return (_WEIGHTS @ images.reshape(count, 3, -1)).reshape(count, 1, height, width)


def centred(planes: np.ndarray) -> np.ndarray:
    return planes - planes.mean(axis=(2, 3), keepdims=True)


def spread(deviations: np.ndarray) -> np.ndarray:
    """Return the root mean square of each image."""
    rows = deviations.reshape(len(deviations), -1)
    return np.sqrt(np.vecdot(rows, rows) / rows.shape[1])


def per_image(numbers: np.ndarray) -> np.ndarray:
    """Return one number for each image, in the shape that multiplies images."""
    return numbers.astype(np.float32)[:, None, None, None]


def luminance_deviations(images: np.ndarray) -> np.ndarray:
    return centred(luminance_of(images))


def colour_deviations(images: np.ndarray) -> np.ndarray:
    return centred(images - luminance_of(images))


def with_spread(deviations: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return the deviations, scaled to the wanted spread. Those of a flat image stay as they are."""
    present = spread(deviations)
    factors = np.divide(wanted, present, out=np.ones(len(present)), where=present > FLAT)
    return per_image(factors) * deviations


def brightness(images: np.ndarray) -> np.ndarray:
    """Return the mean luminance."""
    return luminance_of(images.mean(axis=(2, 3), keepdims=True)).ravel()


def set_brightness(images: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return images + per_image(wanted - brightness(images))


def tint(images: np.ndarray) -> np.ndarray:
    """Return (N, 2): how far the mean red and the mean blue lie above the mean luminance."""
    means = images.mean(axis=(2, 3), keepdims=True)
    return (means - luminance_of(means))[:, [0, -1], 0, 0]


def set_tint(images: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    red, blue = (wanted - tint(images)).T
    green = -(GREY[0] * red + GREY[2] * blue) / GREY[1]  # which keeps the luminance
    shifts = np.stack([red, green, blue], axis=1, dtype=np.float32)
    return images + shifts[:, :, None, None]


def contrast(images: np.ndarray) -> np.ndarray:
    """Return the standard deviation of the luminance."""
    return spread(luminance_deviations(images))


def set_contrast(images: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    deviations = luminance_deviations(images)
    return images + (with_spread(deviations, wanted) - deviations)


def saturation(images: np.ndarray) -> np.ndarray:
    """Return the standard deviation of the colour around the tint."""
    return spread(colour_deviations(images))


def set_saturation(images: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    deviations = colour_deviations(images)
    return images + (with_spread(deviations, wanted) - deviations)
