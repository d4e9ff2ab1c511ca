"""What the model sees in place of an absent player."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..support.errors import input_error, require_known
from .players import BACKGROUND

MID_GREY = (128, 128, 128)
BACKGROUNDS = ("keep", "mask")

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Masking:
    """An image under every coalition: a player shows `present` if it is in the coalition, else `absent`.

    Both pictures are (C, H, W), in the model's input space, and agree on the background.
    """

    present: np.ndarray
    absent: np.ndarray
    players: np.ndarray

    @property
    def n_players(self) -> int:
        return int(self.players.max()) + 1

    def rearranged(self, view: Callable[[np.ndarray], np.ndarray]) -> "Masking":
        """Return the masking with its pixels moved by `view`, such as a rotation."""
        parts = [np.ascontiguousarray(view(part)) for part in (self.present, self.absent, self.players)]
        return Masking(*parts)

    @property
    def player_bits(self) -> np.ndarray:
        """The bit of each pixel's player, and 0 on the background. It suits only the few players of an exact game."""
        return (1 << (self.players.astype(np.int64) + 1)) >> 1


def make_masking(image: np.ndarray, baseline: np.ndarray, players: np.ndarray, background: str) -> Masking:
    require_known("background", background, BACKGROUNDS)
    in_background = players == BACKGROUND
    backdrop = image if background == "keep" else baseline
    present = np.where(in_background, backdrop, image)
    absent = np.where(in_background, backdrop, baseline)
    return Masking(present, absent, players)


def blur(image: np.ndarray) -> np.ndarray:
    """Return a Gaussian blur of a (C, H, W) image whose sigma is an eighth of the shorter side: one default patch.

    It commutes with per-channel normalisation, so it is the same picture in pixel and in input space.
    """
    from scipy.ndimage import gaussian_filter

    sigma = min(image.shape[1:]) / 8
    return gaussian_filter(image.astype(np.float64), (0, sigma, sigma))


def as_colour(colour: str | Sequence[float]) -> Colour | None:
    """Return the RGB bytes of three numbers, "R,G,B", "#rrggbb" or a CSS name, and None for anything else."""
    from PIL import ImageColor

    try:
        if not isinstance(colour, str):
            channels = [float(value) for value in colour]
        elif "," in colour:
            channels = [float(value) for value in colour.split(",")]
        else:
            channels = [float(value) for value in ImageColor.getrgb(colour)]
    except (TypeError, ValueError):
        return None
    if len(channels) != 3 or not all(value.is_integer() and 0 <= value <= 255 for value in channels):
        return None
    red, green, blue = map(int, channels)
    return red, green, blue


def parse_baseline(baseline: str | Colour) -> str | Colour:
    """Return "blur", or the RGB bytes of a colour in any form that `as_colour` reads."""
    if isinstance(baseline, str) and baseline == "blur":
        return baseline
    colour = as_colour(baseline)
    if colour is None:
        raise input_error(
            f"The mask {baseline!r} is not 'blur' or a colour.",
            "Give {baseline} as R,G,B in whole numbers from 0 to 255, #rrggbb, or a name such as black.",
        )
    return colour
