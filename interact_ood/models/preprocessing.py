"""From an image's pixels to a model's input."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image

from ..support.errors import InputError, input_error, spell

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
IMAGENET_SIZE = 224
_MAX_RESIZED_PIXELS = 2**28


class PictureProcessor(Protocol):
    """A model's own way of bringing pictures to its size."""

    shape: tuple[int, ...]
    has_one_shape: bool
    identity: str
    is_thread_safe: bool

    def fit(self, pixels: np.ndarray) -> np.ndarray: ...

    def fit_labels(self, labels: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Preprocessing:
    """Resize the shorter side to `resize`, crop the central `size` x `size`, and normalise.

    Under the `crop_mode` "squash" both sides are resized to it, and under "border" the longer one, with the mean
    colour around the picture. "floor" is "center" with its margin rounded down, as transformers does.
    A model of one channel has one mean, and sees the image in grey. One that is `bgr` takes blue first.
    A model's own `processor` does the resizing and cropping in place of all this. The resizing `is_chosen` if the
    user asked for it.
    """

    size: int
    resize: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    interpolation: str = "bilinear"
    crop_mode: str = "center"
    bgr: bool = False
    processor: PictureProcessor | None = field(default=None, compare=False, repr=False)
    is_chosen: bool = field(default=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not 1 <= self.size <= MAX_INPUT_SIZE:
            problem = f"{spell('input_size')} must be from 1 to {MAX_INPUT_SIZE} pixels, not {self.size}."
            raise InputError(problem, setting="input_size")
        if len(self.mean) != len(self.std) or len(self.mean) not in (1, 3):
            raise input_error("{mean} and {std} each take three numbers, or one each for a grey model.")
        if not np.isfinite([*self.mean, *self.std]).all() or min(self.std) <= 0:
            raise input_error("{mean} and {std} must be finite, and {std} above 0.")

    @property
    def shape(self) -> tuple[int, ...]:
        """The (C, H, W) of the model's input."""
        height, width = self.processor.shape[1:] if self.processor else (self.size, self.size)
        return len(self.mean), height, width

    def _resized_size(self, width: int, height: int) -> tuple[int, int]:
        """Return (W, H) before cropping. It is rounded as by torchvision and timm, with which weights are evaluated."""
        if self.crop_mode == "squash":
            return self.resize, self.resize
        if self.crop_mode == "border":
            shrinking = max(width, height) / self.resize
            return max(1, round(width / shrinking)), max(1, round(height / shrinking))
        shorter_side = min(width, height)
        return int(self.resize * width / shorter_side), int(self.resize * height / shorter_side)

    def hidden_share(self, width: int, height: int) -> float:
        """Return the share of a picture's area that the crop cuts off. For a processor, its settings tell that."""
        resized_width, resized_height = self._resized_size(width, height)
        return 1 - min(1, self.size / resized_width) * min(1, self.size / resized_height)

    def uncropped(self) -> "Preprocessing":
        """Return a preprocessing that keeps all of every picture in view. That is this one, if it does already."""
        if self.hidden_share(2, 1) == 0:
            return self
        return replace(self, resize=self.size, crop_mode="squash", processor=None)

    def _offset(self, resized_side: int) -> int:
        """Return where a resized image starts in the input. That is negative if it is cropped."""
        excess = resized_side - self.size
        if excess <= 0:
            return -excess // 2
        if self.crop_mode == "floor":
            return -(excess // 2)
        return -round(excess / 2)

    def _resize_and_crop(
        self, image: Image.Image, resampling: Image.Resampling, fill: int | tuple[int, ...]
    ) -> np.ndarray:
        width, height = self._resized_size(*image.size)
        if width * height > _MAX_RESIZED_PIXELS:
            raise InputError(f"A {image.width}x{image.height} image is too narrow to resize: crop it first.")
        if image.size == (width, height) == (self.size, self.size):
            return np.array(image)
        canvas = Image.new(image.mode, (self.size, self.size), fill)
        canvas.paste(image.resize((width, height), resampling), (self._offset(width), self._offset(height)))
        return np.array(canvas)

    def _mean_colour(self) -> tuple[int, ...]:
        return tuple(round(255 * value) for value in np.broadcast_to(self.mean, 3).tolist())

    @property
    def is_thread_safe(self) -> bool:
        """Whether several threads may call `fit` at once."""
        return self.processor is None or self.processor.is_thread_safe

    def fit(self, pixels: np.ndarray | Image.Image) -> np.ndarray:
        """Return an RGB picture's (H, W, 3) bytes at the model's size."""
        if self.processor:
            return self.processor.fit(np.asarray(pixels))
        picture = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
        resampling = Image.Resampling[self.interpolation.upper()]
        fill = self._mean_colour() if self.crop_mode == "border" else 0
        return self._resize_and_crop(picture, resampling, fill)

    def fit_labels(self, labels: np.ndarray) -> np.ndarray:
        """Return a label map, resized and cropped like its image."""
        if self.processor:
            return self.processor.fit_labels(labels)
        return self._resize_and_crop(Image.fromarray(labels.astype(np.int32)), Image.Resampling.NEAREST, -1)

    def normalise(self, pixels: np.ndarray) -> np.ndarray:
        """Turn (..., H, W, 3) values from 0 to 255 into the model's (..., C, H, W) input, in float64."""
        scaled = pixels / 255
        if len(self.mean) == 1:
            scaled = scaled @ np.array(GREY)[:, None]
        channels = (scaled - self.mean) / self.std
        if self.bgr:
            channels = channels[..., ::-1]
        # A copy, since one channel counts as contiguous with any stride, and torch would take it for channels-last.
        return np.moveaxis(channels, -1, -3).copy()

    def inputs(self, pixels: np.ndarray, dtype: type[np.floating]) -> np.ndarray:
        """Return `normalise` of (N, H, W, 3) bytes, rounded to `dtype`. Looking each byte up is far faster."""
        if len(self.mean) == 1:
            return self.normalise(pixels).astype(dtype, copy=False)
        greys = np.broadcast_to(np.arange(256)[:, None], (1, 256, 3))
        tables = self.normalise(greys)[:, 0].astype(dtype)
        channels = np.moveaxis(pixels[..., ::-1] if self.bgr else pixels, -1, 1)
        inputs = np.empty(channels.shape, dtype)
        for channel, table in enumerate(tables):
            inputs[:, channel] = table.take(channels[:, channel], mode="wrap")  # that mode checks least
        return inputs

    def colour(self, rgb: tuple[int, int, int]) -> np.ndarray:
        """Return a plain colour as the model's input, of shape (C, 1, 1)."""
        return self.normalise(np.array([[rgb]]))

    def restore(self, image: np.ndarray) -> np.ndarray:
        """Return the (H, W, 3) bytes of a model input."""
        if len(image) != len(self.mean):
            return picture_of(image)
        colours = image[::-1] if self.bgr else image
        pixels = (colours.transpose(1, 2, 0) * self.std + self.mean) * 255
        return np.broadcast_to(pixels.round().clip(0, 255), (*image.shape[1:], 3)).astype(np.uint8)

    def settings(self) -> dict[str, Any]:
        """Return what files record of it. Settings that are as usual are left out."""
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

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "Preprocessing":
        """Read what `settings` returned. A processor cannot be read back, and is left out."""
        fields = {key: value for key, value in settings.items() if key not in ("processor", "shape")}
        fields["mean"] = tuple(fields["mean"])
        fields["std"] = tuple(fields["std"])
        return cls(**fields)

    def resizing(self) -> str:
        """Describe the resizing and cropping in words."""
        side = {"squash": "both sides", "border": "the longer side"}.get(self.crop_mode, "the shorter side")
        return f"{side} to {self.resize} px ({self.interpolation}), then the central {self.size}"


def picture_of(image: np.ndarray) -> np.ndarray:
    """Stretch an input of unknown normalisation to (H, W, 3) bytes, for drawing."""
    colours = image if len(image) == 3 else np.repeat(image.mean(axis=0, keepdims=True), 3, axis=0)
    stretched = (colours - colours.min()) / (np.ptp(colours) or 1)
    return (stretched.transpose(1, 2, 0) * 255).round().astype(np.uint8)


def timm_preprocessing(config: Mapping[str, Any]) -> Preprocessing:
    """Return the preprocessing that a `pretrained_cfg` of timm describes."""
    size = config["input_size"][-1]
    return Preprocessing(
        size=size,
        resize=int(size / config["crop_pct"]),
        mean=tuple(config["mean"]),
        std=tuple(config["std"]),
        interpolation=config["interpolation"],
        crop_mode=config.get("crop_mode") or "center",
    )


def read_timm_preprocessing(config_file: Path) -> Preprocessing:
    return timm_preprocessing(json.loads(config_file.read_bytes())["pretrained_cfg"])


def preprocessing_beside(weights_file: Path) -> Preprocessing | None:
    """Return the preprocessing in the config.json that timm saves beside its weights, if there is one."""
    try:
        return read_timm_preprocessing(weights_file.with_name("config.json"))
    except (OSError, ValueError, KeyError, TypeError):
        return None
