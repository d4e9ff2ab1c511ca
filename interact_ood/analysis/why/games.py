"""How the cases' games are played."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from ...attribution.baselines import Baseline, BaselineLike, as_baseline, baseline_setting, require_baseline_fits
from ...attribution.limits import check_memory, require_size
from ...attribution.patches import Patches
from ...attribution.regions import Players, PlayersLike, as_players, known_player_count
from ...attribution.reward import Reward
from ...games.masking import MID_GREY
from ...games.players import Grid
from ...games.sampling import Sampling
from ...models.classifier import Classifier
from . import TYPICAL
from .cases import Examiner
from .choice import typical_place
from .judging import Judged


@dataclass(frozen=True, eq=False)
class Games:
    """The settings of all cases. `baseline` is the mask. If `TYPICAL`, it is known once the ID set is scored."""

    players: Players
    sampling: Sampling
    baseline: Baseline

    @classmethod
    def of(cls, players: PlayersLike, budget: int, keep: float, seed: int, baseline: BaselineLike) -> Self:
        """Read and check the arguments of `why`."""
        regions = as_players("all" if players is None else players)
        sampling = Sampling(budget, keep, seed)
        is_typical = isinstance(baseline, str) and baseline == TYPICAL
        chosen_baseline = TYPICAL if is_typical else as_baseline(baseline)
        require_size(known_player_count(regions), sampling)
        return cls(regions, sampling, chosen_baseline)

    @property
    def is_typical(self) -> bool:
        return isinstance(self.baseline, str) and self.baseline == TYPICAL

    def require_playable(self, model: Classifier) -> None:
        """Refuse before the sets are scored what no game could play. Each case's game checks its own players again."""
        check_memory(known_player_count(self.players), 1 if model.is_backbone else model.n_classes, self.sampling)
        require_baseline_fits(self.baseline, model.input_shape)
        if isinstance(self.players, Grid):
            self.players.player_map(model.input_shape[1], model.input_shape[2])  # which refuses a grid that is too fine

    def examiner(self, judged: Judged) -> Examiner:
        model = judged.model
        baseline = self.baseline
        if self.is_typical and judged.sets:
            inside = judged.sets[0]
            baseline = model.to_input(inside.pixels(typical_place(inside)))
        elif self.is_typical and judged.detector:
            baseline = np.asarray(judged.detector.typical)
        reward = Reward(model, judged.function, torch.zeros(model.input_shape), judged.engine)
        patches = Patches(self.players, baseline, sampled=True)
        return Examiner(model, reward, judged.threshold, patches, self.sampling, judged.sets, judged.known)

    def mask_words(self, judged: Judged) -> str:
        baseline = self.baseline
        if isinstance(baseline, np.ndarray):
            return "the given input" if np.ptp(baseline) else f"an input of {baseline.flat[0]:g}"
        if self.is_typical and not judged.sets:
            return "the detector's typical ID image"
        if self.is_typical:
            inside = judged.sets[0]
            return f"the typical ID image, {inside.image_name(typical_place(inside))}"
        if baseline == "blur":
            return "the image itself, blurred"
        return "mid-grey" if baseline == MID_GREY else f"the colour {baseline}"

    def facts(self, model: Classifier) -> dict[str, Any]:
        baseline = self.baseline
        return {
            "baseline": baseline_setting(baseline, model.input_shape) if isinstance(baseline, np.ndarray) else baseline,
            "budget": self.sampling.budget,
            "keep": self.sampling.keep,
            "seed": self.sampling.seed,
        }

    def method_text(self) -> str:
        numbering = "from 0, row by row" if isinstance(self.players, Grid) else "from 0"
        return (
            f"Each case has {self.players}, and {self.sampling.budget:,} passes that each show a random "
            f"{self.sampling.keep:.0%} of them. Patches are numbered {numbering}."
        )
