"""Solve a Gaussian process on many coalitions by conjugate gradients, without inverting its covariance.

A covariance of low rank would be cheaper still, but a network's game has too many small interactions: it predicts
clearly worse. So that one only guides the steps, and the answer is the whole process's.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from .direct import inverse_factor, scaled_features, whole_covariance
from .process import Posterior, Prior, strips

_TERMS_IN_GUIDE = 512
_LANDMARKS = 768  # coalitions, through which the guide sees all else
_NEIGHBOURS = 32  # consecutive coalitions, among which the guide is exact: a draw and its flip are much alike
_TILE = 240  # coalitions: OpenBLAS multiplies matrices this small without copying them first
_FOLDS = 15
_TOLERANCE = 5e-3  # the mean squared residual, as a share of the variance that the guide leaves
_MOST_STEPS = 100


class _Covariance:
    """The covariance of distinct coalitions, as something to multiply by."""

    def __init__(self, prior: Prior, present: np.ndarray) -> None:
        self._rough_variance = prior.rough_variance
        self.scaled = scaled_features(prior, present)
        left, right = prior.smooth_factors(present, self.scaled.dtype)
        parts = list(strips(len(present), _TILE))
        self._smooth_tiles = []  # of one triangle
        for place, rows in enumerate(parts):
            for columns in parts[place:]:
                exponent = left[rows] @ right[columns].T
                self._smooth_tiles.append((rows, columns, np.exp(exponent, out=exponent)))

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray:
        products = self.scaled.T @ (self.scaled @ vectors) + vectors.sum(axis=0) + self._rough_variance * vectors
        for rows, columns, tile in self._smooth_tiles:
            products[rows] += tile @ vectors[columns]
            if rows != columns:
                products[columns] += tile.T @ vectors[rows]
        return products


def _low_rank_factor(prior: Prior, present: np.ndarray, scaled: np.ndarray) -> np.ndarray:
    """Return (rank, coalitions): the largest terms, and Nystroem's approximation of the rest of the covariance."""
    by_size = np.argsort(-prior.variances, kind="stable")
    small_terms = scaled[by_size[_TERMS_IN_GUIDE:]]
    landmarks = np.linspace(0, len(present) - 1, min(_LANDMARKS, len(present))).astype(int)
    to_all = prior.smooth_covariance(present[landmarks], present, scaled.dtype)
    to_all += small_terms[:, landmarks].T @ small_terms
    to_all += 1
    among_landmarks = to_all[:, landmarks] + prior.rough_variance * np.eye(len(landmarks))
    whitening = inverse_factor(among_landmarks).astype(scaled.dtype)
    return np.vstack([scaled[by_size[:_TERMS_IN_GUIDE]], whitening @ to_all])


