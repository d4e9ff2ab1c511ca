"""Tables for a terminal, as CSV and as LaTeX. Users' text stays text in all three."""

import csv
import io
import re
import textwrap
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

from ..support.text import printable

WIDTH = 110  # of a terminal, in characters
_NARROWEST = 24  # of a column whose sentences are wrapped


def _widths(lines: list[list[str]], alignment: str) -> list[int]:
    """The widest columns of text give way until the table fits."""
    columns = list(zip(*lines, strict=True))
    widths = [max(map(len, column)) for column in columns]
    words = [max((len(word) + 1 for cell in column for word in cell.split()), default=0) for column in columns]
    while sum(widths) + 2 * len(widths) - 2 > WIDTH:
        able = [at for at, side in enumerate(alignment) if side == "<" and widths[at] > max(_NARROWEST, words[at])]
        if not able:
            break
        widths[max(able, key=widths.__getitem__)] -= 1
    return widths


def _wrapped(row: list[str], widths: list[int]) -> Iterator[tuple[str, ...]]:
    cells = (
        [cell] if len(cell) <= width else textwrap.wrap(cell, width, subsequent_indent=" ", break_on_hyphens=False)
        for cell, width in zip(row, widths, strict=True)
    )
    return zip_longest(*cells, fillvalue="")


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]], alignment: str) -> str:
    """`alignment` has one "<" or ">" for each column."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = _widths(cells, alignment)
    lines = [line for row in cells for line in _wrapped(row, widths)]
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(line, alignment, widths, strict=True)).rstrip()
        for line in lines
    )


_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}"}  # the last two would be options of \\
    | {"`": r"\textasciigrave{}", '"': r"\texttt{\char34}"}  # babel makes commands of double quotes
)
_LIGATURE = re.compile(r"([-',])(?=\1)")  # doubled, each would become a dash or a quotation mark


_FORMULA_STARTS = tuple("=+-@\N{FULLWIDTH EQUALS SIGN}\N{FULLWIDTH PLUS SIGN}\N{FULLWIDTH HYPHEN-MINUS}\uff20")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def _spreadsheet_safe(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading quote. Control characters are spelt out."""
    if not isinstance(value, str):
        return value
    text = _CONTROL.sub(lambda match: printable(match[0]), value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def csv_text(rows: Sequence[dict[str, Any]]) -> str:
    keys = list(dict.fromkeys(key for row in rows for key in row))
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(map(_spreadsheet_safe, keys))
    writer.writerows([_spreadsheet_safe(row.get(key)) for key in keys] for row in rows)
    return stream.getvalue()


def _latex_cell(text: str) -> str:
    escaped = printable(text).translate(_LATEX)
    return _LIGATURE.sub(r"\1{}", escaped)


def latex_text(title: str, header: Sequence[str], rows: Sequence[Sequence[str]], alignment: str) -> str:
    """A tabular for the booktabs package."""
    head, *body = (" & ".join(map(_latex_cell, row)) + r" \\" for row in (header, *rows))
    start = [f"% {printable(title)}", rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule"]
    return "\n".join([*start, *body, r"\bottomrule", r"\end{tabular}", ""])
