"""What a method's loss is given."""

from dataclasses import dataclass

import torch
from torch import Tensor

from . import augment, distributed


@dataclass(frozen=True)
class Batch:
    """The images of one training step, as the `loss` of a `Method` gets them.

    When several processes train together, each gets its own part of them.

    Attributes:
        images: (B, C, H, W) in [0, 1], not yet augmented or normalised.
        labels: (B,).
        outliers: Like `images`; empty unless the method needs outliers.
        epoch: Counted from 0 within the stage.
    """

    images: Tensor
    labels: Tensor
    outliers: Tensor
    epoch: int
    mean: Tensor
    std: Tensor
    generator: torch.Generator
    layout: torch.memory_format = torch.contiguous_format

    def rand(self, count: int, *shape: int) -> Tensor:
        """Return uniform numbers for each of `count` images: `images`, `outliers`, or copies of `images` in a row.

        They depend on the seed and the step, and not on the number of processes.
        """
        are_copies = count % len(self.labels) == 0 and count != len(self.outliers)
        per_copy = len(self.labels) if are_copies else count
        n_copies = count // per_copy if are_copies else 1
        # Each process draws the numbers of all, and keeps its own.
        size = (n_copies, distributed.world_size(), per_copy, *shape)
        draws = torch.rand(size, generator=self.generator, device=self.labels.device)
        return draws[:, distributed.rank()].flatten(0, 1)

    def normalise(self, images: Tensor) -> Tensor:
        """Return images in [0, 1] as the network takes them."""
        return (images - self.mean).div_(self.std).contiguous(memory_format=self.layout)

    def augmented(self, images: Tensor | None = None) -> Tensor:
        """Return the batch's images, or others, randomly cropped and flipped, and normalised."""
        return self.normalise(augment.crop_and_flip(self.images if images is None else images, self.rand))

    @staticmethod
    def gather(rows: Tensor) -> Tensor:
        """Return the rows of all processes, with gradients, for a loss that must see the whole batch."""
        return distributed.gather(rows)