class IterativeSolver:
    """A process at distinct coalitions, in the order in which they were played.

    As a `Precision` it is that of its guide: a covariance of low rank, and what that leaves among neighbours.

    Attributes:
        weights: Those of each fold, once it is solved. They are a good `start` under a similar prior.
    """

    def __init__(self, prior: Prior, present: np.ndarray, start: np.ndarray | None = None) -> None:
        self.weights = start
        self._prior = prior
        self._present = present
        self._covariance = _Covariance(prior, present)
        scaled = self._covariance.scaled
        factor = _low_rank_factor(prior, present, scaled)
        left, right = prior.smooth_factors(present, scaled.dtype)
        whitenings = []
        whitened = np.empty(factor.shape[::-1], scaled.dtype)
        self._left_over = 0.0
        for part in strips(len(present), _NEIGHBOURS):
            among = whole_covariance(prior, scaled[:, part], np.exp(left[part] @ right[part].T))
            variances, axes = np.linalg.eigh(among - factor[:, part].T @ factor[:, part])
            variances = np.maximum(variances, prior.rough_variance)
            self._left_over += variances.sum() / len(present)
            whitenings.append(axes.T / np.sqrt(variances[:, None]))
            whitened[part] = whitenings[-1] @ factor[:, part].T
        del factor

        # By Woodbury's identity, the guide's precision is that of the neighbours less the square of the directions.
        self._of_neighbours = sparse.block_diag([whitening.T @ whitening for whitening in whitenings], format="csr")
        inner = whitened.T @ whitened + np.eye(whitened.shape[1])
        self._directions = whitened @ inverse_factor(inner).T.astype(scaled.dtype)
        for part, whitening in zip(strips(len(present), _NEIGHBOURS), whitenings, strict=True):
            self._directions[part] = whitening.T @ self._directions[part]

    def diagonal(self) -> np.ndarray:
        return self._of_neighbours.diagonal() - np.einsum("ij,ij->i", self._directions, self._directions)

    def __matmul__(self, columns: np.ndarray) -> np.ndarray:
        columns = columns.astype(self._directions.dtype, copy=False)
        return self._of_neighbours @ columns - self._directions @ (self._directions.T @ columns)

    def _guide_without(self, given: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Return what multiplies each column by the guide's precision of only the coalitions that `given` marks."""
        folds = []
        for column in np.flatnonzero(~given.all(axis=0)):
            missing = np.flatnonzero(~given[:, column])
            directions = self._directions[missing]
            precision = self._of_neighbours[missing][:, missing].toarray() - directions @ directions.T
            folds.append((column, missing, directions, np.linalg.inv(precision)))

        def guided(columns: np.ndarray) -> np.ndarray:
            # Missing values are filled in with those that the guide expects, so that they get no weight.
            columns = columns.astype(self._directions.dtype)
            along = self._directions.T @ columns
            of_neighbours = self._of_neighbours @ columns
            for column, missing, directions, covariance in folds:
                expected = covariance @ (directions @ along[:, column] - of_neighbours[missing, column])
                columns[missing, column] = expected
                along[:, column] += expected @ directions
            return (self._of_neighbours @ columns - self._directions @ along) * given

        return guided

    def solve(self, values: np.ndarray, places: np.ndarray, twins: np.ndarray) -> tuple[Posterior, np.ndarray]:
        """Return the posterior, and its error at each place when given neither that nor its twin, which may be itself.

        The places are left out a fold at a time. That makes the errors slightly larger than if each went alone.
        """
        folds = np.arange(len(places)) % _FOLDS
        given = np.ones((len(values), _FOLDS + 1), dtype=bool)  # the last column leaves out nothing
        given[places, folds] = False
        given[twins, folds] = False
        weights, residuals = self._conjugate_gradients(values, given)
        self.weights = weights
        rough = residuals[:, -1] + self._prior.rough_variance * weights[:, -1]
        return Posterior(self._prior, self._present, weights[:, -1], rough), residuals[places, folds]

    def _conjugate_gradients(self, values: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fit the values that each column of `given` marks. Return the weights, and what they leave of all values."""
        dtype = self._directions.dtype
        guide = self._guide_without(given)
        weights = np.zeros(given.shape)
        residuals = np.repeat(values[:, None], given.shape[1], axis=1)
        if self.weights is not None:
            weights += self.weights
            residuals -= self._covariance @ weights.astype(dtype)
        direction = np.zeros(given.shape, dtype)
        last_size = np.ones(given.shape[1])
        for _ in range(_MOST_STEPS):
            to_fit = residuals * given
            if np.mean(to_fit**2, axis=0).max() <= _TOLERANCE * self._left_over:
                break
            guided = guide(to_fit)
            size = (to_fit * guided).sum(axis=0)
            direction = (guided + _ratio(size, last_size) * direction).astype(dtype)
            last_size = size
            change = self._covariance @ direction
            length = _ratio(size, (direction * change).sum(axis=0, dtype=float))
            weights += length * direction
            residuals -= length * change
        return weights, residuals


def _ratio(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    """Divide, with 0 for a column that has nothing left to fit."""
    return np.divide(numerators, denominators, out=np.zeros_like(numerators), where=denominators > 0)
