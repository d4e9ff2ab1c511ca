"""Augmentations of whole (B, C, H, W) batches in [0, 1], with independent draws for each image."""

from math import log
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from ..models.preprocessing import GREY

_CROP_ATTEMPTS = 10


class Rand(Protocol):
    """A source of uniform numbers, which gives an array of `shape` for each of `count` images."""

    def __call__(self, count: int, /, *shape: int) -> Tensor: ...


def _per_image(values: Tensor) -> Tensor:
    """Reshape one value for each image so that it broadcasts over the batch."""
    return values[:, None, None, None]


def flip(images: Tensor, rand: Rand) -> Tensor:
    """Mirror each image with a chance of one half."""
    return torch.where(_per_image(rand(len(images)) < 0.5), images.flip(3), images)


def crop_and_flip(images: Tensor, rand: Rand) -> Tensor:
    """Pad each image with black by an eighth of its size (4 px of 32), cut out a window of that size, and flip it."""
    size = images.shape[-1]
    pad = size // 8
    offsets = (rand(len(images), 2) * (2 * pad + 1)).long().clamp_(max=2 * pad)
    top, left = offsets.unbind(1)
    windows = F.pad(images, (pad,) * 4).unfold(2, size, 1).unfold(3, size, 1)
    return flip(windows[torch.arange(len(images), device=images.device), :, top, left], rand)


def _box_sides(count: int, rand: Rand, smallest_area: float) -> Tensor:
    """Draw the (count, 2) heights and widths of boxes, as fractions of the image's size."""
    area_draws, aspect_draws = rand(count, 2, _CROP_ATTEMPTS).unbind(1)
    area = smallest_area + (1 - smallest_area) * area_draws
    aspect = ((2 * aspect_draws - 1) * log(4 / 3)).exp()
    attempts = torch.stack([area / aspect, area * aspect], dim=2).sqrt()
    # The first attempt that fits, as in torchvision; if none does, the first is cut to fit.
    first_fit = (attempts.amax(dim=2) <= 1).byte().argmax(dim=1)
    return attempts[torch.arange(count, device=attempts.device), first_fit].clamp_(max=1)


def resized_crop(images: Tensor, rand: Rand, smallest_area: float) -> Tensor:
    """Stretch a box of random area, with an aspect from 3/4 to 4/3, to the image's size."""
    count, channels, size, _ = images.shape
    sides = _box_sides(count, rand, smallest_area)
    corners = rand(count, 2) * (1 - sides) * size
    pixels = torch.arange(size, device=images.device)
    centres = corners[..., None] + (pixels + 0.5) * sides[..., None] - 0.5
    # Bilinear weights for each axis: two small products are several times faster than grid_sample.
    distances = (centres.clamp_(0, size - 1)[..., None] - pixels).abs_()
    row_weights, column_weights = distances.neg_().add_(1).clamp_(min=0).unbind(1)
    stretched = torch.bmm(images.reshape(count, channels * size, size), column_weights.mT).view_as(images)
    return row_weights[:, None] @ stretched


def _grey(images: Tensor) -> Tensor:
    if images.shape[1] == 1:
        return images.clone()
    red, green, blue = images.split(1, dim=1)
    return (red * GREY[0]).add_(green, alpha=GREY[1]).add_(blue, alpha=GREY[2])


def _blend_in_place(images: Tensor, other: Tensor, weight: Tensor) -> Tensor:
    """Return weight * images + (1 - weight) * other. Both tensors are overwritten."""
    return images.mul_(weight).add_(other.mul_(1 - weight))


def shift_hue(images: Tensor, turns: Tensor) -> Tensor:
    """Rotate each image's HSV hue by a fraction of the colour wheel."""
    red, green, blue = images.split(1, dim=1)
    high = red.maximum(green).maximum(blue)
    low = red.minimum(green).minimum(blue)
    chroma = high - low
    # The hue in sixths of the wheel, without branches: its distance from red, on green's side or on blue's.
    distance = (high - red).add_(green).add_(blue).sub_(low, alpha=2).div_(chroma + 1e-12)
    hue = distance.copysign_(green - blue).add_(6 * _per_image(turns))
    # A channel is full within one sixth of its own hue, and empty beyond two.
    away = hue - images.new_tensor([0, 2, 4])[:, None, None]
    away = away.sub_((away / 6).round_(), alpha=6).abs_()
    return torch.addcmul(high, away.sub_(1).clamp_(0, 1), chroma, value=-1)


def colour_jitter(images: Tensor, rand: Rand, strength: float = 0.4, hue: float = 0.1) -> Tensor:
    """Change the brightness, contrast, saturation and hue of four images in five, and turn one in five grey."""
    draws = rand(len(images), 6)
    is_jittered = draws[:, 4:5] < 0.8
    changes = (2 * draws[:, :4] - 1) * is_jittered
    brightness, contrast, saturation = map(_per_image, (1 + strength * changes[:, :3]).unbind(1))

    images = (images * brightness).clamp_(max=1)
    mean = _grey(images).mean(dim=(2, 3), keepdim=True)
    images = _blend_in_place(images, mean, contrast).clamp_(0, 1)
    if images.shape[1] == 1:
        return images
    images = _blend_in_place(images, _grey(images), saturation).clamp_(0, 1)
    images = shift_hue(images, hue * changes[:, 3])
    keeps_colour = _per_image(draws[:, 5] >= 0.2).to(images.dtype)
    return _blend_in_place(images, _grey(images), keeps_colour)
