"""A torch `Dataset` or `DataLoader`, a tensor or an array, as an image set. Images are read when they are needed."""

import hashlib
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, cast

import numpy as np

from ..support.errors import InputError, concerning
from .image_set import ImageSet, UnreadableSetError, image_key
from .item_labels import ItemLabels, Numbering, one_of_each_class
from .items import is_array, is_pair, is_stack, parts_of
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


def is_one_set(given: Any) -> bool:
    """As against a list or a mapping of sets."""
    if not isinstance(given, tuple | list) or is_pair(given):
        return not isinstance(given, Mapping)
    first = given[0] if given else None
    image = parts_of(first)[0] if isinstance(first, tuple | dict) else first
    return hasattr(image, "getbands") or (is_array(image) and not is_stack(image))


def _spread(places: np.ndarray, count: int) -> list[int]:
    return places[np.arange(count) * len(places) // count].tolist()


def _scales(reader: Reader, sightings: Mapping[int, Sighting]) -> list[Scale]:
    """One for each part of the set, and within it for each `Normalize`."""
    groups = defaultdict(list)
    for place, sighting in sightings.items():
        groups[int(reader.listing.part_of[place]), sighting.normalised_by].append(sighting.pixels)
    return [
        scale_of(images, normalised_by, reader.listing.parts[part].is_tensor)
        for (part, normalised_by), images in groups.items()
    ]


def _converted(given: Images, reader: Reader, name: str) -> tuple[ImageSet, bool]:
    """The set, and whether an image is the same each time it is read."""
    count = len(reader.names)
    if not count:
        raise InputError("There are no images.")
    tried = _spread(np.arange(count), TRIED)
    of_parts = [
        place
        for part in np.unique(reader.listing.part_of)
        for place in _spread(np.flatnonzero(reader.listing.part_of == part), _TRIED_OF_A_PART)
    ]
    sightings = {place: reader.look_at(place) for place in dict.fromkeys(tried + of_parts)}
    steady = reader.is_steady(sightings)
    first = sightings[0].pixels

    def checked(pixels: np.ndarray) -> np.ndarray:
        if pixels.dtype != first.dtype or (pixels.dtype.kind == "f" and pixels.shape != first.shape):
            raise UnreadableSetError(
                f"{name} mixes images of {first.dtype} {first.shape} and {pixels.dtype} {pixels.shape}. "
                "Give all as pictures, or all as floats of one size."
            )
        return pixels

    tried_labels = {place: reader.look_at(place).label for place in one_of_each_class(reader.listing)}
    tried_labels |= {place: sighting.label for place, sighting in sightings.items()}
    numbering = Numbering(reader.listing, tried_labels, lambda place: reader.read(place)[1], name)
    labels = ItemLabels(count, lambda place: numbering.number(place, reader.read(place)[1]), name)

    def read(place: int) -> np.ndarray:
        pixels, label = reader.read(place)
        labels[place] = numbering.number(place, label)
        return checked(pixels)

    for sighting in sightings.values():
        checked(sighting.pixels)
    scales = _scales(reader, sightings) if first.dtype.kind == "f" else []
    digest = hashlib.sha256(" ".join(image_key(sightings[place].pixels) for place in tried).encode()).hexdigest()
    images = ImageSet(
        name,
        f"{count:,} images with the digest {digest[:12]}",
        reader.names,
        read,
        cast(np.ndarray, labels),
        numbering.classes,
        shape=first.shape if scales else None,
        statistics=next((scale.statistics for scale in scales if scale.statistics), None),
        _listed_labels=numbering.expected,
        _scales=scales,
        _origins=reader.origins,
        _possible_classes=[] if numbering.classes or numbering.renumbered else classes_within(given),
    )
    return images, steady


def as_image_set(given: Images, name: str, *, kept: bool = False) -> ImageSet:
    """`name` is for a set that has none. If what is computed from it is `kept`, it must not be random."""
    if isinstance(given, ImageSet):
        return given
    if isinstance(given, str | PathLike | Mapping) or not (
        isinstance(given, Iterable) or hasattr(given, "__getitem__")
    ):
        found = repr(str(given)) if isinstance(given, str | PathLike) else f"a {type(given).__name__}"
        raise InputError(
            "Images must be a set from load_dataset or load_images, a torch Dataset or DataLoader, a tensor or an "
            f"array, but are {found}."
        )
    name = set_name(given, name)
    with concerning(name):
        try:
            images, steady = _converted(given, reader_of(given, name), name)
        except ResizedBatchError:
            images, steady = _converted(given, stream_reader(given, name), name)
    if kept and not steady:
        raise RandomImagesError(name)
    if not steady:
        warnings.warn(f"{name} has random augmentation, so these figures will not repeat.", stacklevel=3)
    return images
