"""The trunk of resnet8 or resnet20 through kernels.c: the same function and gradients as torch's, up to rounding."""

import ctypes
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from interact_ood import InputError

# Takes a line of a 3x3 filter to Winograd's six points.
_FILTER = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_BUFFERS = "weights", "transposed", "weight_gradient", "raw", "active", "scale", "shift", "slope", "offset", "sums"


class _Unit(ctypes.Structure):
    _fields_ = [(name, ctypes.c_long) for name in ("size", "channels", "winograd", "residual")] + [
        (name, ctypes.c_void_p) for name in _BUFFERS
    ]


@cache
def _kernels() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        built, source = Path(folder, "kernels.so"), Path(__file__).with_name("kernels.c")
        subprocess.run(["gcc", "-O3", "-march=native", "-shared", "-fPIC", "-o", built, source], check=True)
        return ctypes.CDLL(str(built))


def _is_winograd(conv: nn.Conv2d) -> bool:
    return conv.stride == (1, 1) and conv.in_channels > 3


def _matrices(conv: nn.Conv2d) -> Tensor:
    """(planes, depth, channels), by operations that autograd takes back to the filters."""
    taps = conv.weight.permute(2, 3, 1, 0).reshape(9, -1)
    if _is_winograd(conv):
        return (torch.kron(_FILTER, _FILTER) @ taps).view(36, conv.in_channels, -1)
    return F.pad(taps.reshape(1, 9 * conv.in_channels, -1), (0, 0, 0, -9 * conv.in_channels % 4)).contiguous()


class _Pass:
    """The units of one batch, and the tensors that they point into."""

    def __init__(self, images: Tensor, units: int) -> None:
        self.count, self.units = len(images), (_Unit * (units + 1))(_Unit(32, 3))
        self.held: list[dict[str, Tensor]] = [{} for _ in self.units]
        self.give(0, active=images.permute(0, 2, 3, 1))

    def give(self, index: int, **tensors: Tensor) -> None:
        for name, tensor in tensors.items():
            self.held[index][name] = tensor = (tensor if name == "sums" else tensor.float()).contiguous()
            setattr(self.units[index], name, tensor.data_ptr())

    def clear_sums(self, index: int) -> Tensor:
        self.give(index, sums=torch.zeros(2, self.units[index].channels, dtype=torch.float64))
        return self.held[index]["sums"]

    def call(self, kernel: str, index: int, *more: Any) -> None:
        getattr(_kernels(), kernel)(ctypes.byref(self.units[index]), ctypes.c_long(self.count), *more)


def _statistics(norm: Any, sums: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The mean and the inverse deviation that BatchNorm would use. It also records them as BatchNorm would."""
    if not norm.training:
        return norm.running_mean.double(), (norm.running_var.double() + norm.eps).rsqrt()
    mean = sums[0] / count
    variance = (sums[1] / count - mean**2).clamp_min(0)
    norm.running_mean.lerp_(mean.float(), norm.momentum)
    norm.running_var.lerp_(variance.float() * count / (count - 1), norm.momentum)
    norm.num_batches_tracked += 1
    return mean, (variance + norm.eps).rsqrt()


class _Trunk(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, layers: list[tuple[nn.Conv2d, nn.BatchNorm2d]], images: Tensor, *parameters: Tensor
    ) -> Tensor:
        work, ctx.norms = _Pass(images, len(layers)), []
        for index, (conv, norm) in enumerate(layers, start=1):
            weights, gain, bias = parameters[3 * index - 3 : 3 * index]
            size, channels = 512 // conv.out_channels, conv.out_channels
            work.units[index] = _Unit(size, channels, _is_winograd(conv), index > 1 and index % 2)
            raw, active = torch.empty(2, len(images), size, size, channels)
            work.give(index, weights=weights, raw=raw, active=active)
            sums, count = work.clear_sums(index), len(images) * size**2
            work.call("forward", index)
            mean, inverse = _statistics(norm, sums, count)
            work.give(index, scale=gain * inverse, shift=bias - gain * inverse * mean)
            ctx.norms.append((mean, inverse, norm.training / count))
        work.call("activate_last", len(layers))
        ctx.work = work
        return active.mean(dim=(1, 2))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        work, last, gradients = vars(ctx).pop("work"), len(ctx.norms), []  # once only: it overwrites the activations
        pooled, sums = (gradient / 64).contiguous(), work.clear_sums(last)
        work.call("gate_last", last, ctypes.c_void_p(pooled.data_ptr()))
        for index in range(last, 0, -1):
            (mean, inverse, share), held = ctx.norms[index - 1], work.held[index]
            bias_gradient, gain_gradient = sums[0], (sums[1] - mean * sums[0]) * inverse
            slope = -held["scale"] * share * gain_gradient * inverse
            work.give(index, slope=slope, offset=-held["scale"] * share * bias_gradient - slope * mean)
            work.give(index, transposed=held["weights"].mT, weight_gradient=torch.zeros_like(held["weights"]))
            sums = work.clear_sums(index - 1)
            work.call("backward", index)
            gradients[:0] = held["weight_gradient"], gain_gradient.float(), bias_gradient.float()
        return None, None, *gradients


def features(trunk: nn.Module, images: Tensor) -> Tensor:
    convs = [module for module in trunk.modules() if isinstance(module, nn.Conv2d)]
    norms = [module for module in trunk.modules() if isinstance(module, nn.BatchNorm2d)]
    layers = list(zip(convs, norms, strict=True))
    fits = {conv.out_channels for conv in convs} == {16, 32, 64} and {conv.kernel_size for conv in convs} == {(3, 3)}
    if not fits or images.shape[1:] != (3, 32, 32) or images.requires_grad or not images.is_cpu:
        raise InputError("The kernels take resnet8 or resnet20 on the CPU, and give no gradient of the 32 px images.")
    parameters = [tensor for conv, norm in layers for tensor in (_matrices(conv), norm.weight, norm.bias)]
    return _Trunk.apply(layers, images, *parameters)
