"""The gain from labels (Eq. 11), and the terms of the two theorems about it. These are measured, not assumed."""

from dataclasses import dataclass

import numpy as np

from .embedding import ZERO, Embedding, embed
from .graph import Matrix, SpectralGraph
from .separability import LeastError, error_bound, least_error

ARMS = ("unlabeled", "labeled")


@dataclass(frozen=True, eq=False)
class Theory:
    """What the theory says of one graph. Each dict has an entry for each of ARMS, and norms are Frobenius norms."""

    embeddings: dict[str, Embedding]
    errors: dict[str, LeastError]  # Eq. 9
    bounds: dict[str, float]  # Eq. 10
    id_norm: float  # of the normalised adjacency without labels
    ood_norm: float  # of the OOD block
    q_norm: float
    eigengap: float | None  # tau; None if the next eigenvalue is not positive
    span_residual: float  # how far q is from the first half of Assumption 2, relative to its size
    scaling_residual: float  # the same for the second half
    epsilon: float | None  # Eq. 14; None if tau is 1
    epsilon_floor: float  # the right-hand side of Theorem 2

    @property
    def gain(self) -> float:
        return self.bounds["unlabeled"] - self.bounds["labeled"]

    def gain_bound_over_c(self, phi_l: float) -> float | None:
        """Return Theorem 1's lower bound on the gain, without its unstated constant C."""
        if self.epsilon is None:
            return None
        embedding = self.embeddings["labeled"]
        return phi_l * self.epsilon / (len(embedding.inside) + len(embedding.outside))


def solve(
    graph: SpectralGraph, k: int, phi_u: float, phi_l: float, intercept: bool = False, normalise_ood: bool = False
) -> Theory:
    """Embed a graph without and with labels, and measure every term of the theory."""
    blocks = {"unlabeled": graph.adjacencies(), "labeled": graph.adjacencies(phi_u, phi_l)}
    embeddings = {arm: embed(id_block, ood_block, k, normalise_ood) for arm, (id_block, ood_block) in blocks.items()}
    errors = {}
    bounds = {}
    for arm, embedding in embeddings.items():
        errors[arm] = least_error(embedding.inside, embedding.outside, intercept)
        bounds[arm] = error_bound(embedding.inside, embedding.outside, intercept)

    inverse_degrees = 1 / graph.adjacency.sum(axis=1)
    ood = graph.ood
    if normalise_ood:
        ood = ood * ood.sum(axis=1)[:, None] ** -0.5 * inverse_degrees**0.5
    id_square = inverse_degrees @ (graph.adjacency**2 @ inverse_degrees)
    ood_square = (ood**2).sum()
    q_square = (graph.q**2).sum()

    unlabeled = embeddings["unlabeled"]
    last, following = unlabeled.values[-2:]
    return Theory(
        embeddings=embeddings,
        errors=errors,
        bounds=bounds,
        id_norm=float(np.sqrt(id_square)),
        ood_norm=float(np.sqrt(ood_square)),
        q_norm=float(np.sqrt(q_square)),
        eigengap=float(last / following) if following > ZERO else None,
        span_residual=_relative_residual(graph.q, unlabeled.vectors, 1),
        scaling_residual=_relative_residual(graph.q, unlabeled.vectors, 1 / unlabeled.values[:k]),
        epsilon=_epsilon(graph, ood, unlabeled, id_square * ood_square),
        epsilon_floor=float((1 + ood_square * (2 * len(graph.q) ** 2 - id_square)) * q_square),
    )


def _relative_residual(q: np.ndarray, vectors: np.ndarray, weights: np.ndarray | float) -> float:
    """Return how far V diag(weights) V^T q is from q, relative to the size of q."""
    size = np.sqrt((q**2).sum()) or 1
    return float(np.linalg.norm(vectors * weights @ (vectors.T @ q) - q) / size)


def _epsilon(graph: SpectralGraph, ood: Matrix, unlabeled: Embedding, squared_norms: float) -> float | None:
    """Return Eq. 14. `squared_norms` is the product of those of the normalised adjacency and of the OOD block."""
    q = graph.q
    k = unlabeled.inside.shape[1]
    last = unlabeled.values[-2]
    following = max(unlabeled.values[-1], 0)
    if last - following <= ZERO:
        return None
    # (tau - k) / (tau - 1), written so that an infinite tau is no special case.
    gap_term = (last - k * following) / (last - following)
    radius_square = (unlabeled.inside**2).sum(axis=1).max()
    return float(
        2 * (graph.p * (ood @ q)).sum()
        + (1 - squared_norms) * (q**2).sum()
        + radius_square * (2 * squared_norms * gap_term - 2) * q.sum()
    )
