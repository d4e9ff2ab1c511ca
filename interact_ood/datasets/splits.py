"""What people call the parts of a set."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..support.errors import InputError
from .files import walk

_NAMES = {"test": "test(ing)?", "val": "val(id(ation)?)?|eval(uation)?|dev|holdout", "train": "train(ing)?"}


def split_of(name: str) -> str | None:
    """Return "test", "val" or "train" if the name means one of them, as Train, seg_test and training_set do."""
    word = re.sub(r"^seg[_ -]|[_ -]?(set|data|images|split|[0-9]{4})$", "", name.strip().lower())
    return next((split for split, pattern in _NAMES.items() if re.fullmatch(pattern, word)), None)


def chosen_split(split: str, present: set[str | None], where: Path) -> str:
    """Return the split to take. Validation images stand in for test images that are not there."""
    chosen = "val" if split == "test" and "test" not in present else split
    if chosen not in present:
        others = ", ".join(sorted(filter(None, present)))
        raise InputError(
            f"{where} has no {split} images, only {others}. Name the subfolder of one of those as the set."
        )
    return chosen


def split_folders(folder: Path) -> dict[str | None, Path]:
    """Return the subfolder of each split, if there are such. A class can be called "train" too, as in CIFAR-100."""
    subfolders = sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith((".", "__")))
    by_split: dict[str | None, Path] = {}
    for path in sorted(subfolders, key=lambda path: path.name in _NAMES):  # an exact name comes last, and so wins
        if split := split_of(path.name):
            by_split[split] = path
    if len(by_split) == 1:
        (candidate,) = by_split.values()
        has_classes = any(path.is_dir() for path in candidate.iterdir())
        others_have_images = any(any(walk(path)) for path in subfolders if path != candidate)
        if others_have_images and not has_classes:
            return {}
    return by_split


def nested_split(folder: Path, files: Sequence[Path], split: str) -> tuple[str, dict[Path, Path]] | None:
    """Find splits further down, as in cat/train/. Return the chosen one, and its files with their paths without it.

    `files` are paths from the `folder`. Those in no split are left out, as they are beside train/ and test/.
    """
    for depth in range(1, max((len(file.parts) for file in files), default=0) - 1):
        folders = {file: file.parts[depth] for file in files if len(file.parts) > depth + 1}
        splits = {name: split_of(name) for name in set(folders.values())}
        present = set(splits.values()) - {None}
        if len(present) > 1:
            chosen = chosen_split(split, present, folder)
            inside = [file for file, name in folders.items() if splits[name] == chosen]
            return chosen, {file: Path(*file.parts[:depth], *file.parts[depth + 1 :]) for file in inside}
    return None
