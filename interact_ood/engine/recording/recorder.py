"""Note the torch calls of one real forward pass. Shape checks, output objects and hooks need no special care then."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import torch
from torch import Tensor
from torch._C import DisableTorchFunction
from torch.overrides import TorchFunctionMode

from ...support.errors import brief
from ...support.model_outputs import Model, logits_of
from ..dense import ordinary_batch
from .by_tensor import ByTensor
from .calls import Args, Call, Kwargs, Node, TorchFunction, function_name, map_leaves, needed_calls, tensors_in

# Calls that tell Python about a tensor, but nothing about its values. `__get__` reads an attribute, such as `shape`.
DESCRIPTIONS = {
    *("__get__", "__len__", "size", "dim", "ndimension", "numel", "nelement", "stride", "element_size", "type"),
    *("is_contiguous", "is_floating_point", "is_complex", "get_device", "result_type"),
}
_IMAGE_MEMORY = 0


def _version(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class Recording(TorchFunctionMode):
    """The calls that are made while it is open. It keeps no activation.

    Attributes:
        flaw: Why the same calls may be wrong for another image, if they may.
    """

    def __init__(self, images: Tensor) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.flaw = ""
        self._device_type = images.device.type
        self._nodes = ByTensor[Node]()
        self._new_memories = count(_IMAGE_MEMORY + 1)
        self._varying = {_IMAGE_MEMORY}  # memory that depends on the image
        self._used_constants: set[int] = set()  # the addresses of those that have met the image
        self.image = self._new_node(images, _IMAGE_MEMORY)
        self.output = self.image

    def __torch_function__(
        self, func: TorchFunction, types: Sequence[type], args: Args = (), kwargs: Kwargs | None = None
    ) -> Any:
        kwargs = kwargs or {}
        tensors = tensors_in((args, kwargs))
        with DisableTorchFunction():  # other modes need not hear what we ask of tensors
            versions = [_version(tensor) for tensor in tensors]
        try:
            result = func(*args, **kwargs)
        except Exception:
            self.note_flaw(f"it goes on after an error in `{function_name(func)}`")
            raise
        try:
            with DisableTorchFunction():
                written = [tensor for tensor, old in zip(tensors, versions, strict=True) if _version(tensor) != old]
                self._note(func, (args, kwargs), tensors, written, tensors_in(result))
        except (RuntimeError, NotImplementedError) as error:  # a tensor without plain memory, such as a sparse one
            self.note_flaw(f"it uses an unusual kind of tensor: {brief(error)}")
        return result

    def note_flaw(self, flaw: str) -> None:
        """Keep this flaw, unless there is an earlier one."""
        self.flaw = self.flaw or flaw

    def close(self, logits: Tensor) -> None:
        """End the recording of a pass that has given these logits."""
        if logits in self._nodes:
            self.output = self._nodes[logits]
        if self.output is self.image or self.output.memory not in self._varying:
            self.note_flaw("its logits come from code that torch does not show, such as a scripted module")
        self._nodes.clear()

    def needed(self) -> dict[int, Call]:
        """Return the calls that the logits depend on, by their places."""
        return needed_calls(dict(enumerate(self.calls)), self.output)

    def _new_node(self, tensor: Tensor, memory: int) -> Node:
        constant = None if memory in self._varying else tensor
        node = Node(tuple(tensor.shape), tensor.stride(), tensor.dtype, memory, constant)
        self._nodes.put(tensor, node, hold=constant is not None)
        return node

    def _note(
        self,
        function: TorchFunction,
        arguments: tuple[Args, Kwargs],
        tensors: list[Tensor],
        written: list[Tensor],
        results: list[Tensor],
    ) -> None:
        """Add a call that was given the `tensors`, has changed those that are `written`, and has made the `results`."""
        nodes = {tensor: self._nodes[tensor] for tensor in tensors if tensor in self._nodes}
        inputs = [node for node in nodes.values() if node.memory in self._varying]
        if not results and not written:
            name = function_name(function)
            if inputs and name not in DESCRIPTIONS:
                self.note_flaw(f"its code looks at values that depend on the image, by `{name}`")
            return

        constants_beside_image = [tensor for tensor in tensors if nodes.get(tensor) not in inputs] if inputs else []
        self._note_constants(constants_beside_image, written)
        if any(tensor not in nodes for tensor in written):
            if inputs:
                self.note_flaw("it writes into a tensor that outlives the pass")
            return
        if inputs and torch.is_grad_enabled():
            self.note_flaw("it takes gradients")

        args, kwargs = map_leaves(arguments, lambda leaf: nodes.get(leaf, leaf) if isinstance(leaf, Tensor) else leaf)
        memory_at = {_address(tensor): node.memory for tensor, node in nodes.items()}
        memories = [memory_at.get(_address(tensor), next(self._new_memories)) for tensor in results]
        if inputs:
            self._varying.update(memories)
            self._varying.update(nodes[tensor].memory for tensor in written)
        outputs = [self._new_node(tensor, memory) for tensor, memory in zip(results, memories, strict=True)]
        target = nodes[written[0]] if written else None
        self.calls.append(Call(function, args, dict(kwargs), inputs, outputs, target, self._autocast()))

    def _note_constants(self, used: list[Tensor], written: list[Tensor]) -> None:
        """Rules read a constant after the pass, so it must not change once it has met the image."""
        changed = {_address(tensor) for tensor in written}
        if self._used_constants & changed:
            self.note_flaw("it changes a weight or constant in place after using it")
        self._used_constants |= {_address(tensor) for tensor in used} - changed

    def _autocast(self) -> torch.dtype | None:
        if not torch.is_autocast_enabled(self._device_type):
            return None
        return torch.get_autocast_dtype(self._device_type)


def record(model: Model, images: Tensor) -> Recording:
    images = ordinary_batch(images)
    with Recording(images) as recording:
        logits = logits_of(model(images), len(images))
    recording.close(logits)
    return recording
