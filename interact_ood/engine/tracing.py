"""The graph of a model, found without touching the caller's copy."""

import copy
import operator
from collections.abc import Callable
from itertools import chain
from typing import Any

from torch import Tensor, fx, nn
from torch.nn.modules import module as module_internals

from ..support.errors import brief


class Untraceable(Exception):
    """The model has no graph that the engine can trust; the message says why."""


def is_customised(module: nn.Module) -> bool:
    """Whether calling the module does more than its class's `forward`."""
    return bool(module._forward_hooks or module._forward_pre_hooks) or "forward" in vars(module)


def _recorded(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, other: self.tracer.create_proxy("call_function", function, (self, other), {})


class _Proxy(fx.Proxy):
    """Records `x += y` as written. Plain fx records `x = x + y`, which other names for x would not see."""

    __iadd__ = _recorded(operator.iadd)
    __isub__ = _recorded(operator.isub)
    __imul__ = _recorded(operator.imul)
    __itruediv__ = _recorded(operator.itruediv)


class _Tracer(fx.Tracer):
    def proxy(self, node: fx.Node) -> fx.Proxy:
        return _Proxy(node, self)

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        # Hooks must see real tensors, so a module that has any stays closed and runs as it is.
        return is_customised(m) or super().is_leaf_module(m, module_qualified_name)


class _Root(nn.Module):
    """Gives the model one argument, so that its defaults stay constants, and exposes its own hooks."""

    def __init__(self, model: Callable[[Tensor], Any]) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Any:
        return self.model(images)


def trace(model: Callable[[Tensor], Any]) -> fx.GraphModule:
    """The graph of a model. It shares the model's weights."""
    if not isinstance(model, nn.Module):
        raise Untraceable("the model is a function, and only a torch.nn.Module is traced")
    if module_internals._global_forward_hooks or module_internals._global_forward_pre_hooks:
        raise Untraceable("a global forward hook is registered")
    attributes = (value for module in model.modules() for value in vars(module).values())
    tensors = chain(model.parameters(), model.buffers(), attributes)
    try:
        # `forward` may store what it is given, and must not leave proxies on the caller's modules.
        root = _Root(copy.deepcopy(model, {id(t): t for t in tensors if isinstance(t, Tensor)}))
        return fx.GraphModule(root, _Tracer().trace(root))
    except Exception as error:  # tracing runs the user's code on proxies, which can fail in any way
        raise Untraceable(f"the model cannot be traced ({brief(error)})") from error
