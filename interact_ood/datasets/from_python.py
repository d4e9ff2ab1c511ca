"""A torch `Dataset` or `DataLoader`, a tensor or an array, as an image set. Images are read when they are needed."""

import hashlib
import tempfile
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils import data

from ..support.errors import InputError, concerning
from ..support.progress import progress_bar
from .image_set import NO_LABEL, ImageSet, UnreadableSetError, image_key
from .items import Item, as_item, as_label, is_array, is_stack, items_of, parts_of

Images = Any  # an ImageSet, a Dataset, a DataLoader, a tensor or an array, or a pair of images and labels

TRIED = 32  # images, each read twice: a flip goes unseen once in four billion sets
_WHOLE_SAMPLERS = (data.SequentialSampler, data.RandomSampler, data.WeightedRandomSampler, data.DistributedSampler)
_CONTAINERS = ("TensorDataset", "Subset", "ConcatDataset", "DatasetFolder", "ImageFolder", "Dataset")


class RandomImagesError(InputError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} gives other pixels each time an image is read, as random augmentation does, and what is computed "
            "from it is kept. Give it without that, with only the transforms that it has for testing."
        )


def _is_pair(given: Any) -> bool:
    """Of all images and all labels."""
    return isinstance(given, tuple | list) and len(given) == 2 and is_stack(given[0]) and not is_stack(given[1])


def is_one_set(given: Any) -> bool:
    """As against a list or a mapping of sets."""
    if not isinstance(given, tuple | list) or _is_pair(given):
        return not isinstance(given, Mapping)
    first = given[0] if given else None
    image = parts_of(first)[0] if isinstance(first, tuple | dict) else first
    return hasattr(image, "getbands") or (is_array(image) and not is_stack(image))


def _innermost(dataset: Any) -> Any:
    return _innermost(dataset.dataset) if isinstance(dataset, data.Subset | data.DataLoader) else dataset


def _name(dataset: Any, usual: str) -> str:
    kind = type(dataset).__name__
    if kind == "ImageFolder":
        return Path(dataset.root).resolve().name
    if kind in _CONTAINERS or not isinstance(dataset, data.Dataset):
        return usual
    train = getattr(dataset, "train", None)
    return kind + ((" train" if train else " test") if isinstance(train, bool) else "")


def _statistics(dataset: Any) -> Any:
    """Those of the one `Normalize` among its transforms."""
    transform = getattr(dataset, "transform", None)
    found = [step for step in getattr(transform, "transforms", [transform]) if hasattr(step, "std")]
    if len(found) != 1 or not hasattr(found[0], "mean"):
        return None
    return tuple(tuple(np.ravel(numbers).tolist()) for numbers in (found[0].mean, found[0].std))


def _listed_labels(dataset: Any) -> Any:
    """Where a set lists them, no image need be read for its label."""
    if isinstance(dataset, data.Subset):
        inner = _listed_labels(dataset.dataset)
        return None if inner is None else [inner[index] for index in dataset.indices]
    if isinstance(dataset, data.TensorDataset):
        return dataset.tensors[1] if len(dataset.tensors) > 1 else [None] * len(dataset)
    found: Any = getattr(dataset, "targets", getattr(dataset, "labels", None))
    return found if (is_array(found) or isinstance(found, list)) and len(found) == len(dataset) else None


def _stream(given: Iterable[Any]) -> Iterator[Item]:
    batched = isinstance(given, data.DataLoader) and given.batch_size is not None
    return (item for batch in given for item in items_of(batch, batched))


def _spooled(given: Iterable[Any], name: str) -> tuple[Callable[[int], Item], list[Any], set[str]]:
    """A stream cannot be read by index, so it goes to a temporary file. Also its labels, and its images' keys."""
    file, lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
    places, labels, keys = [], [], set()
    for pixels, label in progress_bar(f"Reading {name}", _stream(given)):
        places.append(file.tell())
        labels.append(label)
        keys.add(image_key(pixels))
        np.save(file, pixels)

    def read(index: int) -> Item:
        with lock:
            file.seek(places[index])
            return np.load(file), labels[index]

    weakref.finalize(read, file.close)
    return read, labels, keys


