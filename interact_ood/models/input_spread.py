"""How inputs compare with those that a network's first BatchNorm layer remembers from training.

That shows a gross slip in the input statistics, such as (0.5, 0.5) or none at all. It cannot tell conventions apart
that differ by a fifth.
"""

from contextlib import ExitStack, suppress
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ..support.evaluation_mode import Evaluation, Watcher
from ..support.wrappers import unwrapped_float32
from .networks import like_parameters

# On ten trained networks with any usual statistics, the ratio was 0.77 to 1.34, and the offset at most 0.26.
# The ratio was at most 0.54 with (0.5, 0.5), and the offset at least 0.70 with a mean of 0.
_SMALLEST_RATIO = 0.65
_LARGEST_RATIO = 1.8
_LARGEST_RATIO_FOR_ANY_IMAGES = 15  # photos vary several times as much as a model's own images may, such as X-rays
_LARGEST_OFFSET = 0.6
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
        """Return -1 if the inputs vary far less than in training, 1 if far more, and otherwise 0."""
        largest = _LARGEST_RATIO if in_distribution else _LARGEST_RATIO_FOR_ANY_IMAGES
        if self.ratio > largest:
            return 1
        if self.ratio < _SMALLEST_RATIO:
            return -1
        return 0

    @property
    def is_off_centre(self) -> bool:
        return self.offset > _LARGEST_OFFSET


class _Reached(Exception):
    """Ends a forward pass at the layer that was looked for."""


def _remembers(layer: nn.BatchNorm2d) -> bool:
    """Return whether training has replaced the initial values of the layer's running statistics."""
    if layer.running_var is None or layer.num_batches_tracked is None or bool((layer.running_var == 1).all()):
        return False
    steps = int(layer.num_batches_tracked)
    if steps == 0:  # as in the files of old versions of torch
        return True
    return (1 - (layer.momentum or 0.1)) ** steps < _SETTLED


def has_memory_of_inputs(network: nn.Module) -> bool:
    return any(isinstance(layer, nn.BatchNorm2d) and _remembers(layer) for layer in network.modules())


def _spread_at(layer: nn.BatchNorm2d, maps: Tensor) -> InputSpread:
    assert layer.running_mean is not None and layer.running_var is not None
    variance, mean = torch.var_mean(maps, dim=(0, 2, 3))
    remembered_variance = layer.running_var.sum()
    squared_offset = (mean - layer.running_mean).square().sum()
    return InputSpread(
        ratio=float((variance.sum() / remembered_variance).sqrt()),
        offset=float((squared_offset / remembered_variance).sqrt()),
    )


def input_spread(network: nn.Module, images: np.ndarray) -> InputSpread | None:
    """Measure (N, C, H, W) inputs. Return None unless the first BatchNorm follows at most one layer of weights."""
    model = unwrapped_float32(network)
    assert isinstance(model, nn.Module)
    like = like_parameters(model)
    spread = None
    n_weighted_layers = 0

    def look(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        nonlocal spread, n_weighted_layers
        if isinstance(layer, nn.BatchNorm2d):
            if _remembers(layer):
                spread = _spread_at(layer, inputs[0])
            raise _Reached
        n_weighted_layers += 1
        if n_weighted_layers > 1:
            raise _Reached

    with Evaluation(model, like.device), ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, nn.BatchNorm2d | nn.Conv2d | nn.Linear):
                hooks.enter_context(layer.register_forward_pre_hook(Watcher(look)))
        # A model that cannot take the images is reported by whatever needs its outputs.
        with suppress(_Reached, RuntimeError):
            model(torch.tensor(images).to(like))
    return spread
