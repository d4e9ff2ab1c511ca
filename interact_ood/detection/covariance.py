"""The maths of the scores that rest on a covariance of features. All of it is in float64.

Features after a LayerNorm or a bottleneck fill only a subspace. The other directions hold nothing but rounding error,
which an inverse would enlarge until it decides the score.
"""

from dataclasses import dataclass

import numpy as np

_BLOCK = 4096  # rows that are held in float64 at a time
_SMALLEST_SHARE = 1e-10  # of the total variance of equally large features, for a direction that counts
_NEGLIGIBLE_SHARE = 1e-14  # of the total variance, which cancellation in float32 can leave in any feature
_FINEST_RESOLUTION = 2e-6  # float32's rounding, as it adds up in a layer


def _blocks(count: int) -> list[slice]:
    return [slice(start, start + _BLOCK) for start in range(0, count, _BLOCK)]


def _scatter(features: np.ndarray, centres: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
    """Sum the outer products of the rows, each less its group's centre or less the only centre."""
    scatter = np.zeros((features.shape[1], features.shape[1]))
    for block in _blocks(len(features)):
        deviations = features[block] - (centres if groups is None else centres[groups[block]])
        scatter += deviations.T @ deviations
    return scatter


def noise_floors(features: np.ndarray, epsilon: float) -> np.ndarray:
    """Return how much of each feature's scatter rounding could explain. `epsilon` is that of the model's dtype."""
    mean = features.mean(axis=0, dtype=np.float64)
    spreads = sum(np.square(features[block] - mean).sum(axis=0) for block in _blocks(len(features)))
    squares = spreads + len(features) * mean**2
    resolution = max(epsilon, _FINEST_RESOLUTION)
    return np.maximum(_SMALLEST_SHARE * features.shape[1] * spreads, resolution**2 * squares)


def _whitening(scatter: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Return W, of shape (width, rank), for which W W' is the pseudo-inverse of the scatter without its noise."""
    if not scatter.any():
        return np.empty((len(scatter), 0))
    # Features may differ widely in size, so each is measured in its own unit, and held against its own floor.
    negligible = _NEGLIGIBLE_SHARE * scatter.trace()
    units = np.sqrt(np.maximum(scatter.diagonal(), negligible))
    eigenvalues, directions = np.linalg.eigh(scatter / np.outer(units, units))
    directions /= units[:, None]
    kept = eigenvalues > np.maximum(floors, negligible) @ np.square(directions)
    whitening = directions[:, kept] / np.sqrt(eigenvalues[kept])
    null_basis, _ = np.linalg.qr(directions[:, ~kept])
    return whitening - null_basis @ (null_basis.T @ whitening)


@dataclass(frozen=True)
class Gaussians:
    """A Gaussian for each class, with a shared scatter matrix S.

    Attributes:
        origin: (width,): the mean of all features.
        whitening: (width, rank): times its own transpose, it is the pseudo-inverse of S.
        centres: (classes, rank): the classes' means, less the origin and whitened.
    """

    origin: np.ndarray
    whitening: np.ndarray
    centres: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, groups: np.ndarray, floors: np.ndarray) -> "Gaussians":
        """`groups` has each row's class, and `floors` are the `noise_floors`."""
        _, groups, counts = np.unique(groups, return_inverse=True, return_counts=True)
        sums = np.zeros((len(counts), features.shape[1]))
        for block in _blocks(len(features)):
            np.add.at(sums, groups[block], features[block].astype(np.float64))
        means = sums / counts[:, None]
        origin = sums.sum(axis=0) / len(features)
        whitening = _whitening(_scatter(features, means, groups), floors)
        return cls(origin, whitening, (means - origin) @ whitening)

    @property
    def rank(self) -> int:
        return self.whitening.shape[1]

    def distances(self, features: np.ndarray) -> np.ndarray:
        """Return the squared Mahalanobis distance from each row to the nearest class."""
        whitened = (features - self.origin) @ self.whitening
        nearest = (np.square(self.centres).sum(axis=1) - 2 * whitened @ self.centres.T).argmin(axis=1)
        return np.square(whitened - self.centres[nearest]).sum(axis=1)


@dataclass(frozen=True)
class VirtualLogit:
    """ViM's logit for "none of the classes": the length of a feature vector outside the main subspace, times alpha.

    Attributes:
        origin: (width,): the features whose logits are nearest to zero.
        others: (width, width - dimensions): the directions outside the main subspace.
        alpha: Makes its mean in training that of the largest logit.
    """

    origin: np.ndarray
    others: np.ndarray
    alpha: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, weight: np.ndarray, bias: np.ndarray, floors: np.ndarray) -> "VirtualLogit":
        """`weight` and `bias` give the logits. The main subspace is empty if the features vary too little."""
        width = features.shape[1]
        # Rows of a head often add up to zero but for their rounding to float32.
        origin = -np.linalg.pinv(weight, _FINEST_RESOLUTION) @ bias
        eigenvalues, directions = np.linalg.eigh(_scatter(features, origin))
        floor_of_solver = width * np.finfo(float).eps * eigenvalues[-1]
        rank = int((eigenvalues > np.maximum(floors @ np.square(directions), floor_of_solver)).sum())
        dimensions = _main_dimensions(width)
        if rank <= dimensions:  # nothing but rounding error would be left outside
            dimensions = _main_dimensions(rank)
        others = directions[:, : width - dimensions]
        largest_logits = 0.0
        residuals = 0.0
        for block in _blocks(len(features)):
            largest_logits += (features[block] @ weight.T + bias).max(axis=1).sum()
            residuals += np.linalg.norm((features[block] - origin) @ others, axis=1).sum()
        return cls(origin, others, np.array(largest_logits / residuals if residuals else 0.0))

    @property
    def dimensions(self) -> int:
        return self.others.shape[0] - self.others.shape[1]

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return self.alpha * np.linalg.norm((features - self.origin) @ self.others, axis=1)


def _main_dimensions(width: int) -> int:
    """Return the size of the main subspace, as ViM's authors choose it."""
    if width > 1500:
        return 1000
    return 512 if width >= 768 else width // 2
