"""Which calls the engine can run on tables, and as which operation."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.fx.node import map_aggregate
from torch.nn import functional as F

from .convolution import Convolution
from .kernels import MaxPool, Normalise, Operation, Pointwise, Resample
from .tracing import is_customised
from .winograd import Window


@dataclass(frozen=True)
class Call:
    """One node of the graph, with the values it had on a sample image."""

    function: Callable[..., Any]  # a module, a function or a method of Tensor
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    inputs: list[Tensor]  # the arguments that depend on the image
    output: Tensor
    mutates: bool  # whether it writes its result into its first argument

    @property
    def kind(self) -> Any:
        """The key to its rule. A subclass may compute something else, so only the exact type counts."""
        return type(self.function) if isinstance(self.function, nn.Module) else self.function

    def on(self, *inputs: Tensor) -> Tensor:
        """The same call on other inputs, which it leaves unchanged."""
        swap = {id(sample): actual for sample, actual in zip(self.inputs, inputs, strict=True)}
        args: Any = map_aggregate(self.args, lambda value: swap.get(id(value), value))
        kwargs: Any = map_aggregate(self.kwargs, lambda value: swap.get(id(value), value))
        if self.mutates:
            args = (args[0].clone(), *args[1:])
        return self.function(*args, **kwargs)

    def named(self, **defaults: Any) -> dict[str, Any]:
        """Its settings: a module's attributes, or the arguments after the first, listed in their order."""
        if isinstance(self.function, nn.Module):
            return {name: getattr(self.function, name, default) for name, default in defaults.items()}
        return defaults | dict(zip(defaults, self.args[1:], strict=False)) | self.kwargs

    def constants(self) -> list[Tensor]:
        values: list[Any] = []
        map_aggregate((self.args, self.kwargs), values.append)
        return [v for v in values if isinstance(v, Tensor) and not any(v is x for x in self.inputs)]


def _pair(value: int | Sequence[int]) -> tuple[int, int]:
    return (value, value) if isinstance(value, int) else (value[0], value[-1])


