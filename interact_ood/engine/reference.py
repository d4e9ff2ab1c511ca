"""The unmodified model in float64, as the yardstick for rounding error."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from ..support.errors import is_out_of_memory
from ..support.model_outputs import Model, logits_of
from .dense import ordinary_batch
from .recording.calls import Args, Kwargs, TorchFunction, function_name, map_leaves

_IN_PLACE_OPERATORS = ("__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__")

_PerAxis = int | Sequence[int]


def _widen(argument: object) -> object:
    if isinstance(argument, Tensor) and argument.is_floating_point():
        return argument.double()
    return argument


def _keeps_its_tensor(name: str) -> bool:
    """Return whether a call writes to its first argument or reads an attribute, so that a copy will not do."""
    in_place = name in _IN_PLACE_OPERATORS or (name.endswith("_") and not name.endswith("__"))
    return in_place or name == "__get__"


def _windows(images: Tensor, taps: Sequence[int], stride: _PerAxis, padding: _PerAxis, dilation: _PerAxis) -> Tensor:
    """Return the (batch, H, W, channels, taps down, taps along) inputs of each output of a convolution."""
    strides = np.resize(stride, 2).tolist()
    gaps = np.resize(dilation, 2).tolist()
    above, beside = np.resize(padding, 2).tolist()
    windows = F.pad(images, (beside, beside, above, above)).permute(0, 2, 3, 1).contiguous()
    for axis in (0, 1):
        span = gaps[axis] * (taps[axis] - 1) + 1
        windows = windows.unfold(1 + axis, span, strides[axis])
    return windows[..., :: gaps[0], :: gaps[1]]


def _grouped_conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: _PerAxis = 1,
    padding: _PerAxis | str = 0,
    dilation: _PerAxis = 1,
    groups: int = 1,
) -> Tensor | None:
    """Return the result of `conv2d` if it has groups, and None for any call that torch should make.

    In float64, torch's own takes one group at a time, which is many times slower.
    """
    if not (input.is_cpu and input.ndim == 4 and groups > 1) or isinstance(padding, str):
        return None
    windows = _windows(input, weight.shape[2:], stride, padding, dilation)
    out = windows.new_zeros(*windows.shape[:3], len(weight))
    depthwise = groups == len(weight) == input.shape[1]
    weight_by_tap = weight[:, 0].permute(1, 2, 0).contiguous()
    weight_by_group = weight.unflatten(0, (groups, -1))
    for image, result in zip(windows, out, strict=True):  # one at a time stays in cache
        if depthwise:
            for row, column in np.ndindex(weight.shape[2:]):
                result.addcmul_(image[..., row, column], weight_by_tap[row, column])
        else:
            image_by_group = image.unflatten(2, (groups, -1))
            result.copy_(torch.einsum("yxgirc,goirc->yxgo", image_by_group, weight_by_group).flatten(2))
    if bias is not None:
        out.add_(bias)
    out = out.permute(0, 3, 1, 2)
    return ordinary_batch(out) if input.is_contiguous() else out


class Float64(TorchFunctionMode):
    """Widens the arguments of every torch call. Unlike `model.double()`, this also serves functions."""

    def __torch_function__(
        self, func: TorchFunction, types: Sequence[type], args: Args = (), kwargs: Kwargs | None = None
    ) -> Any:
        n_kept = 1 if _keeps_its_tensor(function_name(func)) else 0
        wide_args, wide_kwargs = map_leaves((tuple(args[n_kept:]), kwargs or {}), _widen)
        if func is torch.conv2d and not torch.is_grad_enabled():
            result = _grouped_conv2d(*wide_args, **wide_kwargs)
            if result is not None:
                return result
        return func(*args[:n_kept], *wide_args, **wide_kwargs)


def float64_logits(model: Model, images: Tensor) -> Tensor | None:
    """Return the model's logits in float64, or None if it cannot run in that."""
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
