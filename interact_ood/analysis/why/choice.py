"""The threshold of a detector, and which images to explain."""

from dataclasses import dataclass

import numpy as np

from ...datasets.image_set import ImageSet
from ...detection.scoring import ScoredSet, Scoring

FALSE_ALARM = "false alarm"
MISS = "miss"
GIVEN = "your image"


@dataclass(frozen=True)
class Choice:
    """An image to explain, with its score as it was evaluated, which alone decides whether it is flagged."""

    kind: str
    set_name: str
    images: ImageSet
    index: int
    score: float


def threshold_of(inside: np.ndarray) -> float:
    """Return the highest score that at least 95% of the ID scores reach, as in FPR95."""
    return float(np.sort(inside)[len(inside) // 20])


def typical_image(scoring: Scoring) -> int:
    """Return the index of the ID image with the median score."""
    (scores,) = scoring.inside.scores.values()
    median_place = np.argsort(scores, kind="stable")[len(scores) // 2]
    return int(scoring.inside.index[median_place])


def every_image(kind: str, set_name: str, scored: ScoredSet) -> list[Choice]:
    (scores,) = scored.scores.values()
    return [
        Choice(kind, set_name, scored.images, index, score)
        for index, score in zip(scored.index.tolist(), scores.tolist(), strict=True)
    ]


def worst_errors(scoring: Scoring, threshold: float, count: int) -> list[Choice]:
    """Return so many false alarms with the lowest scores, and then so many misses with the highest."""
    inside = every_image(FALSE_ALARM, scoring.inside.images.name, scoring.inside)
    outside = []
    for set_name, scored in scoring.outside.items():
        outside += every_image(MISS, set_name, scored)
    alarms = [choice for choice in inside if choice.score < threshold]
    misses = [choice for choice in outside if choice.score >= threshold]
    alarms.sort(key=lambda choice: choice.score)
    misses.sort(key=lambda choice: -choice.score)
    return alarms[:count] + misses[:count]
