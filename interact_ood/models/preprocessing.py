"""From an image's pixels to a model's input."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from PIL import Image

from ..support.errors import InputError, advised

Statistics = tuple[tuple[float, ...], tuple[float, ...]]  # mean and standard deviation of pixels in [0, 1]

IMAGENET: Statistics = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CIFAR10: Statistics = (0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616)
CIFAR10_NARROW: Statistics = CIFAR10[0], (0.2023, 0.1994, 0.2010)
CIFAR100: Statistics = (0.5071, 0.4867, 0.4408), (0.2675, 0.2565, 0.2761)
WIDE_RESNET: Statistics = (125.3 / 255, 123.0 / 255, 113.9 / 255), (63.0 / 255, 62.1 / 255, 66.7 / 255)
HALF: Statistics = (0.5,) * 3, (0.5,) * 3

GREY = (0.299, 0.587, 0.114)  # the weights of red, green and blue
MAX_INPUT_SIZE = 2048
SMALL_IMAGE = 64  # up to this side an image is CIFAR-like rather than ImageNet-like


class PictureProcessor(Protocol):
    """A model's own way of bringing pictures to its size."""

    shape: tuple[int, ...]
    has_one_shape: bool
    identity: str

    def fit(self, pixels: np.ndarray) -> np.ndarray: ...

    def fit_labels(self, labels: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Preprocessing:
    """Resize the shorter side to `resize`, crop the central `size` x `size`, and normalise.

    Under the `crop_mode` "squash" both sides are resized to it, and under "border" the longer one, with the mean
    colour around the picture. "floor" is "center" with its margin rounded down, as transformers does.
    A model of one channel has one mean, and sees the image in grey. One that is `bgr` takes blue first.
    A model's own `processor` does the resizing and cropping in place of all this.
    """

    size: int
    resize: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    interpolation: str = "bilinear"
    crop_mode: str = "center"
    bgr: bool = False
    processor: PictureProcessor | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not 1 <= self.size <= MAX_INPUT_SIZE:
            raise InputError(f"The input size must be from 1 to {MAX_INPUT_SIZE} pixels, not {self.size}.")
        if len(self.mean) != len(self.std) or len(self.mean) not in (1, 3):
            raise advised("{mean} and {std} each take three numbers, or one each for a grey model.")
        if not np.isfinite([*self.mean, *self.std]).all() or min(self.std) <= 0:
            raise advised("{mean} and {std} must be finite, and {std} above 0.")

    @property
    def shape(self) -> tuple[int, ...]:
        """(C, H, W) of the model's input."""
        height, width = self.processor.shape[1:] if self.processor else (self.size, self.size)
        return len(self.mean), height, width

    def _fit(self, image: Image.Image, resampling: Image.Resampling, fill: Any) -> np.ndarray:
        # The rounding follows the transforms of torchvision and timm, with which the weights were evaluated.
        width, height = (int(self.resize * side / min(image.size)) for side in image.size)
        if self.crop_mode == "squash":
            width = height = self.resize
        elif self.crop_mode == "border":
            width, height = (max(1, round(side / (max(image.size) / self.resize))) for side in image.size)
        if width * height > 1 << 28:
            raise InputError(f"A {image.width}x{image.height} image is too narrow to resize: crop it first.")
        rounded = int if self.crop_mode == "floor" else round
        left, top = (
            -rounded(spare / 2) if spare > 0 else -spare // 2 for spare in (width - self.size, height - self.size)
        )
        canvas = Image.new(image.mode, (self.size, self.size), fill)
        canvas.paste(image.resize((width, height), resampling), (left, top))
        return np.array(canvas)

    def fit(self, pixels: np.ndarray) -> np.ndarray:
        """(H, W, 3) bytes at the model's size."""
        if self.processor:
            return self.processor.fit(pixels)
        fill = tuple(round(255 * value) for value in (self.mean * 3)[:3]) if self.crop_mode == "border" else 0
        return self._fit(Image.fromarray(pixels), Image.Resampling[self.interpolation.upper()], fill)

    def fit_labels(self, labels: np.ndarray) -> np.ndarray:
        """A label map, resized and cropped like its image."""
        if self.processor:
            return self.processor.fit_labels(labels)
        return self._fit(Image.fromarray(labels.astype(np.int32)), Image.Resampling.NEAREST, -1)

    def normalise(self, pixels: np.ndarray) -> np.ndarray:
        """(..., H, W, 3) values from 0 to 255 as the model's (..., C, H, W) input, in float64."""
        scaled = pixels / 255
        if len(self.mean) == 1:
            scaled = scaled @ np.array(GREY)[:, None]
        channels = (scaled - self.mean) / self.std
        # A copy, since one channel counts as contiguous with any stride, and torch would take it for channels-last.
        return np.moveaxis(channels[..., ::-1] if self.bgr else channels, -1, -3).copy()

    def colour(self, rgb: tuple[int, int, int]) -> np.ndarray:
        """(C, 1, 1): a plain colour as the model's input."""
        return self.normalise(np.array([[rgb]]))

    def restore(self, image: np.ndarray) -> np.ndarray:
        """The (H, W, 3) bytes of a model input."""
        if len(image) != len(self.mean):
            return picture_of(image)
        colours = image[::-1] if self.bgr else image
        pixels = (colours.transpose(1, 2, 0) * self.std + self.mean) * 255
        return np.broadcast_to(pixels.round().clip(0, 255), (*image.shape[1:], 3)).astype(np.uint8)

    def settings(self) -> dict[str, Any]:
        """What files record of it. Settings that are as usual are left out."""
        settings: dict[str, Any] = {
            "size": self.size,
            "resize": self.resize,
            "mean": list(self.mean),
            "std": list(self.std),
            "interpolation": self.interpolation,
        }
        if self.crop_mode != "center":
            settings["crop_mode"] = self.crop_mode
        if self.bgr:
            settings["bgr"] = True
        if self.processor:
            settings["processor"] = self.processor.identity
            settings["shape"] = list(self.shape)
        return settings

    def resizing(self) -> str:
        side = {"squash": "both sides", "border": "the longer side"}.get(self.crop_mode, "the shorter side")
        return f"{side} to {self.resize} px ({self.interpolation}), then the central {self.size}"


def picture_of(image: np.ndarray) -> np.ndarray:
    """An input of unknown normalisation, stretched to bytes for drawing."""
    colours = image if len(image) == 3 else np.repeat(image.mean(axis=0, keepdims=True), 3, axis=0)
    stretched = (colours - colours.min()) / (np.ptp(colours) or 1)
    return (stretched.transpose(1, 2, 0) * 255).round().astype(np.uint8)
