"""A Gaussian process over coalitions, which expects neighbours to interact.

A game is taken to be the sum of three parts. One is a polynomial in the players' standardised presence, with a term
for each player and each set of neighbours. One is smooth in the number of players in which two coalitions differ, and
has interactions of every order and distance. The rest is rough: unrelated from one coalition to the next.
A player's salience scales its share in the first two.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from .additive import ROUNDING_VARIANCE
from .layout import LARGEST_TERM, local_terms
from .statistics import rare_states, standardised, weighted_moments, witness_counts

# Where each of a prior's constants is in their vector.
ORDERS = slice(0, LARGEST_TERM)  # the log variances of terms, by order
DECAY = 4  # the power by which the variances of pairs fall with distance
SMOOTH = 5  # the log variance of the smooth part
RATE = 6  # its log rate
ROUGH = 7  # the log variance of the rough part
SALIENCE = slice(8, None)  # each player's log salience

_SALIENCE_POWER = np.array([0, 1, 0.7, 0.5, 0.4])  # by order, so that products of saliences stay in range
_LOG_OF_NOTHING = -60


def strips(length: int, width: int) -> Iterator[slice]:
    """Cut a long axis into slices, so that working on it needs no second array of its size."""
    return (slice(start, start + width) for start in range(0, length, width))


def _term_array(terms: list[tuple[int, ...]], n_players: int) -> np.ndarray:
    """Return the players of each term as a row, filled up with `n_players`, which stands for nobody."""
    rows = [term + (n_players,) * (LARGEST_TERM - len(term)) for term in terms]
    return np.array(rows, dtype=int).reshape(-1, LARGEST_TERM)


@dataclass(frozen=True)
class Prior:
    """What is expected of a game of unit variance.

    Attributes:
        distances: (n, n), between the players.
        keep: A player's chance to be present.
        local: (terms, 4): the players of each term of neighbours, filled up with n.
        constants: The vector that is tuned.
        distant: The variances of pairs that stood out in the samples, whatever their distance. Both players of such
            a pair get a term of that variance too, so that the pair never has to stand in for their effects.
    """

    distances: np.ndarray
    keep: float
    local: np.ndarray
    constants: np.ndarray
    distant: dict[tuple[int, int], float]

    @classmethod
    def usual(cls, distances: np.ndarray, keep: float) -> Self:
        """Return the prior from which tuning starts."""
        n_players = len(distances)
        constants = np.zeros(SALIENCE.start + n_players)
        constants[ORDERS] = np.log(np.array([0.2, 0.03, 0.003, 0.001]) / n_players)
        constants[DECAY] = 3
        constants[SMOOTH] = np.log(0.3)
        constants[RATE] = -0.5
        constants[ROUGH] = np.log(0.03)
        return cls(distances, keep, _term_array(local_terms(distances), n_players), constants, {})

    def witnessed_in(self, present: np.ndarray) -> Self:
        """Return the prior without the interactions that these coalitions cannot tell from single effects.

        Such terms would take a share of those effects.
        """
        witnessed = np.triu(witness_counts(present, self.keep), 1) > 0
        witnessed = np.pad(witnessed, (0, 1))  # for nobody
        has_witness = witnessed[self.local[:, :, None], self.local[:, None, :]].any(axis=(1, 2))
        return replace(self, local=self.local[has_witness | (self._orders == 1)])

    def additive(self) -> Self:
        """Return the prior of a game in which players only add up."""
        constants = np.zeros_like(self.constants)
        constants[ORDERS] = _LOG_OF_NOTHING
        constants[ORDERS.start] = -np.log(self.n_players)
        constants[SMOOTH] = _LOG_OF_NOTHING
        constants[ROUGH] = np.log(ROUNDING_VARIANCE)
        return replace(self, constants=constants, distant={})

    @property
    def n_players(self) -> int:
        return len(self.distances)

    @cached_property
    def terms(self) -> np.ndarray:
        """All terms of the polynomial: the local ones, and then three for each distant pair."""
        distant_terms: list[tuple[int, ...]] = []
        for first, second in self.distant:
            distant_terms += [(first, second), (first,), (second,)]
        return np.vstack([self.local, _term_array(distant_terms, self.n_players)])

    @cached_property
    def _orders(self) -> np.ndarray:
        """The number of players in each local term."""
        return (self.local < self.n_players).sum(axis=1)

    @cached_property
    def _log_distances(self) -> np.ndarray:
        """The log distance of each local term that is a pair, and 0 for the others."""
        distances = np.pad(self.distances, (0, 1))[self.local[:, 0], self.local[:, 1]]
        return np.log(np.maximum(1, distances)) * (self._orders == 2)

    @cached_property
    def variances(self) -> np.ndarray:
        """The variance of each of `terms`."""
        log_saliences = np.r_[self.constants[SALIENCE], 0]  # the last is nobody's
        by_salience = log_saliences[self.local].sum(axis=1) * _SALIENCE_POWER[self._orders]
        by_order = self.constants[ORDERS][self._orders - 1]
        by_distance = self.constants[DECAY] * self._log_distances
        local_variances = np.exp(by_order - by_distance + by_salience)
        return np.r_[local_variances, np.repeat(list(self.distant.values()), 3)]

    @cached_property
    def rates(self) -> np.ndarray:
        """Each player's rate. The smooth part's covariance falls by exp(-rate) if two coalitions differ in it."""
        saliences = np.exp(self.constants[SALIENCE])
        return saliences / saliences.sum() * np.exp(self.constants[RATE]) / (self.keep * (1 - self.keep))

    @property
    def smooth_variance(self) -> float:
        return float(np.exp(self.constants[SMOOTH]))

    @property
    def rough_variance(self) -> float:
        # This keeps the covariance clear of rounding, however large the other parts are.
        floor = 1e-11 * (1 + self.variances.sum() + self.smooth_variance)
        return float(np.exp(self.constants[ROUGH]) + floor)

    def features(self, present: np.ndarray, dtype: DTypeLike = float) -> np.ndarray:
        """Return the (terms, coalitions) products of each term's standardised presences."""
        presence = np.ones((self.n_players + 1, len(present)), dtype)  # the last row is nobody's
        presence[:-1] = standardised(present, self.keep).T
        products = presence[self.terms[:, 0]]
        for players in self.terms.T[1:]:
            for strip in strips(len(players), 256):
                if players[strip].min() < self.n_players:
                    products[strip] *= presence[players[strip]]
        return products

    def smooth_factors(self, present: np.ndarray, dtype: DTypeLike = float) -> tuple[np.ndarray, np.ndarray]:
        """Return two arrays with a row for each coalition. Products of their rows are log smooth covariances."""
        rare = rare_states(present, self.keep)  # which keeps the sums, and so their rounding, small
        own_part = self.constants[SMOOTH] / 2 - rare @ self.rates
        ones = np.ones(len(present))
        left = np.column_stack([2 * self.rates * rare, own_part, ones])
        right = np.column_stack([rare, ones, own_part])
        return left.astype(dtype), right.astype(dtype)

    def smooth_covariance(self, first: np.ndarray, second: np.ndarray, dtype: DTypeLike = float) -> np.ndarray:
        """Return the smooth part's covariance between two lists of coalitions."""
        left, _ = self.smooth_factors(first, dtype)
        _, right = self.smooth_factors(second, dtype)
        exponent = left @ right.T
        return np.exp(exponent, out=exponent)

    def term_slopes(self) -> np.ndarray:
        """Return the (local terms, constants) slopes of each term's log variance in each constant."""
        rows = np.arange(len(self.local))
        slopes = np.zeros((len(rows), len(self.constants) + 1))  # the last column is nobody's salience
        slopes[rows, ORDERS.start + self._orders - 1] = 1
        slopes[:, DECAY] = -self._log_distances
        slopes[rows[:, None], SALIENCE.start + self.local] = _SALIENCE_POWER[self._orders, None]
        return slopes[:, :-1]


