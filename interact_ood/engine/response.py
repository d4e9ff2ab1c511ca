"""A few numbers that tell one model from another by what it does: its outputs for made-up images."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from .dense import ordinary_batch

if TYPE_CHECKING:
    from .solver import Engine

_SUMS = 4  # random weighted sums of each image's outputs
_GRID = 4  # patches along each side of a made-up image


def made_up_images(count: int, channels: int, height: int, width: int) -> Tensor:
    """Return patches of colour with fine noise: in float64, of about unit size, and the same on every machine."""
    random = np.random.RandomState(0)  # its stream is fixed for good
    colours = random.normal(size=(count, channels, _GRID, _GRID))
    rows = np.arange(height) * _GRID // height
    columns = np.arange(width) * _GRID // width
    patches = colours[:, :, rows][..., columns]
    noise = 0.5 * random.normal(size=patches.shape)
    return ordinary_batch(torch.from_numpy(patches + noise))


def weighted_sums(values: np.ndarray) -> np.ndarray:
    weights = np.random.RandomState(0).normal(size=(values.size, _SUMS))
    return values.ravel() @ weights


def response(engine: "Engine") -> list[float] | None:
    """Return the response of the outputs that an engine reads."""
    return response_of(engine.logits_of_one, engine.sample.shape[1:])


def response_of(outputs_of: Callable[[np.ndarray], np.ndarray], shape: Sequence[int]) -> list[float] | None:
    """Return weighted sums of the model's outputs for two made-up images, or None if they are not finite."""
    images = made_up_images(2, *shape).numpy()
    sums = np.concatenate([weighted_sums(outputs_of(image)) for image in images])
    return sums.tolist() if np.isfinite(sums).all() else None
