"""A detector's decision on every image of a set."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...datasets.image_set import NO_LABEL, ImageSet
from ...detection.image_classes import class_names, label_names
from ...detection.metrics import proportion
from ...detection.scores import unit_rows
from ...detection.scoring import ScoredSet
from ...models.classifier import Classifier
from ...reports.intervals import Estimate

FALSE_ALARM = "false alarm"
MISS = "miss"
GIVEN = "your image"


@dataclass(frozen=True, eq=False)
class Decisions:
    """One set under the detector. Each array has a row for every scored image; a *place* is the number of that row.

    Attributes:
        kind: What an error in this set is called, or `GIVEN` if nobody knows what is right.
        index: Each image's index in `images`.
        scores: Those of the detector.
        flagged_by: Whether each score flags the image, the detector's own first.
        labels, predicted: Names, which are "" where there is none.
        misclassified: 1 or 0 for an ID image with a label, and NaN for any other.
        vectors: What makes images similar: their features, at unit length.
    """

    name: str
    kind: str
    images: ImageSet
    index: np.ndarray
    scores: np.ndarray
    flagged_by: dict[str, np.ndarray]
    labels: np.ndarray
    predicted: np.ndarray
    misclassified: np.ndarray
    vectors: np.ndarray

    @property
    def flagged(self) -> np.ndarray:
        return next(iter(self.flagged_by.values()))

    @property
    def wrong(self) -> np.ndarray:
        return self.flagged ^ (self.kind == MISS)

    def wrong_by(self, score: str) -> np.ndarray:
        return self.flagged_by[score] ^ (self.kind == MISS)

    def error_rate(self, places: np.ndarray) -> Estimate:
        return proportion(int(self.wrong[places].sum()), len(places))

    def image_name(self, place: int) -> str:
        return self.images.names[self.index[place]]

    def pixels(self, place: int) -> np.ndarray:
        return self.images[int(self.index[place])]


def decisions_on(
    model: Classifier,
    name: str,
    kind: str,
    scored: ScoredSet,
    thresholds: dict[str, float],
    labels: np.ndarray | None = None,
) -> Decisions:
    """Apply each score's threshold, the detector's first. `labels` are an ID set's, as the model numbers them."""
    assert scored.vectors is not None
    if labels is None:
        labels = np.full(len(scored.index), NO_LABEL)
    return Decisions(
        name=name,
        kind=kind,
        images=scored.images,
        index=scored.index,
        scores=scored.scores[next(iter(thresholds))],
        flagged_by={score: scored.scores[score] < threshold for score, threshold in thresholds.items()},
        labels=np.array(label_names(model, scored, labels), object),
        predicted=np.array(class_names(model, scored.predicted), object),
        misclassified=np.where(labels == NO_LABEL, np.nan, labels != scored.predicted),
        vectors=unit_rows(scored.vectors),
    )


class Common(NamedTuple):
    """A name, and the share of some images that have it."""

    name: str
    share: float


def commonest(names: np.ndarray, count: int) -> list[Common]:
    """Return the commonest of some images' labels or classes. Blanks are not among them."""
    counts = Counter(name for name in names.tolist() if name)
    return [Common(name, times / len(names)) for name, times in counts.most_common(count)]
