"""What the model sees in place of an absent player."""

from dataclasses import dataclass

import numpy as np

from ..errors import InputError, unknown
from .players import BACKGROUND

MID_GREY = (128, 128, 128)
BACKGROUNDS = ("keep", "mask")

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Game:
    """An image under every coalition: a player shows `present` if it is in the coalition, else `absent`.

    Both pictures are (C, H, W), in the model's input space, and agree on the background.
    """

    present: np.ndarray
    absent: np.ndarray
    players: np.ndarray

    @property
    def n_players(self) -> int:
        return int(self.players.max()) + 1

    def rotated(self, turns: int) -> "Game":
        parts = self.present, self.absent, self.players
        return Game(*(np.ascontiguousarray(np.rot90(part, turns, (-2, -1))) for part in parts))

    @property
    def player_bits(self) -> np.ndarray:
        """The bit of each pixel's player; 0 on the background."""
        return (1 << (self.players.astype(np.int64) + 1)) >> 1


def make_game(image: np.ndarray, baseline: np.ndarray, players: np.ndarray, background: str) -> Game:
    check_background(background)
    shown = image if background == "keep" else baseline
    outside = players == BACKGROUND
    return Game(np.where(outside, shown, image), np.where(outside, shown, baseline), players)


def check_background(background: str) -> None:
    if background not in BACKGROUNDS:
        raise unknown("background", background, BACKGROUNDS)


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
    raise InputError(
        f"The baseline {baseline!r} is not 'blur' or a colour. Give R,G,B as whole numbers from 0 to 255, "
        "#rrggbb, or a name such as black."
    )
