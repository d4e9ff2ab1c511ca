"""The one rule for verdicts, and the effects that `compare`, `ood` and `study` judge by it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..attribution.degrees import unlogged
from ..interactions import high_orders, low_orders, order_share
from ..reports.intervals import (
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
from ..reports.table import Worded, cell_text

HOLDS, FAILS, INCONCLUSIVE = "holds", "fails", "inconclusive"
REVERSED = Worded("reversed")  # FAILS, as the data of compare and ood spell it
REVERSED.wording = FAILS
NOISE_FLOORS = 10  # anything smaller than that many is taken for rounding
_EXTREME_RATIO = 1e-9  # stands for none at all, as in an additive game

Bounds = tuple[float, float]  # the lowest and the highest value that a quantity can take
UNBOUNDED, FRACTION = (-np.inf, np.inf), (0.0, 1.0)


def bounds_of_change(old: Bounds, new: Bounds) -> Bounds:
    return new[0] - old[1], new[1] - old[0]


def within(estimate: Estimate, bounds: Bounds) -> Estimate:
    """Cut an interval to what its quantity can be. It keeps its value, which sampling error can put outside."""
    return estimate.clipped(min(bounds[0], estimate.value), max(bounds[1], estimate.value))


class Basis(NamedTuple):
    """What an interval rests on: how many seeds, images or both; its degrees of freedom; and its level.

    `cut` is how many times wider the interval was before it was cut to its bounds.
    """

    counts: dict[str, int]
    freedom: float
    level: float
    cut: float = 1


@dataclass(frozen=True)
class Statistic:
    """One number about a method. `draws` is (1 + resamples, seeds): on the images, then on each resample.

    If it `is_rounding`, its true value may be anything below, so a change gets no interval where this side is higher.
    No interval reaches beyond what the `bounds` allow.
    """

    draws: np.ndarray
    n_images: int
    is_rounding: bool = False
    bounds: Bounds = UNBOUNDED

    @property
    def value(self) -> float:
        return float(self.draws[0].mean())

    def __sub__(self, other: "Statistic") -> "Statistic":
        return Statistic(self.draws - other.draws, self.n_images, bounds=bounds_of_change(other.bounds, self.bounds))

    @staticmethod
    def mean_of(rows: np.ndarray, seed: int = 0) -> "Statistic":
        """From a number for each image and seed."""
        return Statistic(resampled_means(rows, seed), len(rows))

    @staticmethod
    def average(several: Sequence["Statistic"]) -> "Statistic":
        """Over methods, on as many seeds as all have."""
        seeds = min(one.draws.shape[1] for one in several)
        draws = np.mean([one.draws[:, :seeds] for one in several], axis=0)
        return replace(several[0], draws=draws, is_rounding=max(several, key=lambda one: one.value).is_rounding)

    def basis(self, level: float = LEVEL, baseline: "Statistic | None" = None) -> Basis:
        """What `change` rests on, or without a baseline `interval_over_both`."""
        baseline = baseline or self._zero()
        return self._bounded(baseline, *self._widest_change(baseline, level))[1]

    def _zero(self) -> "Statistic":
        return Statistic(np.zeros_like(self.draws), self.n_images, bounds=(0, 0))

    def _bounded(self, baseline: "Statistic", change: Estimate, basis: Basis) -> tuple[Estimate, Basis]:
        bounded = within(change, bounds_of_change(baseline.bounds, self.bounds))
        if bounded == change:
            return change, basis
        return bounded, basis._replace(cut=half_width(change) / half_width(bounded))

    def interval(self, level: float = LEVEL) -> Estimate:
        """Over seeds if there are several, and otherwise over images. It describes, and decides no claim."""
        if self.draws.shape[1] > 1:
            return within(mean_interval(self.draws[0], level), self.bounds)
        return within(bootstrap_interval(self.value, self.draws[1:, 0], self.n_images, level), self.bounds)

    def interval_over_both(self, level: float = LEVEL) -> Estimate:
        """The value with an interval like that of `change`, for a claim about the value itself."""
        return self.change(self._zero(), level)

    def change_over_images(self, baseline: "Statistic", level: float = LEVEL) -> Estimate:
        return within(self._over_images(baseline, level), bounds_of_change(baseline.bounds, self.bounds))

    def _over_images(self, baseline: "Statistic", level: float) -> Estimate:
        changes = self.draws.mean(axis=1) - baseline.draws.mean(axis=1)
        if self._differs_by_rounding(baseline):
            return Estimate(float(changes[0]))
        return bootstrap_interval(changes[0], changes[1:], self.n_images, level)

    def _differs_by_rounding(self, baseline: "Statistic") -> bool:
        return self.is_rounding if self.value > baseline.value else baseline.is_rounding

    def change(self, baseline: "Statistic", level: float = LEVEL) -> Estimate:
        """The interval allows for other images, and for other seeds too if either side has several."""
        return self._bounded(baseline, *self._widest_change(baseline, level))[0]

    def _widest_change(self, baseline: "Statistic", level: float) -> tuple[Estimate, Basis]:
        """The interval over both, widened if need be to hold that over seeds and that over images.

        Seeds share their images, so they can agree closely on an effect that other images would not show.
        """
        n_seeds = max(self.draws.shape[1], baseline.draws.shape[1])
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

    def change_over_both(self, baseline: "Statistic", level: float = LEVEL) -> tuple[Estimate, Basis]:
        """For other seeds and other images at once. Both sides have equally many seeds, which pair up in order."""
        return self._bounded(baseline, *self._over_both(baseline, level))

    def _over_both(self, baseline: "Statistic", level: float) -> tuple[Estimate, Basis]:
        changes = (self - baseline).draws
        if changes.shape[1] == 1 or self._differs_by_rounding(baseline):
            return self._widest_change(baseline, level)
        error, freedom = crossed_error(changes, self.n_images, level)
        counts = {"seeds": changes.shape[1], "images": self.n_images}
        return t_interval(changes[0].mean(), error, freedom, level), Basis(counts, freedom, level)


class HighAndLow(NamedTuple):
    """The shares of strength at high and at low orders."""

    high: Statistic
    low: Statistic

    @staticmethod
    def average(several: Sequence["HighAndLow"]) -> "HighAndLow":
        return HighAndLow(*map(Statistic.average, zip(*several, strict=True)))


class Shares:
    """A method's shares by order, from its (seeds, images, n + 1) strengths. One seed pairs the resamples.

    What is resampled are the jackknife's pseudo-values. Resampling the images themselves gives too narrow an interval
    where a few of them hold much of the strength.
    """

    def __init__(self, strengths: np.ndarray, seed: int, high_is_rounding: bool = False) -> None:
        self._high_is_rounding = high_is_rounding
        rows = strengths.swapaxes(0, 1)
        whole = order_share(total := rows.sum(axis=0))
        pulls = (len(rows) - 1) * (whole - order_share(total - rows))
        self._draws = whole + resampled_means(pulls - pulls.mean(axis=0), seed)
        self._draws[0] = whole
        self._n_images, self._n_players = strengths.shape[1], strengths.shape[2] - 1

    def at(self, orders: list[int]) -> Statistic:
        return Statistic(self._draws[..., orders].sum(axis=-1), self._n_images, bounds=FRACTION)

    @property
    def high(self) -> Statistic:
        return replace(self.at(high_orders(self._n_players)), is_rounding=self._high_is_rounding)

    @property
    def low(self) -> Statistic:
        return self.at(low_orders(self._n_players))

    @property
    def ends(self) -> HighAndLow:
        return HighAndLow(self.high, self.low)


def high_orders_are_rounding(strengths: np.ndarray, plain: np.ndarray, floor: np.ndarray) -> bool:
    """Whether the high orders of (seeds, images, n + 1) strengths are within ten times their noise floor.

    The `floor` is that of the `plain` strengths. Another reading of the same logits has it in proportion to its size.
    """
    high = high_orders(len(floor) - 1)
    profile = strengths.mean(axis=(0, 1))
    plain_profile = plain.mean(axis=(0, 1))
    return bool(profile[high].sum() * plain_profile[1:].max() < NOISE_FLOORS * floor[high].sum() * profile[1:].max())


def log_ratios(strengths: np.ndarray) -> np.ndarray:
    """Each image's ln(strength at high orders / strength at low orders), from (seeds, images, n + 1)."""
    high, low = (strengths[..., orders(strengths.shape[2] - 1)].sum(axis=-1) for orders in (high_orders, low_orders))
    ratios = np.divide(high, low, out=np.where(high > 0, np.inf, 0), where=low > 0)
    return np.log(ratios.clip(_EXTREME_RATIO, 1 / _EXTREME_RATIO))


