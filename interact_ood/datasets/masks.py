"""Segmentation and inspection sets keep masks among their photos. Scored as photos, those would spoil every figure."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..support.errors import InputError, input_error
from .files import open_image

_WORDS = r"masks?|seg(mentation)?s?|gt(fine|coarse)?|ground[_ -]?truths?|labels?|annot(ation)?s?|trimaps?|manual|lesion"
_MARK = re.compile(rf"(?<![a-z])({_WORDS})(class|object|ids)?(?![a-z])", re.IGNORECASE)
_TRIED = 20  # files that are named like a mask and then looked at
_FEW_VALUES = 16  # which cover nearly all of a mask, and under two thirds of a photo


def _looks_like_a_mask(path: Path) -> bool:
    with suppress(InputError):  # an unreadable file is named when it is used
        pixels = np.asarray(open_image(path).convert("F"))
        counts = np.sort(np.unique(pixels, return_counts=True)[1])
        return bool(counts[-_FEW_VALUES:].sum() >= 0.95 * pixels.size)
    return False


def _suspects(names: Sequence[Path]) -> list[tuple[Path, Path, str]]:
    """Return each file that is named like a mask, with a photo beside it and a pattern that leaves such files out."""
    by_stem = defaultdict(list)
    for name in names:
        by_stem[name.with_suffix("")].append(name)
    unmarked = next((name for name in names if not _MARK.search(name.as_posix())), None)
    suspects = []
    for name in names:
        namesakes = [other for other in by_stem[name.with_suffix("")] if other != name]
        shorter, _, ending = name.stem.rpartition("_")
        if namesakes:
            suspects.append((name, namesakes[0], f"*{namesakes[0].suffix}"))
        elif shorter and (name.parent / shorter) in by_stem:
            suspects.append((name, by_stem[name.parent / shorter][0], f"!*_{ending}.*"))
        elif unmarked and (mark := _MARK.search(name.as_posix())):
            in_folder = next((folder for folder in name.parts[:-1] if mark[0] in folder), None)
            suspects.append((name, unmarked, f"!{in_folder}/*" if in_folder else f"!*{mark[0]}*{name.suffix}"))
    return suspects


def require_no_masks(folder: Path, names: Sequence[Path]) -> None:
    """Refuse a folder that has masks among its photos. `names` are the paths of the images from the `folder`."""
    suspects = _suspects(names)
    step = len(suspects) // _TRIED | 1  # odd, since photos and masks take turns
    for mask, photo, pattern in suspects[::step]:
        # In a set of line drawings, every image has few values. There only a shared name shows a mask.
        if _looks_like_a_mask(folder / mask) and (mask.stem == photo.stem or not _looks_like_a_mask(folder / photo)):
            raise input_error(
                f"{folder / mask} looks like the segmentation mask of a photo such as {photo.as_posix()}, and would be "
                "scored too.",
                "Choose the photos, as with {files}. The pattern * takes every file.",
                files=pattern,
            )
