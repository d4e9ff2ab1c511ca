"""The gain from labels (Eq. 11), and the terms of the two theorems about it. These are measured, not assumed."""

from dataclasses import dataclass

import numpy as np

from .embedding import ZERO, Embedding, embed
from .graph import SpectralGraph
from .probing import error_bound, least_error

ARMS = ("unlabeled", "labeled")


@dataclass(frozen=True, eq=False)
class Theory:
    """Each dict has an entry for each of ARMS."""

    embeddings: dict[str, Embedding]
    errors: dict[str, tuple[float, bool]]  # Eq. 9, and whether it is exact
    bounds: dict[str, float]  # Eq. 10
    id_norm: float  # Frobenius norms: of the normalised adjacency without labels,
    ood_norm: float  # of the OOD block,
    q_norm: float  # and of q
    eigengap: float | None  # tau; None if the next eigenvalue is not positive
    span_residual: float  # how far q is from meeting each half of Assumption 2, relative to its size
    scaling_residual: float
    epsilon: float | None  # Eq. 14; None if tau is 1
    epsilon_floor: float  # the right-hand side of Theorem 2

    @property
    def gain(self) -> float:
        return self.bounds["unlabeled"] - self.bounds["labeled"]


def solve(
    graph: SpectralGraph, k: int, phi_u: float, phi_l: float, intercept: bool = False, normalise_ood: bool = False
) -> Theory:
    blocks = zip(ARMS, (graph.adjacencies(), graph.adjacencies(phi_u, phi_l)), strict=True)
    embeddings = {arm: embed(*pair, k, normalise_ood) for arm, pair in blocks}
    plain, q, ood = embeddings["unlabeled"], graph.q, graph.ood
    inverse_degrees = 1 / graph.adjacency.sum(axis=1)
    if normalise_ood:
        ood = ood * ood.sum(axis=1)[:, None] ** -0.5 * inverse_degrees**0.5
    id_square, ood_square = inverse_degrees @ (graph.adjacency**2 @ inverse_degrees), (ood**2).sum()
    q_square, both = (q**2).sum(), id_square * ood_square

    last, following = plain.values[-2:]
    # (tau - k) / (tau - 1), written so that an infinite tau is no special case.
    following = max(following, 0)
    gap_term = (last - k * following) / (last - following) if last - following > ZERO else None
    epsilon = None
    if gap_term is not None:
        radius_square = (plain.inside**2).sum(axis=1).max()
        epsilon = float(
            2 * (graph.p * (ood @ q)).sum()
            + (1 - both) * q_square
            + radius_square * (2 * both * gap_term - 2) * q.sum()
        )

    def residual(weights: np.ndarray | float) -> float:
        return float(np.linalg.norm(plain.vectors * weights @ (plain.vectors.T @ q) - q) / (np.sqrt(q_square) or 1))

    return Theory(
        embeddings=embeddings,
        errors={arm: least_error(one.inside, one.outside, intercept) for arm, one in embeddings.items()},
        bounds={arm: error_bound(one.inside, one.outside, intercept) for arm, one in embeddings.items()},
        id_norm=float(np.sqrt(id_square)),
        ood_norm=float(np.sqrt(ood_square)),
        q_norm=float(np.sqrt(q_square)),
        eigengap=float(last / following) if following > ZERO else None,
        span_residual=residual(1),
        scaling_residual=residual(1 / plain.values[:k]),
        epsilon=epsilon,
        epsilon_floor=float((1 + ood_square * (2 * len(q) ** 2 - id_square)) * q_square),
    )
