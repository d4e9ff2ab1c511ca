"""Call a model in evaluation mode and true float32, and leave it and torch as they were found."""

import copy
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook

from .errors import InputError, brief

Model = Callable[[Tensor], Any]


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


@contextmanager
def true_float32(device: torch.device) -> Iterator[None]:
    """No autocast and no TF32 or bfloat16 products: their rounding would swamp the high orders."""
    backends: Any = torch.backends
    with ExitStack() as stack:
        for kernels in (backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv):
            if kernels.fp32_precision not in ("ieee", "none"):
                stack.callback(setattr, kernels, "fp32_precision", kernels.fp32_precision)
                kernels.fp32_precision = "ieee"
        stack.enter_context(torch.autocast(device.type, enabled=False))
        yield


class Evaluation(ExitStack):
    """While open, gradients are off and the modules it is shown are in evaluation mode."""

    def __init__(self, model: Model, device: torch.device) -> None:
        super().__init__()
        self._model, self._device, self._thread = model, device, threading.get_ident()
        self._held: set[nn.Module] = set()

    def __enter__(self) -> "Evaluation":
        # Inference mode would hide the version counters that reveal in-place operations.
        self.enter_context(torch.inference_mode(False))
        self.enter_context(torch.no_grad())
        self.enter_context(true_float32(self._device))
        if isinstance(self._model, nn.Module):
            self._hold(self._model)
        else:
            # A function hides the modules it calls, so meet them as they are called.
            self.enter_context(register_module_forward_pre_hook(lambda module, _: self._hold(module)))
        return self

    def _hold(self, root: nn.Module) -> None:
        if root in self._held or threading.get_ident() != self._thread:
            return
        for module in set(root.modules()) - self._held:
            self._held.add(module)
            self.callback(setattr, module, "training", module.training)
            module.training = False
            for name, buffer in module.named_buffers(recurse=False):
                self.callback(_restore_buffer, module, name, buffer, buffer.clone())


def _restore_buffer(module: nn.Module, name: str, buffer: Tensor, saved: Tensor) -> None:
    if not torch.equal(buffer, saved):
        buffer.copy_(saved)
    if getattr(module, name) is not buffer:
        setattr(module, name, buffer)
