"""Which regions of an image are the players.

A player map is an integer (H, W) array: 0..n-1 on the players and -1 on the background.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..support.errors import InputError, input_error, spell

BACKGROUND = -1
DEFAULT_PLAYERS = 12
MAX_PLAYERS = 20


def _require_a_player(count: int) -> None:
    if count < 1:
        raise input_error(f"A game needs at least one player, but has {count}.", "Set {count} to 1 or more.")


def require_exact_size(count: int) -> None:
    """Refuse too many players for work that takes every coalition."""
    if count <= MAX_PLAYERS:
        return
    passes = f"2^{count} = {2**count:,}" if count <= 40 else f"2^{count}"
    raise input_error(
        f"{count} players take {passes} forward passes for each image, against 4,096 for the usual 12.",
        f"To explain the whole image, use {spell('players', 'all')}.",
        f"The limit is {MAX_PLAYERS} for an exact game, which tries every set of players:",
        "take fewer {players}, or sample their game with a {budget}.",
    )


def _draw(candidates: Iterable[int], count: int, seed: int, image_key: str) -> list[int]:
    # Ranking by a hash gives the same draw on every platform and NumPy version, and nests draws of any size.
    def rank(candidate: int) -> bytes:
        return hashlib.sha256(f"{seed}/{image_key}/{candidate}".encode()).digest()

    ranked = sorted(candidates, key=rank)
    return sorted(ranked[:count])


def _numbered(regions: np.ndarray, chosen: Sequence[int]) -> np.ndarray:
    """Return the player map in which the chosen regions are players 0, 1, and so on."""
    players = np.full(regions.shape, BACKGROUND, dtype=np.min_scalar_type(-len(chosen) - 1))
    for player, region in enumerate(chosen):
        players[regions == region] = player
    return players


@dataclass(frozen=True)
class Grid:
    """Use patches of a square grid as the players, the parts of an image that are shown and hidden.

    By default, 12 patches are drawn from the central 6x6 of an 8x8 grid, as Cheng, Jiang and Li do.

    Args:
        size: Cells along each side. Where it does not divide the image, cells differ by one pixel.
        count: How many cells to draw, numbered in reading order; by default 12, or all of a smaller grid.
            With "all", they cover the whole image, and their game is sampled.
        seed: Fixes the draw, together with the image.
        shared: Draw the same cells for every image.
        margin: Outer rings of cells left out of the draw; by default `size // 8`.
        patches: (row, column) cells to use as players 0, 1, ... in place of a draw.
    """

    size: int = 8
    count: int | Literal["all"] | None = None
    _: KW_ONLY
    seed: int = 0
    shared: bool = False
    margin: int | None = None
    patches: Sequence[tuple[int, int]] | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.size <= 256:
            raise input_error(f"A grid has 1 to 256 cells along each side, not {self.size}.", "Change {size}.")
        if isinstance(self.count, str) and self.count != "all":
            raise InputError(f"A grid's count is a number of cells or 'all', not {self.count!r}.", setting="count")
        if not 0 <= 2 * self._margin < self.size:
            problem = f"A margin of {self._margin} does not fit a grid of size {self.size}."
            raise input_error(problem, "Use a {margin} from 0 to less than half of {size}.")
        _require_a_player(self.n_players)
        if self.patches is not None:
            self._check_patches([(row, column) for row, column in self.patches])
        elif self.n_players > self._side**2:
            problem = f"Cannot draw {self.n_players} players from {self._side}x{self._side} cells:"
            raise input_error(problem, "use a smaller {count}, or a finer grid with a larger {size}.")

    def _check_patches(self, patches: list[tuple[int, int]]) -> None:
        if self.count not in (None, "all", len(patches)):
            problem = f"{len(patches)} patches are listed, but {self.count} players are asked for."
            raise input_error(problem, "Leave out {count}, since the {patches} are the players.")
        for patch in patches:
            if not all(0 <= index < self.size for index in patch):
                problem = f"Patch {patch} is off the grid: rows and columns are 0 to {self.size - 1}."
                raise input_error(problem, "Correct {patches}, or use a larger {size}.")
            if patches.count(patch) > 1:
                raise input_error(f"Patch {patch} is listed twice", "in {patches}.")

    @property
    def _margin(self) -> int:
        if self.margin is not None:
            return self.margin
        return 0 if self.count == "all" else self.size // 8

    @property
    def _side(self) -> int:
        return self.size - 2 * self._margin

    @property
    def n_players(self) -> int:
        """The number of players."""
        if self.patches is not None:
            return len(self.patches)
        if self.count == "all":
            return self._side**2
        return min(DEFAULT_PLAYERS, self._side**2) if self.count is None else self.count

    def player_map(self, height: int, width: int, image_key: str = "") -> np.ndarray:
        """Return the players of the image with this key, or without a key the shared draw."""
        if self.size > min(height, width):
            problem = f"A grid of size {self.size} is finer than the {width}x{height} image."
            raise input_error(problem, f"Use a {{size}} of at most {min(height, width)}.")
        if self.patches is not None:
            chosen = [row * self.size + column for row, column in self.patches]
        else:
            inner = range(self._margin, self.size - self._margin)
            cells = (row * self.size + column for row in inner for column in inner)
            chosen = _draw(cells, self.n_players, self.seed, "" if self.shared else image_key)
        cell_rows = np.arange(height) * self.size // height
        cell_columns = np.arange(width) * self.size // width
        return _numbered(cell_rows[:, None] * self.size + cell_columns, chosen)

    def settings(self) -> dict[str, Any]:
        """Return what a run records of these players."""
        if self.patches is not None:
            return {"grid": self.size, "patches": [[int(row), int(column)] for row, column in self.patches]}
        draw = {"count": self.n_players, "seed": self.seed, "shared": self.shared}
        return {"grid": self.size, "margin": self._margin, **draw}

    def __str__(self) -> str:
        grid = f"the {self.size}x{self.size} grid"
        if self.patches is not None:
            return f"{self.n_players} listed patches of {grid}"
        pool = f"the central {self._side}x{self._side} of {grid}" if self._margin else grid
        if self.count == "all":
            return f"all {self.n_players} patches of {pool}"
        return f"{self.n_players} patches from {pool}, {_draw_text(self.seed, self.shared)}"


def _draw_text(seed: int, shared: bool) -> str:
    scope = "shared by all images" if shared else "drawn per image"
    return f"seed {seed}, {scope}"


class LabelMap:
    """Use regions of your own as the players, such as the annotated parts of an object.

    Args:
        labels: An (H, W) array with each pixel's region id. Ids in ascending order become players 0..n-1.
        count: Draw this many regions and leave the rest as background; by default all are players.
            "all" takes them all too, but samples their game.
        seed: Fixes the draw, together with the image.
        shared: Draw the same regions for every image.
        background: The id that is no player.
    """

    def __init__(
        self,
        labels: ArrayLike,
        count: int | Literal["all"] | None = None,
        *,
        seed: int = 0,
        shared: bool = False,
        background: int = BACKGROUND,
    ) -> None:
        array = np.asarray(labels)
        if array.ndim != 2:
            raise InputError(f"A label map has shape (height, width), not {array.shape}. For patches, give a Grid.")
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all() or (array % 1).any():
            raise InputError("A label map holds whole numbers. If it was resized, use nearest neighbours.")
        self.labels = np.where(array == background, BACKGROUND, array.astype(np.int64))
        if (self.labels < BACKGROUND).any():
            raise InputError(f"The label map has id {self.labels.min()}; only the background may be negative.")
        self._ids = np.unique(self.labels[self.labels != BACKGROUND]).tolist()
        if not self._ids:
            raise InputError("A game needs at least one player, but the label map is all background.")
        if isinstance(count, str) and count != "all":
            raise InputError(f"A label map's count is a number of regions or 'all', not {count!r}.", setting="count")
        self.n_players = len(self._ids) if count is None or count == "all" else count
        self.count = count
        self.seed = seed
        self.shared = shared
        _require_a_player(self.n_players)
        if self.n_players > len(self._ids):
            problem = f"Cannot draw {count} players from a label map with {len(self._ids)} regions."
            raise input_error(problem, "Use a smaller {count}.")

    def player_map(self, height: int, width: int, image_key: str = "") -> np.ndarray:
        """Return the players of the image with this key, or without a key the shared draw."""
        if self.labels.shape != (height, width):
            problem = f"The label map has shape {self.labels.shape}, the image {(height, width)}."
            raise InputError(f"{problem} Resize the map to match, with nearest neighbours.")
        chosen = _draw(self._ids, self.n_players, self.seed, "" if self.shared else image_key)
        return _numbered(self.labels, chosen)

    def settings(self) -> dict[str, Any]:
        """Return what a run records of these players."""
        digest = hashlib.sha256(str(self.labels.shape).encode() + self.labels.astype("<i8").tobytes())
        draw = {"seed": self.seed, "shared": self.shared} if self.n_players < len(self._ids) else {}
        return {"label_map": digest.hexdigest()[:16], "count": self.n_players, **draw}

    def __str__(self) -> str:
        if self.n_players == len(self._ids):
            return f"the {self.n_players} regions of a label map"
        return f"{self.n_players} regions of a label map, {_draw_text(self.seed, self.shared)}"
