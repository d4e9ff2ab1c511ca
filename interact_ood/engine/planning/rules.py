"""Which calls the engine can run on tables, and as which operation.

A rule takes a `Site`, and returns a `Match`, or None if it cannot serve that call. `_BY_NAME` lists the rules.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from math import inf, prod

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..kernels.convolution import Convolution
from ..kernels.layer import Layer
from ..kernels.parts import RELU, Activation, Ending, Opening
from ..kernels.pointwise import Pointwise
from ..kernels.pooling import MaxPool, Resample
from ..kernels.windows import Window
from ..recording.calls import Call, Node, TorchFunction
from .sites import CHANNELS_FIRST, CHANNELS_LAST, Match, Site, map_shape

Rule = Callable[[Site], Match | None]
_PerAxis = int | Sequence[int]

_FEW_CHANNELS = 64  # padding them is quicker as a product with ones and zeros than as a call of torch
_ALL = slice(None)


def _pair(value: _PerAxis) -> tuple[int, int]:
    if isinstance(value, int):
        return value, value
    return value[0], value[-1]


def _windows(
    site: Site, taps: _PerAxis, stride: _PerAxis | None = 1, padding: _PerAxis | str = 0, dilation: _PerAxis = 1
) -> tuple[Window, Window]:
    """Return where the call reads down the columns and along the rows. A pooling's stride defaults to its size."""
    lengths = map_shape(site.first, site.axis)[1:]
    out_lengths = map_shape(site.output, site.axis)[1:]

    def window(axis: int) -> Window:
        n_taps = _pair(taps)[axis]
        gap = _pair(dilation)[axis]
        if padding == "same":
            before = gap * (n_taps - 1) // 2
        elif isinstance(padding, str):
            before = 0
        else:
            before = _pair(padding)[axis]
        return Window(lengths[axis], out_lengths[axis], n_taps, _pair(stride or taps)[axis], gap, before)

    return window(0), window(1)


def _ending(site: Site, scale: Tensor | None = None, bias: Tensor | None = None) -> Ending:
    empty = Ending.empty(site.output.shape[site.axis], site.device)
    if scale is None and bias is None:
        return empty
    return Ending(
        scale=empty.scale if scale is None else scale.double(),
        bias=empty.bias if bias is None else bias.double(),
    )


def _layer(site: Site, ending: Ending, conv: Convolution | None = None, epsilon: float | None = None) -> Match:
    return site.match(Layer(Opening((site.channels,)), ending, conv, epsilon))


# Convolutions, norms and pooling


def _convolution(site: Site) -> Match | None:
    if not site.is_of_a_map:
        return None
    arguments = site.named(weight=None, bias=None, stride=1, padding=0, dilation=1, groups=1)
    weight = arguments["weight"].detach()
    windows = _windows(site, weight.shape[2:], arguments["stride"], arguments["padding"], arguments["dilation"])
    conv = Convolution(windows, weight, arguments["groups"])
    return _layer(site, _ending(site, bias=arguments["bias"]), conv)


def _last_axis_is_channels(site: Site) -> bool:
    """Return whether a call on the last axis of its one input is one on the channels."""
    return site.has_one_input and len(site.output.shape) == len(site.first.shape) == site.axis + 1


def _linear_at_each_position(site: Site, weight: Tensor, bias: Tensor | None) -> Match:
    conv = Convolution(_windows(site, taps=1), weight.detach()[:, :, None, None], groups=1)
    return _layer(site, _ending(site, bias=bias), conv)


def _linear(site: Site) -> Match | None:
    if not _last_axis_is_channels(site):
        return None
    return _linear_at_each_position(site, **site.named(weight=None, bias=None))


def _layer_norm(site: Site) -> Match | None:
    norm = site.named(normalized_shape=None, weight=None, bias=None, eps=1e-5)
    if not _last_axis_is_channels(site) or len(norm["normalized_shape"]) != 1:
        return None
    return _layer(site, _ending(site, norm["weight"], norm["bias"]), epsilon=float(norm["eps"]))


def _batch_norm(site: Site) -> Match | None:
    norm = site.named(running_mean=None, running_var=None, weight=None, bias=None, training=0, momentum=0, eps=1e-5)
    if norm["training"] or norm["running_mean"] is None or not site.has_one_input or site.axis != CHANNELS_FIRST:
        return None
    weight = 1 if norm["weight"] is None else norm["weight"]
    bias = 0 if norm["bias"] is None else norm["bias"]
    gain = (norm["running_var"].double() + norm["eps"]).rsqrt() * weight
    return _layer(site, Ending(gain, bias - norm["running_mean"] * gain))


def _max_pool(site: Site) -> Match | None:
    if not site.is_of_a_map:
        return None
    pool = site.named(kernel_size=None, stride=None, padding=0, dilation=1)
    windows = _windows(site, pool["kernel_size"], pool["stride"], pool["padding"], pool["dilation"])
    every_output_reads = all(window.reads().any(axis=1).all() for window in windows)
    return site.match(MaxPool(windows, site.channels)) if every_output_reads else None


