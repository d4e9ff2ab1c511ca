"""The features that spectral contrastive learning converges to (Eq. 6), and their extension to OOD points (Eq. 8)."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import LinearOperator, eigsh

from ..support.errors import InputError
from .graph import Linked

_DENSE_NODES = 1500
ZERO = 1e-10  # eigenvalues of a normalised adjacency are at most 1


@dataclass(frozen=True, eq=False)
class Embedding:
    inside: np.ndarray  # (N, k)
    outside: np.ndarray  # (M, k)
    vectors: np.ndarray  # (N, k): the top eigenvectors of the normalised adjacency
    values: np.ndarray  # (k + 1,): its top eigenvalues; the last is 0 if k = N


def _top_eigenpairs(adjacency: Linked, scale: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    size = len(scale)
    if size <= _DENSE_NODES or count > size // 2:
        values, vectors = eigh(scale[:, None] * adjacency.toarray() * scale, subset_by_index=(size - count, size - 1))
        return values[::-1], vectors[:, ::-1]

    rng, values, vectors = np.random.default_rng(0), np.zeros(0), np.zeros((size, 0))

    def remainder(vector: np.ndarray) -> np.ndarray:
        """Shifted by 2, so that all eigenvalues are positive; those already found are sent to 0."""
        return scale * (adjacency @ (scale * vector)) + 2 * vector - vectors @ ((values + 2) * (vector @ vectors))

    # Lanczos can miss copies of a repeated eigenvalue, as separate components have. So look again until none is new.
    while True:
        operator = LinearOperator((size, size), remainder, dtype=np.float64)
        shifted, found = eigsh(operator, 1 if len(values) else count, which="LA", v0=rng.normal(size=size), tol=1e-12)
        if len(values) and shifted[0] - 2 <= values[count - 1] + ZERO:
            return values[:count], vectors[:, :count]
        order = np.argsort(-np.r_[values, shifted - 2])
        values, vectors = np.r_[values, shifted - 2][order], np.c_[vectors, found][:, order]


def embed(adjacency: Linked, ood: Linked, k: int, normalise_ood: bool = False) -> Embedding:
    """The paper takes the OOD block as given. `normalise_ood` first divides it by degrees, as the ID block is."""
    scale, ood_scale = adjacency.degrees() ** -0.5, ood.degrees()[:, None] ** -0.5
    if k not in range(1, len(scale) + 1):
        raise InputError(f"k must be from 1 to the rank of the graph, which has {len(scale)} nodes, but is {k}.")
    values, vectors = _top_eigenpairs(adjacency, scale, min(k + 1, len(scale)))
    if values[k - 1] < ZERO:
        raise InputError(f"k = {k} is above the rank: the graph has {(values >= ZERO).sum()} positive eigenvalues.")
    vectors, roots = vectors[:, :k], np.sqrt(values[:k])
    vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(k)])  # so that figures repeat
    projected = ood_scale * (ood @ (scale[:, None] * vectors)) if normalise_ood else ood @ vectors
    return Embedding(
        scale[:, None] * vectors * roots, ood_scale * projected / roots, vectors, np.r_[values, 0][: k + 1]
    )
