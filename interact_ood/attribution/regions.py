"""The ways in which a caller can say which regions are the players."""

from dataclasses import dataclass
from numbers import Integral
from pathlib import Path, PurePosixPath
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..datasets.numpy_files import read_label_map
from ..games.players import BACKGROUND, Grid, LabelMap
from ..games.superpixels import Superpixels
from ..support.errors import InputError, input_error
from .rows import to_array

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
            path = self.folder / f"{stem}{suffix}"
            if path.is_file():
                labels = read_label_map(path)
                return LabelMap(labels, self.count, seed=self.seed, shared=self.shared, background=self.background)
        raise InputError(f"There is no label map {self.folder / stem}.npy or .png.")

    def settings(self) -> dict[str, Any]:
        return {
            "label_map": "per image",
            "background": self.background,
            "count": None if self.count == "all" else self.count,
            "seed": self.seed,
            "shared": self.shared,
        }

    def __str__(self) -> str:
        if isinstance(self.count, int):
            return f"{self.count} regions of each image's own label map, seed {self.seed}"
        return "the regions of each image's own label map"


Players = Grid | LabelMap | LabelMapFolder | Superpixels
PlayersLike: TypeAlias = Players | Count | ArrayLike


def as_players(players: PlayersLike) -> Players:
    """Read a `players` argument. A number of patches is drawn from the usual grid, and an array is a label map."""
    if isinstance(players, Players):
        return players
    if players is None:
        return Grid()
    if isinstance(players, Integral):
        return Grid(count=int(players))
    if isinstance(players, str) and players == "all":
        return Grid(count="all")
    if hasattr(players, "__array__"):
        return LabelMap(to_array(players))
    if isinstance(players, list | tuple):
        return LabelMap(np.asarray(players))
    raise input_error("Give {players} as a number, a Grid, a LabelMap or Superpixels.")


def known_player_count(players: Players) -> int:
    """Return the number of players, as far as it is known before any image is read: a folder's maps have 1 or more."""
    return 1 if isinstance(players, LabelMapFolder) else players.n_players


def label_map_players(path: Path, count: Count, seed: int, shared: bool, background: int = BACKGROUND) -> Players:
    """Return the players of a file with a label map, or of a folder that has one for each image."""
    if path.is_dir():
        return LabelMapFolder(path, count, seed, shared, background)
    return LabelMap(read_label_map(path), count, seed=seed, shared=shared, background=background)
