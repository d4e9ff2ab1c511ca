"""Players that follow the edges of the picture."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from ..support.errors import InputError
from .players import LabelMap


@dataclass(frozen=True)
class Superpixels:
    """Use superpixels, small regions of similar colour, as the players of each image.

    They are found by scikit-image's SLIC, and their game is sampled.

    Args:
        count: About how many. SLIC decides how many exactly, image by image.
        compactness: Higher makes them squarer, and lower lets them follow the colours further.
    """

    count: int = 100
    _: KW_ONLY
    compactness: float = 20

    def __post_init__(self) -> None:
        if not (isinstance(self.count, int | np.integer) and self.count >= 2):
            raise InputError(f"Ask for 2 superpixels or more, not {self.count!r}.", setting="superpixels")
        if not 0 < self.compactness < np.inf:
            raise InputError(f"The compactness must be above 0, not {self.compactness}.", setting="compactness")

    @property
    def n_players(self) -> int:
        """The number of superpixels that is asked for."""
        return int(self.count)

    def of(self, picture: np.ndarray) -> LabelMap:
        """Return the superpixels of a picture, given as (H, W, 3) bytes."""
        from skimage.segmentation import slic

        # Without smoothing, a fine texture gives scattered segments, which SLIC then merges into a few.
        sigma = min(picture.shape[:2]) / 128
        return LabelMap(slic(picture, self.count, self.compactness, sigma=sigma))

    def settings(self) -> dict[str, Any]:
        """Return what a run records of these players."""
        return {"superpixels": self.n_players, "compactness": float(self.compactness)}

    def __str__(self) -> str:
        return f"about {self.count} superpixels of each image"
