"""One verdict on several methods."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from ..reports.intervals import LEVEL, corrected_level
from ..reports.table import show
from .outlook import outlook
from .verdicts import FAILS, HOLDS, INCONCLUSIVE, REVERSED, Effect, verdict, verdict_text

TOGETHER = "The methods as one claim"
TOGETHER_COLUMNS = show(evidence=("average effect", ""), verdict=("on average", ""), every=("of every method", ""))

Side = TypeVar("Side")
EffectsAt = Callable[[float], Sequence[Effect]]  # of one method, with intervals at a level


def joint_verdict(methods: Mapping[str, EffectsAt], level: float, every: bool, failing: str = FAILS) -> str:
    """On the claim about every method, or else about at least one.

    That all methods lie on one side needs no correction, since each must show it (an intersection-union test). That
    any one does is a choice among them, and takes Bonferroni's.
    """
    of_all = {verdict(effects(level)) for effects in methods.values()}
    of_any = {verdict(effects(corrected_level(len(methods), level))) for effects in methods.values()}
    holds, fails = (of_all == {HOLDS}, FAILS in of_any) if every else (HOLDS in of_any, of_all == {FAILS})
    return HOLDS if holds else failing if fails else INCONCLUSIVE


def together(
    sides: Mapping[str, Side], average: Callable[[list[Side]], Side], claim: Callable[[Side, Side, float], list[Effect]]
) -> dict[str, Any]:
    """A row on a claim about the methods' average, and about every one of them. The baseline comes first."""
    (_, old), *others = sides.items()
    effects = claim(old, average([side for _, side in others]), LEVEL)
    every = joint_verdict({name: partial(claim, old, side) for name, side in others}, LEVEL, True, REVERSED)
    row = {"evidence": "; ".join(map(str, effects)), "effect": effects[0].estimate, "outlook": outlook(effects)}
    return row | {"verdict": verdict(effects, REVERSED), "every": every}


def joint_finding(row: dict[str, Any], n_methods: int) -> str:
    return (
        f"On average over the {n_methods} methods, the shift {verdict_text(row['verdict'])} ({row['evidence']}). "
        f"That every one of them shifts {verdict_text(row['every'])}."
    )
