"""Whether the assumptions, the lemma and the theorems of Du, Sun and Li hold on one graph."""

from ..reports.table import Table, table_columns
from .theory import ARMS, Theory

_MET = 1e-6  # a relative residual below which an equation holds
_THEOREM_1 = "Theorem 1: G >= C phi_l epsilon / (N + M) for some C > 0"
_THEOREM_2 = "Theorem 2: epsilon above its floor"


def checks_table(theory: Theory, k: int, phi_l: float) -> Table:
    rows = [
        _eigengap(theory.eigengap, k),
        _equation("Assumption 2: q in the top eigenspace", theory.span_residual),
        _equation("Assumption 2: q unchanged by its eigenvalues", theory.scaling_residual),
        _lemma_2(theory),
        _theorem_1(theory, phi_l),
        _theorem_2(theory),
    ]
    return Table("Assumptions and inequalities", table_columns("statement", "result", "evidence"), rows)


def _row(statement: str, holds: bool, evidence: str) -> dict[str, str]:
    return {"statement": statement, "result": "holds" if holds else "fails", "evidence": evidence}


def _undefined(statement: str) -> dict[str, str]:
    return {"statement": statement, "result": "undefined", "evidence": "epsilon is undefined at an eigengap of 1"}


def _eigengap(gap: float | None, k: int) -> dict[str, str]:
    statement = "Assumption 1: eigengap above k"
    if gap is None:
        return _row(statement, True, f"infinite against {k}")
    return _row(statement, gap > k, f"{gap:.4g} against {k}")


def _equation(statement: str, residual: float) -> dict[str, str]:
    return _row(statement, residual < _MET, f"relative residual {residual:.2g}")


def _lemma_2(theory: Theory) -> dict[str, str]:
    pairs = [(theory.errors[arm].value, theory.bounds[arm]) for arm in ARMS]
    holds = all(error <= bound + 1e-9 for error, bound in pairs)
    evidence = "; ".join(f"{error:.3g} against {bound:.3g}" for error, bound in pairs)
    return _row("Lemma 2: error within its bound", holds, evidence)


def _theorem_1(theory: Theory, phi_l: float) -> dict[str, str]:
    bound = theory.gain_bound_over_c(phi_l)
    gain = theory.gain
    if bound is None:
        return _undefined(_THEOREM_1)
    if bound < 0:
        return _row(_THEOREM_1, True, "epsilon is negative, so this promises no gain")
    if bound == 0:
        return _row(_THEOREM_1, gain >= 0, f"G is {gain:.3g}")
    if gain > 0:
        return _row(_THEOREM_1, True, f"for C up to {gain / bound:.3g}")
    return _row(_THEOREM_1, False, f"G is {gain:.3g}")


def _theorem_2(theory: Theory) -> dict[str, str]:
    if theory.epsilon is None:
        return _undefined(_THEOREM_2)
    evidence = f"{theory.epsilon:.3g} against {theory.epsilon_floor:.3g}"
    return _row(_THEOREM_2, theory.epsilon >= theory.epsilon_floor, evidence)