@dataclass(frozen=True)
class Posterior:
    """The mean of the process, given the values of distinct coalitions. It passes through them."""

    prior: Prior
    present: np.ndarray
    weights: np.ndarray  # the precision times the values
    rough: np.ndarray  # what the other parts leave of each value

    @cached_property
    def _coefficients(self) -> np.ndarray:
        """The coefficient of each term of the polynomial."""
        parts = strips(len(self.present), 1024)
        return self.prior.variances * sum(
            self.prior.features(self.present[part]) @ self.weights[part] for part in parts
        )

    def __call__(self, present: np.ndarray) -> np.ndarray:
        rough_parts = dict(zip(map(bytes, self.present), self.rough, strict=True))
        mean = self.weights.sum()
        values = np.array([rough_parts.get(bytes(row), 0.0) for row in present]) + mean
        for strip in strips(len(present), 1024):
            values[strip] += self._coefficients @ self.prior.features(present[strip])
            values[strip] += self.prior.smooth_covariance(present[strip], self.present) @ self.weights
        return values

    def differences(self) -> np.ndarray:
        """Return an (n, n) matrix: the mean first differences on the diagonal, and the mean second ones off it."""
        prior = self.prior
        polynomial = self._polynomial_differences()
        smooth = self._product_differences(prior.smooth_variance * self.weights, np.exp(-prior.rates))
        rough = self._product_differences(self.rough, 0.0)
        return polynomial + smooth + rough

    def _polynomial_differences(self) -> np.ndarray:
        """Return the polynomial's differences. Those of terms with more than two players average to zero."""
        prior = self.prior
        nobody = prior.n_players
        up_to_pairs = prior.terms[:, 2] == nobody
        coefficients = np.zeros((nobody + 1, nobody + 1))
        np.add.at(coefficients, tuple(prior.terms[up_to_pairs, :2].T), self._coefficients[up_to_pairs])
        spread = np.sqrt(prior.keep * (1 - prior.keep))
        pairs = (coefficients + coefficients.T)[:nobody, :nobody] / spread**2
        effects = coefficients[:nobody, nobody] / spread
        return pairs + np.diag(effects)

    def _product_differences(self, heights: np.ndarray, retained: np.ndarray | float) -> np.ndarray:
        """Return the differences of a part that is a sum of peaks, with one of these heights at each known coalition.

        Each player in which another coalition differs leaves the share `retained` of a peak. Rough ones retain nothing.
        """
        keep = self.prior.keep
        if_shown = np.where(self.present, 1, retained)
        if_hidden = np.where(self.present, retained, 1)
        mean_factors = keep * if_shown + (1 - keep) * if_hidden
        slopes = (if_shown - if_hidden) / mean_factors
        masses = heights * mean_factors.prod(axis=1)
        return weighted_moments(slopes, masses)
