"""A Hugging Face image processor as a model's preprocessing. It is called for every picture, and never imitated.

Masks are drawn on pictures, so its work is split in two: it gives the picture at the model's size, and the
normalisation that it applies is measured on plain colours.
"""

import hashlib
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from ..support.errors import InputError, input_error
from .preprocessing import Preprocessing

if TYPE_CHECKING:
    from transformers import BaseImageProcessor

_WARPED = 384  # from this size on, ConvNeXt's processor resizes without a crop
_ROUNDING = 2.0  # in grey levels, on average: a processor may resize in floats, where pictures are bytes


def _sample_picture(height: int, width: int) -> np.ndarray:
    blocks = np.random.default_rng(0).integers(40, 216, (9, 13, 3), dtype=np.uint8)
    return np.array(Image.fromarray(blocks).resize((width, height), Image.Resampling.BILINEAR))


class Processor:
    """A Hugging Face processor, and what was measured of it.

    Attributes:
        shape: (C, H, W) of what it makes of a picture of the model's own size.
        has_one_shape: Whether it makes the same of any other picture.
        identity: A digest for files to record.
        is_thread_safe: Whether several threads may call it at once. A user's own class may keep state.
        bgr: Whether it reverses the colour channels.
        black, white: The input that these colours become, for red, green and blue in that order.
    """

    def __init__(self, processor: "BaseImageProcessor", channels: int, size: tuple[int, int], model_name: str) -> None:
        """`size` is the (H, W) that the model was made for, which a processor that does not resize relies on."""
        self._processor = processor
        self._mode = "L" if channels == 1 else "RGB"
        self._model_name = model_name
        self._size = size
        self.is_thread_safe = type(processor).__module__.startswith("transformers.")
        self.shape = self._plain_input((0, 0, 0)).shape
        if len(self.shape) != 3 or self.shape[0] != channels:
            raise InputError(
                f"The processor of {model_name} gives inputs of shape {self.shape}, not of {channels} channels.",
                setting="model",
            )

        black = self._channels_of((0, 0, 0))
        red = self._channels_of((255, 0, 0))
        white = self._channels_of((255, 255, 255))
        self.bgr = bool(np.abs(red - black).argmax() == 2)
        self.black = black[::-1] if self.bgr else black
        self.white = white[::-1] if self.bgr else white

        # A digest of what it does, since the names of its settings change with the version of transformers.
        wide_picture = self._grey_levels(_sample_picture(300, 413)).round().astype(np.int16)
        self.identity = hashlib.sha256(wide_picture.tobytes()).hexdigest()[:12]
        self.has_one_shape = wide_picture.shape[:2] == self.shape[1:]
        if not (self.white > self.black).all() or self._contrast_error(_sample_picture(*size)) > _ROUNDING:
            raise InputError(
                f"The processor of {model_name} treats a colour differently from picture to picture, so nothing can "
                "be masked in its input. Give the model as a module, and its processor's floats as the images.",
                setting="model",
            )

    def save_settings(self, folder: str) -> None:
        self._processor.save_pretrained(folder)

    def _process(self, pixels: np.ndarray) -> np.ndarray:
        picture = Image.fromarray(pixels).convert(self._mode)
        return self._processor(picture, return_tensors="pt")["pixel_values"][0].double().numpy()

    def _plain_input(self, colour: tuple[int, int, int]) -> np.ndarray:
        """Return the input for a picture that is all of one colour."""
        return self._process(np.full((*self._size, 3), colour, np.uint8))

    def _channels_of(self, colour: tuple[int, int, int]) -> np.ndarray:
        """Return what a colour becomes. It is read at the centre, since the edges may be padding."""
        _, height, width = self.shape
        return self._plain_input(colour)[:, height // 2, width // 2]

    def _grey_levels(self, pixels: np.ndarray) -> np.ndarray:
        """Return the processor's output without its normalisation, as (H, W, C) values from 0 to 255."""
        channels = self._process(pixels).transpose(1, 2, 0)
        colours = channels[..., ::-1] if self.bgr else channels
        return 255 * (colours - self.black) / (self.white - self.black)

    def _contrast_error(self, picture: np.ndarray) -> float:
        """Return how far a picture of half the contrast is from giving half the contrast, away from any padding."""
        even = picture // 2 * 2
        halved_before = self._grey_levels(even // 2 + 64)
        halved_after = self._grey_levels(even) / 2 + 64
        errors = np.abs(halved_before - halved_after)
        _, height, width = self.shape
        return float(errors[height // 3 : height - height // 3, width // 3 : width - width // 3].mean())

    def fit(self, pixels: np.ndarray) -> np.ndarray:
        """Return a picture's (H, W, 3) bytes at the model's size."""
        levels = self._grey_levels(pixels)
        height, width, _ = levels.shape
        if (height, width) != self.shape[1:]:
            raise input_error(
                f"The processor of {self._model_name} makes a {pixels.shape[1]}x{pixels.shape[0]} image "
                f"{width}x{height}, but all inputs need one size.",
                "Give {input_size}, to crop the images to that.",
                input_size=min(self.shape[1:]),
            )
        return np.broadcast_to(levels.round().clip(0, 255), (height, width, 3)).astype(np.uint8, order="C")

    def fit_labels(self, labels: np.ndarray) -> np.ndarray:
        """Return a label map, moved like its image: each pixel goes to the region that covers most of it."""
        fitted = np.full(self.shape[1:], -1, np.int32)
        padding = self.fit(np.zeros((*labels.shape, 3), np.uint8))[..., 0].astype(int)
        largest_cover = np.zeros_like(padding)
        for label in np.unique(labels):
            white_region = np.zeros((*labels.shape, 3), np.uint8)
            white_region[labels == label] = 255
            cover = self.fit(white_region)[..., 0] - padding
            fitted[cover > largest_cover] = label
            largest_cover = np.maximum(largest_cover, cover)
        return fitted


def _with_nearest_resizing(steps: Preprocessing, processor: "BaseImageProcessor") -> Preprocessing:
    """Set the resizing that is nearest to the processor's. It applies only once the user asks for another size."""
    size = dict(getattr(processor, "size", None) or {})
    shorter_side = size.get("shortest_edge")
    resize = shorter_side or min(size.get("height") or steps.size, size.get("width") or steps.size)
    squashed = not shorter_side
    kept_fraction = getattr(processor, "crop_pct", None)
    if kept_fraction and resize >= _WARPED:
        squashed = True
    elif kept_fraction:
        resize = int(resize / kept_fraction)
    resampling = getattr(processor, "resample", None)
    interpolation = Image.Resampling(resampling).name.lower() if isinstance(resampling, int) else "bilinear"
    return replace(steps, resize=resize, interpolation=interpolation, crop_mode="squash" if squashed else "floor")


def _rounded(values: np.ndarray) -> tuple[float, ...]:
    """Keep the six digits that a measurement in float32 has."""
    return tuple(float(f"{value:.6g}") for value in values)


def processor_preprocessing(
    processor: "BaseImageProcessor", channels: int, size: tuple[int, int], model_name: str
) -> Preprocessing:
    measured = Processor(processor, channels, size, model_name)
    std = 1 / (measured.white - measured.black)
    mean = 0.0 - measured.black * std  # a plain minus would give -0.0
    side = min(measured.shape[1:])
    steps = Preprocessing(side, side, _rounded(mean), _rounded(std), bgr=measured.bgr, processor=measured)
    return _with_nearest_resizing(steps, processor)
