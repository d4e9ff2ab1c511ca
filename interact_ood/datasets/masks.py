"""Segmentation and inspection sets keep masks among their photos. Scored as photos, those would spoil every figure."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..support.errors import InputError, advised
from .files import open_image

_WORDS = r"masks?|seg(mentation)?s?|gt|ground[_ -]?truths?|labels?|annot(ation)?s?|trimaps?"
_IN_NAME = re.compile(rf"^({_WORDS})[_ .-]|[_ .-]({_WORDS})([_ .-]?[0-9]+)?$", re.IGNORECASE)
_FOLDER = re.compile(rf"(.*[_ -])?({_WORDS})([_ -].*|class|object)?", re.IGNORECASE)
_TRIED = 20  # files that are named like a mask and then looked at
_FEW_VALUES = 16  # which cover nearly all of a mask, and under two thirds of a photo


def _looks_like_a_mask(path: Path) -> bool:
    with suppress(InputError):  # an unreadable file is named when it is used
        pixels = np.asarray(open_image(path).convert("F"))
        counts = np.sort(np.unique(pixels, return_counts=True)[1])
        return bool(counts[-_FEW_VALUES:].sum() >= 0.95 * pixels.size)
    return False


def _named_as_masks(names: Sequence[Path]) -> list[tuple[Path, Path]]:
    """Pairs of a file that may be a mask, and the photo whose name it has."""
    by_stem = defaultdict(list)
    for name in names:
        by_stem[_IN_NAME.sub("", name.stem)].append(name)
    pairs = []
    for namesakes in (group for group in by_stem.values() if len(group) > 1):
        marked = [
            name for name in namesakes if _IN_NAME.search(name.stem) or any(map(_FOLDER.fullmatch, name.parts[:-1]))
        ]
        photo = next((name for name in namesakes if name not in marked), None)
        if photo is not None:
            pairs += [(mask, photo) for mask in marked]
        first_in_folder: dict[Path, Path] = {}
        for name in namesakes:
            first = first_in_folder.setdefault(name.parent, name)
            if first.suffix != name.suffix:
                pairs += [(name, first), (first, name)]
    return pairs


def require_no_masks(folder: Path, names: Sequence[Path]) -> None:
    """`names` are the paths of the images from the `folder`."""
    pairs = _named_as_masks(names)
    step = len(pairs) // _TRIED | 1  # odd, since pairs come in both orders
    for mask, photo in pairs[::step]:
        if _looks_like_a_mask(folder / mask):
            raise advised(
                f"{folder / mask} looks like the mask of {photo.as_posix()}, and would be scored as a photo.",
                "Choose the photos, as with {files}. The pattern * takes every file.",
                files=_pattern_for(photo, mask),
            )


def _pattern_for(photo: Path, mask: Path) -> str:
    """One that takes the photo and not the mask."""
    if photo.suffix.lower() != mask.suffix.lower():
        return f"*{photo.suffix}"
    for folder in photo.parts[:-1]:
        if folder not in mask.parts:
            return f"{folder}/*"
    return f"*[!{mask.stem[-1]}]{photo.suffix}"
