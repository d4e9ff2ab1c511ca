"""Augmentations of whole (B, C, H, W) batches in [0, 1], with independent draws for each image.

`rand(count, k)` gives k uniform numbers for each of `count` images.
"""

from collections.abc import Callable
from math import log

import torch
from torch import Tensor
from torch.nn import functional as F

from ..models.preprocessing import GREY

Rand = Callable[..., Tensor]

_CROP_ATTEMPTS = 10


def _per_image(values: Tensor) -> Tensor:
    return values[:, None, None, None]


def flip(images: Tensor, rand: Rand) -> Tensor:
    return torch.where(_per_image(rand(len(images)) < 0.5), images.flip(3), images)


def crop_and_flip(images: Tensor, rand: Rand) -> Tensor:
    """A window of the image's size from the image padded with black by an eighth of it: 4 px of 32."""
    size = images.shape[-1]
    pad = size // 8
    top, left = (rand(len(images), 2) * (2 * pad + 1)).long().clamp_(max=2 * pad).unbind(1)
    windows = F.pad(images, (pad,) * 4).unfold(2, size, 1).unfold(3, size, 1)
    return flip(windows[torch.arange(len(images), device=images.device), :, top, left], rand)


def resized_crop(images: Tensor, rand: Rand, smallest_area: float) -> Tensor:
    """A box of random area and an aspect from 3/4 to 4/3, stretched to the image's size."""
    count, channels, size, _ = images.shape
    area, aspect = rand(count, 2, _CROP_ATTEMPTS).unbind(1)
    area, aspect = smallest_area + (1 - smallest_area) * area, ((2 * aspect - 1) * log(4 / 3)).exp()
    sides = torch.stack([area / aspect, area * aspect], dim=2).sqrt()
    # The first attempt that fits, as in torchvision; if none does, the first is cut to fit.
    first = (sides.amax(dim=2) <= 1).byte().argmax(dim=1)
    sides = sides[torch.arange(count, device=images.device), first].clamp_(max=1)
    pixels = torch.arange(size, device=images.device)
    centres = (rand(count, 2) * (1 - sides) * size)[..., None] + (pixels + 0.5) * sides[..., None] - 0.5
    # Bilinear weights for each axis: two small products are several times faster than grid_sample.
    down, along = (centres.clamp_(0, size - 1)[..., None] - pixels).abs_().neg_().add_(1).clamp_(min=0).unbind(1)
    stretched = torch.bmm(images.reshape(count, channels * size, size), along.mT).view_as(images)
    return down[:, None] @ stretched


def _grey(images: Tensor) -> Tensor:
    if images.shape[1] == 1:
        return images.clone()
    red, green, blue = images.split(1, dim=1)
    return (red * GREY[0]).add_(green, alpha=GREY[1]).add_(blue, alpha=GREY[2])


def shift_hue(images: Tensor, turns: Tensor) -> Tensor:
    """Rotate each image's HSV hue by a fraction of the colour wheel."""
    red, green, blue = images.split(1, dim=1)
    high, low = red.maximum(green).maximum(blue), red.minimum(green).minimum(blue)
    chroma = high - low
    # The hue in sixths of the wheel, without branches: its distance from red, on green's side or on blue's.
    distance = (high - red).add_(green).add_(blue).sub_(low, alpha=2).div_(chroma + 1e-12)
    hue = distance.copysign_(green - blue).add_(6 * _per_image(turns))
    # A channel is full within one sixth of its own hue, and empty beyond two.
    away = hue - images.new_tensor([0, 2, 4])[:, None, None]
    away = away.sub_((away / 6).round_(), alpha=6).abs_()
    return torch.addcmul(high, away.sub_(1).clamp_(0, 1), chroma, value=-1)


def colour_jitter(images: Tensor, rand: Rand, strength: float = 0.4, hue: float = 0.1) -> Tensor:
    """For four images in five: brightness, contrast, saturation and hue, in that order. One in five turns grey."""
    draws = rand(len(images), 6)
    changes = (2 * draws[:, :4] - 1) * (draws[:, 4:5] < 0.8)
    brightness, contrast, saturation = map(_per_image, (1 + strength * changes[:, :3]).unbind(1))
    images = (images * brightness).clamp_(max=1)
    mean = _grey(images).mean(dim=(2, 3), keepdim=True)
    images = images.mul_(contrast).add_(mean * (1 - contrast)).clamp_(0, 1)
    if images.shape[1] == 1:
        return images
    grey = _grey(images)
    images = shift_hue(images.mul_(saturation).add_(grey.mul_(1 - saturation)).clamp_(0, 1), hue * changes[:, 3])
    greyed = _per_image(draws[:, 5] < 0.2).to(images.dtype)
    grey = _grey(images)
    return images.mul_(1 - greyed).add_(grey.mul_(greyed))