def _resample(site: Site) -> Match | None:
    """Read the matrix of each axis off the call itself, so that its every option is honoured."""
    if not site.is_of_a_map or site.constants or site.output.shape[1] != site.channels:
        return None
    _, height, width = map_shape(site.first, CHANNELS_FIRST)
    _, out_height, out_width = map_shape(site.output, CHANNELS_FIRST)

    def apply(images: np.ndarray) -> np.ndarray:
        batch = torch.from_numpy(images[:, None].copy())
        return site.on(batch).numpy().reshape(-1, out_height, out_width)

    of_ones = apply(np.ones((1, height, width)))[0]
    row, column = np.unravel_index(np.abs(of_ones).argmax(), of_ones.shape)
    if of_ones[row, column] == 0:
        return None
    single_rows = np.broadcast_to(np.eye(height)[:, :, None], (height, height, width))
    single_columns = np.broadcast_to(np.eye(width)[:, None, :], (width, height, width))
    down = apply(single_rows)[:, :, column].T
    along = apply(single_columns)[:, row].T / of_ones[row, column]

    noise = np.random.default_rng(0).normal(size=(1, height, width))
    separable = np.allclose(apply(noise)[0], down @ noise[0] @ along.T, rtol=0, atol=1e-10)
    return site.match(Resample((down, along), site.channels)) if separable else None


# Calls that treat each position alone


def _by_rows(site: Site) -> Match:
    most_channels = max(node.shape[site.axis] for node in (*site.call.inputs, site.output))
    return site.match(Pointwise(site.on_rows, most_channels))


def _pointwise(site: Site) -> Match | None:
    return _by_rows(site) if site.is_alike_everywhere() else None


def _activation(site: Site, activation: Activation) -> Match | None:
    if not site.has_one_input:
        return _pointwise(site)
    return _layer(site, replace(_ending(site), activation=activation))


def _clamp(site: Site, **default_bounds: float | None) -> Match | None:
    if site.constants or not site.has_one_input:
        return _pointwise(site)
    arguments = site.named(**default_bounds)
    low, high = (arguments[name] for name in default_bounds)
    activation = Activation(low=-inf if low is None else low, high=inf if high is None else high)
    return _activation(site, activation)


def _gelu(site: Site) -> Match | None:
    curve = "gelu_tanh" if site.named().get("approximate") == "tanh" else "gelu"
    return _activation(site, Activation(curve))


def _leaky_relu(site: Site) -> Match | None:
    slope = site.named(negative_slope=0.01)["negative_slope"]
    return _activation(site, Activation("leaky_relu", slope))


def _prelu(site: Site) -> Match | None:
    return _by_rows(site) if site.is_of_a_map else None


def _affine(site: Site) -> Match | None:
    """Read arithmetic with constants off the call itself."""
    if len(site.varying_arguments) != 1 or site.first.shape != site.output.shape or not site.is_alike_everywhere():
        return _pointwise(site)
    empty = _ending(site)
    zeros_and_ones = torch.stack([empty.bias, empty.scale])
    at_zero, at_one = site.on_rows(zeros_and_ones)
    return _layer(site, Ending(at_one - at_zero, at_zero))


def _divide(site: Site) -> Match | None:
    if site.has_one_input and not site.named().get("rounding_mode"):
        return _affine(site)
    return _pointwise(site)


def _two_maps(site: Site) -> list[Node]:
    """Return the two inputs, the larger first, if there is no other argument and both have the output's channels."""
    if not len(site.call.inputs) == len(site.call.leaves()) == 2:
        return []
    larger, smaller = sorted(site.call.inputs, key=lambda node: -prod(node.shape))
    if larger.shape != site.output.shape or smaller.shape[site.axis] != larger.shape[site.axis]:
        return []
    return [larger, smaller]


def _add(site: Site) -> Match | None:
    maps = _two_maps(site)
    if not maps or maps[0].shape != maps[1].shape:
        return _affine(site)
    empty = _ending(site)
    return _layer(site, replace(empty, skip_gain=empty.scale))


def _multiply(site: Site) -> Match | None:
    maps = _two_maps(site)
    if not maps:
        return _affine(site)
    opening = Opening((maps[0].shape[site.axis],), gated=True)
    return site.match(Layer(opening, _ending(site)), maps)


# Calls that change shapes


def _concatenate(site: Site) -> Match | None:
    arguments = site.named(dim=0)
    dim = arguments["axis" if "axis" in arguments else "dim"]
    if dim % len(site.first.shape) != site.axis or site.constants:
        return None
    parts = site.call.sources()
    if len(parts) == 1:
        return _copy(site)
    opening = Opening(tuple(part.shape[site.axis] for part in parts))
    return site.match(Layer(opening, _ending(site)), parts)


def _reduce(site: Site) -> Match | None:
    arguments = site.named(dim=None)
    dims = arguments.get("axis", arguments["dim"])
    if dims is None:
        return None
    axes = {dim % len(site.first.shape) for dim in np.atleast_1d(dims)}
    if axes == {site.axis}:
        return _pointwise(site)
    if axes and axes <= {2, 3}:
        return _resample(site)
    return None


