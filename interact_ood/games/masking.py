"""What the model sees in place of an absent player."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..support.errors import advised, require_known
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
        return Masking(*(np.ascontiguousarray(view(part)) for part in (self.present, self.absent, self.players)))

    @property
    def player_bits(self) -> np.ndarray:
        """The bit of each pixel's player; 0 on the background. Only for the few players of an exact game."""
        return (1 << (self.players.astype(np.int64) + 1)) >> 1


def make_masking(image: np.ndarray, baseline: np.ndarray, players: np.ndarray, background: str) -> Masking:
    require_known("background", background, BACKGROUNDS)
    shown = image if background == "keep" else baseline
    outside = players == BACKGROUND
    return Masking(np.where(outside, shown, image), np.where(outside, shown, baseline), players)


def blur(image: np.ndarray) -> np.ndarray:
    """A Gaussian blur of a (C, H, W) image whose sigma is an eighth of the shorter side: one default patch.

    It commutes with per-channel normalisation, so it is the same picture in pixel and in input space.
    """
    from scipy.ndimage import gaussian_filter

    sigma = min(image.shape[1:]) / 8
    return gaussian_filter(image.astype(np.float64), (0, sigma, sigma))


def parse_baseline(baseline: str | Colour) -> str | Colour:
    """Either "blur" or the RGB bytes of a colour given as three numbers, "R,G,B", "#rrggbb" or a CSS name."""
    from PIL import ImageColor

    if isinstance(baseline, str) and baseline == "blur":
        return baseline
    try:
        if isinstance(baseline, str) and "," not in baseline:
            channels = [float(value) for value in ImageColor.getrgb(baseline)]
        else:
            parts = baseline.split(",") if isinstance(baseline, str) else baseline
            channels = [float(value) for value in parts]
        if all(value.is_integer() and 0 <= value <= 255 for value in channels):
            red, green, blue = map(int, channels)
            return red, green, blue
    except (TypeError, ValueError):
        pass
    problem = f"The baseline {baseline!r} is not 'blur' or a colour."
    raise advised(problem, "Give {baseline} as R,G,B in whole numbers from 0 to 255, #rrggbb, or a name such as black.")
