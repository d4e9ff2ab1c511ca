"""What a study prints first: its conclusion, and the table of the tests behind it."""

from dataclasses import replace

from ...reports.table import Table
from ...support.text import counted
from ..definition import Arm, Study
from .conclusion import Tables, study_conclusion, verdict_counts
from .kinds import CHENG, DU, LABELS
from .names import full_name


def study_answer(study: Study, tables: Tables) -> list[str]:
    """Return the opening paragraphs of a report."""
    conclusion = study_conclusion(study, tables)
    opening = f"{study.title} ({counted(len(study.cells), 'model')}). {conclusion.headline}"
    findings = [f"{finding.topic}. {finding.text}" for finding in conclusion.findings]
    return [opening, _background(study, tables), *findings]


def _background(study: Study, tables: Tables) -> str:
    text = (
        f"The papers. {CHENG} (2025) claim that training methods improve out-of-distribution (OOD) detection by a "
        "shift to high orders: the classifier comes to rely on many patches of an image at once."
    )
    if LABELS.name in tables["claims"]["kind"]:
        text += f" {DU} (2024) claim that class labels help detection."
    return f"{text} Here the baseline, with which methods are compared, is {_named(study.arms[0])}."


def _named(arm: Arm) -> str:
    name = full_name(arm)
    return name if name == arm.label else f"{arm.label} ({name})"


def main_table(tables: Tables) -> Table:
    """Return the hypotheses, or else the figures of each method. The conclusion has the main claims in words."""
    if tables["hypotheses"].rows:
        return _without(tables["hypotheses"], "level", "over", "outlook")
    return _without(tables["detection"], "near", "far", "fpr95")


def _without(table: Table, *hidden: str) -> Table:
    return replace(table, columns={key: form for key, form in table.columns.items() if key not in hidden})


def tally(table: Table, heading: str) -> str:
    """Return a line with the number of rows that have each verdict."""
    counts = [f"{name} ({count})" for name, count in verdict_counts(table.rows).items()]
    return f"{heading}: {', '.join(counts)}."
