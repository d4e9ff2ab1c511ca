"""How strengths and degrees are averaged over images. A `seed` is that of the bootstrap, and pairs the resamples."""

from dataclasses import replace

import numpy as np

from ...interactions import high_orders, low_orders, order_share
from ...reports.intervals import resampled_means
from .statistic import FRACTION, Statistic

NOISE_FLOORS = 10  # anything smaller than that many is taken for rounding
_EXTREME_RATIO = 1e-9  # stands for none at all, as in an additive game


class Shares:
    """A method's shares by order, from its (seeds, images, n + 1) strengths.

    What is resampled are the jackknife's pseudo-values. Resampling the images themselves gives too narrow an interval
    where a few of them hold much of the strength.
    """

    def __init__(self, strengths: np.ndarray, seed: int, high_is_rounding: bool = False) -> None:
        self._high_is_rounding = high_is_rounding
        self._n_images = strengths.shape[1]
        self._n_players = strengths.shape[2] - 1

        by_image = strengths.swapaxes(0, 1)
        total = by_image.sum(axis=0)
        shares = order_share(total)
        pulls = (self._n_images - 1) * (shares - order_share(total - by_image))
        self._draws = shares + resampled_means(pulls - pulls.mean(axis=0), seed)
        self._draws[0] = shares

    def at(self, orders: list[int]) -> Statistic:
        """Return the summed share of some orders."""
        return Statistic(self._draws[..., orders].sum(axis=-1), self._n_images, bounds=FRACTION)

    @property
    def high(self) -> Statistic:
        return replace(self.at(high_orders(self._n_players)), is_rounding=self._high_is_rounding)

    @property
    def low(self) -> Statistic:
        return self.at(low_orders(self._n_players))


def high_orders_are_rounding(strengths: np.ndarray, plain: np.ndarray, floor: np.ndarray) -> bool:
    """Return whether the high orders of (seeds, images, n + 1) strengths are within ten times their noise floor.

    The `floor` is that of the `plain` strengths. Another reading of the same logits has it in proportion to its size.
    """
    high = high_orders(len(floor) - 1)
    profile = strengths.mean(axis=(0, 1))
    plain_profile = plain.mean(axis=(0, 1))
    return bool(profile[high].sum() * plain_profile[1:].max() < NOISE_FLOORS * floor[high].sum() * profile[1:].max())


def log_ratios(strengths: np.ndarray) -> np.ndarray:
    """Return each image's ln(strength at high orders / strength at low orders), from (seeds, images, n + 1)."""
    n_players = strengths.shape[2] - 1
    high = strengths[..., high_orders(n_players)].sum(axis=-1)
    low = strengths[..., low_orders(n_players)].sum(axis=-1)
    ratios = np.divide(high, low, out=np.where(high > 0, np.inf, 0), where=low > 0)
    return np.log(ratios.clip(_EXTREME_RATIO, 1 / _EXTREME_RATIO))


def log_ratio(strengths: np.ndarray, seed: int = 0, high_is_rounding: bool = False) -> Statistic:
    """Return the mean of `log_ratios`. Every image counts alike in it, whereas in a share the strongest count most."""
    return replace(Statistic.mean_of(log_ratios(strengths).T, seed), is_rounding=high_is_rounding)


def log_degrees(degrees: np.ndarray) -> np.ndarray:
    """Return the logarithms of mean degrees. A constant game counts as an additive one: neither has interactions."""
    return np.log(np.maximum(1, degrees))


def log_degree(degrees: np.ndarray, seed: int = 0, n_players: float = np.inf) -> Statistic:
    """Return the mean logarithm of (seeds, images) mean degrees, which lie between 1 and the number of players."""
    return Statistic.mean_of(log_degrees(degrees).T, seed, (0, np.log(n_players)))
