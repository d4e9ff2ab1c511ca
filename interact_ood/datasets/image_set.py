"""A set of images, and the choice of some of them."""

import hashlib
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import Image

from ..support.errors import InputError, input_error, spell
from .scales import Scale

NO_LABEL = -1

Decoded = np.ndarray | Image.Image  # an image of a set, or an RGB picture that has its bytes


def caseless(name: str) -> str:
    """Return what names are compared by. macOS may store an accent apart from its letter, where others join them."""
    return unicodedata.normalize("NFC", name).casefold()


class UnreadableSetError(InputError):
    """What is wrong with an image is the whole set's fault, so leaving that one out would not help."""


@dataclass(frozen=True, eq=False)
class ThreadSafeRead:
    """The `read` of a set that several threads may read at once, and in any order.

    Attributes:
        decode: May give a picture in place of its bytes, which spares whoever resizes it two copies.
    """

    decode: Callable[[int], Decoded]

    def __call__(self, index: int) -> np.ndarray:
        image = self.decode(index)
        return image if isinstance(image, np.ndarray) else np.array(image)


@dataclass(frozen=True, repr=False)
class ImageSet:
    """A set of images with their names and labels, as `load_dataset` and `load_images` return it.

    An image is read only when it is asked for. `images[i]` is (H, W, 3) RGB bytes, or floats if the set has a `shape`.

    Attributes:
        name: What it is called in the output.
        source: Where it comes from, which tells it from other sets. It is empty for loose files.
        names: The name of each image within the set.
        labels: The label of each image; -1 where it has none.
        classes: The name of each label, if the set gives them.
        array: All images as (N, H, W, C), if that is how they are stored.
        numbered: Whether the labels are the names of folders, which a model may have in another order.
        assumptions: What had to be assumed because the files do not say it, by topic.
        files: The file of each image, if that is how they are stored.
        whole: Whether these are all the images of the source.
        shape: (C, H, W), if the images are floats that a model takes as they are.
        statistics: The mean and standard deviation by which those were normalised, if the set tells.
        bits: How many of the bits of its 16-bit files are used, if that was given.
    """

    name: str
    source: str
    names: Sequence[str]
    read: Callable[[int], np.ndarray]
    labels: np.ndarray
    classes: Sequence[str] | None = None
    array: np.ndarray | None = None
    files: Sequence[Path] | None = None
    numbered: bool = False
    assumptions: Mapping[str, str] = field(default_factory=dict)
    whole: bool = True
    shape: tuple[int, ...] | None = None
    statistics: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    bits: int | None = None
    _listed_labels: np.ndarray | None = None  # what to expect of `labels`, where these take reading the images
    _scales: Sequence[Scale] = ()
    _origins: Sequence[Hashable] | None = None  # of each image of a set from Python
    _possible_classes: Sequence[Sequence[str]] = ()  # names of sets inside it, which may or may not be its labels'

    def __post_init__(self) -> None:
        if not self.names:
            raise InputError(f"There are no images in {self.source or self.name}.")

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> np.ndarray:
        return self.read(index)

    def __repr__(self) -> str:
        return f"<ImageSet {self.name}: {len(self):,} images>"

    def subset(self, indices: Sequence[int]) -> "ImageSet":
        """Return a set of only the images at these places."""
        indices = [int(index) for index in indices]
        if indices == list(range(len(self))):
            return self
        return replace(
            self,
            names=[self.names[index] for index in indices],
            read=_read_of_subset(self.read, indices),
            labels=self.labels[indices],
            array=None,
            files=None if self.files is None else [self.files[index] for index in indices],
            whole=False,
            _listed_labels=None,
            _origins=None if self._origins is None else [self._origins[index] for index in indices],
        )

    def label_name(self, index: int) -> str:
        """Return the name of the label of the image at that place."""
        label = self.labels[index]
        return self.classes[label] if self.classes is not None and label != NO_LABEL else ""

    def side(self) -> int | None:
        """Return the shorter side of the first readable image."""
        for index in range(min(len(self), 10)):
            try:
                return min(self.shape[1:] if self.shape else self[index].shape[:2])
            except InputError:
                continue
        return None

    def select(self, limit: int | None = None, indices: Sequence[int] | None = None, seed: int = 0) -> list[int]:
        """Return the `indices`, or the first `limit` of a seeded order that takes the classes in turn, or all."""
        if indices is not None:
            if limit is not None:
                raise input_error("Give {limit} or {indices}, not both.")
            for index in indices:
                if not 0 <= index < len(self):
                    problem = f"There is no image {index} in {self.name}: they are 0 to {len(self) - 1}."
                    raise input_error(problem, "Correct {indices}.")
            return list(dict.fromkeys(map(int, indices)))
        if limit is None:
            return list(range(len(self)))
        if limit < 1:
            raise InputError(f"{spell('limit')} must be at least 1, not {limit}.", setting="limit")

        def shuffled(name: str) -> bytes:
            return hashlib.sha256(f"{seed}/{name}".encode(errors="replace")).digest()

        by_class = defaultdict(list)
        labels = listed_labels(self)
        for index in sorted(range(len(self)), key=lambda index: shuffled(self.names[index])):
            by_class[int(labels[index])].append(index)
        turns = []
        for label, members in by_class.items():
            place_in_turn = shuffled(f"class {label}")
            turns += [(turn, place_in_turn, index) for turn, index in enumerate(members[:limit])]
        return [index for *_, index in sorted(turns)[:limit]]


def _read_of_subset(read: Callable[[int], np.ndarray], indices: Sequence[int]) -> Callable[[int], np.ndarray]:
    if isinstance(read, ThreadSafeRead):
        return ThreadSafeRead(lambda index: read.decode(indices[index]))
    return lambda index: read(indices[index])


def decoded(images: ImageSet, index: int) -> Decoded:
    """Return an image in the form that takes least work."""
    return images.read.decode(index) if isinstance(images.read, ThreadSafeRead) else images[index]


def listed_labels(images: ImageSet) -> np.ndarray:
    """Return labels that take no reading, to choose images and to check a model. An image's own may differ."""
    return images.labels if images._listed_labels is None else images._listed_labels


def with_all_labels(images: ImageSet) -> ImageSet:
    """Return the same set, with every label read."""
    return replace(images, labels=np.asarray(images.labels), _listed_labels=None)


def float_scales(images: ImageSet) -> Sequence[Scale]:
    """Return how the pictures of each part of a set became floats. A set of pictures has no such parts."""
    return images._scales


def image_key(pixels: np.ndarray) -> str:
    """Identify an image by its pixels before any resizing, whatever its file, format or position."""
    return hashlib.sha256(str(pixels.shape).encode() + pixels.tobytes()).hexdigest()[:20]