def _pad(site: Site) -> Match | None:
    arguments = site.named(pad=(), mode="", value=0)
    amounts = arguments["pad"]  # two for each axis, from the last on
    if not any(amounts[4:]):
        return _resample(site)
    pads_only_channels = not any(amounts[:4]) and not any(amounts[6:])
    if not site.is_of_a_map or not pads_only_channels:
        return None
    if arguments["value"] or site.channels > _FEW_CHANNELS:
        return _by_rows(site)
    identity = torch.eye(site.channels, dtype=site.first.dtype, device=site.device)
    return _linear_at_each_position(site, site.on_rows(identity).T, bias=None)


def _copy(site: Site) -> Match:
    return Match(None, site.call.inputs, site.axis)


def _reshape(site: Site) -> Match | None:
    """Serve a map of a single position, whose channels stay together."""
    shape = site.output.shape
    if not site.has_one_input or not prod(shape) == prod(site.first.shape) == site.channels:
        return None
    for axis in (CHANNELS_FIRST, CHANNELS_LAST):
        if axis < len(shape) and shape[axis] == site.channels:
            return Match(None, site.call.inputs, axis)
    return None


def _permute(site: Site) -> Match | None:
    order = [axis % 4 for axis in site.call.leaves()[1:]]
    if site.axis == CHANNELS_FIRST and order == [0, 2, 3, 1]:
        return Match(None, site.call.inputs, CHANNELS_LAST)
    if site.axis == CHANNELS_LAST and order == [0, 3, 1, 2]:
        return Match(None, site.call.inputs, CHANNELS_FIRST)
    return None


def _keeps_everything(part: object) -> bool:
    return part is None or part is Ellipsis or (isinstance(part, slice) and part == _ALL)


def _slice(site: Site) -> Match | None:
    index = site.call.args[1]
    parts = index if isinstance(index, tuple) else (index,)
    if all(map(_keeps_everything, parts)):
        return _reshape(site)
    if not site.is_of_a_map or not all(isinstance(part, slice) for part in parts):
        return None
    batch, channels, rows, columns = (*parts, _ALL, _ALL, _ALL)[:4]
    if batch != _ALL:
        return None
    if channels == _ALL:
        return _resample(site)
    return _by_rows(site) if rows == columns == _ALL else None


_BY_NAME: dict[str, Rule] = {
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
    "sigmoid": partial(_activation, activation=Activation("sigmoid")),
    "silu": partial(_activation, activation=Activation("silu")),
    "hardsigmoid": partial(_activation, activation=Activation("hardsigmoid")),
    "hardswish": partial(_activation, activation=Activation("hardswish")),
    "elu selu celu mish softplus tanh abs maximum minimum pow square sqrt rsqrt exp rdiv rtruediv": _pointwise,
    "prelu": _prelu,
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


def _spellings(name: str) -> list[TorchFunction]:
    """Return the functions of this name: in torch, in torch.nn.functional, as methods, in place, and as operators."""
    forms = (name, f"{name}_", f"__{name}__", f"__i{name}__")
    return [getattr(home, form) for home in (torch, F, Tensor) for form in forms if hasattr(home, form)]


def _rules_by_function() -> dict[TorchFunction, Rule]:
    rules: dict[TorchFunction, Rule] = {F.batch_norm: _batch_norm}  # torch.batch_norm orders its arguments otherwise
    for names, rule in _BY_NAME.items():
        for name in names.split():
            rules |= dict.fromkeys(_spellings(name), rule)
    return rules


_RULES = _rules_by_function()


def match(site: Site) -> Match | None:
    """Return how the call runs on tables, or None if no rule serves it."""
    first = site.first
    output = site.output
    returns_its_input = (
        first.memory == output.memory and first.shape == output.shape and first.strides == output.strides
    )
    if returns_its_input and not site.call.written:  # such as dropout in evaluation
        return Match(None, [first], site.axis)
    rule = _RULES.get(site.call.function)
    return None if rule is None else rule(site)


def _picked_channel(call: Call) -> int | None:
    """Return c if the call is `x[:, c]`."""
    match call.args:
        case (_, (slice(start=None, stop=None, step=None), int(channel))) if call.function is Tensor.__getitem__:
            return channel
    return None


def with_channels_sliced(calls: dict[int, Call]) -> dict[int, Call]:
    """Turn `x[:, c].unsqueeze(1)`, with which Inception networks start, into the one call `x[:, c : c + 1]`."""
    rewritten = dict(calls)
    readers = Counter(node for call in calls.values() for node in call.inputs)
    for (pick_place, pick), (place, call) in pairwise(calls.items()):
        channel = _picked_channel(pick)
        if channel is None or call.function not in (torch.unsqueeze, Tensor.unsqueeze):
            continue
        picked = pick.outputs[0]
        if call.leaves() == [picked, 1] and readers[picked] == 1:
            index = (_ALL, slice(channel, channel + 1 or None))
            del rewritten[pick_place]
            rewritten[place] = replace(pick, args=(pick.args[0], index), outputs=call.outputs)
    return rewritten
