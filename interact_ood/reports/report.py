"""What every analysis returns: tables and statements that print, export and plot."""

import html
import json
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..support.errors import InputError
from ..support.safe_files import write_text
from ..support.text import literal
from .exports import csv_text
from .figure_files import FIGURE_FORMATS, check_figure_path, embedded, save
from .layout import FigureText
from .panels import Panel, Plottable, figure_of
from .table import NO_MATHS, Table, first_rows
from .wording import Cause, Caution, as_html, as_text

TABLE_FORMATS = (".csv", ".json", ".tex", ".html")
_MOST_ROWS = 20  # of the main table, so that an answer fits a screen


def check_output_path(path: str | PathLike[str]) -> None:
    if Path(path).suffix.lower() not in (*FIGURE_FORMATS, *TABLE_FORMATS):
        raise InputError(f"Cannot tell what to write to {path}: end it in {', '.join(FIGURE_FORMATS + TABLE_FORMATS)}.")
    if Path(path).suffix.lower() in FIGURE_FORMATS:
        check_figure_path(Path(path))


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
        """Everything but the arrays, in JSON's types."""
        tables = {name: list(table.flat_rows()) for name, table in self.tables.items()}
        words = {"answer": self._answer(), "findings": self.findings, "notes": self.notes}
        return {"kind": self.kind, **self.facts, **words, "tables": tables}

    def details(self) -> str:
        """The answer with all findings, tables and notes, as text."""
        return as_text(*self._everything())

    def save(self, path: str | PathLike[str], *, details: bool = False) -> list[Path]:
        """Write the figure (.png, .pdf, .svg), everything (.json), the tables (.csv, .tex) or a page (.html).

        Returns the files. The first table goes to the file named, and each other beside it, with its name appended.
        With `details`, a figure has all its panels.
        """
        check_output_path(path)
        path = Path(path)
        if path.suffix.lower() in (".csv", ".tex"):
            # Where there are no figures to give, the findings say why.
            tables = {name: table for name, table in self.tables.items() if table.rows}
            tables = tables or {"findings": Table("", {}, [{"finding": text} for text in self.findings])}
            files = [path, *(path.with_stem(f"{path.stem}-{name}") for name in list(tables)[1:])]
            for file, table in zip(files, tables.values(), strict=True):
                write_text(file, table.latex() if path.suffix.lower() == ".tex" else csv_text(list(table.flat_rows())))
            return files
        if path.suffix.lower() == ".json":
            write_text(path, json.dumps(self.to_dict(), indent=1, allow_nan=False) + "\n")
        elif path.suffix.lower() == ".html":
            write_text(path, self._page())
        else:
            save(figure_of(self, details), path)
        return [path]

    def _page(self) -> str:
        head = f'<!DOCTYPE html><meta charset="utf-8"><title>{html.escape(self.kind)}</title>'
        picture = embedded(figure_of(self, details=True))
        return f'{head}{self._repr_html_()}<img alt="The figure" src="data:image/png;base64,{picture}">'

    def _panels(self) -> Sequence[Panel]:
        return self.panels or [Report._statement]

    def _main_panels(self) -> Sequence[Panel]:
        return self._panels()[: self.main_panels]

    def _figure_text(self) -> FigureText:
        return FigureText(footnote=self.footnote, provenance=" ".join([*self._answer(), *self._other_notes()]))

    def _statement(self, ax: Any) -> None:
        ax.set_axis_off()
        ax.text(0.5, 0.5, literal(" ".join(self._answer())), ha="center", va="center", wrap=True)

    def _answer(self) -> list[str]:
        causes = dict.fromkeys(note for note in self.notes if isinstance(note, Cause))
        return [*(self.answer or self.findings), *causes]

    def _other_notes(self) -> list[str]:
        return [note for note in dict.fromkeys(self.notes) if not isinstance(note, Cause)]

    def _shown(self) -> list[Table]:
        others = [table for table in self.tables.values() if table is not self.main_table]
        return [table for table in (self.main_table, *others) if table and table.columns and table.rows]

    def _brief(self) -> tuple[list[str], list[Table], list[str]]:
        tables = [first_rows(table, _MOST_ROWS) for table in self._shown()[:1]]
        return self._answer(), tables, [note for note in self._other_notes() if isinstance(note, Caution)]

    def _everything(self) -> tuple[list[str], list[Table], list[str]]:
        tables = self._shown()
        if whole := [table for table in tables[1:] if table.rows is tables[0].rows]:  # the first only hides columns
            tables = [whole[0], *(table for table in tables[1:] if table is not whole[0])]
        return list(dict.fromkeys([*self._answer(), *self.findings])), tables, self._other_notes()

    def _has_details(self) -> bool:
        return self._brief() != self._everything()

    def __repr__(self) -> str:
        return as_text(*self._brief())

    def _repr_html_(self) -> str:
        brief: Any = self._brief()
        every: Any = self._everything()
        rest = [[one for one in part if one not in shown] for part, shown in zip(every, brief, strict=True)]
        more = f"<details><summary>Details</summary>{as_html(*rest)}</details>" * any(rest)
        return f'<div class="{NO_MATHS}">{as_html(*brief)}{more}</div>'
