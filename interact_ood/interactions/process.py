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
from scipy.linalg import blas, lapack
from scipy.optimize import minimize

from .additive import ROUNDING_VARIANCE
from .distant import outstanding_pairs
from .layout import LARGEST_TERM, local_terms, touching
from .statistics import standardised, weighted_moments, witness_counts

# Where each of a prior's constants is in their vector.
_ORDERS = slice(0, LARGEST_TERM)  # the log variances of terms, by order
_DECAY = 4  # the power by which the variances of pairs fall with distance
_SMOOTH = 5  # the log variance of the smooth part
_RATE = 6  # its log rate
_ROUGH = 7  # the log variance of the rough part
_SALIENCE = slice(8, None)  # each player's log salience

_BOUNDS = [(-32, 4)] * LARGEST_TERM + [(0, 8), (-28, 6), (-5, 3), (-20, 1)]  # of the constants before the saliences
_SALIENCE_BOUNDS = (-8, 8)
_SALIENCE_POWER = np.array([0, 1, 0.7, 0.5, 0.4])  # by order, so that products of saliences stay in range
_LOG_OF_NOTHING = -60
_TUNING_STEPS = 16
_SEARCHES = 3  # for distant pairs


def _strips(length: int, width: int) -> Iterator[slice]:
    """Cut a long axis into slices, so that working on it needs no second array of its size."""
    return (slice(start, start + width) for start in range(0, length, width))


