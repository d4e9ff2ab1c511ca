"""Image sets listed in a text file, as OpenOOD's are."""

import re
from collections.abc import Sequence
from os.path import isfile
from pathlib import Path

from ..support.errors import InputError, input_error
from ..support.text_files import read_lines
from .files import SUFFIXES, file_set
from .image_set import NO_LABEL, ImageSet

_TRIED = 20  # paths of a list, of which one must lead to a file


def root_of(names: Sequence[str], listing: Path, roots: Sequence[Path]) -> Path:
    """Return the first folder from which the paths in a list lead to images."""
    for root in roots:
        # Path.is_file would raise an error for a name that is too long.
        if not names or any(isfile(root / name) for name in names[:_TRIED]):  # noqa: PTH113
            return root
    problem = f"Cannot find {names[0]}, the first image in {listing}."
    raise input_error(problem, "Give the folder that the list's paths start from with {image_root}.")


def _usual_roots(path: Path, data_root: Path) -> list[Path]:
    """OpenOOD keeps lists in data/benchmark_imglist/<set>/, and images in data/images_classic/."""
    roots = [path.parent, data_root]
    for home in (data_root, *path.resolve().parents[:3]):
        roots += [home / "images_classic", home / "images_largescale"]
    return roots


def read_image_list(path: Path, image_root: Path | None, data_root: Path) -> ImageSet:
    """Open a list that has on each line a path from an image root, and perhaps a label, which is -1 for OOD."""
    names = []
    labels = []
    for number, line in read_lines(path):
        if entry := re.fullmatch(r"(.+?)\s+(-?[0-9]{1,9})", line):
            name = entry[1]
            label = max(NO_LABEL, int(entry[2]))
        elif line.lower().endswith(SUFFIXES):
            name = line
            label = NO_LABEL
        else:
            raise InputError(f"Line {number} of {path} is not 'path label' with a whole number: {line[:80]!r}.")
        names.append(name.replace("\\", "/"))
        labels.append(label)
    root = root_of(names, path, [image_root] if image_root else _usual_roots(path, data_root))
    return file_set(path.stem, str(path.resolve()), [root / name for name in names], names, labels)
