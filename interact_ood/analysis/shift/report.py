"""The report of `compare`, from measurements alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...interactions import high_orders, low_orders
from ...reports.layout import FigureText
from ...reports.panels import Panel
from ...reports.report import Report
from ...reports.table import Table
from ...reports.wording import Passage
from ...support.text import shortened
from ..measures import MEAN_DEGREE, STRENGTH, WALSH_DEGREE, Measurements
from .answer import joint_finding, method_finding, shift_answer
from .claims import BY_DEGREE, BY_SHARES, Shifts, judge_shifts
from .figure import degree_footnote, degree_panels, share_footnote, share_panels
from .notes import (
    DEGREE_CLAIM,
    SHARE_CLAIM,
    degree_notes,
    interval_notes,
    interval_text,
    limits,
    seed_cautions,
    settling_notes,
    share_notes,
)
from .tables import degree_answer_table, degree_tables, mean_table, share_answer_table, share_tables

_HAVE_OWN_TABLES = (STRENGTH, WALSH_DEGREE, MEAN_DEGREE)
_LACKED_BY_CONSTANT = {STRENGTH: "shares", MEAN_DEGREE: "degree"}


@dataclass(frozen=True, repr=False)
class ShiftReport(Report):
    """The report of `compare`. Its `answer_tables` are printed whole, so that every verdict has its numbers."""

    answer_tables: Sequence[Table] = ()

    def _shown_tables(self) -> list[Table]:
        return [*self.answer_tables, *super()._shown_tables()]

    def _short_passage(self) -> Passage:
        return replace(super()._short_passage(), tables=self.answer_tables)

    def _figure_text(self) -> FigureText:
        baseline = shortened(self.facts["baseline"], 18)
        title = f"Does a method rely on larger groups of patches than {baseline}?"
        return replace(super()._figure_text(), title=title)


@dataclass(frozen=True)
class _Presentation:
    """The parts of a report that depend on which claim gives the answer. `claim` explains that claim."""

    claim: str
    answer_table: Table
    tables: dict[str, Table]
    notes: list[str]
    panels: list[Panel]
    footnote: str
    main_panels: int | None = None
    facts: dict[str, Any] = field(default_factory=dict)


def _present_shares(shifts: Shifts) -> _Presentation:
    low = low_orders(shifts.n_players)
    return _Presentation(
        claim=SHARE_CLAIM,
        answer_table=share_answer_table(shifts),
        tables=share_tables(shifts),
        notes=share_notes(shifts),
        panels=share_panels(shifts),
        footnote=share_footnote(shifts),
        main_panels=4 if low else 3,
        facts={"high_orders": high_orders(shifts.n_players), "low_orders": low},
    )


def _present_degrees(shifts: Shifts) -> _Presentation:
    return _Presentation(
        claim=DEGREE_CLAIM,
        answer_table=degree_answer_table(shifts),
        tables=degree_tables(shifts),
        notes=degree_notes(shifts),
        panels=degree_panels(shifts),
        footnote=degree_footnote(shifts),
    )


_PRESENTATIONS = {BY_SHARES: _present_shares, BY_DEGREE: _present_degrees}


def shift_report(measurements: Measurements, reward: str, seed: int = 0) -> ShiftReport:
    """Judge whether each method shifts strength to higher orders than the first. `seed` is that of the bootstrap."""
    names = list(measurements.of(measurements.main))
    constant = _constant_methods(measurements)
    lacked = _LACKED_BY_CONSTANT[measurements.main]
    left_out = [
        f"The reward of {name} does not depend on the players, so it has no {lacked} to compare." for name in constant
    ]
    varying = [name for name in names if name not in constant]
    if names[0] in constant or len(varying) < 2:
        return ShiftReport("compare", left_out, {}, [], {"baseline": names[0]})

    shifts = judge_shifts(measurements.only(varying), reward, seed)
    parts = _PRESENTATIONS[shifts.main_claim](shifts)
    level = shifts.main.level
    obstacles = left_out + limits(shifts)
    findings = [method_finding(shifts, method) for method in shifts.main.methods]
    together = [joint_finding(row, len(shifts.main.methods)) for row in parts.tables["together"].rows[:1]]
    facts = {
        "baseline": shifts.main.baseline,
        "n_images": shifts.n_images,
        "n_players": shifts.n_players,
        "level": level,
        "seeds": shifts.seeds,
    }
    notes = [
        parts.claim,
        *interval_notes(shifts.seeds, level),
        *settling_notes(parts.answer_table),
        *seed_cautions(shifts.seeds),
        *parts.notes,
    ]
    return ShiftReport(
        "compare",
        findings + together + obstacles,
        parts.tables | _further_tables(shifts),
        notes,
        facts | parts.facts,
        panels=parts.panels,
        main_panels=parts.main_panels,
        answer=shift_answer(shifts) + obstacles,
        footnote=f"{parts.footnote} The figure has {interval_text(shifts.seeds, level)}.",
        answer_tables=[parts.answer_table],
    )


def _constant_methods(measurements: Measurements) -> list[str]:
    """Return the methods that have a seed whose reward is constant on every image."""
    measure = measurements.main
    by_method = measurements.of(measure)
    return [name for name, values in by_method.items() if not measure.entries(values.rows).any(axis=(1, 2)).all()]


def _further_tables(shifts: Shifts) -> dict[str, Table]:
    """Return a table for each measure that no other table shows."""
    measures = [measure for measure in shifts.measurements.measures if measure not in _HAVE_OWN_TABLES]
    return {measure.name.replace(" ", "_"): mean_table(shifts, measure) for measure in measures}
