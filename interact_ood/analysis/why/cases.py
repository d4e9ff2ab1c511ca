"""One image under a detector: its score, its sampled game, and what flips the decision."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...attribution.game import game_of
from ...attribution.game_image import GameImage
from ...attribution.patches import Patches
from ...attribution.perturbation import Perturbation
from ...attribution.reward import Reward
from ...attribution.sampled import SampledExplanation
from ...engine.progress import Progress
from ...games.sampling import Sampling
from ...interactions.additive import additive_share
from ...interactions.flipping import fewest_to_flip
from ...interactions.sampling import Sample
from ...models.classifier import Classifier
from ...reports.intervals import LEVEL, Estimate
from .choice import Choice

_CLEAR_WIDTH = 0.5  # of the interval of a share that is quoted alone


@dataclass(frozen=True)
class Case:
    """An image whose decision is explained.

    Attributes:
        index: The image's index in its set.
        flip: The players whose masking flips the decision, or None if none were found.
        flipped_score, flipped_image: The score and the picture with those players masked.
        single_share: The part of the score's variance that single players account for.
    """

    kind: str
    set: str
    index: int
    name: str
    score: float
    flagged: bool
    predicted: str
    result: SampledExplanation
    flip: list[int] | None
    flipped_score: float | None
    flipped_image: np.ndarray | None
    single_share: Estimate | None

    @property
    def baseline_score(self) -> float:
        """The score with all patches masked."""
        return float(self.result.values[0])

    def baseline_agrees(self, threshold: float) -> bool:
        """Tell whether the image gets the same decision with all its patches masked."""
        return (self.baseline_score < threshold) == self.flagged

    @property
    def clear_share(self) -> float | None:
        """The `single_share`, if its interval is narrow enough for it to be quoted alone."""
        share = self.single_share
        if share is None or share.low is None or share.high is None:
            return None
        return share.value if share.high - share.low <= _CLEAR_WIDTH else None


class _Flip(NamedTuple):
    players: list[int]
    score: float
    picture: np.ndarray


@dataclass(frozen=True)
class Examiner:
    """Explains the decisions of one detector, which flags an image whose reward is below the threshold."""

    model: Classifier
    reward: Reward
    threshold: float
    patches: Patches
    sampling: Sampling

    def case(self, choice: Choice, progress: Progress) -> Case:
        image = GameImage(choice.images[choice.index], self.model.preprocessing, choice.images.names[choice.index])
        masking = self.patches.masking(image)
        game = game_of(self.reward, masking, image)
        result = game.sample(self.sampling.budget, self.sampling.keep, self.sampling.seed, progress=progress)
        flagged = choice.score < self.threshold
        flip = self._flip(masking, result, flagged)
        share = additive_share(Sample.of(result.coalitions, result.keep), result.values, LEVEL)
        return Case(
            kind=choice.kind,
            set=choice.set_name,
            index=choice.index,
            name=image.name,
            score=choice.score,
            flagged=flagged,
            predicted=self._class_name(result.predicted),
            result=result,
            flip=flip.players if flip else None,
            flipped_score=flip.score if flip else None,
            flipped_image=flip.picture if flip else None,
            single_share=Estimate(*share) if share else None,
        )

    def _flip(self, masking: Perturbation, result: SampledExplanation, flagged: bool) -> _Flip | None:
        """Search for few players whose masking changes the decision."""
        direction = 1 if flagged else -1
        flipping_score = self.threshold if flagged else np.nextafter(self.threshold, -np.inf)

        def margins(coalitions: np.ndarray) -> np.ndarray:
            scores = self.reward.of_outputs(masking.dense_outputs(self.reward, coalitions), result.target)
            return direction * (scores - flipping_score)

        known_margins = direction * (result.values - flipping_score)
        effects = direction * result.effects
        players = fewest_to_flip(margins, result.coalitions, known_margins, effects, direction * result.pairs)
        if players is None:
            return None
        # The flip must hold once more, for one image by itself.
        shown = ~np.isin(np.arange(result.n_players), players)
        masked = masking.inputs(shown[None])
        score = float(self.reward(masked, result.target)[0])
        if (score < self.threshold) == flagged:
            return None
        return _Flip(players, score, self.model.preprocessing.restore(masked[0]))

    def _class_name(self, index: int) -> str:
        if index < 0:
            return ""
        classes = self.model.classes or ()
        # A model with one logit may name only the class that it stands for.
        return classes[index] if len(classes) > max(1, index) else f"class {index}"
