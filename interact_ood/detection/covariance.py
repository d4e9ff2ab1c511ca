"""The maths of the scores that rest on a covariance of features. All of it is in float64.

Features after a LayerNorm or a bottleneck fill only a subspace. The other directions hold nothing but rounding error,
which an inverse would enlarge until it decides the score.
"""

from dataclasses import dataclass

import numpy as np

_BLOCK = 4096  # rows that are held in float64 at a time
_SMALLEST_SHARE = 1e-10  # of the total variance, for a direction that counts
_FINEST_RESOLUTION = 2e-6  # float32's rounding, as it adds up in a layer


def _blocks(count: int) -> list[slice]:
    return [slice(start, start + _BLOCK) for start in range(0, count, _BLOCK)]


def _scatter(features: np.ndarray, centres: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
    """The sum of the outer products of each row less its group's centre, or less the only centre."""
    scatter = np.zeros((features.shape[1], features.shape[1]))
    for block in _blocks(len(features)):
        deviations = features[block] - (centres if groups is None else centres[groups[block]])
        scatter += deviations.T @ deviations
    return scatter


def noise_floor(features: np.ndarray, epsilon: float) -> float:
    """The eigenvalue of a scatter matrix up to which a direction is null. `epsilon` is that of the model's dtype."""
    mean = features.mean(axis=0, dtype=np.float64)
    spread = sum(np.square(features[block] - mean).sum() for block in _blocks(len(features)))
    squares_of_one_feature = (spread + len(features) * (mean @ mean)) / features.shape[1]
    resolution = max(epsilon, _FINEST_RESOLUTION)
    return float(max(_SMALLEST_SHARE * spread, resolution**2 * squares_of_one_feature))


@dataclass(frozen=True)
class Gaussians:
    """One for each class, with a shared scatter matrix S.

    Attributes:
        origin: (width,): the mean of all features.
        whitening: (width, rank): times its own transpose, it is the pseudo-inverse of S.
        centres: (classes, rank): the classes' means, less the origin and whitened.
    """

    origin: np.ndarray
    whitening: np.ndarray
    centres: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, groups: np.ndarray, floor: float) -> "Gaussians":
        """`groups` has each row's class, and `floor` is the `noise_floor`."""
        _, groups, counts = np.unique(groups, return_inverse=True, return_counts=True)
        sums = np.zeros((len(counts), features.shape[1]))
        for block in _blocks(len(features)):
            np.add.at(sums, groups[block], features[block].astype(np.float64))
        means = sums / counts[:, None]
        origin = sums.sum(axis=0) / len(features)
        eigenvalues, directions = np.linalg.eigh(_scatter(features, means, groups))
        kept = eigenvalues > floor
        whitening = directions[:, kept] / np.sqrt(eigenvalues[kept])
        return cls(origin, whitening, (means - origin) @ whitening)

    @property
    def rank(self) -> int:
        return self.whitening.shape[1]

    def distances(self, features: np.ndarray) -> np.ndarray:
        """The squared Mahalanobis distance from each row to the nearest class."""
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
    def fit(cls, features: np.ndarray, weight: np.ndarray, bias: np.ndarray, floor: float) -> "VirtualLogit":
        """`weight` and `bias` give the logits. The main subspace is empty if the features vary too little."""
        width = features.shape[1]
        # Rows of a head often add up to zero but for their rounding to float32.
        origin = -np.linalg.pinv(weight, _FINEST_RESOLUTION) @ bias
        eigenvalues, directions = np.linalg.eigh(_scatter(features, origin))
        rank = int((eigenvalues > max(floor, width * np.finfo(float).eps * eigenvalues[-1])).sum())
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
    """As ViM's authors choose them."""
    if width > 1500:
        return 1000
    return 512 if width >= 768 else width // 2
