"""The features that spectral contrastive learning converges to (Eq. 6), and their extension to OOD points (Eq. 8)."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import LinearOperator, eigsh

from ..support.errors import InputError, input_error, spell
from .graph import Linked

ZERO = 1e-10  # eigenvalues of a normalised adjacency are at most 1

_DENSE_NODES = 1500
_SHIFT = 2  # makes every eigenvalue of a normalised adjacency positive


@dataclass(frozen=True, eq=False)
class Embedding:
    inside: np.ndarray  # (N, k): the features of the ID points
    outside: np.ndarray  # (M, k): those of the OOD points
    vectors: np.ndarray  # (N, k): the top eigenvectors of the normalised adjacency
    values: np.ndarray  # (k + 1,): its top eigenvalues; the last is 0 if k = N


def _top_eigenpairs(adjacency: Linked, scale: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest eigenvalues of diag(scale) adjacency diag(scale) in falling order, and their vectors."""
    size = len(scale)
    if size > _DENSE_NODES and count <= size // 2:
        return _lanczos_eigenpairs(adjacency, scale, count)
    normalised = scale[:, None] * adjacency.toarray() * scale
    values, vectors = eigh(normalised, subset_by_index=(size - count, size - 1))
    return values[::-1], vectors[:, ::-1]


def _lanczos_eigenpairs(adjacency: Linked, scale: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    size = len(scale)
    rng = np.random.default_rng(0)
    values = np.zeros(0)
    vectors = np.zeros((size, 0))

    def remainder(vector: np.ndarray) -> np.ndarray:
        """Apply the shifted matrix, with the eigenvalues that are already known sent to 0."""
        shifted = scale * (adjacency @ (scale * vector)) + _SHIFT * vector
        return shifted - vectors @ ((values + _SHIFT) * (vector @ vectors))

    operator = LinearOperator((size, size), remainder, dtype=np.float64)
    # Lanczos can miss copies of a repeated eigenvalue, as separate components have. So look again until none is new.
    while True:
        is_first_search = len(values) == 0
        wanted = count if is_first_search else 1
        shifted_values, new_vectors = eigsh(operator, wanted, which="LA", v0=rng.normal(size=size), tol=1e-12)
        new_values = shifted_values - _SHIFT
        if not is_first_search and new_values[0] <= values[count - 1] + ZERO:
            return values[:count], vectors[:, :count]
        values = np.concatenate([values, new_values])
        order = np.argsort(-values)
        values = values[order]
        vectors = np.column_stack([vectors, new_vectors])[:, order]


def _with_fixed_signs(vectors: np.ndarray) -> np.ndarray:
    """Make each column's largest entry positive, so that figures repeat."""
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
    return vectors * np.sign(largest)


def embed(adjacency: Linked, ood: Linked, k: int, normalise_ood: bool = False) -> Embedding:
    """Embed the ID and OOD points in k dimensions.

    The paper takes the OOD block as given. `normalise_ood` first divides it by degrees, as the ID block is.
    """
    scale = adjacency.degrees() ** -0.5
    n_nodes = len(scale)
    if k not in range(1, n_nodes + 1):
        problem = f"must be from 1 to the rank of the graph, which has {n_nodes} nodes, but is {k}."
        raise InputError(f"{spell('k')} {problem}", setting="k")
    values, vectors = _top_eigenpairs(adjacency, scale, min(k + 1, n_nodes))
    if values[k - 1] < ZERO:
        problem = f"k = {k} is above the rank: the graph has {(values >= ZERO).sum()} positive eigenvalues."
        raise input_error(problem, "Use a {k} of at most that.")

    vectors = _with_fixed_signs(vectors[:, :k])
    roots = np.sqrt(values[:k])
    scaled_vectors = scale[:, None] * vectors
    ood_scale = ood.degrees()[:, None] ** -0.5
    projected = ood_scale * (ood @ scaled_vectors) if normalise_ood else ood @ vectors
    return Embedding(
        inside=scaled_vectors * roots,
        outside=ood_scale * projected / roots,
        vectors=vectors,
        values=np.append(values, 0)[: k + 1],
    )
