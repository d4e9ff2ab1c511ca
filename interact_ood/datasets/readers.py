"""Reading any item of the user's data set, loader, array or stream, as iterating over it would give that item."""

import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from torch.utils import data

from ..support.errors import InputError
from ..support.progress import progress_bar
from .image_set import image_key
from .items import Item, Label, as_item, is_array, is_pair, is_stack, items_of, parts_of
from .listings import Listing, Part, class_names, has_index, image_names, innermost, label_column, listing_of, origins
from .loaders import CollatedItems, depends_on_workers, drawn_batches, fetched, in_fixed_order
from .scales import Statistics, watching_normalisation
from .thread_safety import is_thread_safe

TRIED = 32  # images, each read twice: a flip goes unseen once in four billion sets


class Sighting(NamedTuple):
    """An item, and the statistics of each `Normalize` that ran while it was read."""

    pixels: np.ndarray
    label: Label
    normalised_by: frozenset[Statistics]


@dataclass(frozen=True)
class Reader:
    """A way to read the items of a set. They are counted by their place in the order of iteration.

    Attributes:
        origins: Where each item comes from, which shows whether two sets overlap.
        read: Gives the item at a place.
        look_at: Gives it cheaply and with its normalisation, to learn what kind of set this is.
        is_steady: Tells whether the items that were looked at come out the same when they are read again.
        is_thread_safe: Whether several threads may call `read` at once.
    """

    names: Sequence[str]
    origins: Sequence[Hashable]
    listing: Listing
    read: Callable[[int], Item]
    look_at: Callable[[int], Sighting]
    is_steady: Callable[[Mapping[int, Sighting]], bool]
    is_thread_safe: bool = False


def _indexed_reader(
    dataset: Any,
    indices: Sequence[int],
    listing: Listing,
    read: Callable[[int], Item],
    read_alone: Callable[[int], Item],
) -> Reader:
    def look_at(place: int) -> Sighting:
        with watching_normalisation() as seen:
            return Sighting(*read_alone(place), frozenset(seen))

    def is_steady(sightings: Mapping[int, Sighting]) -> bool:
        return all(image_key(read_alone(place)[0]) == image_key(seen.pixels) for place, seen in sightings.items())

    return Reader(image_names(dataset, indices), origins(dataset, indices), listing, read, look_at, is_steady)


def _array_reader(images: Any, labels: Sequence[Any]) -> Reader:
    if len(images) != len(labels):
        raise InputError(f"There are {len(images):,} images, but {len(labels):,} labels.")
    if not is_stack(images):
        raise InputError(f"An array of images has the shape (N, C, H, W) or (N, H, W, 3), not {tuple(images.shape)}.")
    listing = Listing.of_one_part(list(labels), Part(is_tensor=True))

    def read(place: int) -> Item:
        return as_item((images[place], listing.labels[place]))

    return _indexed_reader(images, range(len(images)), listing, read, read)


def _require_unspoilt(get: Callable[[int], Any], index: int) -> None:
    """Some images are read more than once, which a set that edits its stored images does not survive."""
    image = parts_of(get(index))[0]
    if not is_array(image):
        return
    before = image_key(as_item(image)[0])
    get(index)
    if image_key(as_item(image)[0]) != before:
        raise InputError(
            "It changes its stored images each time they are read, as a transform with inplace=True does. "
            "Load it afresh, with a transform that makes a copy."
        )


def _dataset_reader(dataset: Any, indices: Sequence[int], get: Callable[[int], Any]) -> Reader:
    """Read some items of a data set. `get` gives the item of an index."""
    label_key = label_column(innermost(dataset))
    if len(indices):
        _require_unspoilt(get, indices[0])

    def read(place: int) -> Item:
        return as_item(get(indices[place]), label_key)

    reader = _indexed_reader(dataset, indices, listing_of(dataset).take(indices), read, read)
    return replace(reader, is_thread_safe=is_thread_safe(dataset))


def _loader_reader(loader: data.DataLoader[Any], name: str) -> Reader:
    dataset = loader.dataset
    batches, shuffled = drawn_batches(loader)
    by_number = has_index(dataset) and all(isinstance(index, int) for index in chain.from_iterable(batches))
    if loader.batch_sampler is None or not batches or not by_number or depends_on_workers(loader, batches[0]):
        return stream_reader(loader, name)
    batches = in_fixed_order(batches) if shuffled else batches
    indices = list(chain.from_iterable(batches))
    if class_names(loader):  # which then hold for whatever it yields
        return stream_reader(loader, name)
    if loader.collate_fn is data.default_collate:
        return _dataset_reader(dataset, indices, lambda index: fetched(dataset, [index])[0])

    items = CollatedItems(loader, batches)
    for place in range(min(TRIED, len(batches[0]))):
        # A function that reorders or mixes its batch leaves no image with the index and name of an item.
        if image_key(items[place][0]) != image_key(items.alone(place)[0]):
            return stream_reader(loader, name)
    listing = listing_of(dataset).take(indices)
    listing = replace(listing, parts=[replace(part, is_wrapped=True) for part in listing.parts])
    return _indexed_reader(dataset, indices, listing, items.__getitem__, items.alone)


def _items(stream: Iterable[Any]) -> Iterator[Sighting]:
    batched = isinstance(stream, data.DataLoader) and stream.batch_sampler is not None
    with watching_normalisation() as seen:
        for batch in stream:
            if batch is not None:
                yield from (Sighting(*item, frozenset(seen)) for item in items_of(batch, batched))
            seen.clear()


def stream_reader(stream: Iterable[Any], name: str) -> Reader:
    """Copy a stream to a temporary file, since it cannot be read by index."""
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
    is_plain_loader = isinstance(stream, data.DataLoader) and stream.collate_fn is data.default_collate
    classes = class_names(stream) or (class_names(innermost(stream)) if is_plain_loader else None)
    parts = [Part(classes)] * len(normalisations)
    listing = Listing(labels, np.array(part_of, int), parts)
    places = range(len(labels))
    return Reader(image_names(stream, places), origins(stream, places), listing, read, look_at, is_steady)


def reader_of(images: Any, name: str) -> Reader:
    if is_pair(images):
        return _array_reader(*images)
    if is_array(images):
        return _array_reader(images, [None] * len(images))
    if isinstance(images, data.DataLoader):
        iterates_as_usual = type(images).__iter__ is data.DataLoader.__iter__
        if iterates_as_usual and not isinstance(images.dataset, data.IterableDataset):
            return _loader_reader(images, name)
    elif has_index(images):
        return _dataset_reader(images, range(len(images)), images.__getitem__)
    return stream_reader(images, name)
