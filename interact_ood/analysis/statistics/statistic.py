"""One number about a method, with the intervals of its value and of its change from a baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from ...reports.intervals import (
    LEVEL,
    Estimate,
    bootstrap_interval,
    crossed_error,
    difference_of_means,
    half_width,
    mean_interval,
    resampled_means,
    t_interval,
)

Bounds = tuple[float, float]  # the lowest and the highest value that a quantity can take

# With several seeds, the variances over seeds and over images are "added". The "widest" interval also holds those over
# either alone. It is the rule of every claim, unless a hypothesis was fixed with the other.
IntervalRule = Literal["widest", "added"]

UNBOUNDED = (-np.inf, np.inf)
FRACTION = (0.0, 1.0)


def bounds_of_change(old: Bounds, new: Bounds) -> Bounds:
    return new[0] - old[1], new[1] - old[0]


def within(estimate: Estimate, bounds: Bounds) -> Estimate:
    """Cut an interval to what its quantity can be. It keeps its value, which sampling error can put outside."""
    lowest, highest = bounds
    return estimate.clipped(min(lowest, estimate.value), max(highest, estimate.value))


class Basis(NamedTuple):
    """What an interval rests on.

    Attributes:
        counts: How many "seeds", "images" or both.
        freedom: Its degrees of freedom.
        level: Its confidence.
        cut: How many times wider it was before it was cut to its bounds.
    """

    counts: dict[str, int]
    freedom: float
    level: float
    cut: float = 1


@dataclass(frozen=True)
class Statistic:
    """One number about a method.

    Attributes:
        draws: (1 + resamples, seeds): the number on the images, and then on each resample of them.
        n_images: How many images it is from.
        is_rounding: Its true value may be anything below, so a change gets no interval where this side is higher.
        bounds: What it can be. No interval reaches beyond what they allow.
    """

    draws: np.ndarray
    n_images: int
    is_rounding: bool = False
    bounds: Bounds = UNBOUNDED

    @staticmethod
    def mean_of(rows: np.ndarray, seed: int = 0, bounds: Bounds = UNBOUNDED) -> "Statistic":
        """Return the mean over the images of (images, seeds) numbers. `seed` is that of the bootstrap."""
        return Statistic(resampled_means(rows, seed), len(rows), bounds=bounds)

    @staticmethod
    def average(methods: Sequence["Statistic"]) -> "Statistic":
        """Return the mean over several methods, on as many seeds as all have."""
        n_seeds = min(method.n_seeds for method in methods)
        draws = np.mean([method.draws[:, :n_seeds] for method in methods], axis=0)
        highest = max(methods, key=lambda method: method.value)
        return replace(methods[0], draws=draws, is_rounding=highest.is_rounding)

    @property
    def value(self) -> float:
        return float(self.draws[0].mean())

    @property
    def n_seeds(self) -> int:
        return self.draws.shape[1]

    def __sub__(self, other: "Statistic") -> "Statistic":
        return Statistic(self.draws - other.draws, self.n_images, bounds=bounds_of_change(other.bounds, self.bounds))

    def interval(self, level: float = LEVEL) -> Estimate:
        """Return the value with an interval over seeds if there are several, and otherwise over images.

        It describes, and decides no claim.
        """
        if self.n_seeds > 1:
            return within(mean_interval(self.draws[0], level), self.bounds)
        return within(bootstrap_interval(self.value, self.draws[1:, 0], self.n_images, level), self.bounds)

    def interval_over_both(self, level: float = LEVEL) -> Estimate:
        """Return the value with an interval like that of `change`, for a claim about the value itself."""
        return self.change(self._zero(), level)

    def change(self, baseline: "Statistic", level: float = LEVEL) -> Estimate:
        """Return the change, with an interval for other images, and for other seeds too if a side has several."""
        return self.change_and_basis(baseline, level)[0]

    def basis(self, level: float = LEVEL, baseline: "Statistic | None" = None) -> Basis:
        """Return what `change` rests on, or without a baseline what `interval_over_both` does."""
        return self.change_and_basis(baseline or self._zero(), level)[1]

    def change_and_basis(
        self, baseline: "Statistic", level: float = LEVEL, rule: IntervalRule = "widest"
    ) -> tuple[Estimate, Basis]:
        are_paired = self.n_seeds == baseline.n_seeds > 1
        if rule == "added" and are_paired and not self._differs_by_rounding(baseline):
            return self._bounded(baseline, *self._over_both(baseline, level))
        return self._bounded(baseline, *self._widest(baseline, level))

    def _zero(self) -> "Statistic":
        return Statistic(np.zeros_like(self.draws), self.n_images, bounds=(0, 0))

    def _differs_by_rounding(self, baseline: "Statistic") -> bool:
        return self.is_rounding if self.value > baseline.value else baseline.is_rounding

    def _bounded(self, baseline: "Statistic", change: Estimate, basis: Basis) -> tuple[Estimate, Basis]:
        bounded = within(change, bounds_of_change(baseline.bounds, self.bounds))
        if not 0 < half_width(bounded) < half_width(change):
            return bounded, basis
        return bounded, basis._replace(cut=half_width(change) / half_width(bounded))

    def _over_images(self, baseline: "Statistic", level: float) -> Estimate:
        changes = self.draws.mean(axis=1) - baseline.draws.mean(axis=1)
        if self._differs_by_rounding(baseline):
            return Estimate(float(changes[0]))
        return bootstrap_interval(changes[0], changes[1:], self.n_images, level)

    def _over_both(self, baseline: "Statistic", level: float) -> tuple[Estimate, Basis]:
        changes = self.draws - baseline.draws
        error, freedom = crossed_error(changes, self.n_images, level)
        counts = {"seeds": changes.shape[1], "images": self.n_images}
        return t_interval(changes[0].mean(), error, freedom, level), Basis(counts, freedom, level)

    def _widest(self, baseline: "Statistic", level: float) -> tuple[Estimate, Basis]:
        """Return the interval over both, widened if need be to hold that over seeds and that over images.

        Seeds share their images, so they can agree closely on an effect that other images would not show.
        """
        n_seeds = max(self.n_seeds, baseline.n_seeds)
        over_images = self._over_images(baseline, level)
        if n_seeds == 1 or over_images.low is None:
            return over_images, Basis({"images": self.n_images}, self.n_images - 1, level)

        counts = {"seeds": n_seeds, "images": self.n_images}
        over_seeds = difference_of_means(baseline.draws[0], self.draws[0], level)
        if self.draws.shape == baseline.draws.shape:
            candidates = [
                self._over_both(baseline, level),
                (over_seeds, Basis(counts, n_seeds - 1, level)),
                (over_images, Basis(counts, self.n_images - 1, level)),
            ]
            return max(candidates, key=lambda candidate: half_width(candidate[0]))

        # Unpaired seeds cannot show what the two intervals have in common, so both count in full.
        reach = float(np.hypot(half_width(over_seeds), half_width(over_images)))
        value = over_seeds.value
        return Estimate(value, value - reach, value + reach), Basis(counts, n_seeds - 1, level)
