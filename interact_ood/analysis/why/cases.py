"""One image under a detector: its score, its sampled game, and what flips the decision."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ...attribution.limits import check_memory
from ...attribution.reading import Reading
from ...attribution.regions import Players, player_map
from ...attribution.sampled import SampledExplanation
from ...datasets.image_set import ImageSet, image_key
from ...detection.score import BoundScore
from ...games.masking import Colour, Masking, blur, make_masking
from ...games.sampling import Sampling
from ...interactions.additive import additive_share
from ...interactions.flipping import fewest_to_flip
from ...models.classifier import Classifier
from ...reports.intervals import LEVEL, Estimate
from ...support.progress import Bar

FALSE_ALARM, MISS, GIVEN = "false alarm", "miss", "your image"
_CLEAR_WIDTH = 0.5


@dataclass(frozen=True)
class Case:
    """Attributes:
    index: The image's, in its set.
    flip: The players whose masking flips the decision, or None if none were found.
    flipped_score, flipped_image: With those masked.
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
        return float(self.result.values[0])

    def baseline_agrees(self, threshold: float) -> bool:
        """Whether the image gets the same decision with all its patches masked."""
        return (self.baseline_score < threshold) == self.flagged

    @property
    def clear_share(self) -> float | None:
        """`single_share`, if its interval is narrow enough for it to be quoted alone."""
        if (share := self.single_share) is None or share.low is None or share.high is None:
            return None
        return share.value if share.high - share.low <= _CLEAR_WIDTH else None


class Examiner:
    """Plays the games of one detector. `baseline` is a colour, "blur", or a model input."""

    def __init__(
        self,
        model: Classifier,
        score: BoundScore,
        threshold: float,
        players: Players,
        sampling: Sampling,
        baseline: Colour | str | np.ndarray,
        engine: str,
    ) -> None:
        self.model, self.threshold, self.players, self.sampling = model, threshold, players, sampling
        self._baseline = model.preprocessing.colour(baseline) if isinstance(baseline, tuple) else baseline
        self.reading = Reading(model, torch.zeros(model.input_shape), score, engine, None)

    def masking(self, images: ImageSet, index: int) -> Masking:
        image = self.model.to_input(pixels := images[index])
        players = player_map(self.players, images.names[index], image_key(pixels), pixels, self.model, self.sampling)
        return make_masking(image, blur(image) if isinstance(self._baseline, str) else self._baseline, players, "keep")

    def scores(self, game: Masking, coalitions: np.ndarray) -> np.ndarray:
        return self.reading.values(self.reading.engine.dense_logits(game, coalitions), 0)

    def sampled(
        self, images: ImageSet, index: int, game: Masking, progress: Any = lambda done: None
    ) -> SampledExplanation:
        check_memory(game.n_players, self.reading.engine.n_classes, self.sampling)
        coalitions = self.sampling.coalitions(game.n_players, image_key(pixels := images[index]))
        played = self.reading.engine.play(game, coalitions, progress)
        predicted, picture = self.reading.predict(game.present, game, played.logits[1]), self.model.to_picture(pixels)
        return self.reading.sampled(coalitions, played, self.sampling.keep, game.players, picture, predicted, predicted)

    def case(self, kind: str, name: str, images: ImageSet, index: int, score: float, bar: Bar) -> Case:
        """`score` is the image's as it was evaluated, which alone decides whether it is flagged."""
        result, flagged = (
            self.sampled(images, index, game := self.masking(images, index), bar.update),
            score < self.threshold,
        )
        towards, edge = (1, self.threshold) if flagged else (-1, np.nextafter(self.threshold, -np.inf))
        flip = fewest_to_flip(
            lambda rows: towards * (self.scores(game, rows) - edge),
            result.coalitions,
            towards * (result.values - edge),
            towards * result.effects,
            towards * result.pairs,
        )
        flipped_score = picture = None
        if flip is not None:  # once more, as one image by itself
            masked = np.where(np.isin(game.players, flip), game.absent, game.present)
            flipped_score = float(self.reading.values(self.reading.engine.logits_of_one(masked)[None], 0)[0])
            picture = self.model.preprocessing.restore(masked)
            if (flipped_score < self.threshold) == flagged:
                flip = flipped_score = picture = None
        share, classes = additive_share(result._sample, result.values, LEVEL), self.model.classes or ()
        predicted = result.predicted
        label = (
            "" if predicted < 0 else classes[predicted] if len(classes) > max(1, predicted) else f"class {predicted}"
        )
        found = flip, flipped_score, picture, share and Estimate(*share)
        return Case(kind, name, index, images.names[index], score, flagged, label, result, *found)