def log_ratio(strengths: np.ndarray, seed: int = 0, high_is_rounding: bool = False) -> Statistic:
    """Every image counts alike in this mean, whereas in a share the few with the largest strengths count most."""
    return replace(Statistic.mean_of(log_ratios(strengths).T, seed), is_rounding=high_is_rounding)


@dataclass
class Effect:
    """A claim says that this estimate lies above (1) or below (-1) a threshold."""

    name: str
    estimate: Estimate
    direction: int
    threshold: float = 0
    spec: str = "+.1%"
    by_set: dict[str, float] = field(default_factory=dict)  # if it is a mean over OOD sets
    basis: Basis | None = None

    @property
    def support(self) -> int:
        value, low, high = (end if end is None else end - self.threshold for end in vars(self.estimate).values())
        return self.direction * Estimate(value or 0, low, high).sign

    @property
    def sets_disagree(self) -> bool:
        """Whether a clear mean hides a set that lies on the other side."""
        return any(self.support * self.direction * (value - self.threshold) < 0 for value in self.by_set.values())

    def __str__(self) -> str:
        text = f"{self.name} {cell_text(self.estimate, self.spec)}"
        sets = ", ".join(f"{name} {value:{self.spec}}" for name, value in self.by_set.items())
        return f"{text}, but the sets disagree: {sets}" if self.sets_disagree else text


