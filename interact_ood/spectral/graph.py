"""A graph of ID points, its links to OOD points, and what labels add to both."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..support.errors import InputError, input_error

Matrix = Any  # a NumPy array or a sparse one of SciPy, which has no type stubs


def _weights(values: Matrix, name: str) -> Matrix:
    """Return a matrix in float64, sparse if it was, and refuse one that cannot hold the weights of edges."""
    convert = sparse.csr_array if sparse.issparse(values) else np.asarray
    try:
        matrix = convert(values, dtype=np.float64)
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


def _require_symmetric(adjacency: Matrix) -> None:
    skew = abs(adjacency - adjacency.T)
    if skew.max() > 1e-6 * adjacency.max():
        row, column = np.unravel_index(skew.argmax(), skew.shape)
        raise InputError(f"The adjacency matrix is asymmetric: entries ({row}, {column}) and ({column}, {row}) differ.")


def _require_connected(matrix: Matrix, kind: str) -> None:
    isolated = np.flatnonzero(matrix.sum(axis=1) == 0)
    if len(isolated):
        raise InputError(f"{kind} node {isolated[0]} is isolated, so it has no embedding. Remove or connect it.")


def _dense(matrix: Matrix) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@dataclass(frozen=True)
class Linked:
    """The matrix base + left right^T. The second term, which labels add, is dense and so is not multiplied out."""

    base: Matrix
    left: np.ndarray
    right: np.ndarray

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray:
        return self.base @ vectors + self.left @ (self.right.T @ vectors)

    def degrees(self) -> np.ndarray:
        return self @ np.ones(len(self.right))

    def toarray(self) -> np.ndarray:
        return _dense(self.base) + self.left @ self.right.T


class SpectralGraph:
    """A graph of ID and OOD points, for `spectral_theory`.

    It has the edge weights without labels, and each class's connections to the points. Matrices may be sparse.

    Args:
        adjacency: (N, N), symmetric: the edge weights among ID points.
        ood: (M, N): the weights between OOD and ID points.
        q: (N, classes): the chance of reaching each ID point by augmenting an image of each class.
        p: (M, classes), or one number for all: the same for the OOD points.
    """

    def __init__(self, adjacency: Matrix, ood: Matrix, q: Matrix, p: Matrix) -> None:
        self.adjacency = _weights(adjacency, "adjacency matrix")
        self.ood = _weights(ood, "OOD block")
        self.q = _dense(_weights(q, "matrix q"))
        if np.ndim(p) == 0:
            p = np.full((self.ood.shape[0], self.q.shape[1]), p)
        self.p = _dense(_weights(p, "matrix p"))
        self._require_matching_shapes()
        _require_symmetric(self.adjacency)
        _require_connected(self.adjacency, "ID")
        _require_connected(self.ood, "OOD")

    def _require_matching_shapes(self) -> None:
        n_ood, n_id = self.ood.shape
        n_classes = self.q.shape[1]
        shapes = [self.adjacency.shape, self.q.shape, self.p.shape]
        if shapes != [(n_id, n_id), (n_id, n_classes), (n_ood, n_classes)]:
            raise InputError(
                f"With an OOD block of shape (M, N) = {self.ood.shape}, the adjacency matrix, q and p must be (N, N), "
                f"(N, classes) and (M, classes), but are {', '.join(map(str, shapes))}."
            )

    @classmethod
    def from_augmentations(cls, augmentations: Matrix, labels: ArrayLike, ood: Matrix, p: Matrix) -> "SpectralGraph":
        """Build the graph from T[image, view], the chance of each view of each image, and their labels (Eq. 1)."""
        chances = _weights(augmentations, "augmentation matrix")
        labels = np.ravel(labels)
        if len(labels) != chances.shape[0]:
            raise InputError(
                f"There are {len(labels)} labels for the {chances.shape[0]} rows of the augmentation matrix."
            )
        adjacency = chances.T @ chances / len(labels)
        is_member = labels[:, None] == np.unique(labels)
        q = chances.T @ (is_member / is_member.sum(axis=0))
        return cls(adjacency, ood, q, p)

    def adjacencies(self, phi_u: float = 1, phi_l: float = 0) -> tuple[Linked, Linked]:
        """Return the ID and OOD blocks with labels at weight `phi_l`; `.toarray()` gives either as a matrix."""
        if not (0 < phi_u < np.inf and 0 <= phi_l < np.inf):
            raise input_error(f"{{phi_u}} must be above 0 and {{phi_l}} at least 0, not {phi_u:g} and {phi_l:g}.")
        id_block = Linked(phi_u * self.adjacency, phi_l * self.q, self.q)
        ood_block = Linked(phi_u * self.ood, phi_l * self.p, self.q)
        return id_block, ood_block
