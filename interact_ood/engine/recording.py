"""The torch calls of one real forward pass. Shape checks, output objects and hooks need no special care that way."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor
from torch._C import DisableTorchFunction
from torch.fx.node import map_aggregate
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from ..support.errors import brief
from ..support.guard import Model, logits_of
from .dense import ordinary_batch

# Calls that tell Python about a tensor, but nothing about its values. `__get__` reads an attribute, such as `shape`.
DESCRIPTIONS = {
    *("__get__", "__len__", "size", "dim", "ndimension", "numel", "nelement", "stride", "element_size", "type"),
    *("is_contiguous", "is_floating_point", "is_complex", "get_device", "result_type"),
}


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


class Untraceable(Exception):
    """The model has no record that the engine can trust; the message says why."""


@dataclass(eq=False)
class Node:
    """The image, or a result of one call."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    memory: int  # the same number for all views of one tensor
    constant: Tensor | None  # its value, if the image has no part in it


@dataclass(frozen=True)
class Call:
    """Its arguments hold nodes in place of all tensors but those from outside the pass, such as weights."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    inputs: list[Node]  # the arguments that depend on the image
    outputs: list[Node]
    written: Node | None  # the argument that it changes in place
    autocast: torch.dtype | None  # the precision of the model's own autocast block around it, if there is one

    def leaves(self) -> list[Any]:
        return leaves((self.args, self.kwargs))

    def sources(self) -> list[Node]:
        return [leaf for leaf in self.leaves() if isinstance(leaf, Node)]

    def arguments(self, swap: Callable[[Any], Any]) -> Any:
        """The `args` and `kwargs`, with each of the `leaves` swapped."""
        return map_aggregate((self.args, self.kwargs), swap)


def leaves(nested: Any) -> list[Any]:
    found: list[Any] = []
    map_aggregate(nested, found.append)
    return found


def tensors_in(nested: Any) -> list[Tensor]:
    return [nested] if isinstance(nested, Tensor) else [leaf for leaf in leaves(nested) if isinstance(leaf, Tensor)]


def _version(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class Recording(TorchFunctionMode):
    """Notes the calls made while it is open. It keeps no activation.

    Attributes:
        flaw: Why the same calls may be wrong for another image, if they may.
    """

    def __init__(self, images: Tensor) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.flaw = ""
        self._device_type = images.device.type
        self._nodes = ByTensor[Node]()
        self._numbers: Iterator[int] = count(1)
        self._read_constants: set[int] = set()  # the addresses of those that have met the image
        self._varying = {0}  # memory that depends on the image
        self.image = self.output = self._node(images, 0)

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        tensors = tensors_in((args, kwargs))
        with DisableTorchFunction():  # other modes need not hear what we ask of tensors
            versions = list(map(_version, tensors))
        try:
            result = func(*args, **kwargs)
        except Exception:
            self.note_flaw(f"it goes on after an error in `{getattr(func, '__name__', '')}`")
            raise
        try:
            with DisableTorchFunction():
                written = [one for one, version in zip(tensors, versions, strict=True) if _version(one) != version]
                self._note(func, (args, kwargs), tensors, written, result)
        except (RuntimeError, NotImplementedError) as error:  # a tensor without plain memory, such as a sparse one
            self.note_flaw(f"it uses an unusual kind of tensor: {brief(error)}")
        return result

    def note_flaw(self, flaw: str) -> None:
        """Only the first one is kept."""
        self.flaw = self.flaw or flaw

    def _node(self, tensor: Tensor, memory: int) -> Node:
        constant = None if memory in self._varying else tensor
        node = Node(tuple(tensor.shape), tensor.stride(), tensor.dtype, memory, constant)
        self._nodes.put(tensor, node, hold=constant is not None)
        return node

    def _note(self, function: Any, arguments: Any, tensors: list[Tensor], written: list[Tensor], result: Any) -> None:
        known: dict[Tensor, Any] = {tensor: self._nodes[tensor] for tensor in tensors if tensor in self._nodes}
        inputs = [node for node in known.values() if node.memory in self._varying]
        results, name = tensors_in(result), getattr(function, "__name__", "")
        if not results and not written:
            if inputs and name not in DESCRIPTIONS:
                self.note_flaw(f"its code looks at values that depend on the image, by `{name}`")
            return
        if self._read_constants.intersection(changed := set(map(_address, written))):
            self.note_flaw("it changes a weight or constant in place after using it")
        if inputs:
            constants = (tensor for tensor in tensors if not any(known.get(tensor) is node for node in inputs))
            self._read_constants |= set(map(_address, constants)) - changed
        if any(tensor not in known for tensor in written):
            if inputs:
                self.note_flaw("it writes into a tensor that outlives the pass")
            return
        if inputs and torch.is_grad_enabled():
            self.note_flaw("it takes gradients")

        args, kwargs = map_aggregate(
            arguments, lambda leaf: known.get(leaf, leaf) if isinstance(leaf, Tensor) else leaf
        )
        memories = {_address(tensor): node.memory for tensor, node in known.items()}
        places = [memories.get(_address(tensor), next(self._numbers)) for tensor in results]
        if inputs:
            self._varying.update(places, (known[tensor].memory for tensor in written))
        outputs = [self._node(tensor, place) for tensor, place in zip(results, places, strict=True)]
        target = known[written[0]] if written else None
        autocast = torch.get_autocast_dtype(self._device_type) if torch.is_autocast_enabled(self._device_type) else None
        self.calls.append(Call(function, args, dict(kwargs), inputs, outputs, target, autocast))

    def close(self, logits: Tensor) -> None:
        """The pass has given these."""
        if logits in self._nodes:
            self.output = self._nodes[logits]
        if self.output is self.image or self.output.memory not in self._varying:
            self.note_flaw("its logits come from code that torch does not show, such as a scripted module")
        self._nodes.clear()

    def needed(self) -> dict[int, Call]:
        return needed_calls(dict(enumerate(self.calls)), self.output)


def record(model: Model, images: Tensor) -> Recording:
    images = ordinary_batch(images)
    with Recording(images) as recording:
        logits = logits_of(model(images), len(images))
    recording.close(logits)
    return recording


def needed_calls(calls: dict[int, Call], output: Node) -> dict[int, Call]:
    """Those that the output depends on, by their places in the recording."""
    wanted, memories, needed = {output}, {output.memory}, {}
    for place, call in reversed(calls.items()):
        if wanted.intersection(call.outputs) or (call.written and call.written.memory in memories):
            wanted.update(call.sources())
            memories.update(source.memory for source in call.sources())
            needed[place] = call
    return dict(reversed(needed.items()))
