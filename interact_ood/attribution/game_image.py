"""The image of a game."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..datasets.image_set import image_key
from ..models.preprocessing import Preprocessing, picture_of


@dataclass(frozen=True, eq=False)
class GameImage:
    """One image, as a model sees it.

    Attributes:
        pixels: As a set gives them: a picture of (H, W, 3) bytes, or the model's input as (C, H, W) floats.
        preprocessing: The model's, if it is known. A picture needs it.
        name: Its name in its set.
    """

    pixels: np.ndarray
    preprocessing: Preprocessing | None
    name: str = ""

    @property
    def is_picture(self) -> bool:
        return self.pixels.dtype.kind != "f"

    @cached_property
    def key(self) -> str:
        """The image's identity, which seeds the draws of its players and of its coalitions."""
        return image_key(self.pixels)

    @property
    def input_shape(self) -> tuple[int, ...]:
        if self.is_picture and self.preprocessing is not None:
            return self.preprocessing.shape
        return self.pixels.shape

    @cached_property
    def input(self) -> np.ndarray:
        """The (C, H, W) floats that the model is given."""
        if self.is_picture and self.preprocessing is not None:
            return self.preprocessing.normalise(self.picture)
        return self.pixels

    @cached_property
    def picture(self) -> np.ndarray:
        """The (H, W, 3) bytes of what the model sees, for drawing."""
        if self.preprocessing is None:
            return picture_of(self.pixels)
        if self.is_picture:
            return self.preprocessing.fit(self.pixels)
        return self.preprocessing.restore(self.pixels)
