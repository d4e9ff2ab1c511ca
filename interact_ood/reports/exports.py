"""Tables for a terminal, as CSV and as LaTeX. Users' text stays text in all three."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from ..support.text import printable


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]], alignment: str) -> str:
    """`alignment` has one "<" or ">" for each column."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(line, alignment, widths, strict=True)).rstrip()
        for line in lines
    )


_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}"}  # the last two would be options of \\
)


def _spreadsheet_safe(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def csv_text(rows: Sequence[dict[str, Any]]) -> str:
    stream = io.StringIO()
    writer = csv.DictWriter(stream, list(rows[0]))
    writer.writeheader()
    writer.writerows({key: _spreadsheet_safe(value) for key, value in row.items()} for row in rows)
    return stream.getvalue()


def latex_text(title: str, header: Sequence[str], rows: Sequence[Sequence[str]], alignment: str) -> str:
    """A tabular for the booktabs package."""
    head, *body = (" & ".join(printable(cell).translate(_LATEX) for cell in row) + r" \\" for row in (header, *rows))
    start = [f"% {printable(title)}", rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule"]
    return "\n".join([*start, *body, r"\bottomrule", r"\end{tabular}", ""])
