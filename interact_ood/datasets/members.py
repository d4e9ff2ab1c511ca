"""Whether sets have the same images. Their members tell that; a path or a name does not."""

import os
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from ..support.errors import InputError
from .image_set import ImageSet


def _origins(images: ImageSet) -> Sequence[Hashable]:
    if images._origins is not None:
        return images._origins
    if images.files:
        real_folder = cache(os.path.realpath)
        return [(real_folder(file.parent), file.name) for file in images.files]
    return [(images.source, name) for name in images.names]


def _is_same_image(first: ImageSet, own: int, second: ImageSet, other: int) -> bool:
    with suppress(InputError):  # an unreadable one is named when it is used
        return np.array_equal(first[own], second[other])
    return True


def shared_images(first: ImageSet, second: ImageSet) -> int:
    """Count the images that two sets share: they come from one file or one place of a source, and have the same pixels.

    A set that blurs the ID images, say, has their origins but shares none of them.
    """
    if not first.source or not second.source:
        return 0
    places = {origin: index for index, origin in enumerate(_origins(second))}
    pairs = [(index, places[origin]) for index, origin in enumerate(_origins(first)) if origin in places]
    read_alike = first.read is second.read or (first.files and second.files)
    if read_alike or all(_is_same_image(first, own, second, other) for own, other in pairs):
        return len(pairs)
    return 0


def same_images(first: ImageSet, second: ImageSet) -> bool:
    if first.read is second.read:
        return True
    return len(first) == len(second) and shared_images(first, second) == shared_images(second, first) == len(first)
