"""The players of each image of a set, at the model's input size."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from ..datasets.arrays import read_label_map
from ..games.players import BACKGROUND, Grid, LabelMap, require_exact_size
from ..models.preprocessing import Preprocessing
from ..support.errors import InputError


@dataclass(frozen=True)
class LabelMapFolder:
    """A label map for each image: a .npy or .png file under the image's name, or for an array its index."""

    folder: Path
    count: int | None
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
        draw = {"count": self.count, "seed": self.seed, "shared": self.shared}
        return {"label_map": "per image", "background": self.background, **draw}

    def __str__(self) -> str:
        return f"{self.count or 'the'} regions of each image's own label map" + (
            f", seed {self.seed}" if self.count else ""
        )


Players = Grid | LabelMap | LabelMapFolder


def label_map_players(path: Path, count: int | None, seed: int, shared: bool, background: int = BACKGROUND) -> Players:
    if path.is_dir():
        return LabelMapFolder(path, count, seed, shared, background)
    return LabelMap(read_label_map(path), count, seed=seed, shared=shared, background=background)


def player_map(
    players: Players, name: str, key: str, shape: tuple[int, ...], preprocessing: Preprocessing
) -> np.ndarray:
    """A label map may have the size of the model's input, or that of the image, whose resizing it then shares."""
    size = preprocessing.size
    if isinstance(players, LabelMapFolder):
        players = players.load(name)
    require_exact_size(players.n_players)
    if isinstance(players, Grid) or players.labels.shape != shape[:2]:
        return players.player_map(size, size, key)
    # Drawn before the crop, so that models that crop differently still get the same regions.
    fitted = preprocessing.fit_labels(players.player_map(shape[0], shape[1], key)).astype(np.int8)
    lost = sorted(set(range(players.n_players)) - set(np.unique(fitted).tolist()))
    if lost:
        raise InputError(
            f"Player {lost[0]} of the label map has no pixel left in the model's {size}x{size} central crop. "
            "Make it background, or give a map of that size."
        )
    return fitted
