"""A network's first BatchNorm layer remembers how widely its input varied in training. That shows a gross slip in the
input statistics, such as (0.5, 0.5) or none at all. It cannot tell conventions apart that differ by a fifth.
"""

from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
import torch
from torch import nn

from ..support.guard import Evaluation, Watcher, unwrap

# On ten published networks, the ratio was 0.77 to 1.34 with any usual statistics, and at most 0.54 with (0.5, 0.5).
_PLAUSIBLE = 0.65, 1.8
_SETTLED = 1e-3  # the weight that the initial values may still have in the running statistics


class _Reached(Exception):
    """Ends a forward pass at the layer that was looked for."""


def _remembers(layer: nn.BatchNorm2d) -> bool:
    if layer.running_var is None or layer.num_batches_tracked is None or bool((layer.running_var == 1).all()):
        return False
    steps = int(layer.num_batches_tracked)  # 0 in the files of old versions of torch
    return steps == 0 or (1 - (layer.momentum or 0.1)) ** steps < _SETTLED


def has_memory_of_inputs(network: nn.Module) -> bool:
    return any(isinstance(layer, nn.BatchNorm2d) and _remembers(layer) for layer in network.modules())


def spread_ratio(network: nn.Module, images: np.ndarray) -> float | None:
    """The standard deviation of the first BatchNorm's input over the one that it remembers.

    None unless that layer comes at most one layer of weights after the (N, C, H, W) `images`.
    """
    model: Any = unwrap(network)
    like = next(model.parameters(), torch.empty(0))
    ratios: list[float] = []
    weighted: list[nn.Module] = []

    def look(layer: nn.Module, inputs: tuple[Any, ...]) -> None:
        if isinstance(layer, nn.BatchNorm2d):
            if _remembers(layer) and layer.running_var is not None:
                ratios.append(float((inputs[0].var(dim=(0, 2, 3)).sum() / layer.running_var.sum()).sqrt()))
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
            model(torch.from_numpy(images).to(like))
    return ratios[0] if ratios else None


def slip_of(ratio: float | None) -> int:
    """-1 if the inputs vary far less than in training, 1 if far more, and otherwise 0."""
    if ratio is None:
        return 0
    return int(ratio > _PLAUSIBLE[1]) - int(ratio < _PLAUSIBLE[0])
