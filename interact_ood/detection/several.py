"""The evaluations of several models, or of many scores, side by side."""

from matplotlib.axes import Axes

from ..reports.intervals import Estimate
from ..reports.marks import forest, percent_axis
from ..reports.report import Report
from ..reports.style import series_styles
from ..reports.table import Table, show
from ..reports.wording import merged_notes
from . import MEAN_ROWS
from .answer import detection_answer, detection_table

AUROC_FOOTNOTE = "Lines: 95% intervals over images."


def _stacked(reports: dict[str, Report], name: str) -> Table:
    rows = [{"model": model} | row for model, report in reports.items() for row in report[name].rows]
    keys, first = dict.fromkeys(key for row in rows for key in row), next(iter(reports.values()))[name]
    return Table(first.title, first.columns and show("model") | first.columns, [keys | row for row in rows])


def side_by_side(reports: dict[str, Report]) -> Report:
    first, accuracies = next(iter(reports.values())), []
    for name, report in reports.items():
        ends = [report.facts[f"accuracy{end}"] for end in ("", "_low", "_high")]
        accuracies.append({"model": name, "accuracy": None if ends[0] is None else Estimate(*ends)})
    tables = {name: _stacked(reports, name) for name in first.tables}
    tables["accuracy"] = Table("Accuracy", {}, accuracies)
    notes = merged_notes({name: report.notes for name, report in reports.items()})
    facts = {key: first.facts[key] for key in ("dataset", "n_images", "fpr95_convention")}
    facts["models"] = {
        name: {key: value for key, value in report.facts.items() if key not in facts}
        for name, report in reports.items()
    }
    findings = [f"{name}: {text}" for name, report in reports.items() for text in report.findings]
    arrays = {f"{name}: {key}": values for name, report in reports.items() for key, values in report.arrays.items()}
    if not (metrics := tables["metrics"]).rows:
        return Report("evaluate", findings, tables, notes, facts, arrays)
    main = detection_table(metrics, {name: report.facts["accuracy"] for name, report in reports.items()})
    answer = detection_answer(metrics, arrays, facts["dataset"])
    return Report(
        "evaluate",
        findings,
        tables,
        notes,
        facts,
        arrays,
        [auroc_panel],
        answer=answer,
        main_table=main,
        footnote=AUROC_FOOTNOTE,
    )


def auroc_panel(report: Report, ax: Axes) -> None:
    table = report["metrics"]
    names = [name for name in dict.fromkeys(table["set"]) if name not in MEAN_ROWS]
    rows = table.where(set=names[0]).rows
    labels = [", ".join(row[key] for key in ("model", "score") if key in row) for row in rows]
    forest(ax, labels, {name: table.where(set=name)["auroc"] for name in names}, series_styles(names))
    percent_axis(ax.xaxis)
    ax.set(xlabel="AUROC", title="Detection")