def _invert_in_place(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the inverse and log determinant of a positive definite matrix, of which the upper triangle is read."""
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The covariance of the coalitions is not positive definite.")
    log_determinant = 2 * np.log(factor.diagonal()).sum()
    inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0].T
    for strip in _strips(len(inverse), 256):  # LAPACK fills one triangle, which is mirrored here
        inverse[strip.start :, strip] += np.triu(inverse[strip, strip.start :], 1).T
    return inverse, log_determinant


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
        constants = np.zeros(_SALIENCE.start + n_players)
        constants[_ORDERS] = np.log(np.array([0.2, 0.03, 0.003, 0.001]) / n_players)
        constants[_DECAY] = 3
        constants[_SMOOTH] = np.log(0.3)
        constants[_RATE] = -0.5
        constants[_ROUGH] = np.log(0.03)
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
        constants[_ORDERS] = _LOG_OF_NOTHING
        constants[_ORDERS.start] = -np.log(self.n_players)
        constants[_SMOOTH] = _LOG_OF_NOTHING
        constants[_ROUGH] = np.log(ROUNDING_VARIANCE)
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
        log_saliences = np.r_[self.constants[_SALIENCE], 0]  # the last is nobody's
        by_salience = log_saliences[self.local].sum(axis=1) * _SALIENCE_POWER[self._orders]
        by_order = self.constants[_ORDERS][self._orders - 1]
        by_distance = self.constants[_DECAY] * self._log_distances
        local_variances = np.exp(by_order - by_distance + by_salience)
        return np.r_[local_variances, np.repeat(list(self.distant.values()), 3)]

    @cached_property
    def rates(self) -> np.ndarray:
        """Each player's rate. The smooth part's covariance falls by exp(-rate) if two coalitions differ in it."""
        saliences = np.exp(self.constants[_SALIENCE])
        return saliences / saliences.sum() * np.exp(self.constants[_RATE]) / (self.keep * (1 - self.keep))

    @property
    def smooth_variance(self) -> float:
        return float(np.exp(self.constants[_SMOOTH]))

    @property
    def rough_variance(self) -> float:
        # This keeps the covariance clear of rounding, however large the other parts are.
        floor = 1e-11 * (1 + self.variances.sum() + self.smooth_variance)
        return float(np.exp(self.constants[_ROUGH]) + floor)

    def features(self, present: np.ndarray) -> np.ndarray:
        """Return the (terms, coalitions) products of each term's standardised presences."""
        presence = np.vstack([standardised(present, self.keep).T, np.ones(len(present))])  # the last row is nobody's
        products = presence[self.terms[:, 0]]
        for players in self.terms.T[1:]:
            for strip in _strips(len(players), 256):
                if players[strip].min() < self.n_players:
                    products[strip] *= presence[players[strip]]
        return products

    def smooth_covariance(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return the smooth part's covariance between two lists of coalitions."""
        exponent = (2 * self.rates * first) @ second.T.astype(float)
        exponent -= (first @ self.rates - self.constants[_SMOOTH])[:, None]
        exponent -= second @ self.rates
        return np.exp(exponent, out=exponent)

    def precision_of(self, present: np.ndarray) -> np.ndarray:
        """Return the inverse of the covariance of distinct coalitions."""
        precision, _ = self._invert_covariance(self.features(present), self.smooth_covariance(present, present))
        return precision

    def _invert_covariance(self, features: np.ndarray, smooth: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the whole covariance's inverse and log determinant. It is built in the place of `smooth`."""
        covariance = smooth
        covariance += 1  # the game's mean
        covariance[np.diag_indices_from(covariance)] += self.rough_variance
        for strip in _strips(len(features), 512):
            scaled = features[strip] * np.sqrt(self.variances[strip, None])
            blas.dsyrk(1.0, scaled.T, 1.0, covariance.T, lower=True, overwrite_c=True)
        return _invert_in_place(covariance)

    def _misfit(self, present: np.ndarray, features: np.ndarray, values: np.ndarray) -> tuple[float, np.ndarray]:
        """Return minus the log marginal likelihood, and its gradient in the constants."""
        smooth = self.smooth_covariance(present, present)
        precision, log_determinant = self._invert_covariance(features, smooth.copy())
        weights = precision @ values
        misfit = (values @ weights + log_determinant) / 2

        # Each slope is twice the misfit's gradient in something. The two large ones overwrite their matrices.
        covariance_slope = precision
        covariance_slope -= np.outer(weights, weights)
        log_smooth_slope = smooth
        log_smooth_slope *= covariance_slope
        n_local = len(self.local)
        local_features = features[:n_local]
        variance_slopes = np.einsum("ij,ij->i", local_features @ covariance_slope, local_features)
        term_slopes = variance_slopes * self.variances[:n_local]  # in each term's log variance
        where_differing = log_smooth_slope.sum(axis=0) @ present - (log_smooth_slope @ present * present).sum(axis=0)
        rate_slopes = -2 * self.rates * where_differing  # in each player's log rate

        slopes = np.empty_like(self.constants)
        slopes[_ORDERS] = np.bincount(self._orders - 1, term_slopes, LARGEST_TERM)
        slopes[_DECAY] = -term_slopes @ self._log_distances
        slopes[_SMOOTH] = log_smooth_slope.sum()
        slopes[_RATE] = rate_slopes.sum()
        slopes[_ROUGH] = covariance_slope.trace() * np.exp(self.constants[_ROUGH])
        slopes[_SALIENCE] = self._salience_slopes(term_slopes, rate_slopes)
        return misfit, slopes / 2

    def _salience_slopes(self, term_slopes: np.ndarray, rate_slopes: np.ndarray) -> np.ndarray:
        """Return the slope in each player's log salience, which acts through its terms and through the rates."""
        member_slopes = np.repeat(term_slopes * _SALIENCE_POWER[self._orders], LARGEST_TERM)
        through_terms = np.bincount(self.local.ravel(), member_slopes, self.n_players + 1)[:-1]
        through_rates = rate_slopes - rate_slopes.sum() * self.rates / self.rates.sum()
        return through_terms + through_rates

    def _with_likeliest_constants(self, present: np.ndarray, values: np.ndarray, usual: np.ndarray) -> Self:
        """Tune the constants, held loosely to the `usual` ones, and the saliences of neighbours to one another."""
        features = self.features(present)
        touches = touching(self.distances)
        stiffness = np.diag(np.full(len(usual), 1 / 16))
        stiffness[_SALIENCE, _SALIENCE] = np.diag(0.3 + touches.sum(axis=1) / 8) - touches / 8

        def objective(constants: np.ndarray) -> tuple[float, np.ndarray]:
            misfit, gradient = replace(self, constants=constants)._misfit(present, features, values)
            departure = constants - usual
            force = stiffness @ departure
            return misfit + force @ departure / 2, gradient + force

        bounds = _BOUNDS + [_SALIENCE_BOUNDS] * self.n_players
        options = {"maxfun": _TUNING_STEPS, "maxls": 8}
        optimum = minimize(objective, self.constants, method="L-BFGS-B", jac=True, bounds=bounds, options=options)
        return replace(self, constants=optimum.x)

    def tuned(self, present: np.ndarray, values: np.ndarray) -> Self:
        """Return the prior with the constants, and the distant pairs, that distinct coalitions' values suggest."""
        start = self.witnessed_in(present)
        prior = start
        for _ in range(_SEARCHES):
            prior = prior._with_likeliest_constants(present, values, self.constants)
            pairs = outstanding_pairs(present, self.keep, values, prior.precision_of(present))
            if not pairs:
                break
            prior = replace(start, distant=prior.distant | pairs)
        return replace(prior, local=self.local)


@dataclass(frozen=True)
class Posterior:
    """The mean of the process, given the values of distinct coalitions. It passes through them."""

    prior: Prior
    present: np.ndarray
    weights: np.ndarray  # the precision times the values

    @cached_property
    def _coefficients(self) -> np.ndarray:
        """The coefficient of each term of the polynomial."""
        return self.prior.variances * (self.prior.features(self.present) @ self.weights)

    def __call__(self, present: np.ndarray) -> np.ndarray:
        rough_parts = dict(zip(map(bytes, self.present), self.prior.rough_variance * self.weights, strict=True))
        mean = self.weights.sum()
        values = np.array([rough_parts.get(bytes(row), 0.0) for row in present]) + mean
        for strip in _strips(len(present), 1024):
            values[strip] += self._coefficients @ self.prior.features(present[strip])
            values[strip] += self.prior.smooth_covariance(present[strip], self.present) @ self.weights
        return values

    def differences(self) -> np.ndarray:
        """Return an (n, n) matrix: the mean first differences on the diagonal, and the mean second ones off it."""
        prior = self.prior
        polynomial = self._polynomial_differences()
        smooth = self._product_differences(prior.smooth_variance, np.exp(-prior.rates))
        rough = self._product_differences(prior.rough_variance, 0.0)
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

    def _product_differences(self, variance: float, retained: np.ndarray | float) -> np.ndarray:
        """Return the differences of a part whose covariance is a product over the players.

        Each player in which two coalitions differ leaves the share `retained` of it. The rough part retains nothing.
        """
        keep = self.prior.keep
        if_shown = np.where(self.present, 1, retained)
        if_hidden = np.where(self.present, retained, 1)
        mean_factors = keep * if_shown + (1 - keep) * if_hidden
        slopes = (if_shown - if_hidden) / mean_factors
        masses = variance * self.weights * mean_factors.prod(axis=1)
        return weighted_moments(slopes, masses)
