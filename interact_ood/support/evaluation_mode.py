"""Call a model in evaluation mode and true float32, and leave it and torch as they were found."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook

from .model_outputs import Model
from .precision import true_float32
from .shared_changes import shared_change


class Watcher:
    """A forward pre-hook that only looks, and only at the calls of the thread that made it."""

    def __init__(self, look: Callable[[nn.Module, tuple[Any, ...]], object]) -> None:
        self._look = look
        self._thread = threading.get_ident()

    def __call__(self, module: nn.Module, inputs: tuple[Any, ...]) -> None:
        if threading.get_ident() == self._thread:
            self._look(module, inputs)

    def __deepcopy__(self, memo: object) -> Self:
        return self


class Evaluation(ExitStack):
    """A context in which gradients are off and the model's modules are in evaluation mode.

    Autocast and TF32 or bfloat16 products are off too, since their rounding would swamp the high orders.
    """

    def __init__(self, model: Model, device: torch.device) -> None:
        super().__init__()
        self._model = model
        self._device = device
        self._held: set[nn.Module] = set()

    def __enter__(self) -> Self:
        # Inference mode would hide the version counters that reveal in-place operations.
        self.enter_context(torch.inference_mode(False))
        self.enter_context(torch.no_grad())
        self.enter_context(torch.autocast(self._device.type, enabled=False))
        self.enter_context(true_float32())
        if isinstance(self._model, nn.Module):
            self._hold(self._model)
        else:
            # A function hides the modules that it calls, so they are met as they are called.
            watcher = Watcher(lambda module, _: self._hold(module))
            self.enter_context(register_module_forward_pre_hook(watcher))
        return self

    def _hold(self, root: nn.Module) -> None:
        """Keep a module and all inside it in evaluation mode until this context ends."""
        if root in self._held:
            return
        for module in set(root.modules()) - self._held:
            self._held.add(module)
            self.enter_context(shared_change(module, partial(_start_evaluating, module)))


def _start_evaluating(module: nn.Module, undo: ExitStack) -> None:
    undo.callback(setattr, module, "training", module.training)
    module.training = False
    for name, buffer in module.named_buffers(recurse=False):
        undo.callback(_restore_buffer, module, name, buffer, buffer.clone())


def _restore_buffer(module: nn.Module, name: str, buffer: Tensor, saved: Tensor) -> None:
    if not buffer.is_cpu and buffer.is_contiguous() and not buffer.is_inference():
        # To compare first would make the host wait. Autograd does not see a write to `data`.
        buffer.data.copy_(saved)
    elif not torch.equal(buffer, saved):
        buffer.copy_(saved)
    if getattr(module, name) is not buffer:
        setattr(module, name, buffer)
