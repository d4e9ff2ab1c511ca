"""Reading any item of the user's data set, loader, array or stream, as iterating over it would give that item."""

import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from torch.utils import data

from ..support.errors import InputError
from ..support.progress import progress_bar
from .image_set import image_key
from .items import Item, Label, as_item, is_array, is_pair, is_stack, items_of
from .listings import Listing, Part, class_names, image_names, innermost, listing_of
from .loaders import CollatedItems, drawn_batches, in_fixed_order
from .scales import Statistics, watching_normalisation

TRIED = 32  # images, each read twice: a flip goes unseen once in four billion sets


class Sighting(NamedTuple):
    """An item, and the statistics of each `Normalize` that ran while it was read."""

    pixels: np.ndarray
    label: Label
    normalised_by: frozenset[Statistics]


@dataclass(frozen=True)
class Reader:
    """Items are counted by their place in the order of iteration.

    Attributes:
        read: Gives the item at a place.
        look_at: Gives it cheaply and with its normalisation, to learn what kind of set this is.
        is_steady: Tells whether the items that were looked at come out the same when they are read again.
    """

    names: Sequence[str]
    listing: Listing
    read: Callable[[int], Item]
    look_at: Callable[[int], Sighting]
    is_steady: Callable[[Mapping[int, Sighting]], bool]


def _indexed_reader(
    names: Sequence[str], listing: Listing, read: Callable[[int], Item], read_alone: Callable[[int], Item]
) -> Reader:
    def look_at(place: int) -> Sighting:
        with watching_normalisation() as seen:
            return Sighting(*read_alone(place), frozenset(seen))

    def is_steady(sightings: Mapping[int, Sighting]) -> bool:
        return all(image_key(read_alone(place)[0]) == image_key(seen.pixels) for place, seen in sightings.items())

    return Reader(names, listing, read, look_at, is_steady)


def _array_reader(images: Any, labels: Sequence[Any]) -> Reader:
    if len(images) != len(labels):
        raise InputError(f"There are {len(images):,} images, but {len(labels):,} labels.")
    if not is_stack(images):
        raise InputError(f"An array of images has the shape (N, C, H, W) or (N, H, W, 3), not {tuple(images.shape)}.")
    listing = Listing.of_one_part(list(labels), Part(is_tensor=True))

    def read(place: int) -> Item:
        return as_item((images[place], listing.labels[place]))

    return _indexed_reader(image_names(images, range(len(images))), listing, read, read)


def _dataset_reader(dataset: Any, indices: Sequence[int]) -> Reader:
    def read(place: int) -> Item:
        return as_item(dataset[indices[place]])

    return _indexed_reader(image_names(dataset, indices), listing_of(dataset).take(indices), read, read)


def _loader_reader(loader: data.DataLoader[Any], name: str) -> Reader:
    batches, shuffled = drawn_batches(loader)
    by_number = _has_index(loader.dataset) and all(isinstance(index, int) for index in chain.from_iterable(batches))
    if loader.batch_sampler is None or not by_number:
        return stream_reader(loader, name)
    batches = in_fixed_order(batches) if shuffled else batches
    reader = _dataset_reader(loader.dataset, list(chain.from_iterable(batches)))
    if loader.collate_fn is data.default_collate or not batches:
        return reader

    items = CollatedItems(loader, batches)
    for place in range(min(TRIED, len(batches[0]))):
        # A function that reorders or mixes its batch leaves no image with the index and name of an item.
        if image_key(items[place][0]) != image_key(items.alone(place)[0]):
            return stream_reader(loader, name)
    return _indexed_reader(reader.names, reader.listing, items.__getitem__, items.alone)


def _items(stream: Iterable[Any]) -> Iterator[Sighting]:
    batched = isinstance(stream, data.DataLoader) and stream.batch_sampler is not None
    with watching_normalisation() as seen:
        for batch in stream:
            for item in () if batch is None else items_of(batch, batched):
                yield Sighting(*item, frozenset(seen))
            seen.clear()


def stream_reader(stream: Iterable[Any], name: str) -> Reader:
    """A stream cannot be read by index, so it goes to a temporary file."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    lock = threading.Lock()
    offsets = []
    labels = []
    keys = set()
    part_of = []
    normalisations: dict[frozenset[Statistics], int] = {}  # each makes a part
    for pixels, label, normalised_by in progress_bar(f"Reading {name}", _items(stream)):
        offsets.append(file.tell())
        labels.append(label)
        keys.add(image_key(pixels))
        part_of.append(normalisations.setdefault(normalised_by, len(normalisations)))
        np.save(file, pixels)

    def read(place: int) -> Item:
        with lock:
            file.seek(offsets[place])
            return np.load(file), labels[place]

    def look_at(place: int) -> Sighting:
        return Sighting(*read(place), list(normalisations)[part_of[place]])

    def is_steady(_: Mapping[int, Sighting]) -> bool:
        # A second pass may come in another order.
        return all(image_key(item.pixels) in keys for item in islice(_items(stream), TRIED))

    weakref.finalize(read, file.close)
    parts = [Part(class_names(innermost(stream)))] * len(normalisations)
    listing = Listing(labels, np.array(part_of, int), parts)
    return Reader(image_names(None, range(len(labels))), listing, read, look_at, is_steady)


def _has_index(dataset: Any) -> bool:
    is_stream = isinstance(dataset, data.IterableDataset)
    return not is_stream and hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")


def reader_of(given: Any, name: str) -> Reader:
    if is_pair(given):
        return _array_reader(*given)
    if is_array(given):
        return _array_reader(given, [None] * len(given))
    if isinstance(given, data.DataLoader):
        iterates_as_usual = type(given).__iter__ is data.DataLoader.__iter__
        if iterates_as_usual and not isinstance(given.dataset, data.IterableDataset):
            return _loader_reader(given, name)
    elif _has_index(given):
        return _dataset_reader(given, range(len(given)))
    return stream_reader(given, name)
