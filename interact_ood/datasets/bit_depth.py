"""Images with more than 8 bits for each value. A 16-bit file does not say how many of its bits the camera used."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from ..support.errors import InputError, spell
from .image_set import UnreadableSetError

_MOST_CAMERA_BITS = 14  # of the cameras that do not fill 16
_HOT_PIXELS = 0.001  # the share of values that a faulty sensor may put anywhere


def _used_bits(values: np.ndarray, name: str, bits: int | None) -> int:
    brightest = int(np.quantile(values, 1 - _HOT_PIXELS, method="higher"))
    if bits is None and 0 < brightest < 1 << _MOST_CAMERA_BITS:
        likely = max(8, brightest.bit_length() + brightest.bit_length() % 2)
        raise UnreadableSetError(
            f"{name} has 16 bits for each value, but hardly any is above {brightest:,}. It is from a camera with "
            "fewer bits, or it is very dark. Say how many are used when you load the files, as with "
            f"{spell('bits', likely)}, or 16 if it is meant to be dark.",
            setting="bits",
        )
    if bits is not None and brightest >= 1 << bits:
        raise UnreadableSetError(
            f"{name} has the value {brightest:,}, which is too large for {spell('bits', bits)}.", setting="bits"
        )
    return bits or 16


def deep_grey_as_bytes(image: Image.Image, name: str, bits: int | None) -> Image.Image:
    """Convert an image in one of Pillow's modes for whole numbers or floats."""
    values = np.asarray(image)
    largest = 1 if image.mode == "F" else 65535
    if not (values.min() >= 0 and values.max() <= largest):
        raise InputError(f"{name} holds values that are neither 16-bit nor from 0 to 1: rescale it first.")
    if image.mode == "F":
        white = 1
    elif image.mode == "I" and bits is None and values.max() <= 255:
        white = 255
    else:
        white = (1 << _used_bits(values, name, bits)) - 1
    return Image.fromarray((values / white * 255).round().clip(0, 255).astype(np.uint8))


def is_deep_colour(image: Any) -> bool:
    """Tell whether a file that is not yet decoded has 16-bit colour, of which Pillow keeps only the upper byte."""
    if image.mode not in ("RGB", "RGBA") or image.format not in ("PNG", "PPM", "TIFF"):
        return False
    if image.format == "TIFF":
        return 16 in image.tag_v2.get(ExifTags.Base.BitsPerSample, ())
    codec, _, _, layout = image.tile[0]
    if image.format == "PNG":
        return ";16" in layout
    return codec == "ppm" and layout[-1] == 65535


def _deep_colour_values(image: Any, path: Path) -> np.ndarray:
    import imagecodecs

    if image.format == "PPM":
        shape = image.height, image.width, 3
        return np.fromfile(path, ">u2", int(np.prod(shape)), offset=image.tile[0][2]).reshape(shape)
    if image.format == "PNG":
        return imagecodecs.png_decode(path.read_bytes())
    values = imagecodecs.tiff_decode(path.read_bytes())
    is_planar = image.tag_v2.get(ExifTags.Base.PlanarConfiguration) == 2
    return np.moveaxis(values, 0, -1) if is_planar else values


def deep_colour_as_bytes(image: Image.Image, path: Path, bits: int | None) -> Image.Image:
    values = _deep_colour_values(image, path)
    has_alpha = image.mode == "RGBA"
    colours = values[..., :-1] if has_alpha else values[..., :3]
    channels = np.minimum(colours >> (_used_bits(colours, str(path), bits) - 8), 255)
    if has_alpha:
        channels = np.dstack([channels, values[..., -1] >> 8])
    picture = Image.fromarray(channels.astype(np.uint8))
    if orientation := image.getexif().get(ExifTags.Base.Orientation):
        picture.getexif()[ExifTags.Base.Orientation] = orientation
    return picture
