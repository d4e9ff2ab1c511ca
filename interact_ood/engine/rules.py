"""Which calls the engine can run on tables, and as which operation."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from math import inf, prod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .convolution import Convolution
from .layer import Layer
from .parts import RELU, Activation, Ending, Opening
from .pointwise import Pointwise
from .pooling import MaxPool, Resample
from .recording import Call, Node
from .sites import CHANNELS_FIRST, CHANNELS_LAST, Match, Site, map_shape
from .windows import Window

_FEW_CHANNELS = 64  # padding them is quicker as a product with ones and zeros than as a call of torch


def _pair(value: int | Sequence[int]) -> tuple[int, int]:
    return (value, value) if isinstance(value, int) else (value[0], value[-1])


def _windows(site: Site, taps: Any, settings: dict[str, Any]) -> tuple[Window, Window]:
    taps, stride, dilation = _pair(taps), _pair(settings["stride"] or taps), _pair(settings["dilation"])
    padding = settings["padding"]
    if isinstance(padding, str):
        padding = [d * (k - 1) // 2 if padding == "same" else 0 for k, d in zip(taps, dilation, strict=True)]
    lengths = (map_shape(node, site.axis)[1:] for node in (site.first, site.output))
    down, along = (Window(*axis) for axis in zip(*lengths, taps, stride, dilation, _pair(padding), strict=True))
    return down, along


def _ending(site: Site, scale: Tensor | None = None, bias: Tensor | None = None) -> Ending:
    empty = Ending.empty(site.output.shape[site.axis], site.device)
    if scale is None and bias is None:
        return empty
    return Ending(empty.scale if scale is None else scale.double(), empty.bias if bias is None else bias.double())


def _layer(site: Site, ending: Ending, **core: Any) -> Match:
    return site.match(Layer(Opening((site.channels,)), ending, **core))


def _convolution(site: Site) -> Match | None:
    if not site.is_of_a_map:
        return None
    given = site.named(weight=None, bias=None, stride=1, padding=0, dilation=1, groups=1)
    conv = Convolution(_windows(site, given["weight"].shape[2:], given), given["weight"].detach(), given["groups"])
    return _layer(site, _ending(site, bias=given["bias"]), conv=conv)


def _is_of_channels(site: Site) -> bool:
    """Whether a call on the last axis of its one input is one on the channels."""
    return site.has_one_input and len(site.output.shape) == len(site.first.shape) == site.axis + 1


def _of_each_position(site: Site, weight: Tensor, bias: Tensor | None) -> Match:
    windows = _windows(site, 1, {"stride": 1, "dilation": 1, "padding": 0})
    return _layer(site, _ending(site, bias=bias), conv=Convolution(windows, weight.detach()[:, :, None, None], 1))


def _linear(site: Site) -> Match | None:
    return _of_each_position(site, **site.named(weight=None, bias=None)) if _is_of_channels(site) else None


def _layer_norm(site: Site) -> Match | None:
    norm = site.named(normalized_shape=None, weight=None, bias=None, eps=1e-5)
    if not _is_of_channels(site) or len(norm["normalized_shape"]) != 1:
        return None
    return _layer(site, _ending(site, norm["weight"], norm["bias"]), epsilon=float(norm["eps"]))


def _batch_norm(site: Site) -> Match | None:
    norm = site.named(running_mean=None, running_var=None, weight=None, bias=None, training=0, momentum=0, eps=1e-5)
    if norm["training"] or norm["running_mean"] is None or not site.has_one_input or site.axis != CHANNELS_FIRST:
        return None
    gain = (norm["running_var"].double() + norm["eps"]).rsqrt() * (1 if norm["weight"] is None else norm["weight"])
    return _layer(site, Ending(gain, (0 if norm["bias"] is None else norm["bias"]) - norm["running_mean"] * gain))


def _max_pool(site: Site) -> Match | None:
    if not site.is_of_a_map:
        return None
    given = site.named(kernel_size=None, stride=None, padding=0, dilation=1)
    windows = _windows(site, given["kernel_size"], given)
    return site.match(MaxPool(windows, site.channels)) if all(w.reads().any(axis=1).all() for w in windows) else None


def _by_rows(site: Site) -> Match:
    return site.match(Pointwise(site.on_rows, max(node.shape[site.axis] for node in (*site.call.inputs, site.output))))


def _pointwise(site: Site) -> Match | None:
    return _by_rows(site) if site.is_alike_everywhere() else None


def _activation(site: Site, activation: Activation) -> Match | None:
    return _layer(site, replace(_ending(site), activation=activation)) if site.has_one_input else _pointwise(site)


def _clamp(site: Site, **bounds: float | None) -> Match | None:
    low, high = (site.named(**bounds)[name] for name in bounds)
    if site.constants or not site.has_one_input:
        return _pointwise(site)
    return _activation(site, Activation(low=-inf if low is None else low, high=inf if high is None else high))


def _gelu(site: Site) -> Match | None:
    return _activation(site, Activation("gelu_tanh" if site.named().get("approximate") == "tanh" else "gelu"))


def _leaky_relu(site: Site) -> Match | None:
    return _activation(site, Activation("leaky_relu", site.named(negative_slope=0.01)["negative_slope"]))


def _affine(site: Site) -> Match | None:
    """Arithmetic with constants, read off the call itself."""
    once = sum(node in site.call.inputs for node in site.call.sources()) == 1
    if not (once and site.first.shape == site.output.shape and site.is_alike_everywhere()):
        return _pointwise(site)
    ends = _ending(site)
    at_zero, at_one = site.on_rows(torch.stack([ends.bias, ends.scale]))
    return _layer(site, Ending(at_one - at_zero, at_zero))


def _divide(site: Site) -> Match | None:
    return _affine(site) if site.has_one_input and not site.named().get("rounding_mode") else _pointwise(site)


def _two_maps(site: Site) -> list[Node]:
    """The larger first, if the call has no other argument and both have the output's channels."""
    nodes = sorted(site.call.inputs, key=lambda node: -prod(node.shape))
    fits = len(nodes) == len(site.call.leaves()) == 2 and nodes[0].shape == site.output.shape
    return nodes if fits and nodes[1].shape[site.axis] == nodes[0].shape[site.axis] else []


