"""What every analysis returns: tables and statements that print, export and plot."""

import html
import json
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..support.errors import InputError
from ..support.paths import AnyPath
from ..support.safe_files import write_text
from ..support.text import figure_literal
from .exports import csv_text
from .figure_files import FIGURE_FORMATS, check_figure_path, embedded_png, save_figure
from .layout import FigureText
from .panels import Panel, Plottable, figure_of
from .table import NO_MATHS, Table, first_rows
from .wording import Cause, Caution, Passage

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TABLE_FORMATS = (".csv", ".json", ".tex", ".html")
_MOST_ROWS = 20  # of the main table, so that an answer fits a screen


@dataclass(frozen=True, repr=False)
class Report(Plottable):
    """The result of an analysis. It prints as its answer, one table and its cautions; `details()` has the rest.

    Attributes:
        kind: Which analysis, such as "compare".
        findings: All results, in sentences.
        tables: The figures, by name. `report["name"]` is short for `report.tables["name"]`.
        notes: How they were obtained, and what limits them.
        facts: Single values and settings.
        arrays: Results too large for a table. They are not exported.
        panels: The figure, the main panel first: functions of this report and an axes.
        answer: The result in plain words; by default the findings.
        main_table: The table under the answer; by default the first.
        main_panels: How many panels the figure has unless details are asked for; by default all.
        footnote: What the figure's lines and bands are.
    """

    kind: str
    findings: list[str]
    tables: dict[str, Table]
    notes: list[str]
    facts: dict[str, Any]
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    panels: Sequence[Panel] = field(default=(), compare=False)
    _: KW_ONLY
    answer: Sequence[str] = ()
    main_table: Table | None = None
    main_panels: int | None = None
    footnote: str = ""

    def __getitem__(self, name: str) -> Table:
        return self.tables[name]

    def to_dict(self) -> dict[str, Any]:
        """Return everything but the arrays, in JSON's types."""
        return {
            "kind": self.kind,
            **self.facts,
            "answer": full_answer(self),
            "findings": self.findings,
            "notes": self.notes,
            "tables": {name: list(table.flat_rows()) for name, table in self.tables.items()},
        }

    def details(self) -> str:
        """Return the answer with all findings, tables and notes, as text."""
        return self._long_passage().text()

    def save(self, path: AnyPath, *, details: bool = False) -> list[Path]:
        """Write the figure (.png, .pdf, .svg), everything (.json), the tables (.csv, .tex) or a page (.html).

        Returns the files. The first table goes to the file named, and each other beside it, with its name appended.
        With `details`, a figure has all its panels.
        """
        check_output_path(path)
        path = Path(path)
        suffix = path.suffix.lower()
        if suffix in (".csv", ".tex"):
            return self._save_tables(path)
        if suffix == ".json":
            write_text(path, json.dumps(self.to_dict(), indent=1, allow_nan=False) + "\n")
        elif suffix == ".html":
            write_text(path, self._page())
        else:
            save_figure(figure_of(self, details), path)
        return [path]

    def _save_tables(self, path: Path) -> list[Path]:
        tables = {name: table for name, table in self.tables.items() if table.rows}
        if not tables:  # there are no figures to give, and the findings say why
            tables = {"findings": Table("", {}, [{"finding": finding} for finding in self.findings])}
        files: list[Path] = []
        for name, table in tables.items():
            file = path.with_stem(f"{path.stem}-{name}") if files else path
            text = table.latex() if path.suffix.lower() == ".tex" else csv_text(list(table.flat_rows()))
            write_text(file, text)
            files.append(file)
        return files

    def _page(self) -> str:
        head = f'<!DOCTYPE html><meta charset="utf-8"><title>{html.escape(self.kind)}</title>'
        picture = embedded_png(figure_of(self, details=True))
        return f'{head}{self._repr_html_()}<img alt="The figure" src="data:image/png;base64,{picture}">'

    def _panels(self) -> Sequence[Panel]:
        return self.panels or [Report._draw_answer]

    def _main_panels(self) -> Sequence[Panel]:
        return self._panels()[: self.main_panels]

    def _figure_text(self) -> FigureText:
        provenance = " ".join([*full_answer(self), *self._other_notes()])
        return FigureText(footnote=self.footnote, provenance=provenance)

    def _draw_answer(self, ax: "Axes") -> None:
        ax.set_axis_off()
        ax.text(0.5, 0.5, figure_literal(" ".join(full_answer(self))), ha="center", va="center", wrap=True)

    def _other_notes(self) -> list[str]:
        return [note for note in dict.fromkeys(self.notes) if not isinstance(note, Cause)]

    def _shown_tables(self) -> list[Table]:
        """Return the tables that have something to show, the main one first."""
        others = [table for table in self.tables.values() if table is not self.main_table]
        return [table for table in (self.main_table, *others) if table and table.columns and table.rows]

    def _short_passage(self) -> Passage:
        tables = [first_rows(table, _MOST_ROWS) for table in self._shown_tables()[:1]]
        cautions = [note for note in self._other_notes() if isinstance(note, Caution)]
        return Passage(full_answer(self), tables, cautions)

    def _long_passage(self) -> Passage:
        sentences = list(dict.fromkeys([*full_answer(self), *self.findings]))
        return Passage(sentences, _with_whole_main_table(self._shown_tables()), self._other_notes())

    def __repr__(self) -> str:
        return self._short_passage().text()

    def _repr_html_(self) -> str:
        short = self._short_passage()
        body = short.html()
        details = self._long_passage().without(short).html()
        if details:
            body += f"<details><summary>Details</summary>{details}</details>"
        return f'<div class="{NO_MATHS}">{body}</div>'


def _with_whole_main_table(tables: list[Table]) -> list[Table]:
    """Where the first table only hides columns of a later one, put that one in its place."""
    others = tables[1:]
    for table in others:
        if table.rows is tables[0].rows:
            return [table, *(other for other in others if other is not table)]
    return tables


def full_answer(report: Report) -> list[str]:
    """Return the sentences of a report's answer, and then the notes that are part of it."""
    sentences = report.answer or report.findings
    causes = dict.fromkeys(note for note in report.notes if isinstance(note, Cause))
    return [*sentences, *causes]


def has_details(report: Report) -> bool:
    """Return whether `details()` says more than the report does when it is printed."""
    return report._short_passage() != report._long_passage()


def check_output_path(path: AnyPath) -> None:
    """Refuse a path to which a report cannot be saved."""
    suffix = Path(path).suffix.lower()
    if suffix in FIGURE_FORMATS:
        check_figure_path(Path(path))
    elif suffix not in TABLE_FORMATS:
        raise InputError(f"Cannot tell what to write to {path}: end it in {', '.join(FIGURE_FORMATS + TABLE_FORMATS)}.")
