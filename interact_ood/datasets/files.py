"""Image files: decoding them, finding them, and making a set of them."""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ..support.errors import InputError, advised, brief
from ..support.safe_files import is_our_figure
from ..support.text_files import read_lines
from .bit_depth import deep_colour_as_bytes, deep_grey_as_bytes, is_deep_colour
from .image_set import NO_LABEL, ImageSet, caseless

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm")
# Named so that a file cannot pick a decoder that starts another program, as PostScript's does.
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM")


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(path, formats=_FORMATS) as image:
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
    """The decoded image, upright."""
    with _opened(path) as image:
        return ImageOps.exif_transpose(image)


def read_image(path: Path, bits: int | None = None) -> np.ndarray:
    """(H, W, 3) bytes. `bits` is how many of the bits of a 16-bit file are used."""
    with _opened(path) as image:
        decoded = deep_colour_as_bytes(image, path, bits) if is_deep_colour(image) else image
        return as_rgb(ImageOps.exif_transpose(decoded), str(path), bits)


def as_rgb(image: Image.Image, path: str, bits: int | None = None) -> np.ndarray:
    """(H, W, 3) bytes. Transparent parts are shown on white. `path` names the image in messages."""
    if image.mode.startswith("I") or image.mode == "F":  # Pillow would clip these to 255, not scale them
        image = deep_grey_as_bytes(image, path, bits)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.array(image.convert("RGB"))


def _printable(name: str) -> str:
    """File names need not be valid text."""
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
        lambda index: read_image(paths[index]),
        np.full(len(paths), NO_LABEL) if labels is None else np.array(labels),
        None if classes is None else [_printable(label) for label in classes],
        files=paths,
    )


def walk(folder: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    real = folder.resolve()
    if real in ancestors:  # a link back up the tree
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == "__MACOSX":
            continue
        if path.is_dir():
            yield from walk(path, ancestors | {real})
        elif path.suffix.lower() in SUFFIXES and not (path.suffix.lower() == ".png" and is_our_figure(path)):
            yield path


def matches(name: str, patterns: Sequence[str]) -> bool:
    """Whether a file's path, or the end of it, matches one of the patterns and none of those that start with "!"."""
    name = caseless(name)

    def fits(pattern: str) -> bool:
        pattern = caseless(pattern).replace("\\", "/")
        return fnmatchcase(name, pattern) or fnmatchcase(name, f"*/{pattern}")

    wanted = [pattern for pattern in patterns if not pattern.startswith("!")]
    unwanted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    return any(map(fits, wanted or ["*"])) and not any(map(fits, unwanted))


def no_match_error(where: Path, patterns: Sequence[str], example: str) -> InputError:
    problem = f"No image of {where} matches {' or '.join(patterns)}. They are named like {example}."
    return advised(problem, "To take all of this set, add a pattern as in {files}.", files=f"{where.name}/*")


def only_matching(images: ImageSet, patterns: Sequence[str], listing: Path) -> ImageSet:
    """Those images of a table or list whose names match."""
    matching = [index for index, name in enumerate(images.names) if matches(f"{listing.name}/{name}", patterns)]
    if not matching:
        raise no_match_error(listing, patterns, images.names[0])
    return images.subset(matching)


def with_bits(images: ImageSet, bits: int | None) -> ImageSet:
    files = images.files
    if bits is None or files is None:
        return images
    if not 8 <= bits <= 16:
        raise advised("{bits} must be from 8 to 16.")
    return replace(images, read=lambda index: read_image(files[index], bits), bits=bits)


def root_of(names: Sequence[str], listing: Path, roots: Sequence[Path]) -> Path:
    """The first folder from which the paths in a list lead to images."""
    for root in roots:
        if not names or any(os.path.isfile(root / name) for name in names[:20]):  # noqa: PTH113
            return root
    problem = f"Cannot find {names[0]}, the first image in {listing}."
    raise advised(problem, "Give the folder that the list's paths start from with {image_root}.")


def read_image_list(path: Path, image_root: Path | None, data_root: Path) -> ImageSet:
    """An OpenOOD list: on each line a path, relative to an image root, and a label (-1 for OOD)."""
    names, labels = [], []
    for number, line in read_lines(path):
        entry = re.fullmatch(r"(.+?)\s+(-?[0-9]{1,9})", line)
        if entry is None and not line.lower().endswith(SUFFIXES):
            raise InputError(f"Line {number} of {path} is not 'path label' with a whole number: {line[:80]!r}.")
        names.append((entry[1] if entry else line).replace("\\", "/"))
        labels.append(max(NO_LABEL, int(entry[2])) if entry else NO_LABEL)
    # OpenOOD keeps lists in data/benchmark_imglist/<set>/ and images in data/images_classic/.
    homes = [data_root, *path.resolve().parents[:3]]
    usual = [home / folder for home in homes for folder in ("images_classic", "images_largescale")]
    root = root_of(names, path, [image_root] if image_root else [path.parent, data_root, *usual])
    return file_set(path.stem, str(path.resolve()), [root / name for name in names], names, labels)
