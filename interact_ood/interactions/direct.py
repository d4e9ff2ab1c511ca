"""Solve a Gaussian process by inverting its covariance, which is fastest for a few thousand coalitions at most."""

from dataclasses import replace

import numpy as np
from scipy.linalg import get_lapack_funcs

from .process import Posterior, Prior

_ROUGH_ENOUGH = 4e-5  # as a share of the largest variance of a coalition


def inverse_factor(matrix: np.ndarray) -> np.ndarray:
    """Return the inverse of a positive definite matrix's lower Cholesky factor. The matrix is overwritten."""
    cholesky, invert = get_lapack_funcs(("potrf", "trtri"), (matrix,))
    factor, failed = cholesky(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The covariance of the coalitions is not positive definite.")
    return invert(factor, lower=True, overwrite_c=True)[0]


def scaled_features(prior: Prior, present: np.ndarray) -> np.ndarray:
    """Return (terms, coalitions) features whose products are the polynomial's covariance.

    Their type is the one to work in: float32, which is twice as fast, if the rough part hides its rounding.
    """
    deviations = np.sqrt(prior.variances[:, None])
    scaled = prior.features(present, np.float32)
    scaled *= deviations.astype(np.float32)
    largest_variance = 1 + prior.smooth_variance + np.einsum("ij,ij->j", scaled, scaled).max()
    if prior.rough_variance < _ROUGH_ENOUGH * largest_variance:
        scaled = prior.features(present)
        scaled *= deviations
    return scaled


def whole_covariance(prior: Prior, scaled: np.ndarray, smooth: np.ndarray) -> np.ndarray:
    """Return the covariance of distinct coalitions, from their scaled features and that of the smooth part."""
    covariance = scaled.T @ scaled
    covariance += smooth
    covariance += 1  # the game's mean
    covariance[np.diag_indices_from(covariance)] += prior.rough_variance
    return covariance


class DirectSolver:
    """A process at distinct coalitions. It is also their `Precision`."""

    def __init__(self, prior: Prior, present: np.ndarray) -> None:
        self._prior = prior
        self._present = present
        scaled = scaled_features(prior, present)
        smooth = prior.smooth_covariance(present, present, scaled.dtype)
        self._whitening = inverse_factor(whole_covariance(prior, scaled, smooth))

    def diagonal(self) -> np.ndarray:
        return np.einsum("ij,ij->j", self._whitening, self._whitening)

    def __matmul__(self, columns: np.ndarray) -> np.ndarray:
        whitening = self._whitening
        return (whitening.T @ (whitening @ columns.astype(whitening.dtype))).astype(float)

    def solve(self, values: np.ndarray, places: np.ndarray, twins: np.ndarray) -> tuple[Posterior, np.ndarray]:
        """Return the posterior, and its error at each place when given neither that nor its twin (maybe itself)."""
        weights = self @ values
        without_rough = Posterior(self._prior, self._present, weights, rough=np.zeros(len(values)))
        # Taken as a remainder, the rough part makes up for rounding, and the fit passes through the values.
        posterior = replace(without_rough, rough=values - without_rough(self._present))

        own_columns = self._whitening[:, places].astype(float)
        twin_columns = self._whitening[:, twins].astype(float)
        own_precision = np.einsum("ij,ij->j", own_columns, own_columns)
        twin_precision = np.einsum("ij,ij->j", twin_columns, twin_columns)
        shared = np.einsum("ij,ij->j", own_columns, twin_columns) * (places != twins)
        determinants = own_precision * twin_precision - shared**2
        return posterior, (twin_precision * weights[places] - shared * weights[twins]) / determinants
