"""A Gaussian process over coalitions, which expects neighbours to interact.

A game is taken to be the sum of three parts. One is a polynomial in the players' standardised presence, with a term
for each player and each set of neighbours. One is smooth in the number of players in which two coalitions differ, and
has interactions of every order and distance. The rest is rough: unrelated from one coalition to the next.
A player's salience scales its share in the first two.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import blas, lapack
from scipy.optimize import minimize

from .additive import ROUNDING
from .distant import outstanding_pairs
from .layout import LARGEST_TERM, local_terms, touching
from .sampling import standardised, witness_counts

# The constants: log variances of terms by order, the power by which those of pairs fall with distance, the log
# variance and log rate of the smooth part, the log variance of the rough part, and then each player's log salience.
_ORDERS, _DECAY, _SMOOTH, _RATE, _ROUGH, _SALIENCE = slice(0, 4), 4, 5, 6, 7, slice(8, None)
_BOUNDS = [(-32, 4)] * LARGEST_TERM + [(0, 8), (-28, 6), (-5, 3), (-20, 1)]
_SALIENCE_POWER = np.array([0, 1, 0.7, 0.5, 0.4])  # by order, so that products of saliences stay in range
_STEPS, _SEARCHES = 16, 3
_LOG_OF_NOTHING = -60


def _inverse(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """And the log determinant, from the upper triangle of a positive definite matrix, which is overwritten."""
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The covariance of the coalitions is not positive definite.")
    log_determinant = 2 * np.log(factor.diagonal()).sum()
    inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0].T
    for start in range(0, len(inverse), 256):  # mirrored in strips, to need no second matrix
        strip = slice(start, start + 256)
        inverse[start:, strip] += np.triu(inverse[strip, start:], 1).T
    return inverse, log_determinant


@dataclass(frozen=True)
class Prior:
    """What is expected of a game of unit variance.

    Attributes:
        distant: The variances of pairs that stood out in the samples, whatever their distance. Both players of such
            a pair get a term of that variance too, so that the pair never has to stand in for their effects.
    """

    apart: np.ndarray
    keep: float
    local: np.ndarray  # (terms, 4): the players of each, filled up with n
    constants: np.ndarray
    distant: dict[tuple[int, int], float]

    @classmethod
    def usual(cls, apart: np.ndarray, keep: float) -> Self:
        n = len(apart)
        local = np.array([(*term, n, n, n)[:LARGEST_TERM] for term in local_terms(apart)])
        variances = np.log(np.array([0.2, 0.03, 0.003, 0.001]) / n)
        return cls(apart, keep, local, np.r_[variances, 3, np.log(0.3), -0.5, np.log(0.03), np.zeros(n)], {})

    def witnessed_in(self, present: np.ndarray) -> Self:
        """Without the interactions that these coalitions cannot tell from single effects, and that would take those."""
        witnessed = np.pad(np.triu(witness_counts(present, self.keep), 1) > 0, (0, 1))
        has_witness = witnessed[self.local[:, :, None], self.local[:, None, :]].any(axis=(1, 2))
        return replace(self, local=self.local[has_witness | (self._orders == 1)])

    def additive(self) -> Self:
        """The prior of a game in which players only add up."""
        constants = np.zeros_like(self.constants)
        constants[_ORDERS] = constants[_SMOOTH] = _LOG_OF_NOTHING
        constants[_ORDERS.start] = -np.log(len(self.apart))
        constants[_ROUGH] = np.log(ROUNDING)
        return replace(self, constants=constants, distant={})

    @cached_property
    def terms(self) -> np.ndarray:
        nobody = len(self.apart)
        distant = [
            term for first, second in self.distant for term in ((first, second), (first, nobody), (second, nobody))
        ]
        padded = np.pad(np.array(distant, dtype=int).reshape(-1, 2), ((0, 0), (0, 2)), constant_values=nobody)
        return np.vstack([self.local, padded])

    @cached_property
    def _orders(self) -> np.ndarray:
        return (self.local < len(self.apart)).sum(axis=1)

    @cached_property
    def _log_distances(self) -> np.ndarray:
        spans = np.pad(self.apart, (0, 1))[self.local[:, 0], self.local[:, 1]]
        return np.log(np.maximum(1, spans)) * (self._orders == 2)

    @cached_property
    def variances(self) -> np.ndarray:
        salience = np.r_[self.constants[_SALIENCE], 0][self.local].sum(axis=1) * _SALIENCE_POWER[self._orders]
        logs = self.constants[_ORDERS][self._orders - 1] - self.constants[_DECAY] * self._log_distances + salience
        return np.r_[np.exp(logs), np.repeat(list(self.distant.values()), 3)]

    @cached_property
    def rates(self) -> np.ndarray:
        """The smooth part's covariance falls by exp(-rate) with each player in which two coalitions differ."""
        salience = np.exp(self.constants[_SALIENCE])
        return salience / salience.sum() * np.exp(self.constants[_RATE]) / (self.keep * (1 - self.keep))

    @property
    def smooth_variance(self) -> float:
        return float(np.exp(self.constants[_SMOOTH]))

    @property
    def rough_variance(self) -> float:
        # The second summand keeps the covariance clear of rounding, however large the other parts are.
        return float(np.exp(self.constants[_ROUGH]) + 1e-11 * (1 + self.variances.sum() + self.smooth_variance))

    def features(self, present: np.ndarray) -> np.ndarray:
        """(terms, coalitions)."""
        rows = np.vstack([standardised(present, self.keep).T, np.ones(len(present))])
        products = rows[self.terms[:, 0]]
        for players in self.terms.T[1:]:
            for start in range(0, len(players), 256):
                if (some := players[start : start + 256]).min() < len(self.apart):
                    products[start : start + 256] *= rows[some]
        return products

    def smooth(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        covariance = (2 * self.rates * first) @ second.T.astype(float)
        covariance -= (first @ self.rates - self.constants[_SMOOTH])[:, None]
        covariance -= second @ self.rates
        return np.exp(covariance, out=covariance)

    def precision(self, features: np.ndarray, smooth: np.ndarray) -> tuple[np.ndarray, float]:
        """The inverse covariance, in the place of `smooth`, and the covariance's log determinant."""
        smooth += 1  # the game's mean
        smooth[np.diag_indices_from(smooth)] += self.rough_variance
        for start in range(0, len(features), 512):
            scaled = features[start : start + 512] * np.sqrt(self.variances[start : start + 512, None])
            blas.dsyrk(1.0, scaled.T, 1.0, smooth.T, lower=True, overwrite_c=True)
        return _inverse(smooth)

    def _misfit(self, present: np.ndarray, features: np.ndarray, values: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the log marginal likelihood, and its gradient in the constants."""
        smooth = self.smooth(present, present)
        slope, log_determinant = self.precision(features, smooth.copy())
        weights, count = slope @ values, len(self.local)
        slope -= np.outer(weights, weights)  # twice the gradient in the covariance
        by_term = np.einsum("ij,ij->i", features[:count] @ slope, features[:count]) * self.variances[:count]
        smooth *= slope
        by_player = -2 * self.rates * (smooth.sum(axis=0) @ present - (smooth @ present * present).sum(axis=0))
        shares = np.repeat(by_term * _SALIENCE_POWER[self._orders], LARGEST_TERM)
        gradient = np.empty_like(self.constants)
        gradient[_ORDERS] = np.bincount(self._orders - 1, by_term, LARGEST_TERM)
        gradient[_DECAY], gradient[_SMOOTH] = -by_term @ self._log_distances, smooth.sum()
        gradient[_RATE], gradient[_ROUGH] = by_player.sum(), slope.trace() * np.exp(self.constants[_ROUGH])
        gradient[_SALIENCE] = np.bincount(self.local.ravel(), shares, len(self.apart) + 1)[:-1]
        gradient[_SALIENCE] += by_player - by_player.sum() * self.rates / self.rates.sum()
        return (values @ weights + log_determinant) / 2, gradient / 2

    def _with_likeliest_constants(self, present: np.ndarray, values: np.ndarray, usual: np.ndarray) -> Self:
        """They are held loosely to the `usual` ones, and the saliences of neighbours to one another."""
        close, features = touching(self.apart), self.features(present)
        pull = np.diag(np.full(len(usual), 1 / 16))
        pull[_SALIENCE, _SALIENCE] = np.diag(0.3 + close.sum(axis=1) / 8) - close / 8

        def objective(constants: np.ndarray) -> tuple[float, np.ndarray]:
            misfit, gradient = replace(self, constants=constants)._misfit(present, features, values)
            force = pull @ (constants - usual)
            return misfit + force @ (constants - usual) / 2, gradient + force

        bounds, options = _BOUNDS + [(-8, 8)] * len(close), {"maxfun": _STEPS, "maxls": 8}
        found = minimize(objective, self.constants, method="L-BFGS-B", jac=True, bounds=bounds, options=options)
        return replace(self, constants=found.x)

    def tuned(self, present: np.ndarray, values: np.ndarray) -> Self:
        """With the constants, and the distant pairs, that distinct coalitions and their values suggest."""
        start = self.witnessed_in(present)
        prior = start
        for _ in range(_SEARCHES):
            prior = prior._with_likeliest_constants(present, values, self.constants)
            pairs = outstanding_pairs(present, self.keep, values, prior.precision_of(present))
            if not pairs:
                break
            prior = replace(start, distant=prior.distant | pairs)
        return replace(prior, local=self.local)

    def precision_of(self, present: np.ndarray) -> np.ndarray:
        return self.precision(self.features(present), self.smooth(present, present))[0]


@dataclass(frozen=True)
class Posterior:
    """The mean of the process, given the values of distinct coalitions. It passes through them."""

    prior: Prior
    present: np.ndarray
    weights: np.ndarray  # the precision times the values

    @cached_property
    def _coefficients(self) -> np.ndarray:
        return self.prior.variances * (self.prior.features(self.present) @ self.weights)

    def __call__(self, present: np.ndarray) -> np.ndarray:
        rough = dict(zip(map(bytes, self.present), self.prior.rough_variance * self.weights, strict=True))
        values = np.array([rough.get(bytes(row), 0.0) for row in present]) + self.weights.sum()
        for start in range(0, len(present), 1024):
            some = present[start : start + 1024]
            values[start : start + 1024] += self._coefficients @ self.prior.features(some)
            values[start : start + 1024] += self.prior.smooth(some, self.present) @ self.weights
        return values

    def differences(self) -> np.ndarray:
        """(n, n): the mean first differences on the diagonal, and the mean second differences off it."""
        prior, keep, n = self.prior, self.prior.keep, len(self.prior.apart)
        found, spread = np.zeros((n + 1, n + 1)), np.sqrt(keep * (1 - keep))
        low = prior.terms[:, 2] == n
        np.add.at(found, tuple(prior.terms[low, :2].T), self._coefficients[low])
        found = (found + found.T)[:n, :n] / spread**2 + np.diag(found[:n, n] / spread)
        # Around each coalition, both other parts are products over the players. The rough one keeps nothing.
        for variance, kept in ((prior.smooth_variance, np.exp(-prior.rates)), (prior.rough_variance, 0.0)):
            shown, hidden = np.where(self.present, 1, kept), np.where(self.present, kept, 1)
            means = keep * shown + (1 - keep) * hidden
            slopes, mass = (shown - hidden) / means, variance * self.weights * means.prod(axis=1)
            second = slopes.T * mass @ slopes
            np.fill_diagonal(second, mass @ slopes)
            found += (second + second.T) / 2
        return found
