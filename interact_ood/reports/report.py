"""What every analysis returns: tables and statements that print, export and plot."""

import html
import json
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..support.errors import InputError
from ..support.safe_files import write_text
from ..support.text import literal, printable
from .exports import csv_text
from .figure_files import FIGURE_FORMATS, check_figure_path, embedded, save
from .panels import Panel, Plottable, figure_of
from .table import Table

TABLE_FORMATS = (".csv", ".json", ".tex", ".html")


def check_output_path(path: str | PathLike[str]) -> None:
    if Path(path).suffix.lower() not in (*FIGURE_FORMATS, *TABLE_FORMATS):
        raise InputError(f"Cannot tell what to write to {path}: end it in {', '.join(FIGURE_FORMATS + TABLE_FORMATS)}.")
    if Path(path).suffix.lower() in FIGURE_FORMATS:
        check_figure_path(Path(path))


@dataclass(frozen=True, repr=False)
class Report(Plottable):
    """The result of an analysis.

    Attributes:
        kind: Which analysis, such as "compare".
        findings: The answer, in sentences.
        tables: The figures, by name. `report["name"]` is short for `report.tables["name"]`.
        notes: How they were obtained, and what limits them.
        facts: Single values and settings.
        arrays: Results too large for a table. They are not exported.
        panels: The figure, the main panel first: functions of this report and an axes.
    """

    kind: str
    findings: list[str]
    tables: dict[str, Table]
    notes: list[str]
    facts: dict[str, Any]
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    panels: Sequence[Panel] = field(default=(), compare=False)

    def __getitem__(self, name: str) -> Table:
        return self.tables[name]

    def to_dict(self) -> dict[str, Any]:
        tables = {name: list(table.flat_rows()) for name, table in self.tables.items()}
        return {"kind": self.kind, **self.facts, "findings": self.findings, "notes": self.notes, "tables": tables}

    def save(self, path: str | PathLike[str]) -> list[Path]:
        """Write the figure (.png, .pdf, .svg), everything (.json), the tables (.csv, .tex) or a page (.html).

        Returns the files. The first table goes to the file named, and each other beside it, with its name appended.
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
            save(figure_of(self), path)
        return [path]

    def _page(self) -> str:
        head = f'<!DOCTYPE html><meta charset="utf-8"><title>{html.escape(self.kind)}</title>'
        return (
            f'{head}{self._repr_html_()}<img alt="The figure" src="data:image/png;base64,{embedded(figure_of(self))}">'
        )

    def _panels(self) -> Sequence[Panel]:
        return self.panels or [Report._statement]

    def _statement(self, ax: Any) -> None:
        ax.set_axis_off()
        ax.text(0.5, 0.5, literal(" ".join(self.findings)), ha="center", va="center", wrap=True)

    def _shown(self) -> list[Table]:
        return [table for table in self.tables.values() if table.columns and table.rows]

    def __repr__(self) -> str:
        findings = "\n".join(textwrap.fill(printable(text), 110, subsequent_indent="  ") for text in self.findings)
        notes = "\n".join(textwrap.fill(f"- {printable(text)}", 110, subsequent_indent="  ") for text in self.notes)
        return "\n\n".join(filter(None, [findings, *map(str, self._shown()), notes]))

    def _repr_html_(self) -> str:
        findings = "".join(f"<p><b>{html.escape(text)}</b></p>" for text in self.findings)
        notes = "".join(f"<li>{html.escape(text)}</li>" for text in self.notes)
        tables = "".join(table._repr_html_() for table in self._shown())
        # The classes keep notebooks from reading dollar signs in names as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{findings}{tables}<ul>{notes}</ul></div>'
