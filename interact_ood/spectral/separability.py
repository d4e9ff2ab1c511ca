"""How well a linear function of the features tells ID from OOD points (Eq. 9 and 10)."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

_SWEEPS = 3  # of the local search, over all axes


class LeastError(NamedTuple):
    value: float
    exact: bool  # otherwise the value is an upper bound


def _basis(inside: np.ndarray, outside: np.ndarray, intercept: bool) -> np.ndarray:
    """Return orthonormal columns that span the features. They give the same classifiers without an N x N projector."""
    features = np.concatenate([inside, outside], dtype=np.float64)
    if intercept:
        features = np.column_stack([features, np.ones(len(features))])
    features /= np.maximum(np.linalg.norm(features, axis=0), 1e-300)
    vectors, singular_values, _ = np.linalg.svd(features, full_matrices=False)
    return vectors[:, singular_values > 1e-10 * singular_values[0]]


def error_bound(inside: np.ndarray, outside: np.ndarray, intercept: bool = False) -> float:
    """Return the bound of Eq. 10: twice the mean squared residual of the one-hot labels' least-squares fit."""
    basis = _basis(inside, outside, intercept)
    explained = sum((part.sum(axis=0) ** 2).sum() for part in np.split(basis, [len(inside)]))
    return max(0.0, float(2 * (1 - explained / len(basis))))


def _error(signed: np.ndarray, direction: np.ndarray) -> float:
    return float(np.mean(signed @ direction <= 0))


def _best_angle(first: np.ndarray, second: np.ndarray) -> float:
    """Return the angle a at which most of first cos(a) + second sin(a) are positive."""
    off_origin = (first != 0) | (second != 0)
    angles = np.sort(np.arctan2(second, first)[off_origin])
    two_turns = np.concatenate([angles, angles + 2 * np.pi])
    # The half circle that starts at each point, and of those the one that holds the most points.
    ends = np.searchsorted(two_turns, angles + np.pi - 1e-12)
    start = (ends - np.arange(len(angles))).argmax()
    return (angles[start] + two_turns[ends[start] - 1]) / 2


def _logistic_direction(signed: np.ndarray) -> np.ndarray:
    def loss_and_gradient(direction: np.ndarray) -> tuple[float, np.ndarray]:
        margins = signed @ direction
        return np.logaddexp(0, -margins).sum(), -expit(-margins) @ signed

    start = np.zeros(signed.shape[1])
    return minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 200}).x


def _searched_error(signed: np.ndarray) -> float:
    """Start from the better of two fitted directions, and turn it towards each axis as far as is best."""
    error_of = partial(_error, signed)
    best = min(signed.sum(axis=0), _logistic_direction(signed), key=error_of)
    for axis in np.tile(np.eye(signed.shape[1]), (_SWEEPS, 1)):
        if error_of(best) == 0:
            break
        angle = _best_angle(signed @ best, signed @ axis)
        turned = np.cos(angle) * best + np.sin(angle) * axis
        best = min(best, turned, key=error_of)
    return error_of(best)


def least_error(inside: np.ndarray, outside: np.ndarray, intercept: bool = False) -> LeastError:
    """Return the least share of points that a linear probe gets wrong (Eq. 9).

    The minimum is NP-hard beyond two dimensions. There this is the best of a local search, so an upper bound.
    """
    # With the OOD rows negated, a direction is right for the rows on its positive side.
    signed = _basis(inside, outside, intercept)
    signed[len(inside) :] *= -1
    dimensions = signed.shape[1]
    if dimensions == 1:
        return LeastError(min(_error(signed, np.ones(1)), _error(signed, -np.ones(1))), exact=True)
    if dimensions == 2:
        angle = _best_angle(signed[:, 0], signed[:, 1])
        return LeastError(_error(signed, np.array([np.cos(angle), np.sin(angle)])), exact=True)
    error = _searched_error(signed)
    return LeastError(error, exact=error == 0)
