"""How a coalition changes an image. This is where a new kind of player begins."""

from abc import ABC, abstractmethod

import numpy as np

from ..engine.check import check_places, require_finite, require_repeated
from ..engine.progress import Progress
from ..engine.solver import Played, Solution
from .reward import Reward
from .rows import rows_of_indices


def no_progress(done: float) -> None:
    """Stand in for a progress bar."""


class Perturbation(ABC):
    """A way of turning each coalition into an input of the model.

    A subclass gives `n_players` and `inputs`, and the model is then run on those inputs. One that knows a quicker way
    to the model's outputs overrides `play` and `solve`, as the masking of patches does.

    Attributes:
        n_players: The number of players.
        player_map: Each pixel's player, if the players are regions of the image.
    """

    n_players: int
    player_map: np.ndarray | None = None

    @abstractmethod
    def inputs(self, coalitions: np.ndarray) -> np.ndarray:
        """Return the (m, C, H, W) inputs of (m, n_players) booleans, which are True where a player is present."""

    def full_input(self) -> np.ndarray:
        """Return the input in which all players are present."""
        return self.inputs(np.ones((1, self.n_players), bool))[0]

    def distinct_inputs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the inputs that all coalitions need, and which of them each coalition has."""
        numbers = np.arange(2**self.n_players)
        return self.inputs(rows_of_indices(numbers, self.n_players)), numbers

    def dense_outputs(self, reward: Reward, coalitions: np.ndarray, progress: Progress = no_progress) -> np.ndarray:
        """Return the outputs of some coalitions from the unmodified model, making only a batch of inputs at a time."""
        batch_size = reward.engine.batch_size
        parts = []
        for start in range(0, len(coalitions), batch_size):
            parts.append(reward.outputs(self.inputs(coalitions[start : start + batch_size])))
            progress(len(parts[-1]))
        outputs = np.concatenate(parts)
        require_finite(outputs)
        return outputs

    def play(self, reward: Reward, coalitions: np.ndarray, progress: Progress = no_progress) -> Played:
        """Return the outputs of some coalitions."""
        outputs = self.dense_outputs(reward, coalitions, progress)
        require_repeated(outputs, reward.outputs(self.inputs(coalitions[-1:]))[0])
        return Played(outputs, "dense", "")

    def solve(self, reward: Reward, progress: Progress = no_progress, noise_floor: bool = False) -> Solution:
        """Return the outputs of all coalitions. With `noise_floor`, a few are also computed in float64."""
        coalitions = rows_of_indices(np.arange(2**self.n_players), self.n_players)
        played = self.play(reward, coalitions, progress)
        checked = check_places(len(coalitions))
        exact = reward.outputs_in_float64(self.inputs(coalitions[checked])) if noise_floor else None
        if exact is None:
            exact = np.full((len(checked), played.logits.shape[1]), np.nan)
        return Solution(played.logits, played.engine, played.fallback, checked, exact)
