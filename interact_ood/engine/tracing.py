"""The graph of a model, found without touching the caller's copy."""

import copy
import operator
import threading
from collections.abc import Callable
from itertools import chain
from typing import Any

from torch import Tensor, fx, nn
from torch.nn.modules import module as module_internals

from ..support.activations import activation_name
from ..support.errors import brief
from ..support.guard import Watcher

_TRACING = threading.RLock()  # fx patches nn.Module for the whole process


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
    """While it traces, fx sends it the module calls and attribute reads of all threads. Others' pass through."""

    def __init__(self) -> None:
        super().__init__()
        self._thread = threading.get_ident()

    def call_module(self, m: nn.Module, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        ours = threading.get_ident() == self._thread
        return super().call_module(m, forward, args, kwargs) if ours else forward(*args, **kwargs)

    def getattr(self, attr: str, attr_val: Any, parameter_proxy_cache: Any) -> Any:
        ours = threading.get_ident() == self._thread
        return super().getattr(attr, attr_val, parameter_proxy_cache) if ours else attr_val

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


def without_final_activation(traced: fx.GraphModule) -> fx.GraphModule:
    """The graph up to the input of its last softmax or sigmoid."""
    *nodes, output = traced.graph.nodes
    for node in reversed(nodes):
        step = type(traced.get_submodule(node.target)) if node.op == "call_module" else node.target
        if activation_name(step):
            output.args = (node.all_input_nodes[0],)
            for later in reversed(nodes[nodes.index(node) :]):
                traced.graph.erase_node(later)
            traced.recompile()
            return traced
    raise Untraceable("the model's final activation is not in its graph")


def trace(model: Callable[[Tensor], Any]) -> fx.GraphModule:
    """The graph of a model. It shares the model's weights."""
    if not isinstance(model, nn.Module):
        raise Untraceable("the model is a function, and only a torch.nn.Module is traced")
    hooks = [*module_internals._global_forward_hooks.values(), *module_internals._global_forward_pre_hooks.values()]
    if not all(isinstance(hook, Watcher) for hook in hooks):
        raise Untraceable("a global forward hook is registered")
    attributes = (value for module in model.modules() for value in vars(module).values())
    tensors = chain(model.parameters(), model.buffers(), attributes)
    try:
        # `forward` may store what it is given, and must not leave proxies on the caller's modules.
        root = _Root(copy.deepcopy(model, {id(t): t for t in tensors if isinstance(t, Tensor)}))
        with _TRACING:
            return fx.GraphModule(root, _Tracer().trace(root))
    except Exception as error:  # tracing runs the user's code on proxies, which can fail in any way
        raise Untraceable(f"the model cannot be traced ({brief(error)})") from error
