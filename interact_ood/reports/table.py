"""Rows of results, with their intervals."""

import html
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from ..support.text import printable
from .exports import latex_text, text_table
from .intervals import Estimate

if TYPE_CHECKING:
    from pandas import DataFrame

NO_MATHS = "tex2jax_ignore mathjax_ignore"  # HTML classes that keep notebooks from reading dollar signs as mathematics


class Worded(str):
    """A value that programs rely on, for which people read another word."""

    wording: str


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
        return [[cell_text(row[key], spec) for key, (_, spec) in self.columns.items()] for row in self.rows]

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

    def to_pandas(self) -> "DataFrame":
        """With all keys, and each estimate as three columns: `key`, `key_low` and `key_high`."""
        from pandas import DataFrame

        rows = [
            {key: str.__str__(one) if isinstance(one, str) else one for key, one in row.items()}
            for row in self.flat_rows()
        ]
        return DataFrame(rows) if rows else DataFrame(columns=list(self.columns))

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
        return f'<table class="{NO_MATHS}"><caption>{html.escape(self.title)}</caption>{head}{body}</table>'


def first_rows(table: Table, count: int) -> Table:
    """The title says if there are more."""
    if len(table.rows) <= count:
        return table
    return Table(f"{table.title} (the first {count} of {len(table.rows):,} rows)", table.columns, table.rows[:count])


def known_columns(title: str, columns: dict[str, tuple[str, str]], rows: list[dict[str, Any]]) -> Table:
    """A table that shows only the columns in which some row has a value. Rows need not have all keys."""
    keys = dict.fromkeys(key for row in rows for key in row)
    shown = {key: form for key, form in columns.items() if any(row.get(key) is not None for row in rows)}
    return Table(title, shown, [keys | row for row in rows])


def cell_text(value: Any, spec: str) -> str:
    if isinstance(value, Estimate):
        ends = "" if value.low is None else f" [{cell_text(value.low, spec)}, {cell_text(value.high, spec)}]"
        return cell_text(value.value, spec) + ends
    if value is None:
        return "-"
    return getattr(value, "wording", value) if isinstance(value, str) else format(value, spec)


def show(*plain: str, **others: str | tuple[str, str]) -> dict[str, tuple[str, str]]:
    """A table's `columns`: keys of text, then keys with their number format, or with their heading and format."""
    given = dict.fromkeys(plain, "") | others
    return {key: (key.replace("_", " "), form) if isinstance(form, str) else form for key, form in given.items()}
