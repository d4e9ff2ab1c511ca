"""Call a user's function or detector, and leave the networks that it holds as they were found."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import ModuleType

import torch
from torch import nn

from .evaluation_mode import Evaluation

_DEPTH = 4  # such as a method, its detector, that one's list of layers, and a layer
_LONGEST = 1000  # a longer list holds data, and not layers


def modules_in(holder: object, depth: int = _DEPTH) -> list[nn.Module]:
    """Return the modules among an object's attributes and items, or among the variables that a function reads."""
    if isinstance(holder, nn.Module):
        return [holder]
    if depth == 0:
        return []
    modules = []
    for part in _parts(holder):
        modules += modules_in(part, depth - 1)
    return list(dict.fromkeys(modules))


def _parts(holder: object) -> list[object]:
    """Return the objects that another one refers to directly."""
    if isinstance(holder, type | ModuleType):
        return []
    if isinstance(holder, list | tuple | dict):
        if len(holder) > _LONGEST:
            return []
        return list(holder.values() if isinstance(holder, dict) else holder)
    if isinstance(holder, partial):
        return [holder.func, *holder.args, *holder.keywords.values()]
    if inspect.ismethod(holder):
        return [holder.__self__]
    if inspect.isfunction(holder):
        with suppress(ValueError):  # a variable of its closure has no value yet
            variables = inspect.getclosurevars(holder)
            defaults = holder.__defaults__ or ()
            return [*variables.nonlocals.values(), *variables.globals.values(), *defaults]
    return list(getattr(holder, "__dict__", {}).values())


@contextmanager
def borrowed_modules(modules: list[nn.Module], device: torch.device) -> Iterator[None]:
    """Start the modules in evaluation mode, and give them their modes, buffers and gradients back after the block.

    Code that then turns dropout on keeps it. `Evaluation` alone meets a function's modules only as they are called,
    and so takes such a mode for the one to turn off and to restore.
    """
    together = nn.ModuleList(modules)
    gradients = {parameter: parameter.grad for parameter in together.parameters()}
    try:
        for parameter, gradient in gradients.items():
            if gradient is not None:  # a backward pass would add to it in place
                parameter.grad = None
        with Evaluation(together, device):
            yield
    finally:
        for parameter, gradient in gradients.items():
            if parameter.grad is not gradient:
                parameter.grad = gradient
