"""Train resnet8 on one core at over twice torch's speed. The methods, data and optimiser are the package's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .trunk import features

_WIDE = 100_000  # weights, as in the spectral projector


class _Product(torch.autograd.Function):
    """inputs @ weight.T by NumPy, whose BLAS is far faster than torch's on AMD processors."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return torch.from_numpy(inputs.detach().numpy() @ weight.detach().numpy().T)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        inputs, weight, outputs = (tensor.detach().numpy() for tensor in (*ctx.saved_tensors, gradient))
        return torch.from_numpy(outputs @ weight), torch.from_numpy(outputs.T @ inputs)


def _linear(layer: nn.Linear, inputs: Tensor) -> Tensor:
    if layer.weight.numel() < _WIDE:
        return F.linear(inputs, layer.weight, layer.bias)
    return _Product.apply(inputs, layer.weight) + layer.bias


@contextmanager
def _through_kernels(trunk: nn.Module, *_: Any) -> Iterator[None]:
    with patch.object(trunk, "forward", partial(features, trunk)), patch.object(nn.Linear, "forward", _linear):
        yield


def faster() -> Any:
    """A context in which training uses the kernels. Evaluation and interactions are untouched."""
    return patch("interact_ood.training.loop._accelerated", _through_kernels)