def _add(site: Site) -> Match | None:
    if not (nodes := _two_maps(site)) or nodes[0].shape != nodes[1].shape:
        return _affine(site)
    return _layer(site, replace(ending := _ending(site), skip_gain=ending.scale))


def _multiply(site: Site) -> Match | None:
    if not (nodes := _two_maps(site)):
        return _affine(site)
    return site.match(Layer(Opening((nodes[0].shape[site.axis],), gated=True), _ending(site)), nodes)


def _concatenate(site: Site) -> Match | None:
    given, nodes = site.named(dim=0), site.call.sources()
    if given.get("axis", given["dim"]) % len(site.first.shape) != site.axis or site.constants:
        return None
    if len(nodes) == 1:
        return _copy(site)
    return site.match(Layer(Opening(tuple(node.shape[site.axis] for node in nodes)), _ending(site)), nodes)


def _resample(site: Site) -> Match | None:
    """Read the matrix of each axis off the call itself, so that its every option is honoured."""
    if not site.is_of_a_map or site.constants or site.output.shape[1] != site.channels:
        return None
    (_, height, width), out_shape = map_shape(site.first, 1), map_shape(site.output, 1)[1:]

    def apply(images: np.ndarray) -> np.ndarray:
        return site.on(torch.from_numpy(images[:, None].copy())).numpy().reshape(-1, *out_shape)

    flat = apply(np.ones((1, height, width)))[0]
    row, column = np.unravel_index(np.abs(flat).argmax(), flat.shape)
    if flat[row, column] == 0:
        return None
    down = apply(np.broadcast_to(np.eye(height)[:, :, None], (height, height, width)))[:, :, column].T
    along = apply(np.broadcast_to(np.eye(width)[:, None, :], (width, height, width)))[:, row].T / flat[row, column]
    probe = np.random.default_rng(0).normal(size=(1, height, width))
    separable = np.allclose(apply(probe)[0], down @ probe[0] @ along.T, rtol=0, atol=1e-10)
    return site.match(Resample((down, along), site.channels)) if separable else None


def _reduce(site: Site) -> Match | None:
    given = site.named(dim=None)
    if (axes := given.get("axis", given["dim"])) is None:
        return None
    axes = {axis % len(site.first.shape) for axis in np.atleast_1d(axes)}
    return _pointwise(site) if axes == {site.axis} else _resample(site) if axes and axes <= {2, 3} else None


def _pad(site: Site) -> Match | None:
    amounts = site.named(pad=())["pad"]
    if not any(amounts[4:]):
        return _resample(site)
    if not site.is_of_a_map or any(amounts[:4]) or any(amounts[6:]):
        return None
    if site.named(pad=(), mode="", value=0)["value"] or site.channels > _FEW_CHANNELS:
        return _by_rows(site)
    return _of_each_position(
        site, site.on_rows(torch.eye(site.channels, dtype=site.first.dtype, device=site.device)).T, None
    )


def _copy(site: Site) -> Match:
    return Match(None, site.call.inputs, site.axis)


