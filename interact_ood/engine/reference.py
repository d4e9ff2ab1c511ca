"""The unmodified model in float64, as the yardstick for rounding error."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.fx.node import map_aggregate
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from ..support.errors import is_out_of_memory
from ..support.guard import Model, logits_of
from .dense import ordinary_batch

_IN_PLACE_OPERATORS = ("__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__")


def _widen(value: Any) -> Any:
    return value.double() if isinstance(value, Tensor) and value.is_floating_point() else value


def _grouped(
    input: Tensor,
    weight: Tensor,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor | None:
    """`conv2d`, if it has groups. In float64, torch's own takes one group at a time, which is many times slower."""
    if not (input.is_cpu and input.ndim == 4 and groups > 1) or isinstance(padding, str):
        return None
    (down, along), (above, beside), gaps = (np.resize(one, 2).tolist() for one in (stride, padding, dilation))
    spans = [gap * (taps - 1) + 1 for gap, taps in zip(gaps, weight.shape[2:], strict=True)]
    padded = F.pad(input, (beside, beside, above, above)).permute(0, 2, 3, 1).contiguous()
    windows = padded.unfold(1, spans[0], down).unfold(2, spans[1], along)[..., :: gaps[0], :: gaps[1]]
    out, taps = windows.new_zeros(*windows.shape[:3], len(weight)), weight[:, 0].permute(1, 2, 0).contiguous()
    for image, result in zip(windows, out, strict=True):  # one at a time stays in cache
        if groups == len(weight) == input.shape[1]:
            for row, column in np.ndindex(weight.shape[2:]):
                result.addcmul_(image[..., row, column], taps[row, column])
        else:
            by_group = image.unflatten(2, (groups, -1)), weight.unflatten(0, (groups, -1))
            result.copy_(torch.einsum("yxgirc,goirc->yxgo", *by_group).flatten(2))
    out = (out if bias is None else out.add_(bias)).permute(0, 3, 1, 2)
    return ordinary_batch(out) if input.is_contiguous() else out


class Float64(TorchFunctionMode):
    """Widens the arguments of every torch call. Unlike `model.double()`, this also serves functions."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        # What is written to, or only asked for an attribute, has to stay the tensor it is.
        kept = int(name in (*_IN_PLACE_OPERATORS, "__get__") or (name.endswith("_") and not name.endswith("__")))
        widened: Any = map_aggregate((tuple(args[kept:]), kwargs or {}), _widen)
        quick = func is torch.conv2d and not torch.is_grad_enabled()
        if quick and (found := _grouped(*widened[0], **widened[1])) is not None:
            return found
        return func(*args[:kept], *widened[0], **widened[1])


def float64_logits(model: Model, images: Tensor) -> Tensor | None:
    """None if the model cannot run in float64."""
    wide = ordinary_batch(images.double())
    try:
        # The calls of a scripted module bypass Python.
        if isinstance(model, nn.Module) and any(isinstance(part, torch.jit.ScriptModule) for part in model.modules()):
            output = copy.deepcopy(model).double()(wide)
        else:
            with Float64():
                output = model(wide)
    except (RuntimeError, TypeError) as error:
        if is_out_of_memory(error):
            raise
        return None
    logits = logits_of(output, len(images))
    return logits if logits.dtype == torch.float64 else None
