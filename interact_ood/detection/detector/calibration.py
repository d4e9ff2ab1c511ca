"""A threshold with a guarantee, from the scores of ID images that the fit never saw (split conformal prediction).

With n such scores, an image's p-value is (1 + the number of them at or below its score) / (n + 1). Flagging at p <= a
flags the scores below the k-th lowest, where k = floor(a (n + 1)). The share of new ID images that are flagged then
follows Beta(k, n + 1 - k) over calibration sets, whose mean is at most a. Ties only lower it.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import betaincinv, betaln

from ...reports.intervals import LEVEL, Estimate
from ...support.errors import input_error


def require_a_rate(false_alarms: float) -> None:
    if not 0 < false_alarms < 1:
        problem = f"The rate of false alarms is a share between 0 and 1, not {false_alarms}."
        raise input_error(problem, "For 5%, give {false_alarms}.", false_alarms=0.05)


def rank_for(count: int, false_alarms: float) -> int:
    """Return k for that many scores. It is found by the division that gives p-values, so that both round alike."""
    nearest = round(false_alarms * (count + 1))
    return nearest if nearest / (count + 1) <= false_alarms else nearest - 1


def count_for(rank: int, false_alarms: float) -> int:
    """Return the fewest scores with which k is `rank`. With fewer than for 1, nothing can be flagged."""
    count = math.floor(rank / false_alarms) - 1
    return count if rank_for(count, false_alarms) >= rank else count + 1


@dataclass(frozen=True, eq=False)
class Calibration:
    """The scores of the ID images that set a threshold, from the lowest up, and the rate that was asked for."""

    scores: np.ndarray
    false_alarms: float

    @cached_property
    def rank(self) -> int:
        return rank_for(len(self.scores), self.false_alarms)

    @property
    def threshold(self) -> float:
        """The lowest score that is accepted."""
        return float(self.scores[self.rank - 1])

    @property
    def _beta(self) -> tuple[int, int]:
        return self.rank, len(self.scores) + 1 - self.rank

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        return (1 + np.searchsorted(self.scores, scores, "right")) / (len(self.scores) + 1)

    def rate(self) -> Estimate:
        """Return the share of new ID images that is flagged on average, and where it lies for 95% of calibrations."""
        low, high = betaincinv(*self._beta, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
        has_ties = np.count_nonzero(self.scores == self.threshold) > 1
        return Estimate(self.rank / (len(self.scores) + 1), 0.0 if has_ties else float(low), float(high))

    def chance_of(self, n_flagged: int, count: int) -> float:
        """Return the chance that so many of `count` ID images, or more, are flagged.

        All share one threshold, whose own chance makes that number beta-binomial.
        """
        first, second = self._beta
        flagged = np.arange(n_flagged, count + 1)
        log_ways = -np.log(count + 1) - betaln(flagged + 1, count - flagged + 1)
        log_chances = log_ways + betaln(flagged + first, count - flagged + second) - betaln(first, second)
        return min(1.0, float(np.exp(log_chances).sum()))
