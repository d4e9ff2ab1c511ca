"""Image files: decoding them, finding them, and making a set of them."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ..support.errors import InputError, brief, input_error
from ..support.own_figures import is_our_figure
from .bit_depth import deep_colour_as_bytes, deep_grey_as_bytes, is_deep_colour
from .image_set import NO_LABEL, ImageSet, ThreadSafeRead

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm")
# Named so that a file cannot pick a decoder that starts another program, as PostScript's does.
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM")


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            # Pillow only warns up to twice its limit, and a filter of warnings would hold for all threads.
            if Image.MAX_IMAGE_PIXELS and image.width * image.height > Image.MAX_IMAGE_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"The image {path} does not exist.") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise InputError(f"{path} has more than {Image.MAX_IMAGE_PIXELS:,} pixels: shrink it first.") from None
    except (OSError, RuntimeError, SyntaxError, ValueError) as error:
        raise InputError(f"Cannot read {path} as an image ({brief(error)}).") from error


def open_image(path: Path) -> Image.Image:
    """Decode an image, and turn it upright."""
    with _opened(path) as image:
        return ImageOps.exif_transpose(image)


def _read_picture(path: Path, bits: int | None = None) -> Image.Image:
    with _opened(path) as image:
        decoded = deep_colour_as_bytes(image, path, bits) if is_deep_colour(image) else image
        ImageOps.exif_transpose(decoded, in_place=True)
        return _rgb_picture(decoded, str(path), bits)


def read_image(path: Path, bits: int | None = None) -> np.ndarray:
    """Read an image as (H, W, 3) bytes. `bits` is how many of the bits of a 16-bit file are used."""
    return np.array(_read_picture(path, bits))


def as_rgb(image: Image.Image, path: str, bits: int | None = None) -> np.ndarray:
    """Return (H, W, 3) bytes. Transparent parts are shown on white. `path` names the image in messages."""
    return np.array(_rgb_picture(image, path, bits))


def _rgb_picture(image: Image.Image, path: str, bits: int | None) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":  # Pillow would clip these to 255, not scale them
        image = deep_grey_as_bytes(image, path, bits)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _printable(name: str) -> str:
    """Return a file's name as valid text, which it need not be."""
    return os.fsencode(name).decode(errors="replace")


def file_set(
    name: str,
    source: str,
    paths: Sequence[Path],
    names: Sequence[str],
    labels: Sequence[int] | None = None,
    classes: Sequence[str] | None = None,
) -> ImageSet:
    return ImageSet(
        _printable(name),
        _printable(source),
        [_printable(image) for image in names],
        ThreadSafeRead(lambda index: _read_picture(paths[index])),
        np.full(len(paths), NO_LABEL) if labels is None else np.array(labels),
        None if classes is None else [_printable(label) for label in classes],
        files=paths,
    )


def _is_users_image(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in SUFFIXES and not (suffix == ".png" and is_our_figure(path))


def walk(folder: Path, others: Collection[str] = (), ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield the image files below a folder in order, without hidden ones and without our own figures.

    Files with one of the `others` as their suffix are yielded too.
    """
    real = folder.resolve()
    if real in ancestors:  # a link back up the tree
        return
    for name in sorted(os.listdir(folder)):  # noqa: PTH208, since names take far less memory than paths
        if name.startswith(".") or name == "__MACOSX":
            continue
        path = folder / name
        if path.is_dir():
            yield from walk(path, others, ancestors | {real})
        elif _is_users_image(path) or path.suffix.lower() in others:
            yield path


def with_bits(images: ImageSet, bits: int | None) -> ImageSet:
    files = images.files
    if bits is None or files is None:
        return images
    if not 8 <= bits <= 16:
        raise input_error("{bits} must be from 8 to 16.")
    return replace(images, read=ThreadSafeRead(lambda index: _read_picture(files[index], bits)), bits=bits)
