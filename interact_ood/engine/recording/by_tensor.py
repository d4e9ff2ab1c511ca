"""A mapping with tensors as keys."""

from collections.abc import Iterator
from typing import Generic, TypeVar

from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

Entry = TypeVar("Entry")


class ByTensor(Generic[Entry]):
    """A mapping from tensors, which keeps alive only those that it is told to hold.

    `swap_tensors` refuses a tensor with a weak reference. Weights must have none, or a model that swaps them for
    a while could not swap them back.
    """

    def __init__(self) -> None:
        self._held: dict[Tensor, Entry] = {}
        self._weak = WeakIdKeyDictionary()

    def put(self, tensor: Tensor, entry: Entry, hold: bool = False) -> None:
        if tensor in self._held or (hold and tensor not in self._weak):
            self._held[tensor] = entry
        else:
            self._weak[tensor] = entry

    def __contains__(self, tensor: Tensor) -> bool:
        return tensor in self._held or tensor in self._weak

    def __getitem__(self, tensor: Tensor) -> Entry:
        return self._held[tensor] if tensor in self._held else self._weak[tensor]

    def __iter__(self) -> Iterator[Tensor]:
        return iter([*self._held, *self._weak])

    def clear(self) -> None:
        self._held.clear()
        self._weak.clear()
