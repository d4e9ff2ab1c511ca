"""The unmodified model in float64, as the yardstick for rounding error."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.node import map_aggregate
from torch.overrides import TorchFunctionMode

from ..support.errors import is_out_of_memory
from ..support.guard import Model, logits_of

_IN_PLACE_OPERATORS = ("__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__")


def _widen(value: Any) -> Any:
    return value.double() if isinstance(value, Tensor) and value.is_floating_point() else value


class Float64(TorchFunctionMode):
    """Widens the arguments of every torch call. Unlike `model.double()`, this also serves functions."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        # What is written to, or only asked for an attribute, has to stay the tensor it is.
        kept = int(name in (*_IN_PLACE_OPERATORS, "__get__") or (name.endswith("_") and not name.endswith("__")))
        widened: Any = map_aggregate((tuple(args[kept:]), kwargs or {}), _widen)
        return func(*args[:kept], *widened[0], **widened[1])


def float64_logits(model: Model, images: Tensor) -> Tensor | None:
    """None if the model cannot run in float64."""
    try:
        # The calls of a scripted module bypass Python.
        if isinstance(model, nn.Module) and any(isinstance(part, torch.jit.ScriptModule) for part in model.modules()):
            output = copy.deepcopy(model).double()(images.double())
        else:
            with Float64():
                output = model(images.double())
    except (RuntimeError, TypeError) as error:
        if is_out_of_memory(error):
            raise
        return None
    logits = logits_of(output, len(images))
    return logits if logits.dtype == torch.float64 else None
