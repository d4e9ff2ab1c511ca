"""What the theory of Du, Sun and Li says of one graph, and whether its premises hold there."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..reports.panels import Panel
from ..reports.report import Report
from ..reports.style import COLOURS, legend
from ..reports.table import Table, show
from .graph import SpectralGraph
from .theory import ARMS, Theory, solve

ARM_NAMES = {"unlabeled": "without labels", "labeled": "with labels"}
_MAX_POINTS = 3000

_MET = 1e-6  # a relative residual below which an equation holds


def checks_table(theory: Theory, k: int, phi_l: float) -> Table:
    gap, epsilon, gain = theory.eigengap, theory.epsilon, theory.gain
    points = sum(map(len, (theory.embeddings["labeled"].inside, theory.embeddings["labeled"].outside)))
    lemma = [(theory.errors[arm][0], theory.bounds[arm]) for arm in ARMS]
    gap_text, span, scaling = "infinite" if gap is None else f"{gap:.4g}", theory.span_residual, theory.scaling_residual
    errors = "; ".join(f"{error:.3g} against {bound:.3g}" for error, bound in lemma)
    checks: list[tuple[str, bool | None, str]] = [
        ("Assumption 1: eigengap above k", gap is None or gap > k, f"{gap_text} against {k}"),
        ("Assumption 2: q in the top eigenspace", span < _MET, f"relative residual {span:.2g}"),
        ("Assumption 2: q unchanged by its eigenvalues", scaling < _MET, f"relative residual {scaling:.2g}"),
        ("Lemma 2: error within its bound", all(error <= bound + 1e-9 for error, bound in lemma), errors),
    ]
    first, second = "Theorem 1: G >= C phi_l epsilon / (N + M) for some C > 0", "Theorem 2: epsilon above its floor"
    if epsilon is None:
        checks += [(name, None, "epsilon is undefined at an eigengap of 1") for name in (first, second)]
    else:
        unit = phi_l * epsilon / points
        if unit < 0:
            checks.append((first, True, "epsilon is negative, so this promises no gain"))
        else:
            holds = gain > 0 or gain == unit == 0
            checks.append((first, holds, f"for C up to {gain / unit:.3g}" if holds and unit else f"G is {gain:.3g}"))
        checks.append((second, epsilon >= theory.epsilon_floor, f"{epsilon:.3g} against {theory.epsilon_floor:.3g}"))
    answers = {True: "holds", False: "fails", None: "undefined"}
    rows = [{"statement": name, "result": answers[holds], "evidence": evidence} for name, holds, evidence in checks]
    return Table("Assumptions and inequalities", show(*rows[0]), rows)


def theory_facts(theory: Theory) -> dict[str, Any]:
    facts = {name: value for name, value in vars(theory).items() if not isinstance(value, dict)}
    for arm in ARMS:
        facts |= {f"error_{arm}": theory.errors[arm][0], f"bound_{arm}": theory.bounds[arm]}
    return facts | {"gain": theory.gain, "errors_exact": all(exact for _, exact in theory.errors.values())}


def by_arm(quantity: str) -> dict[str, tuple[str, str]]:
    """Its columns without labels and with them."""
    return {f"{quantity}_unlabeled": (f"{quantity} without", ".3f"), f"{quantity}_labeled": ("with", ".3f")}


def embedding_arrays(theory: Theory, prefix: str = "") -> dict[str, np.ndarray]:
    return {
        f"{prefix}{arm} {side}": points
        for arm, embedding in theory.embeddings.items()
        for side, points in (("id", embedding.inside), ("ood", embedding.outside))
    }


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
    """Embed a graph with and without labels, measure the gain G, and check the paper's assumptions and theorems.

    The paper is Du, Sun and Li (2024). G (Eq. 11) is the bound on a linear probe's error (Eq. 10) without labels minus
    that with labels, so above 0 labels help. The least error itself (Eq. 9) is exact in two dimensions; beyond them it
    is NP-hard, and the best found is given. Theorem 1's constant is never stated, so the largest that would do is
    given.

    The report's `arrays` hold the embeddings: "unlabeled id", "unlabeled ood", "labeled id" and "labeled ood".

    Args:
        k: The dimension of the embedding.
        phi_u, phi_l: With labels, the weights of the unlabelled graph and of what labels add.
        intercept: Give the probe a bias term, which the paper's lacks.
        normalise_ood: Divide the OOD block by degrees, as the ID block is.
    """
    theory = solve(graph, k, phi_u, phi_l, intercept, normalise_ood)
    rows = [
        {"arm": arm, "error": error, "exact": "yes" if exact else "at most", "bound": theory.bounds[arm]}
        for arm, (error, exact) in theory.errors.items()
    ]
    columns = show(arm=("", ""), error=("error (Eq. 9)", ".4f"), exact="", bound=("bound (Eq. 10)", ".4f"))
    checks = checks_table(theory, k, phi_l)
    failed = checks.where(result="fails")["statement"]
    findings = [
        f"On this graph, labels lower the bound on a linear OOD detector's error by G = {theory.gain:+.3g}, with {k} "
        "features. Above 0 they help.",
        f"Frobenius norms: normalised adjacency {theory.id_norm:.4g}, OOD block {theory.ood_norm:.4g}, "
        f"q {theory.q_norm:.4g}.",
        f"{len(failed)} of the {len(checks.rows)} assumptions and inequalities of the paper fail.",
    ]
    if phi_u != 1:
        findings.append(
            f"As in the paper, phi_u scales only the arm with labels. That alone, with phi_l = 0, gives "
            f"G = {solve(graph, k, phi_u, 0, intercept, normalise_ood).gain:+.3g}."
        )
    facts = {"k": k, "phi_u": phi_u, "phi_l": phi_l, "intercept": intercept, "normalise_ood": normalise_ood}
    arrays = embedding_arrays(theory) | {"classes": graph.q.argmax(axis=1)}
    tables = {"probe": Table("Linear probe", columns, rows), "checks": checks}
    facts |= theory_facts(theory)
    return Report(
        "spectral-theory",
        findings,
        tables,
        list(THEORY_NOTES),
        facts,
        arrays,
        embedding_panels(),
        answer=[findings[0], *findings[2:]],
        main_table=checks,
    )


def embedding_panels(case: str = "") -> list[Panel]:
    return [partial(_embedding, case=case, arm=arm) for arm in ARMS]


def _embedding(report: Report, ax: Axes, case: str, arm: str) -> None:
    facts, prefix = report.facts["cases"][case] if case else report.facts, f"{case} " if case else ""
    inside, outside = (report.arrays[f"{prefix}{arm} {side}"] for side in ("id", "ood"))
    classes, handles = report.arrays["classes"], {}
    groups = {f"ID class {label + 1}": inside[classes == label] for label in np.unique(classes)}
    groups = groups if classes.max() < 5 else {"ID": inside}
    colours = [*COLOURS[: len(groups)], "black"]
    for (name, points), colour in zip((groups | {"OOD": outside}).items(), colours, strict=True):
        shown = points[:: 1 + len(points) // _MAX_POINTS]
        heights = shown[:, 1] if shown.shape[1] > 1 else np.zeros(len(shown))
        handles[name] = ax.scatter(
            shown[:, 0], heights, 14, colour, marker="x" if name == "OOD" else "o", linewidths=0.7
        )
    (origin,) = ax.plot(0, 0, "+", color="0.5")  # a probe without an intercept passes through here
    title = f"{case + ', ' if case else ''}{ARM_NAMES[arm]}\n"
    title += f"error {facts[f'error_{arm}']:.2f}, bound {facts[f'bound_{arm}']:.2f}"
    ax.set(xlabel="feature 1", ylabel="feature 2", title=title)
    if arm == "unlabeled":
        legend(ax, handles | {"origin": origin}, ncols=2, columnspacing=0.2, handletextpad=0)
