"""Call a model in evaluation mode and true float32, and leave it and torch as they were found."""

import copy
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook

from .errors import InputError, advised, brief, is_out_of_memory

Model = Callable[[Tensor], Any]

_HOLDING, _SEEDING = threading.RLock(), threading.RLock()
_HOLDERS = Counter[object]()
_UNDO: dict[object, ExitStack] = {}


class Ensemble(NamedTuple):
    """Logits that are a mean over views. Each view rearranges the pixels, and takes some of the network's outputs."""

    network: Model
    views: Sequence[tuple[Callable[[np.ndarray], np.ndarray], slice]]


def logits_of(output: Any, batch_size: int) -> Tensor:
    """The (batch, classes) logits in whatever a model returned."""
    if isinstance(output, Mapping):
        keys = [key for key in ("logits", "logit", "out", "output") if key in output] or list(output)
        if len(keys) != 1 and "logits" not in keys:
            raise InputError(f"The model returns the keys {list(output)}: name the one to explain 'logits'.")
        return logits_of(output[keys[0]], batch_size)
    if hasattr(output, "logits"):
        return logits_of(output.logits, batch_size)
    if isinstance(output, tuple | list) and output:
        return logits_of(output[0], batch_size)
    if not isinstance(output, Tensor) or not output.is_floating_point():
        found = output.dtype if isinstance(output, Tensor) else type(output).__name__
        raise InputError(f"The model must return floating-point logits, but returns {found}.")
    if batch_size == 1 and output.ndim < 2:  # a bare squeeze() also drops a batch of one
        return output.reshape(1, -1)
    if output.shape[:1] != (batch_size,) or output.shape[2:].numel() != 1:
        raise InputError(
            f"The model must return logits of shape (batch, classes), but gave {tuple(output.shape)} "
            f"for {batch_size} images."
        )
    return output.reshape(batch_size, -1)


def first_logits(model: Model, image: Tensor) -> Tensor:
    """The (1, classes) logits of a (1, C, H, W) image that the model may not be able to take."""
    try:
        return logits_of(model(image), 1)
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        raise InputError(
            f"The model fails on an image of shape {tuple(image.shape[1:])} ({brief(error)}). "
            "Check the input size and the number of channels."
        ) from error


def without_wrappers(model: Any) -> Any:
    """Without those that only change how a model is run."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return without_wrappers(model.module)
    if isinstance(model, nn.Module) and isinstance(getattr(model, "_orig_mod", None), nn.Module):
        return without_wrappers(model.get_submodule("_orig_mod"))  # torch.compile
    return model


def unwrap(model: Model) -> Model:
    """Without wrappers, and in at least float32."""
    model = without_wrappers(model)
    if isinstance(model, nn.Module) and any(p.is_floating_point() and p.itemsize < 4 for p in model.parameters()):
        return copy.deepcopy(model).float()
    return model


def require_float64(device: torch.device) -> None:
    try:
        torch.zeros(1, dtype=torch.float64, device=device)
    except (TypeError, RuntimeError) as error:
        raise advised(
            f"{device} has no float64, which this needs.", "Move the model, or use {device}.", device="cpu"
        ) from error


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Torch has one generator for all threads, so they take turns. It is left as it was."""
    with _SEEDING, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def _shared(key: object, change: Callable[[ExitStack], None]) -> Iterator[None]:
    """A change that overlapping calls share: the first makes it, and the last undoes it."""
    with _HOLDING:
        if not _HOLDERS[key]:
            change(_UNDO.setdefault(key, ExitStack()))
        _HOLDERS[key] += 1
    try:
        yield
    finally:
        with _HOLDING:
            _HOLDERS[key] -= 1
            if not _HOLDERS[key]:
                del _HOLDERS[key]
                _UNDO.pop(key).close()


def _set_precision(kernels: Any, precision: str) -> None:
    if kernels.fp32_precision != precision:
        kernels.fp32_precision = precision


def _exact_products(undo: ExitStack) -> None:
    """Torch has an old and a new switch for each, and refuses to read the old one while they disagree."""
    backends: Any = torch.backends
    everything = (
        backends.cuda.matmul,
        backends.cudnn.conv,
        backends.cudnn.rnn,
        backends.mkldnn.matmul,
        backends.mkldnn.conv,
    )
    for kernels in everything:
        undo.callback(_set_precision, kernels, kernels.fp32_precision)
    with suppress(RuntimeError):  # the caller has made them disagree already
        if backends.cudnn.allow_tf32:
            undo.callback(setattr, backends.cudnn, "allow_tf32", True)
            backends.cudnn.allow_tf32 = False
    with suppress(RuntimeError):
        if (old := torch.get_float32_matmul_precision()) != "highest":
            undo.callback(torch.set_float32_matmul_precision, old)
            torch.set_float32_matmul_precision("highest")
    for kernels in everything:
        if kernels.fp32_precision not in ("ieee", "none"):
            kernels.fp32_precision = "ieee"


class Watcher:
    """A forward pre-hook that only looks, and only at the calls of the thread that made it."""

    def __init__(self, look: Callable[[nn.Module, tuple[Any, ...]], Any]) -> None:
        self._look, self._thread = look, threading.get_ident()

    def __call__(self, module: nn.Module, inputs: tuple[Any, ...]) -> None:
        if threading.get_ident() == self._thread:
            self._look(module, inputs)

    def __deepcopy__(self, _: Any) -> "Watcher":
        return self


class Evaluation(ExitStack):
    """While open, gradients are off and the modules it is shown are in evaluation mode.

    Autocast and TF32 or bfloat16 products are off too, since their rounding would swamp the high orders.
    """

    def __init__(self, model: Model, device: torch.device) -> None:
        super().__init__()
        self._model, self._device = model, device
        self._held: set[nn.Module] = set()

    def __enter__(self) -> "Evaluation":
        # Inference mode would hide the version counters that reveal in-place operations.
        self.enter_context(torch.inference_mode(False))
        self.enter_context(torch.no_grad())
        self.enter_context(torch.autocast(self._device.type, enabled=False))
        self.enter_context(_shared("products", _exact_products))
        if isinstance(self._model, nn.Module):
            self._hold(self._model)
        else:  # a function hides the modules it calls, so meet them as they are called
            self.enter_context(register_module_forward_pre_hook(Watcher(lambda module, _: self._hold(module))))
        return self

    def _hold(self, root: nn.Module) -> None:
        for module in () if root in self._held else set(root.modules()) - self._held:
            self._held.add(module)
            self.enter_context(_shared(module, partial(_evaluating, module)))


def _evaluating(module: nn.Module, undo: ExitStack) -> None:
    undo.callback(setattr, module, "training", module.training)
    module.training = False
    for name, buffer in module.named_buffers(recurse=False):
        undo.callback(_restore_buffer, module, name, buffer, buffer.clone())


def _restore_buffer(module: nn.Module, name: str, buffer: Tensor, saved: Tensor) -> None:
    if not buffer.is_cpu and buffer.is_contiguous() and not buffer.is_inference():
        buffer.data.copy_(saved)  # to compare would make the host wait. Autograd does not see a write to `data`
    elif not torch.equal(buffer, saved):
        buffer.copy_(saved)
    if getattr(module, name) is not buffer:
        setattr(module, name, buffer)
