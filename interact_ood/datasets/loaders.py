"""Which items a `DataLoader` yields, and in which batches. Its own sampler and collate function say so."""

from collections import Counter
from collections.abc import Sequence, Sized
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, DistributedSampler

from ..support.errors import InputError
from ..support.shards import torchrun_shard
from .image_set import UnreadableSetError, image_key
from .items import Item, is_array, items_of

_MOST_REPEATS = 10  # a sampler that yields each item more often than this is taken to be endless


class ResizedBatchError(UnreadableSetError):
    """A collate function gave more or fewer images than it was given."""


def _as_key(index: Any) -> int | str:
    is_whole_number = isinstance(index, int | np.integer) or (is_array(index) and index.ndim == 0)
    return int(index) if is_whole_number else repr(index)


def _one_epoch(loader: DataLoader[Any]) -> list[list[Any]]:
    size = len(loader.dataset) if isinstance(loader.dataset, Sized) else 1_000_000
    room = _MOST_REPEATS * size + 1000
    batches = []
    sampler = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    for drawn in sampler:
        is_batch = loader.batch_sampler is not None or isinstance(drawn, list) or np.ndim(drawn) == 1
        batches.append([_as_key(index) for index in drawn] if is_batch else [_as_key(drawn)])
        room -= len(batches[-1])
        if room < 0:
            raise InputError("Its sampler does not end. Give the loader's dataset, or a Subset of that.")
    return batches


def drawn_batches(loader: DataLoader[Any]) -> tuple[list[list[Any]], bool]:
    """Return the indices in each batch of one epoch, and whether the next epoch has them in another order.

    A loader whose epochs differ in more than their order has no fixed set of images, and is refused.
    """
    sampler = loader.sampler
    if isinstance(sampler, DistributedSampler) and sampler.num_replicas > 1 and torchrun_shard() is not None:
        raise InputError(
            "Its sampler gives each process other images, but the work is shared out here. Give the loader's dataset."
        )
    with torch.random.fork_rng(devices=[]):
        batches = _one_epoch(loader)
        members = Counter(chain.from_iterable(batches))
        shuffled = False
        # Two draws from a small set can agree by chance, and are cheap to repeat.
        n_repeats = int(np.clip(100_000 // (members.total() + 1), 1, 40))
        for _ in range(n_repeats):
            again = _one_epoch(loader)
            if Counter(chain.from_iterable(again)) != members:
                raise InputError(
                    "Its sampler draws other images in each epoch, as weights, replacement, or shuffle with drop_last "
                    "do. Give the loader's dataset, or a Subset of that."
                )
            shuffled = shuffled or again != batches
    return batches, shuffled


def in_fixed_order(batches: list[list[int]]) -> list[list[int]]:
    """Return batches of the same sizes with their indices sorted, so that a shuffled loader gives one result."""
    indices = iter(sorted(chain.from_iterable(batches)))
    return [[next(indices) for _ in range(size)] for size in sorted(map(len, batches), reverse=True)]


def fetched(dataset: Any, indices: Sequence[int]) -> Any:
    """Return items as a loader gets them from its data set, which may have a way of its own to read several."""
    read_several = getattr(dataset, "__getitems__", None)
    return read_several(list(indices)) if read_several else [dataset[index] for index in indices]


def depends_on_workers(loader: DataLoader[Any], batch: Sequence[int]) -> bool:
    """Tell whether its `worker_init_fn` does more than to seed, such as opening the files that the set reads."""
    if not loader.num_workers or loader.worker_init_fn is None:
        return False

    def image_keys(**workers: Any) -> list[str]:
        alone = DataLoader(loader.dataset, batch_sampler=[list(batch)], collate_fn=loader.collate_fn, **workers)
        return [image_key(pixels) for collated in alone for pixels, _ in items_of(collated, batched=True)]

    with torch.random.fork_rng(devices=[]):
        context = loader.multiprocessing_context
        in_worker = image_keys(num_workers=1, worker_init_fn=loader.worker_init_fn, multiprocessing_context=context)
        try:
            return image_keys() != in_worker
        except Exception:  # the user's code misses what the worker sets up
            return True


class CollatedItems:
    """The items of a loader with a collate function of its own, each taken from the batch that it comes in."""

    def __init__(self, loader: DataLoader[Any], batches: Sequence[Sequence[int]]) -> None:
        self._loader = loader
        self._batches = batches
        self._places = [(number, place) for number, batch in enumerate(batches) for place in range(len(batch))]
        self._batch = lru_cache(maxsize=1)(lambda number: self._collate(batches[number]))

    def _collate(self, indices: Sequence[int]) -> list[Item]:
        try:
            batch = self._loader.collate_fn(fetched(self._loader.dataset, indices))
            items = [] if batch is None else list(items_of(batch, batched=True))
        except (IndexError, RuntimeError, ValueError) as error:
            if len(indices) > 1 or isinstance(error, InputError):
                raise
            items = []  # a function that drops bad items can rarely stack none
        if len(items) != len(indices):
            raise ResizedBatchError(
                f"A collate function made {len(items)} images of {len(indices)}. Give iter(loader), which is read once."
            )
        return items

    def __getitem__(self, place: int) -> Item:
        number, place_in_batch = self._places[place]
        return self._batch(number)[place_in_batch]

    def alone(self, place: int) -> Item:
        """Return the item as a batch of one would give it, which spares reading the others."""
        number, place_in_batch = self._places[place]
        return self._collate([self._batches[number][place_in_batch]])[0]
