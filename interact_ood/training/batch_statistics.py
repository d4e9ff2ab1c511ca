"""Let further passes of a step see the network exactly as its first pass did."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import cycle
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from . import distributed


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in network.modules()}
    network.eval()
    try:
        yield
    finally:
        for module, training in modes.items():
            module.training = training


class BatchStatistics:
    """The means and variances that BatchNorm saw in one pass, with their gradients.

    Running statistics have none. A loss through them would lower itself by shrinking the weights before a BatchNorm,
    which the next steps' statistics undo, and so would pull at those weights for ever.
    """

    def __init__(self, network: nn.Module) -> None:
        layers = (layer for layer in network.modules() if isinstance(layer, _BatchNorm))
        self._network, self._layers = network, [one for one in layers if one.training and one.track_running_stats]
        self._seen = defaultdict[nn.Module, list[Tensor]](list)  # for each call of a layer

    def _before_each(self, hook: Callable[[Any, tuple[Tensor]], Tensor | None]) -> ExitStack:
        stack = ExitStack()
        for layer in self._layers:
            stack.enter_context(layer.register_forward_pre_hook(hook))
        return stack

    def watched(self) -> ExitStack:
        def note(layer: nn.Module, given: tuple[Tensor]) -> None:
            x, axes = given[0].to(torch.promote_types(given[0].dtype, torch.float32)), [0, *range(2, given[0].ndim)]
            moments = torch.stack([x.mean(axes), (x * x).mean(axes)])
            shared = isinstance(layer, nn.SyncBatchNorm)
            self._seen[layer].append(distributed.gather(moments[None]).mean(dim=0) if shared else moments)

        return self._before_each(note)

    @contextmanager
    def reused(self) -> Iterator[None]:
        """In evaluation mode, so the running statistics stay as they are."""
        turns = {layer: cycle(seen) for layer, seen in self._seen.items()}

        def rescaled(layer: Any, given: tuple[Tensor]) -> Tensor:
            """So that the running statistics normalise it as the watched ones would."""
            (x,), (mean, square) = given, next(turns[layer])
            gain = ((layer.running_var + layer.eps) / ((square - mean**2).clamp(min=0) + layer.eps)).sqrt()
            shape = -1, *[1] * (x.ndim - 2)
            return torch.addcmul((layer.running_mean - mean * gain).view(shape), x, gain.view(shape)).to(x.dtype)

        with evaluating(self._network), self._before_each(rescaled):
            yield
