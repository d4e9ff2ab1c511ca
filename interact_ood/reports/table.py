"""Rows of results, with their intervals."""

import html
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..support.text import printable
from .exports import latex_text, text_table
from .intervals import Estimate

if TYPE_CHECKING:
    from pandas import DataFrame

NO_MATHS = "tex2jax_ignore mathjax_ignore"  # HTML classes that keep notebooks from reading dollar signs as mathematics

Row = dict[str, Any]  # the cells of a table, by the keys of its columns


@dataclass(frozen=True)
class Table:
    """Rows of text, numbers and `Estimate`s.

    `columns` gives the heading and number format of those keys that are shown; exports have all keys.
    """

    title: str
    columns: dict[str, tuple[str, str]]
    rows: list[Row]

    def __getitem__(self, key: str) -> list[Any]:
        return [row[key] for row in self.rows]

    def where(self, **wanted: object) -> "Table":
        """Return a table of the rows that have these values."""
        rows = [row for row in self.rows if all(row[key] == value for key, value in wanted.items())]
        return Table(self.title, self.columns, rows)

    def cells(self) -> list[list[str]]:
        """Return the shown columns of each row, as text."""
        formats = {key: number_format for key, (_, number_format) in self.columns.items()}
        return [[cell_text(row[key], formats[key]) for key in formats] for row in self.rows]

    def flat_rows(self) -> Iterator[Row]:
        """Yield the rows with each estimate as three columns: `key`, `key_low` and `key_high`."""
        estimated_keys: set[str] = set()
        for row in self.rows:
            estimated_keys.update(key for key, value in row.items() if isinstance(value, Estimate))
        for row in self.rows:
            yield _flat_row(row, estimated_keys)

    def to_pandas(self) -> "DataFrame":
        """Return a data frame with all keys, and each estimate as three columns: `key`, `key_low` and `key_high`."""
        from pandas import DataFrame

        if not self.rows:
            return DataFrame(columns=list(self.columns))
        return DataFrame(list(self.flat_rows()))

    def latex(self) -> str:
        """Return a LaTeX tabular of the shown columns, or of all if none is shown."""
        table = self if self.columns else _showing_all_columns(self)
        return latex_text(self.title, table._headings(), table.cells(), table._alignment(text="l", number="r"))

    def __str__(self) -> str:
        body = text_table(self._headings(), self.cells(), self._alignment(text="<", number=">"))
        return f"{printable(self.title)}\n{body}"

    def _repr_html_(self) -> str:
        head = _html_row("th", self._headings())
        body = "".join(_html_row("td", row) for row in self.cells())
        return f'<table class="{NO_MATHS}"><caption>{html.escape(self.title)}</caption>{head}{body}</table>'

    def _headings(self) -> list[str]:
        return [heading for heading, _ in self.columns.values()]

    def _alignment(self, text: str, number: str) -> str:
        """Return one of the two characters for each shown column, by what it holds."""
        return "".join(number if number_format else text for _, number_format in self.columns.values())


def _flat_row(row: Row, estimated_keys: set[str]) -> Row:
    flat: Row = {}
    for key, value in row.items():
        if key in estimated_keys:
            estimate = value if isinstance(value, Estimate) else Estimate(value)
            flat[key] = estimate.value
            flat[f"{key}_low"] = estimate.low
            flat[f"{key}_high"] = estimate.high
        else:
            flat[key] = value
    return flat


def _showing_all_columns(table: Table) -> Table:
    columns = {key: (key, "" if isinstance(value, str) else ".4g") for key, value in table.rows[0].items()}
    return Table(table.title, columns, table.rows)


def _html_row(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def table_columns(*plain: str, **others: str | tuple[str, str]) -> dict[str, tuple[str, str]]:
    """Return the `columns` of a table. A key is its own heading unless it is given one.

    Args:
        plain: The keys that hold text.
        others: Keys with their number format, or with their heading and format.
    """
    columns = {}
    for key, form in (dict.fromkeys(plain, "") | others).items():
        columns[key] = (key.replace("_", " "), form) if isinstance(form, str) else form
    return columns


def first_rows(table: Table, count: int) -> Table:
    """Return a table of at most `count` rows, whose title says if there are more."""
    if len(table.rows) <= count:
        return table
    title = f"{table.title} (the first {count} of {len(table.rows):,} rows)"
    return Table(title, table.columns, table.rows[:count])


def table_without_blanks(title: str, columns: dict[str, tuple[str, str]], rows: list[Row]) -> Table:
    """Return a table that shows only the columns in which some row has a value. Rows need not have all keys."""
    blank_row = dict.fromkeys(key for row in rows for key in row)
    shown = {key: form for key, form in columns.items() if any(row.get(key) is not None for row in rows)}
    return Table(title, shown, [blank_row | row for row in rows])


def cell_text(value: object, spec: str) -> str:
    """Return a value as a table shows it. `spec` is the format of numbers."""
    if value is None:
        return "-"
    if isinstance(value, str):
        return value
    if not isinstance(value, Estimate):
        return format(value, spec)
    text = cell_text(value.value, spec)
    if value.low is None:
        return text
    return f"{text} [{cell_text(value.low, spec)}, {cell_text(value.high, spec)}]"
