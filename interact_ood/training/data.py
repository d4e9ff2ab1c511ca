"""Training data: on the device as bytes, and cut into batches by the seed and the step alone."""

import hashlib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..models.preprocessing import GREY, Preprocessing
from ..support.errors import InputError
from . import distributed
from .batch import Batch


def step_seed(*numbers: int) -> int:
    return int.from_bytes(hashlib.sha256(str(numbers).encode()).digest()[:7])


def digest(*arrays: np.ndarray) -> str:
    total = hashlib.sha256()
    for array in arrays:
        for start in range(0, len(array), 4096):
            total.update(np.ascontiguousarray(array[start : start + 4096]).data)
    return total.hexdigest()[:16]


def pixel_statistics(pixels: np.ndarray, channels: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The mean and standard deviation of (N, H, W, 3) bytes, as fractions of white."""
    counts = np.zeros((3, 256))
    for start in range(0, len(pixels), 256):
        counts += [np.bincount(pixels[start : start + 256, ..., c].ravel(), minlength=256) for c in range(3)]
    counts = counts if channels == 3 else counts.sum(axis=0, keepdims=True)
    shares, levels = counts / counts.sum(axis=1, keepdims=True), np.arange(256) / 255
    mean = shares @ levels
    std = np.sqrt(np.maximum(shares @ levels**2 - mean**2, 1e-4))
    return tuple(mean.round(4).tolist()), tuple(std.round(4).tolist())


class Pixels:
    """(N, H, W, 3) bytes, or (N, H, W, C) fractions of white. On the CPU a memory-mapped array stays mapped."""

    def __init__(self, array: np.ndarray, device: torch.device, channels: int) -> None:
        self._device, self._channels = device, channels
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # it is only read
            self._bytes = torch.from_numpy(array)
        if device.type == "cuda" and array.nbytes < torch.cuda.mem_get_info(device)[0] / 3:
            self._bytes = self._bytes.to(device)

    def __len__(self) -> int:
        return len(self._bytes)

    def __getitem__(self, indices: Tensor) -> Tensor:
        """(B, C, H, W) in [0, 1]."""
        picked = self._bytes.index_select(0, indices.to(self._bytes.device)).to(self._device)
        if picked.is_floating_point():
            return picked.permute(0, 3, 1, 2).contiguous()
        images = picked.permute(0, 3, 1, 2).contiguous().float().div_(255)
        return images if self._channels == 3 else (images * images.new_tensor(GREY)[:, None, None]).sum(1, True)


@dataclass
class TrainingData:
    pixels: Pixels
    labels: Tensor
    outliers: Pixels | None
    preprocessing: Preprocessing
    seed: int
    layout: torch.memory_format = torch.contiguous_format

    def __post_init__(self) -> None:
        statistics = torch.tensor([self.preprocessing.mean, self.preprocessing.std], device=self.labels.device)
        self._mean, self._std = statistics[..., None, None]

    def batch_size(self, wanted: int) -> int:
        processes = distributed.world_size()
        if wanted % processes:
            raise InputError(f"A batch of {wanted} cannot be split among {processes} processes: change its size.")
        if len(self.pixels) < processes:
            raise InputError(f"There are fewer images than the {processes} processes.")
        return min(wanted, len(self.pixels) // processes * processes)

    def steps(self, batch_size: int) -> int:
        """In an epoch. The images left over from a shuffle sit that epoch out."""
        return len(self.pixels) // self.batch_size(batch_size)

    def _shuffled(self, count: int, steps: int, size: int, generator: torch.Generator) -> Tensor:
        """(steps, this process's part of `size`) indices, going through all `count` before any repeats."""
        rounds = [torch.randperm(count, generator=generator) for _ in range(-(-steps * size // count))]
        indices = torch.cat(rounds)[: steps * size].view(steps, distributed.world_size(), -1)
        return indices[:, distributed.rank()].to(self.labels.device)

    def epoch(self, stage: int, epoch: int, batch_size: int, outliers_per_image: int) -> Iterator[Batch]:
        size, steps = self.batch_size(batch_size), self.steps(batch_size)
        shuffler = torch.Generator().manual_seed(step_seed(self.seed, stage, epoch))
        inside = self._shuffled(len(self.pixels), steps, size, shuffler)
        if self.outliers is not None:
            outside = self._shuffled(len(self.outliers), steps, size * outliers_per_image, shuffler)
        generator = torch.Generator(self.labels.device).manual_seed(step_seed(self.seed, stage, epoch, 0))
        for step, indices in enumerate(inside):
            images = self.pixels[indices]
            outliers = images[:0] if self.outliers is None else self.outliers[outside[step]]
            yield Batch(images, self.labels[indices], outliers, epoch, self._mean, self._std, generator, self.layout)

    def normalised(self, pixels: Pixels, batch_size: int = 256) -> Iterator[Tensor]:
        for indices in torch.arange(len(pixels)).split(batch_size):
            yield (pixels[indices] - self._mean) / self._std
