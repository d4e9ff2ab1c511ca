"""Tables for a terminal, as CSV and as LaTeX. Users' text stays text in all three."""

import csv
import io
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

from ..support.text import printable

TERMINAL_WIDTH = 110  # characters
_NARROWEST = 24  # of a column whose sentences are wrapped
_GAP = "  "  # between columns
_INTERVAL = re.compile(r"\[\S{1,9}, \S{1,9}\]")

_FORMULA_STARTS = (
    *"=+-@",
    "\N{FULLWIDTH EQUALS SIGN}",
    "\N{FULLWIDTH PLUS SIGN}",
    "\N{FULLWIDTH HYPHEN-MINUS}",
    "\N{FULLWIDTH COMMERCIAL AT}",
)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")

_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "|": r"\textbar{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",  # babel makes commands of double quotes
        # At the start of a row, these two would be options of the \\ before it.
        "[": "{[}",
        "*": "{*}",
    }
)
# Beyond ASCII, pdfLaTeX stops at any character but these, unless further packages are loaded.
_UNKNOWN_TO_PDFLATEX = re.compile(r"[^ -~¡¿À-ÏÑ-Ýß-ïñ-ýÿĀ-ăĆ-ďĒ-ėĚ-ĥĨ-ĭİıĴ-ķĹ-ľŁ-ňŌ-ťŨ-űŴ-ž–—‘’“”…]")  # noqa: RUF001
_GREEK_CAPITALS = ("gamma", "delta", "theta", "lambda", "xi", "pi", "sigma", "upsilon", "phi", "psi", "omega")
_MATHS_SYMBOLS = {
    "\N{PLUS-MINUS SIGN}": r"\pm",
    "\N{MULTIPLICATION SIGN}": r"\times",
    "\N{MINUS SIGN}": "-",
    "\N{LESS-THAN OR EQUAL TO}": r"\leq",
    "\N{GREATER-THAN OR EQUAL TO}": r"\geq",
    "\N{RIGHTWARDS ARROW}": r"\rightarrow",
    "\N{DEGREE SIGN}": r"^\circ",
    "\N{MICRO SIGN}": r"\mu",
}
_LIGATURE = re.compile(r"([-',])(?=\1)")  # doubled, each would become a dash or a quotation mark


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]], alignment: str) -> str:
    """Return a table for a terminal. `alignment` has one "<" or ">" for each column."""
    printable_rows = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = _column_widths(printable_rows, alignment)
    lines = []
    for row in printable_rows:
        for cells in _wrapped_lines(row, widths):
            padded = [f"{cell:{side}{width}}" for cell, side, width in zip(cells, alignment, widths, strict=True)]
            lines.append(_GAP.join(padded).rstrip())
    return "\n".join(lines)


def _column_widths(rows: list[list[str]], alignment: str) -> list[int]:
    """Return the width of each column. The widest columns of text give way until the table fits."""
    columns = list(zip(*rows, strict=True))
    widths = [max(map(len, column)) for column in columns]
    narrowest = [_narrowest_width(column) for column in columns]
    room = TERMINAL_WIDTH - len(_GAP) * (len(columns) - 1)
    while sum(widths) > room:
        shrinkable = [place for place, side in enumerate(alignment) if side == "<" and widths[place] > narrowest[place]]
        if not shrinkable:
            break
        widest = max(shrinkable, key=lambda place: widths[place])
        widths[widest] -= 1
    return widths


def _narrowest_width(column: Sequence[str]) -> int:
    """Return the least width at which no word is broken, also on an indented line."""
    words = " ".join(column).split()
    longest = max(map(len, words), default=0)
    return max(_NARROWEST, longest + 1)


def _wrapped_lines(row: list[str], widths: list[int]) -> Iterator[tuple[str, ...]]:
    lines_by_cell = [_wrapped_cell(cell, width) for cell, width in zip(row, widths, strict=True)]
    return zip_longest(*lines_by_cell, fillvalue="")


def _wrapped_cell(cell: str, width: int) -> list[str]:
    if len(cell) <= width:
        return [cell]
    # An interval stays on one line. Cells are printable, so they have no NUL of their own.
    joined = _INTERVAL.sub(lambda match: match[0].replace(" ", "\0"), cell)
    lines = textwrap.wrap(joined, width, subsequent_indent=" ", break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines]


def csv_text(rows: Sequence[Mapping[str, object]]) -> str:
    """Return the rows as CSV, with a column for each key that any of them has."""
    keys = list(dict.fromkeys(key for row in rows for key in row))
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow([_spreadsheet_safe(key) for key in keys])
    for row in rows:
        writer.writerow([_spreadsheet_safe(row.get(key)) for key in keys])
    return stream.getvalue()


def _spreadsheet_safe(value: object) -> object:
    """Spell out control characters, and put a quote before text that a spreadsheet would run as a formula."""
    if not isinstance(value, str):
        return value
    text = _CONTROL_CHARACTER.sub(lambda match: printable(match[0]), value)
    if text.lstrip().startswith(_FORMULA_STARTS):
        return f"'{text}"
    return text


def latex_text(title: str, header: Sequence[str], rows: Sequence[Sequence[str]], alignment: str) -> str:
    """Return a tabular for the booktabs package. `alignment` has one "l" or "r" for each column."""
    lines = [
        f"% {printable(title)}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        _latex_row(header),
        r"\midrule",
        *map(_latex_row, rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _latex_row(cells: Sequence[str]) -> str:
    return " & ".join(map(_latex_cell, cells)) + r" \\"


def _latex_cell(text: str) -> str:
    escaped = unicodedata.normalize("NFC", printable(text)).translate(_LATEX_ESCAPES)
    escaped = _LIGATURE.sub(r"\1{}", escaped)
    return _UNKNOWN_TO_PDFLATEX.sub(lambda match: _latex_character(match[0]), escaped)


def _latex_character(character: str) -> str:
    """Return a character as a symbol of mathematics. Any other stays for XeTeX and LuaTeX, and is else spelt out."""
    symbol = _MATHS_SYMBOLS.get(character) or _greek_command(character)
    if symbol:
        return rf"\ensuremath{{{symbol}}}"
    return rf"{{\ifdefined\Umathcode {character}\else[U+{ord(character):04X}]\fi}}"


def _greek_command(character: str) -> str | None:
    """Return LaTeX's command for a Greek letter. It has none for those that look like Latin ones."""
    match = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, ""))
    if match is None or not "\N{GREEK CAPITAL LETTER ALPHA}" <= character <= "\N{GREEK SMALL LETTER OMEGA}":
        return None
    name = match[2].lower().replace("lamda", "lambda")
    if match[1] == "SMALL":
        return None if name == "omicron" else f"\\{name}"
    return f"\\{name.capitalize()}" if name in _GREEK_CAPITALS else None
