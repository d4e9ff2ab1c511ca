"""What the theory of Du, Sun and Li says of one graph, and whether its premises hold there."""

from typing import Any

import numpy as np

from ..reports.report import Report
from ..reports.table import Table, table_columns
from .checks import checks_table
from .graph import SpectralGraph
from .theory import ARMS, Theory, solve
from .theory_figure import embedding_panels

THEORY_NOTES = [
    "G is the bound of Eq. 10 without labels minus that with labels (Eq. 11). The error is the least share of points "
    "that a linear probe gets wrong (Eq. 9): exact in two dimensions, and beyond them the best that a search found.",
    "The paper never states Theorem 1's constant C. The theorems claim nothing where their assumptions fail.",
]


def spectral_theory(
    graph: SpectralGraph,
    k: int,
    *,
    phi_u: float = 1,
    phi_l: float = 0.5,
    intercept: bool = False,
    normalise_ood: bool = False,
) -> Report:
    """Compute how much labels help OOD detection on a graph of your own.

    It embeds the graph with and without labels, and checks the assumptions and theorems of Du, Sun and Li (2024). The
    gain G (Eq. 11) is the bound on a linear probe's error (Eq. 10) without labels minus that with labels, so above 0
    labels help. The least error itself (Eq. 9) is exact in two dimensions; beyond them it is NP-hard, and the best
    found is given. The paper never states the constant of Theorem 1, so the report gives the largest for which the
    theorem would hold.

    The report's `arrays` hold the embeddings: "unlabeled id", "unlabeled ood", "labeled id" and "labeled ood".

    Args:
        k: The dimension of the embedding.
        phi_u, phi_l: With labels, the weights of the unlabelled graph and of what labels add.
        intercept: Give the probe a bias term, which the paper's lacks.
        normalise_ood: Divide the OOD block by degrees, as the ID block is.
    """
    theory = solve(graph, k, phi_u, phi_l, intercept, normalise_ood)
    checks = checks_table(theory, k, phi_l)
    n_failed = checks["result"].count("fails")
    gain = (
        f"On this graph, labels lower the bound on a linear OOD detector's error by G = {theory.gain:+.3g}, with {k} "
        "features. Above 0 they help."
    )
    norms = (
        f"Frobenius norms: normalised adjacency {theory.id_norm:.4g}, OOD block {theory.ood_norm:.4g}, "
        f"q {theory.q_norm:.4g}."
    )
    reservations = [f"{n_failed} of the {len(checks.rows)} assumptions and inequalities of the paper fail."]
    if phi_u != 1:
        scaled_only = solve(graph, k, phi_u, 0, intercept, normalise_ood)
        reservations.append(
            "As in the paper, phi_u scales only the arm with labels. That alone, with phi_l = 0, gives "
            f"G = {scaled_only.gain:+.3g}."
        )
    options = {"k": k, "phi_u": phi_u, "phi_l": phi_l, "intercept": intercept, "normalise_ood": normalise_ood}
    return Report(
        "spectral-theory",
        [gain, norms, *reservations],
        {"probe": _probe_table(theory), "checks": checks},
        list(THEORY_NOTES),
        options | theory_facts(theory),
        embedding_arrays(theory) | {"classes": graph.q.argmax(axis=1)},
        embedding_panels(),
        answer=[gain, *reservations],
        main_table=checks,
    )


def _probe_table(theory: Theory) -> Table:
    rows = [
        {"arm": arm, "error": error.value, "exact": "yes" if error.exact else "at most", "bound": theory.bounds[arm]}
        for arm, error in theory.errors.items()
    ]
    shown = table_columns(arm=("", ""), error=("error (Eq. 9)", ".4f"), exact="", bound=("bound (Eq. 10)", ".4f"))
    return Table("Linear probe", shown, rows)


def theory_facts(theory: Theory) -> dict[str, Any]:
    """Return all numbers of a theory by name. Those that each arm has end in the arm's name."""
    facts = {name: value for name, value in vars(theory).items() if not isinstance(value, dict)}
    for arm in ARMS:
        facts[f"error_{arm}"] = theory.errors[arm].value
        facts[f"bound_{arm}"] = theory.bounds[arm]
    facts["gain"] = theory.gain
    facts["errors_exact"] = all(error.exact for error in theory.errors.values())
    return facts


def columns_by_arm(quantity: str) -> dict[str, tuple[str, str]]:
    """Return a table's columns for a quantity without labels and with them."""
    return {f"{quantity}_unlabeled": (f"{quantity} without", ".3f"), f"{quantity}_labeled": ("with", ".3f")}


def embedding_arrays(theory: Theory, prefix: str = "") -> dict[str, np.ndarray]:
    arrays = {}
    for arm, embedding in theory.embeddings.items():
        arrays[f"{prefix}{arm} id"] = embedding.inside
        arrays[f"{prefix}{arm} ood"] = embedding.outside
    return arrays
