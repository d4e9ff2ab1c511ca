"""Intervals for the effects and pairs of a fit, from its errors on draws that it was not given."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .sampling import Sample, rare_states, standardised, t_quantile, witness_counts

_FEWEST_WITNESSES = 3  # draws, since one or two odd values can be blamed on any pair that they happen to lack
_ROUNDING = 1e-4  # of a game's standard deviation


def _moments(rows: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """(n, n): sums over the rows of `factors` times one column on the diagonal, and times two off it."""
    sums = rows.T * factors @ rows
    np.fill_diagonal(sums, factors @ rows)
    return (sums + sums.T) / 2


@dataclass(frozen=True)
class Margins:
    """Whatever a fit lacks of an effect or pair is in its errors on new draws, whose mean has an ordinary interval.

    The game has unit variance. Each (n, n) array has the effects on its diagonal and the pairs off it.

    Attributes:
        fitted: The effects and pairs of the fit.
        errors: For each draw, that of the fit without it.
        repeats: For each draw, how often its coalition was played.
    """

    sample: Sample
    fitted: np.ndarray
    errors: np.ndarray
    repeats: np.ndarray

    @cached_property
    def _rows(self) -> np.ndarray:
        keep = self.sample.keep
        return standardised(self.sample.present[self.sample.draws], keep) / np.sqrt(keep * (1 - keep))

    @cached_property
    def _centre(self) -> np.ndarray:
        return self.fitted + _moments(self._rows, self.errors * (self.repeats == 1)) / len(self.errors)

    @cached_property
    def _open_errors(self) -> np.ndarray:
        """With few players, coalitions come up again and are then known. Those seen twice tell of those never seen."""
        return self.errors * (self.repeats <= 2)

    @cached_property
    def _standard_errors(self) -> np.ndarray:
        squares = self._open_errors**2
        typical = (self._rows**2).mean()
        # A few draws carry each sum, and may have missed the large errors: so it counts as at least the usual one.
        pooled = squares.sum() * np.where(np.eye(self.sample.n_players), typical, typical**2)
        return np.sqrt(np.maximum(_moments(self._rows**2, squares), pooled)) / len(squares)

    def each(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """The ends of intervals that each hold at this level, for an effect or pair that was named in advance."""
        half = t_quantile(self._open_errors, level) * self._standard_errors
        return self._centre - half, self._centre + half

    def of_all_pairs(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """The ends of intervals that hold for all pairs at once, and so for any that are picked for their size.

        The level is Bonferroni's. A pair rests on its witnesses: the draws that lack both players, or below keep 0.5
        those that have both. Its interval reaches zero if they are too few, or if they are just those of another pair.
        """
        n_players = self.sample.n_players
        draws = self.sample.present[self.sample.draws]
        rare = rare_states(draws, self.sample.keep)
        witnesses = witness_counts(draws, self.sample.keep)
        n_pairs = max(1, n_players * (n_players - 1) // 2)
        quantile = t_quantile(self._open_errors, 1 - (1 - level) / n_pairs)
        of_witnesses = np.sqrt(np.mean(self._open_errors**2) / np.maximum(witnesses, 1))
        half = quantile * np.maximum(self._standard_errors, of_witnesses) + _ROUNDING
        low = self._centre - half
        high = self._centre + half

        doubtful = witnesses < _FEWEST_WITNESSES
        for first, second in np.argwhere(np.triu((low * high > 0) & ~doubtful, 1)):
            always_there = np.flatnonzero(rare[rare[:, first] & rare[:, second]].all(axis=0))
            alike = witnesses[np.ix_(always_there, always_there)] == witnesses[first, second]
            doubtful[first, second] = doubtful[second, first] = np.triu(alike, 1).sum() > 1
        return np.where(doubtful, np.minimum(low, 0), low), np.where(doubtful, np.maximum(high, 0), high)
