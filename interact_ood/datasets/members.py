"""Whether sets have the same images. Their members tell that; a path or a name does not."""

import os
from functools import cache

import numpy as np

from .image_set import ImageSet


def _file_paths(images: ImageSet) -> set[tuple[str, str]]:
    real_folder = cache(os.path.realpath)
    return {(real_folder(file.parent), file.name) for file in images.files or ()}


def shared_images(first: ImageSet, second: ImageSet) -> int:
    """How many images two sets share, because they list the same files or were cut from one source."""
    if not first.source or not second.source:
        return 0
    if first.files and second.files:
        return len(_file_paths(first) & _file_paths(second))
    if first.source != second.source:
        return 0
    places = {name: index for index, name in enumerate(second.names)}
    pairs = [(index, places[name]) for index, name in enumerate(first.names) if name in places]
    # Sources that only look alike, such as two tensors that differ in a few images, share nothing.
    if first.read is second.read or all(np.array_equal(first[own], second[other]) for own, other in pairs):
        return len(pairs)
    return 0


def same_images(first: ImageSet, second: ImageSet) -> bool:
    if first.read is second.read:
        return True
    return len(first) == len(second) and shared_images(first, second) == len(set(first.names))
