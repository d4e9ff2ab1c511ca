"""The players of each image of a set, at the model's input size."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..datasets.arrays import read_label_map
from ..games.players import BACKGROUND, Grid, LabelMap
from ..games.sampling import Sampling
from ..games.superpixels import Superpixels
from ..support.errors import InputError
from .limits import require_size

if TYPE_CHECKING:
    from ..models.classifier import Classifier

Count = int | Literal["all"] | None


@dataclass(frozen=True)
class LabelMapFolder:
    """A label map for each image: a .npy or .png file under the image's name, or for an array its index."""

    folder: Path
    count: Count
    seed: int
    shared: bool
    background: int

    def load(self, image_name: str) -> LabelMap:
        stem = PurePosixPath(image_name.removeprefix("#")).with_suffix("")
        for suffix in (".npy", ".png"):
            if (path := self.folder / f"{stem}{suffix}").is_file():
                options: dict[str, Any] = {"seed": self.seed, "shared": self.shared, "background": self.background}
                return LabelMap(read_label_map(path), self.count, **options)
        raise InputError(f"There is no label map {self.folder / stem}.npy or .png.")

    def settings(self) -> dict[str, Any]:
        draw = {"count": None if self.count == "all" else self.count, "seed": self.seed, "shared": self.shared}
        return {"label_map": "per image", "background": self.background, **draw}

    def __str__(self) -> str:
        drawn = isinstance(self.count, int)
        return f"{self.count if drawn else 'the'} regions of each image's own label map" + f", seed {self.seed}" * drawn


Players = Grid | LabelMap | LabelMapFolder | Superpixels


def label_map_players(path: Path, count: Count, seed: int, shared: bool, background: int = BACKGROUND) -> Players:
    if path.is_dir():
        return LabelMapFolder(path, count, seed, shared, background)
    return LabelMap(read_label_map(path), count, seed=seed, shared=shared, background=background)


def player_map(
    players: Players, name: str, key: str, pixels: np.ndarray, model: "Classifier", sampling: Sampling | None
) -> np.ndarray:
    """A label map may have the size of the model's input, or that of the image, whose resizing it then shares."""
    _, height, width = model.input_shape
    shape = () if pixels.dtype.kind == "f" else pixels.shape
    if isinstance(players, Superpixels):
        players = players.of(model.to_picture(pixels))
        shape = ()
    if isinstance(players, LabelMapFolder):
        players = players.load(name)
    require_size(players.n_players, sampling)
    if isinstance(players, Grid) or players.labels.shape != shape[:2]:
        return players.player_map(height, width, key)
    # Drawn before the crop, so that models that crop differently still get the same regions.
    fitted = model.preprocessing.fit_labels(players.player_map(shape[0], shape[1], key))
    if sampling is not None and not isinstance(players.count, int) and fitted.max() >= 0:
        return LabelMap(fitted).player_map(height, width)  # the whole image is what the model sees of it
    fitted = fitted.astype(np.int16 if sampling else np.int8)
    lost = sorted(set(range(players.n_players)) - set(np.unique(fitted).tolist()))
    if lost:
        raise InputError(
            f"Player {lost[0]} of the label map has no pixel left in the model's {width}x{height} central crop. "
            "Make it background, or give a map of that size."
        )
    return fitted
