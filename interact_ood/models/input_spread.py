"""A network's first BatchNorm layer remembers how widely its input varied in training. That shows a gross slip in the
input statistics, such as (0.5, 0.5) or none at all. It cannot tell conventions apart that differ by a fifth.
"""

from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from ..support.guard import Evaluation, Watcher, unwrap

# On ten trained networks with any usual statistics, the ratio was 0.77 to 1.34, and the offset at most 0.26.
# The ratio was at most 0.54 with (0.5, 0.5), and the offset at least 0.70 with a mean of 0.
_PLAUSIBLE_RATIOS = 0.65, 1.8
_PLAUSIBLE_OFFSET = 0.6
_LARGEST_FOR_ANY_IMAGES = 15  # photos vary several times as much as a model's own images may, such as X-rays
_SETTLED = 1e-3  # the weight that the initial values may still have in the running statistics


@dataclass(frozen=True)
class InputSpread:
    """What reaches the first BatchNorm, in units of the standard deviation that it remembers.

    Attributes:
        ratio: The standard deviation.
        offset: The distance of the mean from the remembered one.
    """

    ratio: float
    offset: float

    def direction(self, in_distribution: bool) -> int:
        """-1 if the inputs vary far less than in training, 1 if far more, and otherwise 0."""
        smallest, largest = _PLAUSIBLE_RATIOS
        largest = largest if in_distribution else _LARGEST_FOR_ANY_IMAGES
        return int(self.ratio > largest) - int(self.ratio < smallest)

    @property
    def is_off_centre(self) -> bool:
        return self.offset > _PLAUSIBLE_OFFSET


class _Reached(Exception):
    """Ends a forward pass at the layer that was looked for."""


def _remembers(layer: nn.BatchNorm2d) -> bool:
    if layer.running_var is None or layer.num_batches_tracked is None or bool((layer.running_var == 1).all()):
        return False
    steps = int(layer.num_batches_tracked)  # 0 in the files of old versions of torch
    return steps == 0 or (1 - (layer.momentum or 0.1)) ** steps < _SETTLED


def has_memory_of_inputs(network: nn.Module) -> bool:
    return any(isinstance(layer, nn.BatchNorm2d) and _remembers(layer) for layer in network.modules())


def _spread_at(layer: Any, maps: torch.Tensor) -> InputSpread:
    variance, mean = torch.var_mean(maps, dim=(0, 2, 3))
    remembered = layer.running_var.sum()
    squared_offset = (mean - layer.running_mean).square().sum()
    return InputSpread(float((variance.sum() / remembered).sqrt()), float((squared_offset / remembered).sqrt()))


def input_spread(network: nn.Module, images: np.ndarray) -> InputSpread | None:
    """None unless the first BatchNorm comes at most one layer of weights after the (N, C, H, W) `images`."""
    model: Any = unwrap(network)
    like = next(model.parameters(), torch.empty(0))
    spreads: list[InputSpread] = []
    weighted: list[nn.Module] = []

    def look(layer: nn.Module, inputs: tuple[Any, ...]) -> None:
        if isinstance(layer, nn.BatchNorm2d):
            if _remembers(layer):
                spreads.append(_spread_at(layer, inputs[0]))
            raise _Reached
        weighted.append(layer)
        if len(weighted) > 1:
            raise _Reached

    with Evaluation(model, like.device), ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, nn.BatchNorm2d | nn.Conv2d | nn.Linear):
                hooks.enter_context(layer.register_forward_pre_hook(Watcher(look)))
        # A model that cannot take the images is reported by whatever needs its outputs.
        with suppress(_Reached, RuntimeError):
            model(torch.tensor(images).to(like))
    return spreads[0] if spreads else None
