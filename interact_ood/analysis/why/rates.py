"""Error rates by what the user already knows of the images, and under other scores."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ...detection.metrics import proportion
from ...reports.intervals import LEVEL, Estimate, corrected_level
from .decisions import Decisions
from .grouping import excess_p_value


@dataclass(frozen=True, eq=False)
class Part:
    """The images of a set that have one label, or one predicted class."""

    name: str
    places: np.ndarray
    error_rate: Estimate


def parts_by(names: np.ndarray, decisions: Decisions) -> list[Part]:
    """Split a set by these names. The parts are ranked by the low end of their rate, so that no tiny one leads."""
    places = defaultdict(list)
    for place, name in enumerate(names.tolist()):
        if name:
            places[name].append(place)
    wrong = decisions.wrong
    parts = [Part(name, np.array(own), proportion(int(wrong[own].sum()), len(own))) for name, own in places.items()]
    return sorted(parts, key=lambda part: (-round(part.error_rate.low or 0, 12), part.name))


def standing_out(parts: list[Part], decisions: Decisions) -> Part | None:
    """Return the first part, if it has clearly more errors than the rest, allowing for its being picked from all."""
    if len(parts) < 2:
        return None
    wrong = decisions.wrong
    is_clear = excess_p_value(wrong[parts[0].places], wrong) <= 1 - corrected_level(len(parts))
    return parts[0] if is_clear else None


def paired_difference(first: np.ndarray, second: np.ndarray, level: float = LEVEL) -> Estimate:
    """Return the share of True in `second` less that in `first`, for the same images.

    The interval is Bonett and Price's (2012), which also holds where few images differ.
    """
    count = len(first)
    only_first = int((first & ~second).sum())
    only_second = int((second & ~first).sum())
    lost = (only_first + 1) / (count + 2)
    gained = (only_second + 1) / (count + 2)
    centre = gained - lost
    reach = float(ndtri((1 + level) / 2) * np.sqrt((gained + lost - centre**2) / (count + 2)))
    return Estimate((only_second - only_first) / count, centre - reach, centre + reach).clipped(-1, 1)


@dataclass(frozen=True)
class Alternative:
    """Another score on some images.

    Attributes:
        difference: Its error rate less the detector's. The interval holds for all the other scores at once.
    """

    score: str
    error_rate: Estimate
    difference: Estimate

    @property
    def verdict(self) -> str:
        return {-1: "better", 0: "unclear", 1: "worse"}[self.difference.sign]


def alternatives(decisions: Decisions, places: np.ndarray) -> list[Alternative]:
    """Compare each other score with the detector on these images, the best first."""
    _, *others = decisions.flagged_by
    own = decisions.wrong[places]
    level = corrected_level(len(others))
    compared = []
    for score in others:
        wrong = decisions.wrong_by(score)[places]
        rate = proportion(int(wrong.sum()), len(wrong))
        compared.append(Alternative(score, rate, paired_difference(own, wrong, level)))
    return sorted(compared, key=lambda alternative: alternative.error_rate.value)
