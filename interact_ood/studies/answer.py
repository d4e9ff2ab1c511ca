"""What a study says first: how its claims fared, and one table of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..analysis.statistics.verdicts import FAILS, HOLDS, INCONCLUSIVE
from ..reports.table import Table, table_columns, table_without_blanks
from ..support.text import counted, listed
from .claims import AVERAGE, NEGLIGIBLE, PENDING

_WORDS = {  # for one, and for several
    HOLDS: ("holds", "hold"),
    FAILS: ("fails", "fail"),
    NEGLIGIBLE: ("is too small to matter", "are too small to matter"),
    INCONCLUSIVE: ("is inconclusive", "are inconclusive"),
    PENDING: ("is not measured yet", "are not measured yet"),
}


def _outcome(verdicts: Sequence[str]) -> str:
    counts = {name: verdicts.count(name) for name in _WORDS}
    return listed([f"{count} {_WORDS[name][count > 1]}" for name, count in counts.items() if count])


def _is_qualified(claim: dict[str, Any]) -> bool:
    """Whether it has a verdict that a control does not give, or that one of the OOD sets contradicts."""
    return claim["verdict"] in (HOLDS, FAILS) and (claim["survives"] in ("no", "partly") or claim["sets_disagree"])


def _marked(claim: dict[str, Any]) -> str:
    name = "average" if claim["method"] == AVERAGE else claim["method"]  # so that the table fits a screen
    return f"{name}*" if _is_qualified(claim) else name


def _by_verdict(claims: Table) -> Table:
    """The methods are named where they have a verdict, and otherwise counted."""
    rows: list[dict[str, Any]] = []
    for dataset, model, claim in dict.fromkeys(zip(claims["dataset"], claims["model"], claims["claim"], strict=True)):
        own = claims.where(dataset=dataset, model=model, claim=claim)
        row = {"dataset": dataset, "model": model, "claim": claim}
        row |= {name: ", ".join(map(_marked, own.where(verdict=name).rows)) or None for name in (HOLDS, FAILS)}
        rows.append(row | {name: own["verdict"].count(name) or None for name in (INCONCLUSIVE, PENDING)})
    columns = {key: form for key, form in claims.columns.items() if key in ("dataset", "model", "claim")}
    columns |= table_columns(holds=("holds for", ""), fails=("fails for", ""))
    columns |= {INCONCLUSIVE: ("unclear", "d"), PENDING: (PENDING, "d")}
    return table_without_blanks("The claims, by method", columns, rows)


def study_answer(title: str, measured: int, planned: int, tables: dict[str, Table]) -> tuple[str, Table | None]:
    models = counted(planned, "model") if measured == planned else f"{measured} of its {planned} models so far"
    hypotheses, claims = tables["hypotheses"], tables["claims"]
    if hypotheses.rows:
        hidden = "level", "over", "outlook", "model" * (len(set(hypotheses["model"])) == 1)
        columns = {key: form for key, form in hypotheses.columns.items() if key not in hidden}
        text = f"Of the tests of its primary hypotheses, {_outcome(hypotheses['verdict'])}."
        if any(hypotheses["provisional"]):
            text += " That is provisional: the intervals are right only if the study runs to its last seed."
        return f"{title} ({models}). {text}", replace(hypotheses, columns=columns)
    if claims.rows:
        text = f"{title} ({models}). Of the tests of the papers' claims, {_outcome(claims['verdict'])}."
        if qualified := sum(map(_is_qualified, claims.rows)):
            text += f" For {qualified} of those with a verdict, marked *, a control or an OOD set does not agree."
        return text, _by_verdict(claims)
    return f"{title} ({models}). These models test no claim.", tables["detection"]
