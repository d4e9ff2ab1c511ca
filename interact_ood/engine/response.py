"""A few numbers that tell one model from another by what it does: its outputs for made-up images."""

import numpy as np
import torch
from torch import Tensor

from .dense import ordinary_batch
from .solver import Engine

_SUMS = 4  # random weighted sums of each image's outputs


def made_up_images(count: int, channels: int, height: int, width: int) -> Tensor:
    """In float64, of about unit size: patches of colour with fine noise, the same on every machine."""
    random = np.random.RandomState(0)  # its stream is fixed for good
    patches = random.normal(size=(count, channels, 4, 4))[:, :, np.arange(height) * 4 // height]
    patches = patches[..., np.arange(width) * 4 // width]
    return ordinary_batch(torch.from_numpy(patches + 0.5 * random.normal(size=patches.shape)))


def weighted_sums(values: np.ndarray) -> np.ndarray:
    return values.ravel() @ np.random.RandomState(0).normal(size=(values.size, _SUMS))


def response(engine: Engine) -> list[float] | None:
    """None if the outputs are not finite."""
    images = made_up_images(2, *engine.sample.shape[1:]).numpy()
    sums = np.concatenate([weighted_sums(engine.logits_of_one(image)) for image in images])
    return sums.tolist() if np.isfinite(sums).all() else None
