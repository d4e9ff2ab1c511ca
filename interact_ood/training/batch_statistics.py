"""Let further passes of a step see the network exactly as its first pass did."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import cycle

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from . import distributed


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """Put a network in evaluation mode, and afterwards give each module its own mode back."""
    modes = {module: module.training for module in network.modules()}
    network.eval()
    try:
        yield
    finally:
        for module, training in modes.items():
            module.training = training


def _moments(layer: _BatchNorm, x: Tensor) -> Tensor:
    """Return the mean and the mean square of each channel of a layer's input, in at least float32."""
    x = x.to(torch.promote_types(x.dtype, torch.float32))
    axes = [0, *range(2, x.ndim)]
    moments = torch.stack([x.mean(axes), (x * x).mean(axes)])
    if isinstance(layer, nn.SyncBatchNorm):
        return distributed.gather(moments[None]).mean(dim=0)
    return moments


def _rescaled(layer: _BatchNorm, x: Tensor, moments: Tensor) -> Tensor:
    """Rescale a layer's input, so that its running statistics normalise it as these moments would."""
    assert layer.running_mean is not None and layer.running_var is not None
    mean, mean_square = moments
    variance = (mean_square - mean**2).clamp(min=0)
    gain = ((layer.running_var + layer.eps) / (variance + layer.eps)).sqrt()
    shift = layer.running_mean - mean * gain
    per_channel = [-1] + [1] * (x.ndim - 2)
    return torch.addcmul(shift.view(per_channel), x, gain.view(per_channel)).to(x.dtype)


class BatchStatistics:
    """The means and variances that BatchNorm saw in one pass, with their gradients.

    Running statistics have none. A loss through them would lower itself by shrinking the weights before a BatchNorm,
    which the next steps' statistics undo, and so would pull at those weights for ever.
    """

    def __init__(self, network: nn.Module) -> None:
        self._network = network
        self._layers = [
            layer
            for layer in network.modules()
            if isinstance(layer, _BatchNorm) and layer.training and layer.track_running_stats
        ]
        self._moments: dict[_BatchNorm, list[Tensor]] = defaultdict(list)  # one entry for each call of a layer

    def _before_each_layer(self, hook: Callable[[_BatchNorm, tuple[Tensor]], Tensor | None]) -> ExitStack:
        stack = ExitStack()
        for layer in self._layers:
            stack.enter_context(layer.register_forward_pre_hook(hook))
        return stack

    def watched(self) -> ExitStack:
        """Record the statistics of the pass inside this block."""

        def record(layer: _BatchNorm, inputs: tuple[Tensor]) -> None:
            self._moments[layer].append(_moments(layer, inputs[0]))

        return self._before_each_layer(record)

    @contextmanager
    def reused(self) -> Iterator[None]:
        """Normalise the passes inside this block by the recorded statistics. The running ones stay as they are."""
        turns = {layer: cycle(moments) for layer, moments in self._moments.items()}

        def rescale(layer: _BatchNorm, inputs: tuple[Tensor]) -> Tensor:
            return _rescaled(layer, inputs[0], next(turns[layer]))

        with evaluating(self._network), self._before_each_layer(rescale):
            yield
