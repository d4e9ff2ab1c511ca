"""How well a linear function of the features tells ID from OOD points (Eq. 9 and 10)."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

_SWEEPS = 3


def _basis(inside: np.ndarray, outside: np.ndarray, intercept: bool) -> np.ndarray:
    """Orthonormal columns that span the features: they give the same classifiers, and never an N x N projector."""
    features = np.concatenate([inside, outside], dtype=np.float64)
    features = np.c_[features, np.ones(len(features))] if intercept else features
    features /= np.maximum(np.linalg.norm(features, axis=0), 1e-300)
    columns, sizes, _ = np.linalg.svd(features, full_matrices=False)
    return columns[:, sizes > 1e-10 * sizes[0]]


def error_bound(inside: np.ndarray, outside: np.ndarray, intercept: bool = False) -> float:
    """Eq. 10: twice the mean squared residual of the one-hot labels' least-squares fit."""
    basis = _basis(inside, outside, intercept)
    explained = sum((part.sum(axis=0) ** 2).sum() for part in np.split(basis, [len(inside)]))
    return max(0.0, float(2 * (1 - explained / len(basis))))


def _best_angle(first: np.ndarray, second: np.ndarray) -> float:
    """The angle a at which most of first cos(a) + second sin(a) are positive."""
    angles = np.sort(np.arctan2(second, first)[(first != 0) | (second != 0)])
    around = np.r_[angles, angles + 2 * np.pi]
    ends = np.searchsorted(around, angles + np.pi - 1e-12)
    start = (ends - np.arange(len(angles))).argmax()
    return (angles[start] + around[ends[start] - 1]) / 2


def _logistic_direction(signed: np.ndarray) -> np.ndarray:
    def objective(direction: np.ndarray) -> tuple[float, np.ndarray]:
        margins = signed @ direction
        return np.logaddexp(0, -margins).sum(), -expit(-margins) @ signed

    return minimize(objective, np.zeros(signed.shape[1]), jac=True, method="L-BFGS-B", options={"maxiter": 200}).x


def least_error(inside: np.ndarray, outside: np.ndarray, intercept: bool = False) -> tuple[float, bool]:
    """Eq. 9, and whether the value is exact.

    The minimum is NP-hard beyond two dimensions. There this is the best of a local search, so an upper bound.
    """
    signed = _basis(inside, outside, intercept)
    signed[len(inside) :] *= -1
    dimensions = signed.shape[1]

    def error(direction: np.ndarray) -> float:
        return float(np.mean(signed @ direction <= 0))

    if dimensions == 1:
        return min(error(np.ones(1)), error(-np.ones(1))), True
    if dimensions == 2:
        angle = _best_angle(signed[:, 0], signed[:, 1])
        return error(np.array([np.cos(angle), np.sin(angle)])), True
    best = min(signed.sum(axis=0), _logistic_direction(signed), key=error)
    for axis in np.tile(np.eye(dimensions), (_SWEEPS, 1)):
        if error(best) > 0:
            angle = _best_angle(signed @ best, signed @ axis)
            best = min(best, np.cos(angle) * best + np.sin(angle) * axis, key=error)
    return error(best), error(best) == 0
