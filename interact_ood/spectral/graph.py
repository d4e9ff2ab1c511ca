"""A graph of ID points, its links to OOD points, and what labels add to both."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..support.errors import InputError

Matrix = Any  # a NumPy or a SciPy sparse array


def _weights(given: Any, name: str) -> Matrix:
    try:
        matrix = sparse.csr_array(given, dtype=np.float64) if sparse.issparse(given) else np.asarray(given, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"The {name} is not an array of numbers.") from None
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise InputError(f"The {name} must be a matrix, but has shape {matrix.shape}.")
    if not np.isfinite([matrix.min(), matrix.max()]).all():
        raise InputError(f"The {name} holds NaN or infinite entries.")
    if matrix.min() < 0:
        row, column = np.unravel_index(matrix.argmin(), matrix.shape)
        raise InputError(
            f"The {name} has a negative entry, {matrix.min():g} at ({row}, {column}). Weights are 0 or more."
        )
    return matrix


def _dense(matrix: Matrix) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@dataclass(frozen=True)
class Linked:
    """base + left right^T. The second term is what labels add; it is dense, so it is never multiplied out."""

    base: Matrix
    left: np.ndarray
    right: np.ndarray

    def __matmul__(self, columns: np.ndarray) -> np.ndarray:
        return self.base @ columns + self.left @ (self.right.T @ columns)

    def degrees(self) -> np.ndarray:
        return self @ np.ones(len(self.right))

    def toarray(self) -> np.ndarray:
        return _dense(self.base) + self.left @ self.right.T


class SpectralGraph:
    """The graph without labels, and each class's connections. Matrices may be sparse.

    Args:
        adjacency: (N, N), symmetric: the edge weights among ID points.
        ood: (M, N): the weights between OOD and ID points.
        q: (N, classes): the chance of reaching each ID point by augmenting an image of each class.
        p: (M, classes), or one number for all: the same for the OOD points.
    """

    def __init__(self, adjacency: Matrix, ood: Matrix, q: Matrix, p: Matrix) -> None:
        self.adjacency, self.ood = _weights(adjacency, "adjacency matrix"), _weights(ood, "OOD block")
        self.q = _dense(_weights(q, "matrix q"))
        (n_outside, n_inside), n_classes = self.ood.shape, self.q.shape[1]
        self.p = _dense(_weights(np.full((n_outside, n_classes), p) if np.ndim(p) == 0 else p, "matrix p"))
        shapes = self.adjacency.shape, self.q.shape, self.p.shape
        if shapes != ((n_inside, n_inside), (n_inside, n_classes), (n_outside, n_classes)):
            raise InputError(
                f"With an OOD block of shape (M, N) = {self.ood.shape}, the adjacency matrix, q and p must be (N, N), "
                f"(N, classes) and (M, classes), but are {', '.join(map(str, shapes))}."
            )
        skew = abs(self.adjacency - self.adjacency.T)
        if skew.max() > 1e-6 * self.adjacency.max():
            row, column = np.unravel_index(skew.argmax(), skew.shape)
            raise InputError(
                f"The adjacency matrix is asymmetric: entries ({row}, {column}) and ({column}, {row}) differ."
            )
        for kind, matrix in (("ID", self.adjacency), ("OOD", self.ood)):
            if len(isolated := np.flatnonzero(matrix.sum(axis=1) == 0)):
                raise InputError(
                    f"{kind} node {isolated[0]} is isolated, so it has no embedding. Remove or connect it."
                )

    @classmethod
    def from_augmentations(cls, augmentations: Matrix, labels: ArrayLike, ood: Matrix, p: Matrix) -> "SpectralGraph":
        """From T[image, view], the chance of each view of each image, and the images' labels (Eq. 1)."""
        chances, labels = _weights(augmentations, "augmentation matrix"), np.ravel(labels)
        if len(labels) != chances.shape[0]:
            raise InputError(
                f"There are {len(labels)} labels for the {chances.shape[0]} rows of the augmentation matrix."
            )
        members = labels[:, None] == np.unique(labels)
        return cls(chances.T @ chances / len(labels), ood, chances.T @ (members / members.sum(axis=0)), p)

    def adjacencies(self, phi_u: float = 1, phi_l: float = 0) -> tuple[Linked, Linked]:
        """The ID and OOD blocks with labels at weight `phi_l`; `.toarray()` gives either as a matrix."""
        if not (0 < phi_u < np.inf and 0 <= phi_l < np.inf):
            raise InputError(f"phi_u must be above 0 and phi_l at least 0, not {phi_u:g} and {phi_l:g}.")
        return Linked(phi_u * self.adjacency, phi_l * self.q, self.q), Linked(phi_u * self.ood, phi_l * self.p, self.q)