def _reshape(site: Site) -> Match | None:
    """Of a single position, whose channels stay together."""
    shape = site.output.shape
    if not site.has_one_input or not prod(shape) == prod(site.first.shape) == site.channels:
        return None
    axes = [axis for axis in (CHANNELS_FIRST, CHANNELS_LAST) if shape[axis : axis + 1] == (site.channels,)]
    return Match(None, site.call.inputs, axes[0]) if axes else None


def _permute(site: Site) -> Match | None:
    order = [axis % 4 for axis in site.call.leaves()[1:]]
    moves = {CHANNELS_FIRST: ([0, 2, 3, 1], CHANNELS_LAST), CHANNELS_LAST: ([0, 3, 1, 2], CHANNELS_FIRST)}
    return Match(None, site.call.inputs, moves[site.axis][1]) if order == moves[site.axis][0] else None


def _slice(site: Site) -> Match | None:
    index = site.call.args[1] if isinstance(site.call.args[1], tuple) else (site.call.args[1],)
    if all(part is None or part is Ellipsis or (isinstance(part, slice) and part == slice(None)) for part in index):
        return _reshape(site)
    if not site.is_of_a_map or not all(isinstance(part, slice) for part in index):
        return None
    batch, channels, rows, columns = (part != slice(None) for part in (*index, *[slice(None)] * 3)[:4])
    if batch or (channels and (rows or columns)):
        return None
    return _by_rows(site) if channels else _resample(site)


def _spellings(names: str) -> list[Any]:
    """Of the named functions: in torch, in torch.nn.functional, as methods, in place, and as operators."""
    forms = [form.format(name) for name in names.split() for form in ("{}", "{}_", "__{}__", "__i{}__")]
    return [getattr(home, form) for home in (torch, F, Tensor) for form in forms if hasattr(home, form)]


_BY_NAME: dict[str, Callable[[Site], Match | None]] = {
    "conv2d": _convolution,
    "linear": _linear,
    "layer_norm": _layer_norm,
    "max_pool2d": _max_pool,
    "relu": partial(_activation, activation=RELU),
    "relu6": partial(_activation, activation=Activation(low=0, high=6)),
    "hardtanh": partial(_clamp, min_val=-1, max_val=1),
    "clamp clip": partial(_clamp, min=None, max=None),
    "gelu": _gelu,
    "leaky_relu": _leaky_relu,
    **{
        name: partial(_activation, activation=Activation(name))
        for name in ("sigmoid", "silu", "hardsigmoid", "hardswish")
    },
    "elu selu celu mish softplus tanh abs maximum minimum pow square sqrt rsqrt exp rdiv rtruediv": _pointwise,
    "prelu": lambda site: _by_rows(site) if site.is_of_a_map else None,
    "add radd": _add,
    "mul rmul": _multiply,
    "sub rsub neg": _affine,
    "div truediv": _divide,
    "cat concat concatenate": _concatenate,
    "avg_pool2d adaptive_avg_pool2d interpolate": _resample,
    "mean sum": _reduce,
    "pad": _pad,
    "getitem": _slice,
    "clone contiguous": _copy,
    "view reshape flatten squeeze unsqueeze": _reshape,
    "permute": _permute,
}
_RULES = {function: rule for names, rule in _BY_NAME.items() for function in _spellings(names)}
_RULES[F.batch_norm] = _batch_norm  # torch.batch_norm orders its arguments otherwise


def with_channels_sliced(calls: dict[int, Call]) -> dict[int, Call]:
    """`x[:, c].unsqueeze(1)`, with which Inception networks start, as the one call `x[:, c : c + 1]`."""
    found, readers = dict(calls), Counter(node for call in calls.values() for node in call.inputs)
    for (before, pick), (place, call) in pairwise(calls.items()):
        match pick.args:
            case (source, (slice(start=None, stop=None, step=None), int(channel))) if (
                pick.function is Tensor.__getitem__
                and call.function in (torch.unsqueeze, Tensor.unsqueeze)
                and call.leaves() == [pick.outputs[0], 1]
                and readers[pick.outputs[0]] == 1
            ):
                index = slice(None), slice(channel, channel + 1 or None)
                found[place] = replace(found.pop(before), args=(source, index), outputs=call.outputs)
    return found


def match(site: Site) -> Match | None:
    call, first, output = site.call, site.first, site.output
    same = (first.memory, first.shape, first.strides) == (output.memory, output.shape, output.strides)
    if same and not call.written:  # such as dropout in evaluation
        return Match(None, [first], site.axis)
    return _RULES[call.function](site) if call.function in _RULES else None
