"""A game of two sets, split exactly among its cues and its content."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...detection.metrics import certain_bound
from ...interactions.dividends import harsanyi_dividends, members
from ...interactions.indices import shapley_values
from ...reports.intervals import LEVEL, Estimate, corrected_level, half_width, resampled_means
from ..comparison import UP, Claim, Comparison, compare_methods
from ..measures import CUE_PART, Values
from ..statistics.statistic import Statistic
from .gaps import Gap

# The parts of a game, beside the effect of each cue.
TOTAL = "total"  # with all cues present
CONTENT = "content"  # with all cues matched
ALL_CUES = "cues"  # the difference, which is the sum of the effects

SMALLEST_NAMED = 0.005  # an effect below half a point is not worth a sentence, however certain it is


@dataclass(frozen=True)
class Split:
    """One game, such as that of an AUROC, of one method on one second set.

    A cue that could not be matched is no player: it stays present, and so counts as content.

    Attributes:
        rows: (seeds, groups, 2^n): each group's row of the game of all cues.
        gaps: By cue, in the order of the players.
        n_images: Of the smaller set.
    """

    rows: np.ndarray
    gaps: Mapping[str, Gap]
    n_images: int

    @property
    def cues(self) -> list[str]:
        """The cues that were matched, and have an effect."""
        return [name for name, gap in self.gaps.items() if gap.is_matched]

    @property
    def unmatched(self) -> list[str]:
        return [name for name in self.gaps if name not in self.cues]

    def without(self, cues: Collection[str]) -> "Split":
        """Return the split in which these cues count as content too."""
        return replace(self, gaps={name: Gap(None, None) if name in cues else gap for name, gap in self.gaps.items()})

    @cached_property
    def _game(self) -> np.ndarray:
        """The rows of the coalitions that hold every unmatched cue."""
        always = sum(1 << player for player, name in enumerate(self.gaps) if name in self.unmatched)
        return self.rows[..., (np.arange(self.rows.shape[-1]) & always) == always]

    @cached_property
    def _dividends(self) -> np.ndarray:
        return harsanyi_dividends(self._game)

    @cached_property
    def _parts(self) -> dict[str, np.ndarray]:
        effects = np.array([[shapley_values(row) for row in of_seed] for of_seed in self._dividends])
        parts = {name: effects[..., player] for player, name in enumerate(self.cues)}
        total = self._game[..., -1]
        content = self._game[..., 0]
        return parts | {TOTAL: total, CONTENT: content, ALL_CUES: total - content}

    def values(self, part: str) -> Values:
        """Return a cue's effect, or another of the parts, for each seed and group."""
        return Values(self._parts[part], len(self.cues))

    def _estimate(self, average: Statistic, level: float, is_edited: bool) -> Estimate:
        estimate = average.interval_over_both(level)
        return _never_certain(estimate, self.n_images) if is_edited else estimate

    @cached_property
    def _averages(self) -> dict[str, Statistic]:
        return {part: CUE_PART.average(self.values(part), 0) for part in self._parts}

    def estimate(self, part: str, level: float = LEVEL) -> Estimate:
        is_edited = part not in self.gaps or bool(self.gaps[part].before)
        return self._estimate(self._averages[part], level, is_edited)

    def is_named(self, cue: str) -> bool:
        """Tell whether a cue's effect is clear. Where no cue has any, one is named at most 5% of the time.

        Sets that differ by less than the cue's tolerance still get a few edits, whose effect is no reaction to a gap.
        """
        return bool(self.gaps[cue].before) and is_clear(self.estimate(cue, corrected_level(len(self.cues))))

    def dividends(self, level: float = LEVEL) -> dict[tuple[str, ...], Estimate]:
        """Return what each set of cues adds to the content, beyond what its subsets add."""
        by_group = self._dividends.swapaxes(0, 1)
        draws = resampled_means(by_group, 0)  # of all coalitions at once
        dividends = {}
        for coalition in range(1, self._dividends.shape[-1]):
            cues = tuple(self.cues[player] for player in members(coalition))
            is_edited = all(self.gaps[cue].before for cue in cues)
            dividends[cues] = self._estimate(Statistic(draws[..., coalition], len(by_group)), level, is_edited)
        return dividends


def is_clear(estimate: Estimate) -> bool:
    return estimate.sign != 0 and abs(estimate.value) >= SMALLEST_NAMED


def _never_certain(estimate: Estimate, n_images: int) -> Estimate:
    """Widen an interval of no width. That all groups agree, as where no image changes sides, proves only so much."""
    if half_width(estimate) > 1e-9:
        return estimate
    reach = certain_bound(0, n_images).high
    assert reach is not None
    return Estimate(estimate.value, estimate.value - reach, estimate.value + reach)


@dataclass(frozen=True)
class Gains:
    """How each method's game differs from the first's, part by part. All have the same images in the same groups."""

    splits: Mapping[str, Split]

    @cached_property
    def _shared(self) -> dict[str, Split]:
        unmatched = {cue for split in self.splits.values() for cue in split.unmatched}
        return {method: split.without(unmatched) for method, split in self.splits.items()}

    @property
    def cues(self) -> list[str]:
        """The cues that were matched for every method."""
        return next(iter(self._shared.values())).cues

    def comparison(self, part: str) -> Comparison:
        claim = Claim(f"Gains in {part}", (CUE_PART,), (UP,))
        return compare_methods(claim, {method: split.values(part) for method, split in self._shared.items()})

    def of(self, part: str) -> dict[str, Estimate]:
        """Return each later method's gain in a part. The intervals hold for all methods together."""
        n_images = next(iter(self.splits.values())).n_images
        effects = self.comparison(part).effects
        return {method: _never_certain(effect.estimate, n_images) for method, (effect,) in effects.items()}