def _by_index(given: Any) -> tuple[Callable[[int], Item], Sequence[int], Sequence[Any] | None]:
    """How to read an item, which ones there are, and perhaps the labels of all."""
    if _is_pair(given) or is_array(given):
        images, labels = given if _is_pair(given) else (given, [None] * len(given))
        if len(images) != len(labels):
            raise InputError(f"There are {len(images):,} images, but {len(labels):,} labels.")
        if not is_stack(images) and images.ndim != 4:
            raise InputError(
                f"An array of images has the shape (N, C, H, W) or (N, H, W, 3), not {tuple(images.shape)}."
            )
        return lambda index: as_item((images[index], labels[index])), range(len(images)), labels
    if not isinstance(given, data.DataLoader):
        return lambda index: as_item(given[index]), range(len(given)), _listed_labels(given)
    read, indices, labels = _by_index(given.dataset)
    if not isinstance(given.sampler, _WHOLE_SAMPLERS):
        indices = sorted(set(map(int, given.sampler)))
    if given.collate_fn is data.default_collate:
        return read, indices, labels
    return lambda index: next(items_of(given.collate_fn([given.dataset[index]]), True)), indices, labels


def _is_stream(given: Any) -> bool:
    if isinstance(given, data.DataLoader):
        return given.batch_size is None or _is_stream(given.dataset)
    return isinstance(given, data.IterableDataset) or not (hasattr(given, "__getitem__") and hasattr(given, "__len__"))


def _numbered(labels: Sequence[Any], dataset: Any) -> tuple[np.ndarray, Sequence[str] | None]:
    if names := sorted({label for label in labels if isinstance(label, str)}):
        numbers = {name: number for number, name in enumerate(names)}
        return np.array([numbers.get(label, NO_LABEL) for label in labels]), names
    found = np.array([NO_LABEL if label is None else label for label in labels])
    classes = None if getattr(dataset, "target_transform", None) else getattr(dataset, "classes", None)
    named = isinstance(classes, list | tuple) and all(isinstance(name, str) for name in classes)
    return found, classes if classes and named and 0 <= found.max() < len(classes) else None


def _converted(given: Any, name: str) -> tuple[ImageSet, bool]:
    """And whether an image is the same each time it is read."""
    keys: set[str] = set()
    if streamed := _is_stream(given):
        read, spooled, keys = _spooled(given, name)
    read, indices, listed = (read, range(len(spooled)), spooled) if streamed else _by_index(given)
    if not len(indices):
        raise InputError("There are no images.")
    tried = [indices[place * len(indices) // TRIED] for place in range(TRIED)]
    items = [read(index) for index in tried]
    first, digests = items[0][0], [image_key(pixels) for pixels, _ in items]
    if streamed:  # which may come in another order
        steady = all(image_key(pixels) in keys for pixels, _ in islice(_stream(given), TRIED))
    else:
        steady = digests == [image_key(read(index)[0]) for index in tried]

    if listed is not None and [as_label(listed[index]) for index in tried] == [label for _, label in items]:
        labels = [as_label(listed[index]) for index in indices]
    elif all(label is None for _, label in items):
        labels = [None] * len(indices)
    else:
        labels = [read(index)[1] for index in progress_bar(f"Reading the labels of {name}", indices)]

    def pixels_of(place: int) -> np.ndarray:
        pixels = read(indices[place])[0]
        if pixels.dtype != first.dtype or (pixels.dtype.kind == "f" and pixels.shape != first.shape):
            raise UnreadableSetError(
                f"{name} mixes images of {first.dtype} {first.shape} and {pixels.dtype} {pixels.shape}. "
                "Give all as pictures, or all as floats of one size."
            )
        return pixels

    inner, floats = _innermost(given), first.dtype.kind == "f"
    numbers, classes = _numbered(labels, inner)
    source = f"{len(indices):,} images with the digest {hashlib.sha256(' '.join(digests).encode()).hexdigest()[:12]}"
    kind: dict[str, Any] = {"shape": first.shape, "statistics": _statistics(inner)} if floats else {}
    return ImageSet(name, source, _names(given, indices), pixels_of, numbers, classes, **kind), steady


def _names(given: Any, indices: Sequence[int]) -> list[str]:
    """Files where the set lists them, and otherwise the index in the data set itself."""
    if isinstance(given, data.DataLoader) and not _is_stream(given):
        return _names(given.dataset, indices)
    if isinstance(given, data.Subset):
        return _names(given.dataset, [int(given.indices[index]) for index in indices])
    if type(given).__name__ == "ImageFolder":
        return [Path(given.samples[index][0]).relative_to(given.root).as_posix() for index in indices]
    return [f"#{index}" for index in indices]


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
    with concerning(name := _name(_innermost(given), name)):
        images, steady = _converted(given, name)
    if kept and not steady:
        raise RandomImagesError(name)
    if not steady:
        warnings.warn(f"{name} has random augmentation, so these figures will not repeat.", stacklevel=3)
    return images
