"""Image files: loose, in folders, or named in a list."""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ..support.errors import InputError, advised, brief
from ..support.safe_files import is_our_figure
from ..support.text_files import read_lines
from .image_set import NO_LABEL, ImageSet

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm")
# Named so that a file cannot pick a decoder that starts another program, as PostScript's does.
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM")


def open_image(path: Path) -> Image.Image:
    """The decoded image, upright."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(path, formats=_FORMATS) as image:
                return ImageOps.exif_transpose(image)
    except FileNotFoundError:
        raise InputError(f"The image {path} does not exist.") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise InputError(f"{path} has more than {Image.MAX_IMAGE_PIXELS:,} pixels: shrink it first.") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"Cannot read {path} as an image ({brief(error)}).") from error


def read_image(path: Path) -> np.ndarray:
    return as_rgb(open_image(path), str(path))


def as_rgb(image: Image.Image, path: str) -> np.ndarray:
    """(H, W, 3) bytes. Transparent parts are shown on white. `path` names the image in messages."""
    if image.mode.startswith("I") or image.mode == "F":  # Pillow would clip these to 255, not scale them
        values = np.asarray(image)
        white = 1 if image.mode == "F" else 255 if image.mode == "I" and values.max() <= 255 else 65535
        if white == 65535 and 0 < values.max() < 4096:
            warnings.warn(f"{path} is read as 16-bit, and is then nearly black. Rescale it if it is not.", stacklevel=2)
        values = values / white
        if not (values.min() >= 0 and values.max() <= 1):
            raise InputError(f"{path} holds values that are neither 16-bit nor from 0 to 1: rescale it first.")
        image = Image.fromarray((values * 255).round().astype(np.uint8))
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


def read_folder(folder: Path, name: str, part: tuple[str, dict[Path, Path]] | None = None) -> ImageSet:
    """All images below a folder, or the `part` of `nested_split`. If every one is in a subfolder, those are classes."""
    split, found = part or ("", {path: path.relative_to(folder) for path in walk(folder)})
    paths, relative = list(found), list(found.values())
    name, source = (f"{text} {split}" if split else str(text) for text in (name, folder.resolve()))
    names = [path.relative_to(folder).as_posix() for path in paths]
    loose = [path for path in relative if len(path.parts) == 1]
    if 0 < len(loose) < len(paths):
        warnings.warn(
            f"{folder / loose[0]} is in no subfolder, so the subfolders are not read as classes.", stacklevel=2
        )
    if loose or not paths:
        return file_set(name, source, paths, names)
    # Look through a lone wrapping folder, as in dtd/images/<class>.
    depth = 0
    while len({path.parts[depth] for path in relative}) == 1 and all(len(p.parts) > depth + 2 for p in relative):
        depth += 1
    folders = [path.parts[depth] for path in relative]
    if all(re.fullmatch(r"n[0-9]{8}", path.parent.name) for path in relative):  # as in ImageNet-C's fog/3/<class>
        folders = [path.parent.name for path in relative]
    if set(folders) == {"images"}:  # as in Tiny ImageNet's test set
        return file_set(name, source, paths, names)
    if all(re.fullmatch("[0-9]{1,5}", label) for label in folders):
        return replace(file_set(name, source, paths, names, list(map(int, folders))), numbered=True)
    classes = {label: index for index, label in enumerate(sorted(set(folders)))}
    return file_set(name, source, paths, names, [classes[label] for label in folders], list(classes))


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
