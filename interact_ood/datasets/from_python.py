"""A torch `Dataset` or `DataLoader`, a tensor or an array, as an image set. Images are read when they are needed."""

import hashlib
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, cast

import numpy as np

from ..support.errors import InputError, concerning
from .image_set import ImageSet, ThreadSafeRead, UnreadableSetError, image_key
from .item_labels import ItemLabels, Numbering, one_of_each_class
from .items import is_pair, is_single_image, parts_of
from .listings import classes_within, set_name
from .loaders import ResizedBatchError
from .readers import TRIED, Reader, Sighting, reader_of, stream_reader
from .scales import Scale, scale_of

Images = Any  # an ImageSet, a Dataset, a DataLoader, a tensor or an array, or a pair of images and labels

_TRIED_OF_A_PART = 8


class RandomImagesError(InputError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} gives other pixels each time an image is read, as random augmentation does, and what is computed "
            "from it is kept. Give it without that, with only the transforms that it has for testing."
        )


def is_one_set(images: Any) -> bool:
    """Tell one set from a list or a mapping of sets."""
    if not isinstance(images, tuple | list) or is_pair(images):
        return not isinstance(images, Mapping)
    first = images[0] if images else None
    image = parts_of(first)[0] if isinstance(first, tuple | dict) else first
    return is_single_image(image)


def _spread(places: np.ndarray, count: int) -> list[int]:
    return places[np.arange(count) * len(places) // count].tolist()


def _scales(reader: Reader, sightings: Mapping[int, Sighting]) -> list[Scale]:
    """Return a scale for each part of the set, and within it for each `Normalize`."""
    groups = defaultdict(list)
    for place, sighting in sightings.items():
        groups[int(reader.listing.part_of[place]), sighting.normalised_by].append(sighting.pixels)
    return [
        scale_of(images, normalised_by, reader.listing.parts[part].is_tensor)
        for (part, normalised_by), images in groups.items()
    ]


def _require_like(first: np.ndarray, pixels: np.ndarray, name: str) -> None:
    if pixels.dtype != first.dtype or (pixels.dtype.kind == "f" and pixels.shape != first.shape):
        raise UnreadableSetError(
            f"{name} mixes images of {first.dtype} {first.shape} and {pixels.dtype} {pixels.shape}. "
            "Give all as pictures, or all as floats of one size."
        )


def _numbering(reader: Reader, sightings: Mapping[int, Sighting], name: str) -> Numbering:
    tried = {place: reader.look_at(place).label for place in one_of_each_class(reader.listing)}
    tried |= {place: sighting.label for place, sighting in sightings.items()}
    return Numbering(reader.listing, tried, lambda place: reader.read(place)[1], name)


def _converted(images: Images, reader: Reader, name: str) -> tuple[ImageSet, bool]:
    """Return the set, and whether an image is the same each time it is read."""
    count = len(reader.names)
    if not count:
        raise InputError("There are no images.")
    of_whole_set = _spread(np.arange(count), TRIED)
    of_each_part = []
    for part in np.unique(reader.listing.part_of):
        of_each_part += _spread(np.flatnonzero(reader.listing.part_of == part), _TRIED_OF_A_PART)
    sightings = {place: reader.look_at(place) for place in dict.fromkeys(of_whole_set + of_each_part)}
    is_steady = reader.is_steady(sightings)
    first = sightings[0].pixels
    for sighting in sightings.values():
        _require_like(first, sighting.pixels, name)

    numbering = _numbering(reader, sightings, name)
    labels = ItemLabels(count, lambda place: numbering.number(place, reader.read(place)[1]), name)

    def read(place: int) -> np.ndarray:
        pixels, label = reader.read(place)
        labels[place] = numbering.number(place, label)
        _require_like(first, pixels, name)
        return pixels

    scales = _scales(reader, sightings) if first.dtype.kind == "f" else []
    keys = " ".join(image_key(sightings[place].pixels) for place in of_whole_set)
    digest = hashlib.sha256(keys.encode()).hexdigest()
    image_set = ImageSet(
        name,
        f"{count:,} images with the digest {digest[:12]}",
        reader.names,
        ThreadSafeRead(read) if reader.is_thread_safe else read,
        cast(np.ndarray, labels),
        numbering.classes,
        shape=first.shape if scales else None,
        statistics=next((scale.statistics for scale in scales if scale.statistics), None),
        _listed_labels=numbering.expected,
        _scales=scales,
        _origins=reader.origins,
        _possible_classes=[] if numbering.classes or numbering.renumbered else classes_within(images),
    )
    return image_set, is_steady


def _require_images(images: object) -> None:
    if isinstance(images, str | PathLike):
        what = repr(str(images))
    elif isinstance(images, Mapping) or not (isinstance(images, Iterable) or hasattr(images, "__getitem__")):
        what = f"a {type(images).__name__}"
    else:
        return
    raise InputError(
        "Images must be a set from load_dataset or load_images, a torch Dataset or DataLoader, a tensor or an "
        f"array, but are {what}."
    )


def as_image_set(images: Images, name: str, *, kept: bool = False) -> ImageSet:
    """Take any form of images as a set.

    `name` is for a set that has none. If what is computed from the set is `kept`, it must not be random.
    """
    if isinstance(images, ImageSet):
        return images
    _require_images(images)
    name = set_name(images, name)
    with concerning(name):
        try:
            image_set, is_steady = _converted(images, reader_of(images, name), name)
        except ResizedBatchError:
            image_set, is_steady = _converted(images, stream_reader(images, name), name)
    if kept and not is_steady:
        raise RandomImagesError(name)
    if not is_steady:
        warnings.warn(f"{name} has random augmentation, so these figures will not repeat.", stacklevel=3)
    return image_set
