"""Players that are regions of the image, and are switched off by masking. The fast engine plays these."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..engine.progress import Progress
from ..engine.solver import Played, Solution
from ..games.masking import BACKGROUNDS, Masking, make_masking
from ..games.players import Grid, LabelMap
from ..games.superpixels import Superpixels
from ..models.preprocessing import Preprocessing
from ..support.errors import InputError, require_known
from .baselines import Baseline, baseline_input, baseline_setting
from .game_image import GameImage
from .perturbation import Perturbation, no_progress
from .regions import LabelMapFolder, Players
from .reward import Reward


class PatchMasking(Perturbation):
    """The masking of one image. Its inputs share most of their pixels, which lets the engine share the work."""

    player_map: np.ndarray

    def __init__(self, masking: Masking) -> None:
        self.masking = masking
        self.n_players = masking.n_players
        self.player_map = masking.players

    def inputs(self, coalitions: np.ndarray) -> np.ndarray:
        # The background takes the last player, to no effect: both pictures agree there.
        shown = coalitions[:, self.player_map]
        return np.where(shown[:, None], self.masking.present, self.masking.absent)

    def full_input(self) -> np.ndarray:
        return self.masking.present

    def dense_outputs(self, reward: Reward, coalitions: np.ndarray, progress: Progress = no_progress) -> np.ndarray:
        outputs = reward.engine.dense_logits(self.masking, coalitions)  # which masks on the model's device
        progress(len(outputs))
        return outputs

    def play(self, reward: Reward, coalitions: np.ndarray, progress: Progress = no_progress) -> Played:
        return reward.engine.play(self.masking, coalitions, progress)

    def solve(self, reward: Reward, progress: Progress = no_progress, noise_floor: bool = False) -> Solution:
        return reward.engine.solve(self.masking, progress, noise_floor)


@dataclass(frozen=True, eq=False)
class Patches:
    """The rule by which any image gets its players and its mask.

    Attributes:
        background: Whether pixels of no player are kept or masked.
        sampled: Whether the games are sampled, so that images may differ in their number of players.
    """

    players: Players
    baseline: Baseline
    background: str = "keep"
    sampled: bool = False

    def __post_init__(self) -> None:
        require_known("background", self.background, BACKGROUNDS)

    def masking(self, image: GameImage, player_map: np.ndarray | None = None) -> PatchMasking:
        """Return the masking of an image. A `player_map` that was drawn for it earlier is used as it is."""
        if player_map is None:
            player_map = self.player_map(image)
        baseline = baseline_input(self.baseline, image)
        return PatchMasking(make_masking(image.input, baseline, player_map, self.background))

    def player_map(self, image: GameImage) -> np.ndarray:
        """Return the image's players, at the size of the model's input.

        A label map may have that size, or the size of the picture, whose resizing and cropping it then shares.
        """
        _, height, width = image.input_shape
        players = self.players
        if isinstance(players, Superpixels):
            return players.of(image.picture).player_map(height, width, image.key)
        if isinstance(players, Grid):
            return players.player_map(height, width, image.key)
        labels = players.load(image.name) if isinstance(players, LabelMapFolder) else players
        if image.is_picture and image.preprocessing is not None and labels.labels.shape == image.pixels.shape[:2]:
            return self._resized(labels, image.key, image.preprocessing)
        return labels.player_map(height, width, image.key)

    def _resized(self, labels: LabelMap, key: str, preprocessing: Preprocessing) -> np.ndarray:
        # The draw comes before the crop, so that models that crop differently still get the same regions.
        drawn = labels.player_map(labels.labels.shape[0], labels.labels.shape[1], key)
        resized = preprocessing.fit_labels(drawn)
        height, width = resized.shape
        if self.sampled and not isinstance(labels.count, int) and resized.max() >= 0:
            return LabelMap(resized).player_map(height, width)  # the whole image is what the model sees of it
        lost = np.setdiff1d(np.arange(labels.n_players), resized)
        if len(lost):
            raise InputError(
                f"Player {lost[0]} of the label map has no pixel left in the model's {width}x{height} central crop. "
                "Make it background, or give a map of that size."
            )
        return resized.astype(drawn.dtype)

    def settings(self, input_shape: tuple[int, ...]) -> dict[str, Any]:
        """Return what a run records of the rule."""
        return {
            "players": self.players.settings(),
            "baseline": baseline_setting(self.baseline, input_shape),
            "background": self.background,
        }
