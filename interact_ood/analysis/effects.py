"""The change in a statistic from a baseline to a method, over images and over training seeds."""

from dataclasses import dataclass

import numpy as np

from ..interactions import high_orders, low_orders, order_share
from ..intervals import LEVEL, Estimate, bootstrap_interval, difference_of_means, mean_interval, resampled_means

HOLDS, REVERSED, INCONCLUSIVE = "holds", "reversed", "inconclusive"


@dataclass(frozen=True)
class Statistic:
    """One number about a method. `draws` is (1 + resamples, seeds): on the images, then on each resample."""

    draws: np.ndarray
    n_images: int

    @property
    def value(self) -> float:
        return float(self.draws[0].mean())

    def interval(self, level: float = LEVEL) -> Estimate:
        if self.draws.shape[1] > 1:
            return mean_interval(self.draws[0], level)
        return bootstrap_interval(self.value, self.draws[1:, 0], self.n_images, level)

    def change_over_images(self, baseline: "Statistic", level: float = LEVEL) -> Estimate:
        changes = self.draws.mean(axis=1) - baseline.draws.mean(axis=1)
        return bootstrap_interval(changes[0], changes[1:], self.n_images, level)

    def change(self, baseline: "Statistic", level: float = LEVEL) -> Estimate:
        """Over seeds if either side has several, and otherwise over images."""
        if self.draws.shape[1] == baseline.draws.shape[1] == 1:
            return self.change_over_images(baseline, level)
        return difference_of_means(baseline.draws[0], self.draws[0], level)


class Shares:
    """A method's shares by order, from its (seeds, images, n + 1) strengths. One seed pairs the resamples."""

    def __init__(self, strengths: np.ndarray, seed: int) -> None:
        self._draws = order_share(resampled_means(strengths.swapaxes(0, 1), seed))
        self._n_images, self._n_players = strengths.shape[1], strengths.shape[2] - 1

    def at(self, orders: list[int]) -> Statistic:
        return Statistic(self._draws[..., orders].sum(axis=-1), self._n_images)

    @property
    def high(self) -> Statistic:
        return self.at(high_orders(self._n_players))

    @property
    def low(self) -> Statistic:
        return self.at(low_orders(self._n_players))


def verdict_text(judged: str) -> str:
    return judged if judged == HOLDS else f"is {judged}"


def verdict(*directions: int) -> str:
    """Each direction is 1 where an interval bears the claim out, -1 where it shows the opposite, and else 0."""
    return HOLDS if set(directions) == {1} else REVERSED if set(directions) == {-1} else INCONCLUSIVE
