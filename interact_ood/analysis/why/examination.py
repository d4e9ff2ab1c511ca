"""What `why` has found, as the text, the figure and the page all need it."""

from dataclasses import dataclass

import numpy as np

from ...reports.intervals import Estimate
from .cases import Case
from .gallery import Gallery
from .groups import Group
from .rates import Alternative, Part
from .resemblance import NearCopy

_CALM = 1 / 3  # of the ID scores' interquartile range: smaller effects never get the strongest colour


@dataclass(frozen=True, eq=False)
class Misclassified:
    """How many false alarms with a label the model also misclassifies, and its rate on the accepted ID images."""

    count: int
    rate: Estimate
    rate_when_accepted: Estimate | None


@dataclass(frozen=True, eq=False)
class Survey:
    """The errors on one set.

    Attributes:
        kind: What an error in this set is called.
        scores: Of every image.
        by_label, by_predicted: Its parts, the worst first.
        worst_label: The first of those by label, if it stands out beyond chance.
        alternatives: The other scores on all its images.
        group_alternatives, label_alternatives: Those on each group, by its number, and on each label.
    """

    name: str
    kind: str
    scores: np.ndarray
    n_errors: int
    error_rate: Estimate
    groups: list[Group]
    by_label: list[Part]
    worst_label: Part | None
    by_predicted: list[Part]
    alternatives: list[Alternative]
    group_alternatives: dict[int, list[Alternative]]
    label_alternatives: dict[str, list[Alternative]]
    near_copies: list[NearCopy]
    misclassified: Misclassified | None


@dataclass(frozen=True, eq=False)
class Examination:
    """The errors on each set, and the cases.

    Attributes:
        surveys: Of the OOD sets, and last of the ID set. There are none if only given images are explained.
        inside: The scores of the ID images: the set's, or else those that a saved detector was calibrated on.
        n_calibration: How many images set the threshold of a fitted detector. None if the ID set has set it.
        score_name: What those numbers are, in words.
        masked_by: The mask, in words.
        has_training: Whether nearest images are training images. If not, they are accepted ones of the ID set.
    """

    surveys: list[Survey]
    cases: list[Case]
    gallery: Gallery
    inside: np.ndarray
    threshold: float
    n_calibration: int | None
    score_name: str
    masked_by: str
    has_training: bool

    @property
    def groups(self) -> list[Group]:
        return [group for survey in self.surveys for group in survey.groups]

    @property
    def short_name(self) -> str:
        """The score's name, without what its numbers are."""
        return self.score_name.partition(" (the")[0]

    @property
    def nearest_words(self) -> str:
        return "nearest training images" if self.has_training else "nearest accepted ID images"

    @property
    def colour_limit(self) -> float:
        """The effect that has the strongest colour in every heat map. A calm image stays calm, even by itself."""
        low, high = np.quantile(self.inside, [0.25, 0.75])
        largest_effects = [float(np.abs(case.result.effects).max()) for case in self.cases]
        return max([_CALM * float(high - low), *largest_effects]) or 1

    @property
    def number_format(self) -> str:
        """A format with three digits of the ID scores' spread, which for some scores is tiny beside their size."""
        low, high = np.quantile(self.inside, [0.1, 0.9])
        spread = float(high - low) or float(np.abs(self.inside).max()) or 1
        decimals = max(0, 2 - int(np.floor(np.log10(spread))))
        return f".{decimals}f"

    def score_text(self, score: float | None) -> str:
        return format(score, self.number_format)