def _windows(call: Call, taps: Any, settings: dict[str, Any], mode: str = "zeros") -> tuple[Window, Window]:
    taps, stride, dilation = _pair(taps), _pair(settings["stride"] or taps), _pair(settings["dilation"])
    padding = settings["padding"]
    if isinstance(padding, str):
        padding = [d * (k - 1) // 2 if padding == "same" else 0 for k, d in zip(taps, dilation, strict=True)]
    lengths = call.inputs[0].shape[2:], call.output.shape[2:]
    down, along = (
        Window(*axis) for axis in zip(*lengths, taps, stride, dilation, _pair(padding), (mode, mode), strict=True)
    )
    return down, along


def _convolution(call: Call) -> Operation | None:
    settings = call.named(weight=None, bias=None, stride=1, padding=0, dilation=1, groups=1, padding_mode="zeros")
    weight, bias = settings["weight"].detach(), settings["bias"]
    if len(call.inputs) > 1 or settings["weight"] is call.inputs[0]:
        return None
    scale = weight.new_ones(len(weight), dtype=torch.float64)
    windows = _windows(call, weight.shape[2:], settings, settings["padding_mode"])
    return Convolution(windows, weight, settings["groups"], scale, 0 * scale if bias is None else bias.double())


def _max_pool(call: Call) -> Operation | None:
    settings = call.named(kernel_size=None, stride=None, padding=0, dilation=1)
    windows = _windows(call, settings["kernel_size"], settings)
    return MaxPool(windows, call.output.shape[1]) if all(w.reads().any(axis=1).all() for w in windows) else None


def _pointwise(call: Call) -> Operation | None:
    if any(constant.shape[-2:].numel() > 1 for constant in call.constants()):
        return None  # it differs from position to position
    return Pointwise(call.on, max(tensor.shape[1] for tensor in (*call.inputs, call.output)))


def _batch_norm(call: Call) -> Operation | None:
    norm = call.named(running_mean=None, running_var=None, weight=None, bias=None, training=0, momentum=0, eps=1e-5)
    if norm["training"] or norm["running_mean"] is None or len(call.inputs) > 1:
        return None
    gain = (norm["running_var"].double() + norm["eps"]).rsqrt() * (1 if norm["weight"] is None else norm["weight"])
    shift = (0 if norm["bias"] is None else norm["bias"]) - norm["running_mean"] * gain
    return Normalise(call.on, len(gain), gain, shift)


def _dropout(call: Call) -> Operation | None:
    return None if call.named(p=0.5, training=True)["training"] else _pointwise(call)


def _concatenate(call: Call) -> Operation | None:
    settings = call.named(dim=0)
    return _pointwise(call) if settings.get("axis", settings["dim"]) in (1, -3) and not call.constants() else None


def _resample(call: Call) -> Operation | None:
    """Read the matrix of each axis off the call itself, so that its every option is honoured."""
    (_, channels, height, width), device = call.inputs[0].shape, call.output.device
    if len(call.inputs) > 1 or call.constants() or call.output.shape[1] != channels:
        return None

    def apply(images: np.ndarray) -> np.ndarray:
        return call.on(torch.from_numpy(images[:, None].copy()).to(device))[:, 0].cpu().numpy()

    flat = apply(np.ones((1, height, width)))[0]
    row, column = np.unravel_index(np.abs(flat).argmax(), flat.shape)
    if flat[row, column] == 0:
        return None
    down = apply(np.broadcast_to(np.eye(height)[:, :, None], (height, height, width)))[:, :, column].T
    along = apply(np.broadcast_to(np.eye(width)[:, None, :], (width, height, width)))[:, row].T / flat[row, column]
    probe = np.random.default_rng(0).normal(size=(1, height, width))
    separable = np.allclose(apply(probe)[0], down @ probe[0] @ along.T, rtol=0, atol=1e-10)
    return Resample((down, along), channels) if separable else None


def _mean(call: Call) -> Operation | None:
    axes = call.named(dim=None)["dim"]
    return _resample(call) if axes is not None and all(axis % 4 >= 2 for axis in np.atleast_1d(axes)) else None


def _pad(call: Call) -> Operation | None:
    amounts = call.named(pad=())["pad"]
    if not any(amounts[4:]):
        return _resample(call)
    return None if any(amounts[:4]) or any(amounts[6:]) else _pointwise(call)


def _slice(call: Call) -> Operation | None:
    index = call.args[1] if isinstance(call.args[1], tuple) else (call.args[1],)
    if not all(isinstance(part, slice) for part in index):
        return None
    batch, channels, rows, columns = (part != slice(None) for part in (*index, *[slice(None)] * 3)[:4])
    if batch or (channels and (rows or columns)):
        return None
    return _pointwise(call) if channels else _resample(call)


def _functions(*names: str) -> list[Any]:
    """Every spelling of the named functions: in torch, in torch.nn.functional, as methods, and in place."""
    spellings = [(home, name + suffix) for home in (torch, F, Tensor) for name in names for suffix in ("", "_")]
    return [getattr(home, name) for home, name in spellings if hasattr(home, name)]


_RELU = [nn.ReLU, *_functions("relu")]
_ADD = [operator.add, operator.iadd, *_functions("add")]
_POINTWISE = [
    *_RELU,
    *_ADD,
    *(nn.ReLU6, nn.LeakyReLU, nn.PReLU, nn.ELU, nn.SELU, nn.CELU, nn.GELU, nn.SiLU, nn.Mish, nn.Softplus),
    *(nn.Sigmoid, nn.Tanh, nn.Hardtanh, nn.Hardswish, nn.Hardsigmoid, nn.Identity),
    *_functions("relu6", "leaky_relu", "elu", "selu", "celu", "gelu", "silu", "mish", "softplus", "sigmoid"),
    *_functions("tanh", "hardtanh", "hardswish", "hardsigmoid", "sub", "mul", "div", "neg", "abs"),
    *_functions("clamp", "maximum", "minimum", "clone", "contiguous"),
    *(operator.sub, operator.mul, operator.truediv, operator.neg),
    *(operator.isub, operator.imul, operator.itruediv),
]
_RESAMPLING = [
    *(nn.AvgPool2d, nn.AdaptiveAvgPool2d, nn.Upsample, F.avg_pool2d, F.adaptive_avg_pool2d, F.interpolate),
    *(nn.ZeroPad2d, nn.ReflectionPad2d, nn.ReplicationPad2d, nn.CircularPad2d),
]
_RULES: dict[Any, Callable[[Call], Operation | None]] = {
    **dict.fromkeys(_POINTWISE, _pointwise),
    **dict.fromkeys(_RESAMPLING, _resample),
    **dict.fromkeys([nn.Conv2d, F.conv2d], _convolution),
    **dict.fromkeys([nn.MaxPool2d, F.max_pool2d], _max_pool),
    **dict.fromkeys([nn.BatchNorm2d, nn.SyncBatchNorm, F.batch_norm], _batch_norm),
    **dict.fromkeys([nn.Dropout, nn.Dropout2d, F.dropout, F.dropout2d], _dropout),
    **dict.fromkeys([torch.cat, torch.concat, torch.concatenate], _concatenate),
    **dict.fromkeys([torch.mean, Tensor.mean], _mean),
    F.pad: _pad,
    operator.getitem: _slice,
}


def has_rule(function: Callable[..., Any]) -> bool:
    if isinstance(function, nn.Module):
        return type(function) in _RULES and not is_customised(function)
    return function in _RULES


def operation_for(call: Call) -> Operation | None:
    return _RULES[call.kind](call)


def is_relu(call: Call) -> bool:
    return call.kind in _RELU


def is_plain_sum(call: Call) -> bool:
    """Of two different maps of one shape."""
    alike = [tensor.shape for tensor in call.inputs] == [call.output.shape] * 2
    return call.kind in _ADD and alike and len(call.args) == 2 and not call.kwargs
