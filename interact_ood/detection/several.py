"""The evaluations of several models, or of many scores, side by side."""

import numpy as np
from matplotlib.axes import Axes

from ..reports.intervals import Estimate
from ..reports.marks import draw_forest, percent_axis
from ..reports.report import Report
from ..reports.style import series_styles
from ..reports.table import Table, table_columns
from ..reports.wording import merged_notes
from . import MEAN_ROWS
from .answer import detection_answer, detection_table

AUROC_FOOTNOTE = "Lines: 95% intervals over images."

_SHARED_FACTS = ("dataset", "n_images", "fpr95_convention")


def _stacked(reports: dict[str, Report], name: str) -> Table:
    """Join one table of all reports, with a column for the model."""
    first = next(iter(reports.values()))[name]
    rows = [{"model": model} | row for model, report in reports.items() for row in report[name].rows]
    empty_row = dict.fromkeys(key for row in rows for key in row)
    shown = table_columns("model") | first.columns if first.columns else {}
    return Table(first.title, shown, [empty_row | row for row in rows])


def _accuracy(report: Report) -> Estimate | None:
    facts = report.facts
    if facts["accuracy"] is None:
        return None
    return Estimate(facts["accuracy"], facts["accuracy_low"], facts["accuracy_high"])


def side_by_side(reports: dict[str, Report]) -> Report:
    first = next(iter(reports.values()))
    tables = {name: _stacked(reports, name) for name in first.tables}
    accuracy_rows = [{"model": model, "accuracy": _accuracy(report)} for model, report in reports.items()]
    tables["accuracy"] = Table("Accuracy", {}, accuracy_rows)
    notes = merged_notes({model: report.notes for model, report in reports.items()})

    facts = {key: first.facts[key] for key in _SHARED_FACTS}
    facts["models"] = {}
    findings = []
    arrays: dict[str, np.ndarray] = {}
    for model, report in reports.items():
        facts["models"][model] = {key: value for key, value in report.facts.items() if key not in _SHARED_FACTS}
        findings += [f"{model}: {finding}" for finding in report.findings]
        arrays |= {f"{model}: {key}": values for key, values in report.arrays.items()}

    metrics = tables["metrics"]
    if not metrics.rows:
        return Report("evaluate", findings, tables, notes, facts, arrays)
    accuracies = {model: report.facts["accuracy"] for model, report in reports.items()}
    return Report(
        "evaluate",
        findings,
        tables,
        notes,
        facts,
        arrays,
        [auroc_panel],
        answer=detection_answer(metrics, arrays, facts["dataset"]),
        main_table=detection_table(metrics, tables["thresholds"], accuracies),
        footnote=AUROC_FOOTNOTE,
    )


def auroc_panel(report: Report, ax: Axes) -> None:
    table = report["metrics"]
    names = [name for name in dict.fromkeys(table["set"]) if name not in MEAN_ROWS]
    rows = table.where(set=names[0]).rows
    labels = [", ".join(row[key] for key in ("model", "score") if key in row) for row in rows]
    draw_forest(ax, labels, {name: table.where(set=name)["auroc"] for name in names}, series_styles(names))
    percent_axis(ax.xaxis)
    ax.set(xlabel="AUROC", title="Detection")
