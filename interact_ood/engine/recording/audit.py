"""A recording that also looks for signs that its calls are not the whole story of the pass.

That costs a few passes, so it is done once for a model, and only when the fast engine is about to run.
"""

import threading
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakSet

import torch
from torch import Tensor, UntypedStorage
from torch._C import DisableTorchFunction

from ...support.errors import brief, is_out_of_memory
from ...support.model_outputs import Model, logits_of
from ..dense import ordinary_batch
from .by_tensor import ByTensor
from .calls import Args, Kwargs, TorchFunction, Untraceable, function_name, tensors_in
from .operators import Operators
from .recorder import DESCRIPTIONS, Recording
from .threads import ThreadWatch

_ONE_AT_A_TIME = threading.RLock()  # torch notes that a dispatch mode is open in a flag that all threads share


class _Fingerprint(NamedTuple):
    shape: torch.Size
    strides: tuple[int, ...]
    checksum: int


def _fingerprint(tensor: Tensor) -> _Fingerprint:
    numbers = tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
    content = numbers.view(-1).view(torch.uint8).numpy()
    return _Fingerprint(tensor.shape, tensor.stride(), zlib.crc32(content.data))


def _storages(tensors: list[Tensor]) -> set[UntypedStorage]:
    return {tensor.untyped_storage() for tensor in tensors}


def _overlap(*storages: UntypedStorage) -> bool:
    last_start = max(storage.data_ptr() for storage in storages)
    first_end = min(storage.data_ptr() + storage.nbytes() for storage in storages)
    return last_start < first_end


class AuditedRecording(Recording):
    """A recording with a flaw if a size depends on the image's values, or a tensor changes without a call.

    Each tensor is held against its fingerprint whenever it is used. A write may happen to change nothing on these
    images, so memory that can be reached by another route must not hold an activation at all.
    """

    def __init__(self, images: Tensor) -> None:
        super().__init__(images)
        self._fingerprints = ByTensor[_Fingerprint]()
        with DisableTorchFunction():
            self.operators = Operators(images)
            self._fingerprints.put(images, _fingerprint(images))
            self._private = WeakSet([images.untyped_storage()])  # memory that only recorded calls can reach
        self._threads = ThreadWatch(lambda: self.note_flaw("another thread uses a tensor of its pass"))
        self._threads.watch(images)

    def __torch_function__(
        self, func: TorchFunction, types: Sequence[type], args: Args = (), kwargs: Kwargs | None = None
    ) -> Any:
        name = function_name(func)
        tensors = tensors_in((args, kwargs or {}))
        if isinstance(func, torch.ScriptMethod | torch.ScriptFunction):  # a watched tensor makes them pass for calls
            self.note_flaw("it runs code that torch does not show, such as a scripted part")
        self.note_flaw(self.operators.flaw)  # of what has run since the last call
        if not self.flaw and name not in DESCRIPTIONS:
            with self.operators.unheard():
                self._require_unchanged(tensors)

        n_calls = len(self.calls)
        with self.operators.call(name, tensors) as written:
            result = super().__torch_function__(func, types, args, kwargs)
        self.note_flaw(self.operators.flaw)
        if self.flaw:
            return result

        results = tensors_in(result)
        with self.operators.unheard():
            if written or results:
                write_is_recorded = len(self.calls) > n_calls and self.calls[-1].written is not None
                self._accept(tensors, written, results, write_is_recorded)
            elif name not in DESCRIPTIONS or isinstance(result, dict):  # such as `numpy`, or `__cuda_array_interface__`
                self._lend(name, tensors)
        return result

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        self._threads.close(list(self._fingerprints))

    def close(self, logits: Tensor) -> None:
        self.note_flaw(self.operators.flaw)
        if not self.flaw:
            with self.operators.unheard():
                self._require_unchanged(list(self._fingerprints))
        self._fingerprints.clear()
        super().close(logits)

    def _require_unchanged(self, tensors: list[Tensor]) -> None:
        for tensor in tensors:
            if tensor not in self._fingerprints:
                self._meet(tensor)
            elif self._fingerprints[tensor] != _fingerprint(tensor):
                self.note_flaw("a tensor changes in a way that no torch call explains, as through NumPy")

    def _meet(self, tensor: Tensor) -> None:
        """Take in a tensor that no recorded call has made."""
        storage = tensor.untyped_storage()
        if any(_overlap(storage, activation) for activation in self.operators.varying):
            self.note_flaw("it reaches an activation's memory by a route that torch does not show")
        self._private.discard(storage)
        self._fingerprints.put(tensor, _fingerprint(tensor), hold=True)

    def _lend(self, name: str, tensors: list[Tensor]) -> None:
        """Note that a call has given these tensors' values to Python code, and perhaps their memory."""
        for tensor in tensors:
            self._private.discard(tensor.untyped_storage())
            if self.operators.varies(tensor):
                self.note_flaw(f"its code looks at values that depend on the image, by `{name}`")

    def _accept(
        self, arguments: list[Tensor], written: list[Tensor], results: list[Tensor], write_is_recorded: bool
    ) -> None:
        """Take what a call has made and written as explained."""
        old_storages = _storages(arguments)
        for storage in _storages(results) - old_storages:
            if storage.resizable():  # borrowed memory is not
                self._private.add(storage)

        changed = _storages(written) & old_storages
        for tensor in arguments:
            if tensor.untyped_storage() in changed and self.operators.varies(tensor):
                if tensor.untyped_storage() not in self._private:
                    self.note_flaw("it writes into memory that outlives the pass or that other code can reach")
                if not write_is_recorded:
                    self.note_flaw("it writes into an activation unseen, as in inference mode")

        renewed = set(results)
        if changed:
            renewed.update(view for view in self._fingerprints if view.untyped_storage() in changed)
        for tensor in renewed:
            self._fingerprints.put(tensor, _fingerprint(tensor))
            if tensor.untyped_storage() in self._private or self.operators.varies(tensor):
                self._threads.watch(tensor)


def record_audited(model: Model, images: Tensor) -> Recording:
    images = ordinary_batch(images)
    recording = AuditedRecording(images)
    try:
        with _ONE_AT_A_TIME, recording.operators, recording:
            logits = logits_of(model(images), len(images))
    except Exception as error:  # a fault of the model's own is raised when it runs without the audit
        if is_out_of_memory(error):
            raise
        raise Untraceable(f"it fails while its calls are recorded: {brief(error)}") from error
    recording.close(logits)
    return recording