def verdict(effects: Iterable[Effect], failing: str = FAILS) -> str:
    """A claim holds if every interval lies on the claimed side, and fails if every one lies on the other."""
    sides = {effect.support for effect in effects}
    return HOLDS if sides == {1} else failing if sides == {-1} else INCONCLUSIVE


def verdict_text(judged: str) -> str:
    return f"is {judged}" if judged == INCONCLUSIVE else cell_text(judged, "")


def shift(
    old: Shares | HighAndLow, new: Shares | HighAndLow, level: float = LEVEL, change: Any = Statistic.change
) -> list[Effect]:
    """The claim that strength moves to high orders."""
    high_basis = new.high.basis(level, old.high)
    low_basis = high_basis._replace(cut=new.low.basis(level, old.low).cut)
    return [
        Effect("high share", change(new.high, old.high, level), 1, basis=high_basis),
        Effect("low share", change(new.low, old.low, level), -1, basis=low_basis),
    ]


def higher_ratio(old: Statistic, new: Statistic, level: float = LEVEL) -> list[Effect]:
    """The same claim, between two `log_ratio`s."""
    return [Effect("log ratio", new.change(old, level), 1, spec="+.2f", basis=new.basis(level, old))]


def near_is_closer(similarity: Mapping[str, Statistic], level: float) -> list[Effect]:
    """The claim that near-OOD resembles ID more than far-OOD does."""
    gap = similarity["near"] - similarity["far"]
    return [Effect("near minus far", gap.interval_over_both(level), 1, spec="+.2f", basis=gap.basis(level))]


def less_similar(old: Mapping[str, Statistic], new: Mapping[str, Statistic], level: float) -> list[Effect]:
    """The claim that a method makes each kind of OOD set resemble ID less."""
    return [
        Effect(kind, new[kind].change(old[kind], level), -1, spec="+.2f", basis=new[kind].basis(level, old[kind]))
        for kind in new
    ]


def log_degrees(degrees: np.ndarray) -> np.ndarray:
    """A constant game counts as an additive one: neither has interactions."""
    return np.log(np.maximum(1, degrees))


def log_degree(degrees: np.ndarray, seed: int = 0, n_players: float = np.inf) -> Statistic:
    """From (seeds, images) mean degrees, which lie between 1 and the number of players."""
    return replace(Statistic.mean_of(log_degrees(degrees).T, seed), bounds=(0, np.log(n_players)))


def higher_degree(old: Statistic, new: Statistic, level: float = LEVEL, change: Any = Statistic.change) -> list[Effect]:
    """The claim of `shift` for sampled games, as a relative change between two `log_degree`s."""
    return [Effect("mean degree", unlogged(change(new, old, level), 1), 1, basis=new.basis(level, old))]
