"""Intervals for the effects and pairs of a fit, from its errors on draws that it was not given."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .sampling import Sample
from .statistics import rare_states, standardised, t_quantile, weighted_moments, witness_counts

_FEWEST_WITNESSES = 3  # draws, since one or two odd values can be blamed on any pair that they happen to lack
_ROUNDING_ERROR = 1e-4  # as a share of a game's standard deviation


@dataclass(frozen=True)
class HeldOutErrors:
    """A fit's errors on new draws. They hold whatever it lacks of an effect or pair, and their mean has an interval.

    The game has unit variance. Each (n, n) array has the effects on its diagonal and the pairs off it.

    Attributes:
        fitted: The effects and pairs of the fit.
        errors: For each draw, the error of the fit without it.
        repeats: For each draw, how often its coalition was played.
    """

    sample: Sample
    fitted: np.ndarray
    errors: np.ndarray
    repeats: np.ndarray

    def intervals(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of intervals that each hold at this level, for an effect or pair named in advance."""
        margin = t_quantile(self._open_errors, level) * self._standard_errors
        return self._corrected_fit - margin, self._corrected_fit + margin

    def joint_intervals(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of intervals that hold for all pairs at once, and so for any that are picked for their size.

        The level is Bonferroni's. A pair rests on its witnesses: the draws that lack both players, or below keep 0.5
        those that have both. Its interval reaches zero if they are too few, or if they are just those of another pair.
        """
        n_players = self.sample.n_players
        n_pairs = max(1, n_players * (n_players - 1) // 2)
        quantile = t_quantile(self._open_errors, 1 - (1 - level) / n_pairs)
        witnesses = witness_counts(self._draws, self.sample.keep)
        error_of_witnesses = np.sqrt(np.mean(self._open_errors**2) / np.maximum(witnesses, 1))
        margin = quantile * np.maximum(self._standard_errors, error_of_witnesses) + _ROUNDING_ERROR
        low = self._corrected_fit - margin
        high = self._corrected_fit + margin

        doubtful = witnesses < _FEWEST_WITNESSES
        rare = rare_states(self._draws, self.sample.keep)
        excludes_zero = low * high > 0
        for first, second in np.argwhere(np.triu(excludes_zero & ~doubtful, 1)):
            if _shares_its_witnesses(first, second, rare, witnesses):
                doubtful[first, second] = True
                doubtful[second, first] = True
        return np.where(doubtful, np.minimum(low, 0), low), np.where(doubtful, np.maximum(high, 0), high)

    @cached_property
    def _draws(self) -> np.ndarray:
        return self.sample.present[self.sample.draws]

    @cached_property
    def _contrasts(self) -> np.ndarray:
        """For each draw and player, the factor by which the draw's value enters an estimate of the player's effect."""
        keep = self.sample.keep
        return standardised(self._draws, keep) / np.sqrt(keep * (1 - keep))

    @cached_property
    def _corrected_fit(self) -> np.ndarray:
        unseen_errors = self.errors * (self.repeats == 1)
        return self.fitted + weighted_moments(self._contrasts, unseen_errors) / len(self.errors)

    @cached_property
    def _open_errors(self) -> np.ndarray:
        """The errors that stand for what is still unknown.

        With few players, coalitions come up again and are then known. Those seen twice tell of those never seen.
        """
        return self.errors * (self.repeats <= 2)

    @cached_property
    def _standard_errors(self) -> np.ndarray:
        squared_errors = self._open_errors**2
        squared_contrasts = self._contrasts**2
        typical = squared_contrasts.mean()
        # A few draws carry each sum, and may have missed the large errors: so it counts as at least the usual one.
        usual_sums = squared_errors.sum() * np.where(np.eye(self.sample.n_players), typical, typical**2)
        sums = np.maximum(weighted_moments(squared_contrasts, squared_errors), usual_sums)
        return np.sqrt(sums) / len(squared_errors)


def _shares_its_witnesses(first: int, second: int, rare: np.ndarray, witnesses: np.ndarray) -> bool:
    """Return whether another pair is witnessed by just the same draws as this one."""
    own_witnesses = rare[rare[:, first] & rare[:, second]]
    in_all_of_them = np.flatnonzero(own_witnesses.all(axis=0))
    has_no_others = witnesses[np.ix_(in_all_of_them, in_all_of_them)] == witnesses[first, second]
    return np.triu(has_no_others, 1).sum() > 1
