"""Training data: on the device as bytes, and cut into batches by the seed and the step alone."""

import hashlib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np
import torch
from torch import Tensor

from ..models.preprocessing import GREY, Preprocessing
from ..support.errors import InputError, input_error
from . import distributed
from .batch import Batch


def step_seed(*numbers: int) -> int:
    """Return a seed that depends on these numbers alone."""
    return int.from_bytes(hashlib.sha256(str(numbers).encode()).digest()[:7])


def _chunks(array: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Yield an array in parts, so that a memory-mapped one is never in memory whole."""
    for start in range(0, len(array), size):
        yield array[start : start + size]


def pixel_statistics(pixels: np.ndarray, channels: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Return the mean and standard deviation of (N, H, W, 3) bytes, as fractions of white."""
    counts = np.zeros((3, 256))
    for chunk in _chunks(pixels, 256):
        for channel in range(3):
            counts[channel] += np.bincount(chunk[..., channel].ravel(), minlength=256)
    if channels != 3:
        counts = counts.sum(axis=0, keepdims=True)
    shares = counts / counts.sum(axis=1, keepdims=True)
    levels = np.arange(256) / 255
    mean = shares @ levels
    std = np.sqrt(np.maximum(shares @ levels**2 - mean**2, 1e-4))
    return tuple(mean.round(4).tolist()), tuple(std.round(4).tolist())


class Pixels:
    """(N, H, W, 3) bytes, or (N, H, W, C) fractions of white. On the CPU a memory-mapped array stays mapped."""

    def __init__(self, array: np.ndarray, device: torch.device, channels: int) -> None:
        self._device = device
        self._channels = channels
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # it is only read
            self._stored = torch.from_numpy(array)
        if device.type == "cuda":
            free_bytes, _ = torch.cuda.mem_get_info(device)
            if array.nbytes < free_bytes / 3:
                self._stored = self._stored.to(device)

    def __len__(self) -> int:
        return len(self._stored)

    def __getitem__(self, indices: Tensor) -> Tensor:
        """Return these images as (B, C, H, W) in [0, 1]."""
        picked = self._stored.index_select(0, indices.to(self._stored.device)).to(self._device)
        images = picked.permute(0, 3, 1, 2).contiguous()
        if images.is_floating_point():
            return images
        images = images.float().div_(255)
        if self._channels == 3:
            return images
        return (images * images.new_tensor(GREY)[:, None, None]).sum(dim=1, keepdim=True)


@dataclass
class TrainingData:
    """The images, labels and outliers of one training, and the order in which it sees them."""

    pixels: Pixels
    labels: Tensor
    outliers: Pixels | None
    preprocessing: Preprocessing
    seed: int
    layout: torch.memory_format = torch.contiguous_format

    def __post_init__(self) -> None:
        self._mean = torch.tensor(self.preprocessing.mean, device=self.labels.device)[:, None, None]
        self._std = torch.tensor(self.preprocessing.std, device=self.labels.device)[:, None, None]

    def batch_size(self, wanted: int) -> int:
        """Return the wanted size, or for a smaller set the most images that the processes can share evenly."""
        processes = distributed.world_size()
        if wanted % processes:
            problem = f"A batch of {wanted} cannot be split among {processes} processes."
            raise input_error(problem, f"Use a {{batch_size}} that is a multiple of {processes}.")
        if len(self.pixels) < processes:
            raise InputError(f"There are fewer images than the {processes} processes. Start fewer processes.")
        return min(wanted, len(self.pixels) // processes * processes)

    def steps(self, batch_size: int) -> int:
        """Return the number of steps in an epoch. The images left over from a shuffle sit that epoch out."""
        return len(self.pixels) // self.batch_size(batch_size)

    def _shuffled(self, count: int, steps: int, size: int, generator: torch.Generator) -> Tensor:
        """Return this process's part of `size` indices for each step. All `count` come up before any repeats."""
        rounds = [torch.randperm(count, generator=generator) for _ in range(ceil(steps * size / count))]
        indices = torch.cat(rounds)[: steps * size].view(steps, distributed.world_size(), -1)
        return indices[:, distributed.rank()].to(self.labels.device)

    def epoch(self, stage: int, epoch: int, batch_size: int, outliers_per_image: int) -> Iterator[Batch]:
        """Yield this process's batches in one epoch of a stage."""
        size = self.batch_size(batch_size)
        steps = self.steps(batch_size)
        shuffler = torch.Generator().manual_seed(step_seed(self.seed, stage, epoch))
        image_order = self._shuffled(len(self.pixels), steps, size, shuffler)
        if self.outliers is not None:
            outlier_order = self._shuffled(len(self.outliers), steps, size * outliers_per_image, shuffler)
        generator = torch.Generator(self.labels.device).manual_seed(step_seed(self.seed, stage, epoch, 0))
        for step, indices in enumerate(image_order):
            images = self.pixels[indices]
            outliers = images[:0] if self.outliers is None else self.outliers[outlier_order[step]]
            yield Batch(images, self.labels[indices], outliers, epoch, self._mean, self._std, generator, self.layout)

    def normalised(self, pixels: Pixels, batch_size: int = 256) -> Iterator[Tensor]:
        """Yield images in their order and without augmentation, as the network takes them."""
        for indices in torch.arange(len(pixels)).split(batch_size):
            yield (pixels[indices] - self._mean) / self._std
