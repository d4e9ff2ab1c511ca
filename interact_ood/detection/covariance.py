"""The maths of the scores that rest on a covariance of features. All of it is in float64.

Features after a LayerNorm or a bottleneck fill only a subspace. The other directions hold nothing but rounding error,
which an inverse would enlarge until it decides the score.

Features come in blocks, which are read several times and never held together.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

Blocks = Iterable[np.ndarray]

_SMALLEST_SHARE = 1e-10  # of the total variance of equally large features, for a direction that counts
_NEGLIGIBLE_SHARE = 1e-14  # of the total variance, which cancellation in float32 can leave in any feature
_FINEST_RESOLUTION = 2e-6  # float32's rounding, as it adds up in a layer


def _with_groups(blocks: Blocks, groups: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    start = 0
    for block in blocks:
        yield block, groups[start : start + len(block)]
        start += len(block)


def _means(blocks: Blocks, groups: np.ndarray, counts: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(counts), next(iter(blocks)).shape[1]))
    for block, block_groups in _with_groups(blocks, groups):
        for group in np.unique(block_groups):
            sums[group] += block[block_groups == group].sum(axis=0, dtype=np.float64)
    return sums / counts[:, None]


def _scatter(blocks: Blocks, groups: np.ndarray, means: np.ndarray) -> np.ndarray:
    scatter = np.zeros((means.shape[1], means.shape[1]))
    for block, block_groups in _with_groups(blocks, groups):
        deviations = means[block_groups]
        deviations -= block
        scatter += deviations.T @ deviations
    return scatter


@dataclass(frozen=True)
class Moments:
    """The running sums of features in classes.

    The means are found first, and taken off before any product. Sums of plain squares would cancel where features are
    large and vary little.

    Attributes:
        counts: (classes,): how many rows each class has.
        means: (classes, width).
        scatter: (width, width): the sum of the rows' outer products, each row less the mean of its class.
    """

    counts: np.ndarray
    means: np.ndarray
    scatter: np.ndarray

    @classmethod
    def of(cls, blocks: Blocks, groups: np.ndarray) -> "Moments":
        """`groups` has each row's class."""
        _, groups, counts = np.unique(groups, return_inverse=True, return_counts=True)
        means = _means(blocks, groups, counts)
        return cls(counts, means, _scatter(blocks, groups, means))

    @property
    def mean(self) -> np.ndarray:
        return self.counts @ self.means / self.counts.sum()

    def scatter_around(self, centre: np.ndarray) -> np.ndarray:
        """Return the sum of the rows' outer products, each row less that centre."""
        shifts = np.sqrt(self.counts)[:, None] * (self.means - centre)
        return self.scatter + shifts.T @ shifts

    def together(self) -> "Moments":
        """Return the moments of all rows as one class."""
        return Moments(self.counts.sum(keepdims=True), self.mean[None], self.scatter_around(self.mean))

    def noise_floors(self, epsilon: float) -> np.ndarray:
        """Return how much of each feature's scatter rounding could explain. `epsilon` is that of the model's dtype."""
        spreads = self.scatter.diagonal() + self.counts @ np.square(self.means - self.mean)
        squares = spreads + self.counts.sum() * self.mean**2
        resolution = max(epsilon, _FINEST_RESOLUTION)
        return np.maximum(_SMALLEST_SHARE * len(spreads) * spreads, resolution**2 * squares)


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
    def fit(cls, moments: Moments, epsilon: float) -> "Gaussians":
        """`epsilon` is that of the model's dtype."""
        origin = moments.mean
        whitening = _whitening(moments.scatter, moments.noise_floors(epsilon))
        return cls(origin, whitening, (moments.means - origin) @ whitening)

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
    def fit(
        cls, blocks: Blocks, moments: Moments, weight: np.ndarray, bias: np.ndarray, epsilon: float
    ) -> "VirtualLogit":
        """`weight` and `bias` give the logits. The main subspace is empty if the features vary too little."""
        width = weight.shape[1]
        floors = moments.noise_floors(epsilon)
        # Rows of a head often add up to zero but for their rounding to float32.
        origin = -np.linalg.pinv(weight, _FINEST_RESOLUTION) @ bias
        eigenvalues, directions = np.linalg.eigh(moments.scatter_around(origin))
        floor_of_solver = width * np.finfo(float).eps * eigenvalues[-1]
        rank = int((eigenvalues > np.maximum(floors @ np.square(directions), floor_of_solver)).sum())
        dimensions = _main_dimensions(width)
        if rank <= dimensions:  # nothing but rounding error would be left outside
            dimensions = _main_dimensions(rank)
        others = directions[:, : width - dimensions]
        largest_logits = 0.0
        residuals = 0.0
        for block in blocks:
            rows = block.astype(np.float64)
            largest_logits += (rows @ weight.T + bias).max(axis=1).sum()
            rows -= origin
            residuals += np.linalg.norm(rows @ others, axis=1).sum()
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
