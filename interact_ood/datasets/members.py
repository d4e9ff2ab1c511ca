"""What tells one set from another. Their members do; a path or a name does not."""

import hashlib
import json
import os
from collections.abc import Hashable, Sequence
from contextlib import closing, suppress
from functools import cache, cached_property

import numpy as np

from ..support.errors import InputError
from .ahead import each_image
from .image_set import ImageSet, image_key


class SetDigest:
    """The digest of a set's images, or of the `chosen` ones, by which caches, runs, checkpoints and studies know them.

    It covers every byte of their files, or else every pixel. Files record it, so it must not change.
    """

    def __init__(self, images: ImageSet, chosen: Sequence[int] | None = None, progress: bool = False) -> None:
        self._images = images
        self._chosen = list(range(len(images)) if chosen is None else chosen)
        self._progress = progress

    @cached_property
    def unlabelled(self) -> str:
        """The digest of the images alone."""
        images = self._images
        hasher = hashlib.sha256()
        label = f"Checking {images.name}"
        with closing(each_image(self._content, images, self._chosen, label, self._progress)) as contents:
            for index, content in contents:
                hasher.update(content)
                hasher.update(f" {index} ".encode())
        if images.bits:  # the same files then give other pixels
            hasher.update(f"{images.bits} bits".encode())
        return hasher.hexdigest()

    def _content(self, index: int) -> bytes:
        images = self._images
        with suppress(OSError, InputError):  # an unreadable image is named when it is used
            return images.files[index].read_bytes() if images.files else image_key(images[index]).encode()
        return b""

    def labelled(self, labels: np.ndarray | None = None) -> str:
        """Return the digest of the images with their own labels, or with these, one for each image of the set."""
        of_images = self.unlabelled  # first, since a set from Python learns its labels as it is read
        labels = self._images.labels if labels is None else labels
        text = json.dumps([of_images, labels[self._chosen].tolist()])
        return hashlib.sha256(text.encode()).hexdigest()[:16]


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
