"""What a study says first: how its claims fared, and one table of them."""

from collections.abc import Sequence
from dataclasses import replace

from ...analysis.statistics.verdicts import FAILS, HOLDS, INCONCLUSIVE
from ...reports.table import Row, Table, table_columns, table_without_blanks
from ...support.text import counted, listed
from .judgement import AVERAGE, NEGLIGIBLE, PENDING, VERDICTS

_VERBS = {  # for one, and for several
    HOLDS: ("holds", "hold"),
    FAILS: ("fails", "fail"),
    NEGLIGIBLE: ("is too small to matter", "are too small to matter"),
    INCONCLUSIVE: ("is inconclusive", "are inconclusive"),
    PENDING: ("is not measured yet", "are not measured yet"),
}


def study_answer(title: str, measured: int, planned: int, tables: dict[str, Table]) -> tuple[str, Table]:
    """Return the opening sentences of a report, and the table under them."""
    models = counted(planned, "model") if measured == planned else f"{measured} of its {planned} models so far"
    opening = f"{title} ({models})."
    hypotheses = tables["hypotheses"]
    claims = tables["claims"]
    if hypotheses.rows:
        text = f"{opening} Of the tests of its primary hypotheses, {_outcome(hypotheses['verdict'])}."
        if any(hypotheses["provisional"]):
            text += " That is provisional: the intervals are right only if the study runs to its last seed."
        return text, _for_a_screen(hypotheses)
    if claims.rows:
        text = f"{opening} Of the tests of the papers' claims, {_outcome(claims['verdict'])}."
        n_qualified = sum(map(_is_qualified, claims.rows))
        if n_qualified:
            text += f" For {n_qualified} of those with a verdict, marked *, a control or an OOD set does not agree."
        return text, _by_verdict(claims)
    return f"{opening} These models test no claim.", tables["detection"]


def tally(table: Table, heading: str) -> str:
    """Return a line with the number of rows that have each verdict."""
    counts = [f"{name} ({count})" for name, count in _counts(table["verdict"]).items()]
    return f"{heading}: {', '.join(counts)}."


def _counts(verdicts: Sequence[str]) -> dict[str, int]:
    return {name: verdicts.count(name) for name in VERDICTS if name in verdicts}


def _outcome(verdicts: Sequence[str]) -> str:
    parts = []
    for name, count in _counts(verdicts).items():
        for_one, for_several = _VERBS[name]
        parts.append(f"{count} {for_one if count == 1 else for_several}")
    return listed(parts)


def _for_a_screen(hypotheses: Table) -> Table:
    hidden = ["level", "over", "outlook"]
    if len(set(hypotheses["model"])) == 1:
        hidden.append("model")
    return replace(hypotheses, columns={key: form for key, form in hypotheses.columns.items() if key not in hidden})


def _is_qualified(claim: Row) -> bool:
    """Return whether it has a verdict that a control does not give, or that one of the OOD sets contradicts."""
    return claim["verdict"] in (HOLDS, FAILS) and (claim["survives"] in ("no", "partly") or claim["sets_disagree"])


def _marked(claim: Row) -> str:
    name = "average" if claim["method"] == AVERAGE else claim["method"]  # so that the table fits a screen
    return f"{name}*" if _is_qualified(claim) else name


def _by_verdict(claims: Table) -> Table:
    """Return a row for each claim. The methods are named where they have a verdict, and otherwise counted."""
    rows = []
    for dataset, model, claim in dict.fromkeys(zip(claims["dataset"], claims["model"], claims["claim"], strict=True)):
        row: Row = {"dataset": dataset, "model": model, "claim": claim}
        of_claim = claims.where(**row)
        for verdict in (HOLDS, FAILS):
            row[verdict] = ", ".join(map(_marked, of_claim.where(verdict=verdict).rows)) or None
        for verdict in (INCONCLUSIVE, PENDING):
            row[verdict] = of_claim["verdict"].count(verdict) or None
        rows.append(row)
    columns = {key: form for key, form in claims.columns.items() if key in ("dataset", "model", "claim")}
    columns |= table_columns(holds=("holds for", ""), fails=("fails for", ""))
    columns |= {INCONCLUSIVE: ("unclear", "d"), PENDING: (PENDING, "d")}
    return table_without_blanks("The claims, by method", columns, rows)
