"""What every analysis returns: tables and statements that print, export and plot."""

import html
import json
import textwrap
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..figures import FIGURE_FORMATS, Plottable
from ..intervals import Estimate
from ..safe_files import write_text
from .exports import csv_text, latex_text
from .tables import printable, text_table

TABLE_FORMATS = (".csv", ".json", ".tex")


@dataclass(frozen=True)
class Table:
    """Rows of text, numbers and `Estimate`s.

    `columns` gives the heading and number format of those keys that are shown; exports have all keys.
    """

    title: str
    columns: dict[str, tuple[str, str]]
    rows: list[dict[str, Any]]

    def __getitem__(self, key: str) -> list[Any]:
        return [row[key] for row in self.rows]

    def where(self, **wanted: Any) -> "Table":
        rows = [row for row in self.rows if all(row[key] == value for key, value in wanted.items())]
        return Table(self.title, self.columns, rows)

    def cells(self) -> list[list[str]]:
        return [[_cell(row[key], spec) for key, (_, spec) in self.columns.items()] for row in self.rows]

    def flat_rows(self) -> Iterator[dict[str, Any]]:
        """With each estimate as three columns: `key`, `key_low` and `key_high`."""
        estimated = {key for row in self.rows for key, value in row.items() if isinstance(value, Estimate)}
        for row in self.rows:
            flat: dict[str, Any] = {}
            for key, value in row.items():
                if key in estimated:
                    ends = asdict(value).values() if isinstance(value, Estimate) else (value, None, None)
                    flat |= zip((key, f"{key}_low", f"{key}_high"), ends, strict=True)
                else:
                    flat[key] = value
            yield flat

    def __str__(self) -> str:
        headings, specs = zip(*self.columns.values(), strict=True)
        alignment = "".join(">" if spec else "<" for spec in specs)
        return f"{printable(self.title)}\n{text_table(headings, self.cells(), alignment)}"

    def latex(self) -> str:
        """The shown columns, or all if none is shown."""
        columns = self.columns or {
            key: (key, "" if isinstance(value, str) else ".4g") for key, value in self.rows[0].items()
        }
        headings, specs = zip(*columns.values(), strict=True)
        alignment = "".join("r" if spec else "l" for spec in specs)
        return latex_text(self.title, headings, Table("", columns, self.rows).cells(), alignment)

    def _repr_html_(self) -> str:
        def line(tag: str, cells: Any) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        head = line("th", (heading for heading, _ in self.columns.values()))
        body = "".join(line("td", row) for row in self.cells())
        return f"<table><caption>{html.escape(self.title)}</caption>{head}{body}</table>"


def _cell(value: Any, spec: str) -> str:
    if isinstance(value, Estimate):
        ends = "" if value.low is None else f" [{_cell(value.low, spec)}, {_cell(value.high, spec)}]"
        return _cell(value.value, spec) + ends
    if value is None:
        return "-"
    return value if isinstance(value, str) else format(value, spec)


def estimate_text(estimate: Estimate, spec: str) -> str:
    return _cell(estimate, spec)


def check_output_path(path: str | PathLike[str]) -> None:
    if Path(path).suffix.lower() not in (*FIGURE_FORMATS, *TABLE_FORMATS):
        raise InputError(f"Cannot tell what to write to {path}: end it in {', '.join(FIGURE_FORMATS + TABLE_FORMATS)}.")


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
    """

    kind: str
    findings: list[str]
    tables: dict[str, Table]
    notes: list[str]
    facts: dict[str, Any]
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Table:
        return self.tables[name]

    def to_dict(self) -> dict[str, Any]:
        tables = {name: list(table.flat_rows()) for name, table in self.tables.items()}
        return {"kind": self.kind, **self.facts, "findings": self.findings, "notes": self.notes, "tables": tables}

    def save(self, path: str | PathLike[str]) -> list[Path]:
        """Write the figure (.png, .pdf, .svg), everything (.json) or the tables (.csv, .tex). Returns the files.

        The first table goes to the file named, and each other beside it, with its name appended.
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
        else:
            self._save_figure(path)
        return [path]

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
