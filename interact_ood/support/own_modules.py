"""Call a user's function or detector, and leave the networks that it holds as they were found."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import nn

from .guard import Evaluation

_DEPTH = 4  # such as a method, its detector, that one's list of layers, and a layer
_LONGEST = 1000  # a longer list holds data, and not layers


def modules_in(holder: Any, depth: int = _DEPTH) -> list[nn.Module]:
    """The modules among an object's attributes and items, or among the variables that a function reads."""
    if isinstance(holder, nn.Module):
        return [holder]
    if depth == 0:
        return []
    modules = [module for part in _parts(holder) for module in modules_in(part, depth - 1)]
    return list(dict.fromkeys(modules))


def _parts(holder: Any) -> list[Any]:
    if isinstance(holder, type | ModuleType):
        return []
    if isinstance(holder, list | tuple | dict):
        items = holder.values() if isinstance(holder, dict) else holder
        return list(items) if len(holder) <= _LONGEST else []
    if isinstance(holder, partial):
        return [holder.func, *holder.args, *holder.keywords.values()]
    if inspect.ismethod(holder):
        return [holder.__self__]
    if inspect.isfunction(holder):
        with suppress(ValueError):  # a variable of its closure has no value yet
            variables = inspect.getclosurevars(holder)
            return [*variables.nonlocals.values(), *variables.globals.values(), *(holder.__defaults__ or ())]
    return list(getattr(holder, "__dict__", {}).values())


@contextmanager
def borrowed(modules: list[nn.Module], device: torch.device) -> Iterator[None]:
    """The modules start in evaluation mode, and get their modes, buffers and gradients back at the end.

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
