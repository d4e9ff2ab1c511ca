"""A recording that also makes sure that its calls are the whole story of the pass.

That costs a few passes, so it is done once for a model, and only when the fast engine is about to run.
"""

import threading
import zlib
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor
from torch._C import DisableTorchFunction

from ..support.errors import brief, is_out_of_memory
from ..support.guard import Model, logits_of
from .dense import ordinary_batch
from .operators import Operators
from .recording import DESCRIPTIONS, ByTensor, Recording, Untraceable, tensors_in
from .threads import ThreadWatch

_ONE_AT_A_TIME = threading.RLock()  # torch notes that a dispatch mode is open in a flag that all threads share


def _fingerprint(tensor: Tensor) -> tuple[Any, ...]:
    numbers = tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
    return tensor.shape, tensor.stride(), zlib.crc32(numbers.view(-1).view(torch.uint8).numpy().data)


def _overlap(first: Tensor, second: Tensor) -> bool:
    storages = first.untyped_storage(), second.untyped_storage()
    last_start = max(storage.data_ptr() for storage in storages)
    first_end = min(storage.data_ptr() + storage.nbytes() for storage in storages)
    return last_start < first_end


class AuditedRecording(Recording):
    """It has a flaw if a size depends on the image's values, or if a tensor changes in a way that no call explains.

    Each tensor is held against its fingerprint whenever it is used. A write may happen to change nothing on these
    images, so memory that can be reached by another route must not hold an activation at all.
    """

    def __init__(self, images: Tensor) -> None:
        super().__init__(images)
        with DisableTorchFunction():
            self.operators = Operators(images)
            self._fingerprints = ByTensor[tuple[Any, ...]]()
            self._fingerprints.put(images, _fingerprint(images))
            self._private = WeakSet([images.untyped_storage()])  # memory that only recorded calls can reach
        self._threads = ThreadWatch(lambda: self.note_flaw("another thread uses a tensor of its pass"))
        self._threads.watch(images)

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        tensors = tensors_in((args, kwargs or {}))
        if name not in DESCRIPTIONS:
            self._audit(self._require_unchanged, tensors)
        n_calls = len(self.calls)
        with self.operators.call(name, tensors) as written:
            result = super().__torch_function__(func, types, args, kwargs)
        self.note_flaw(self.operators.flaw)
        results = tensors_in(result)
        if written or results:
            recorded_write = len(self.calls) > n_calls and self.calls[-1].written is not None
            self._audit(self._accept, tensors, written, results, recorded_write)
        elif name not in DESCRIPTIONS or isinstance(result, dict):  # such as `numpy`, or `__cuda_array_interface__`
            self._audit(self._lend, name, tensors)
        return result

    def _audit(self, step: Callable[..., None], *arguments: Any) -> None:
        if not self.flaw:
            with self.operators.unheard():
                step(*arguments)

    def _require_unchanged(self, tensors: list[Tensor]) -> None:
        for tensor in tensors:
            if tensor not in self._fingerprints:
                self._meet(tensor)
            elif self._fingerprints[tensor] != _fingerprint(tensor):
                self.note_flaw("a tensor changes in a way that no torch call explains, as through NumPy")

    def _meet(self, tensor: Tensor) -> None:
        """No recorded call has made this tensor."""
        activations = (known for known in self._fingerprints if self.operators.varies(known))
        if any(_overlap(tensor, activation) for activation in activations):
            self.note_flaw("it reaches an activation's memory by a route that torch does not show")
        self._private.discard(tensor.untyped_storage())
        self._fingerprints.put(tensor, _fingerprint(tensor), hold=True)

    def _lend(self, name: str, tensors: list[Tensor]) -> None:
        """Python code now has these tensors' values, and perhaps their memory."""
        for tensor in tensors:
            self._private.discard(tensor.untyped_storage())
            if self.operators.varies(tensor):
                self.note_flaw(f"its code looks at values that depend on the image, by `{name}`")

    def _accept(self, tensors: list[Tensor], written: list[Tensor], results: list[Tensor], recorded: bool) -> None:
        """Take what a call has made and `written` as explained. `recorded` is whether the recording saw a write."""
        given = {tensor.untyped_storage() for tensor in tensors}
        made = {tensor.untyped_storage() for tensor in results} - given
        self._private.update(storage for storage in made if storage.resizable())  # borrowed memory is not resizable
        changed = {tensor.untyped_storage() for tensor in written} & given
        for tensor in tensors:
            if tensor.untyped_storage() in changed and self.operators.varies(tensor):
                if tensor.untyped_storage() not in self._private:
                    self.note_flaw("it writes into memory that outlives the pass or that other code can reach")
                if not recorded:
                    self.note_flaw("it writes into an activation unseen, as in inference mode")
        views = [known for known in self._fingerprints if known.untyped_storage() in changed] if changed else []
        for tensor in {*results, *views}:
            self._fingerprints.put(tensor, _fingerprint(tensor))
            if tensor.untyped_storage() in self._private or self.operators.varies(tensor):
                self._threads.watch(tensor)

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        self._threads.close(list(self._fingerprints))

    def close(self, logits: Tensor) -> None:
        self.note_flaw(self.operators.flaw)
        self._audit(self._require_unchanged, list(self._fingerprints))
        self._fingerprints.clear()
        super().close(logits)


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
