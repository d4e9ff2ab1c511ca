"""Markdown that reads well both as a plain file and when it is rendered."""

import re
import textwrap
from collections.abc import Iterable, Sequence

WIDTH = 120

_CODE = re.compile(r"(`[^`]+`)")
_PATTERN = re.compile(r"""(["'])[^\s"']*\*[^\s"']*\1""")  # such as '*.jpg'
_EMPHASIS = r"(?<![\w*])\*[A-Za-z][A-Za-z -]*\*(?![\w*])"
_MARKUP = re.compile(rf"(?P<emphasis>{_EMPHASIS})|[*~]|<(?=[A-Za-z/])")
_WOULD_START_A_BLOCK = re.compile(r" (?=([-+]|#+|\d+[.)]) |[>=])")
_GLUE = "\0"  # stands for a space at which no line may break


def page(title: str, introduction: str, parts: Iterable[str]) -> str:
    blocks = [f"# {title}", "<!-- Written by docs/build.py. -->", wrapped(introduction), *parts]
    return "\n\n".join(block for block in blocks if block) + "\n"


def code(text: object) -> str:
    return f"`{text}`"


def link(text: str, heading: str) -> str:
    """Return a link to a heading of the same page."""
    return f"[{text}](#{heading.lower().replace(' ', '-')})"


def _escaped_mark(mark: re.Match[str]) -> str:
    return mark["emphasis"] or f"\\{mark[0]}"


def escaped(text: str) -> str:
    """Turn plain text with `code` and *emphasis* in it into Markdown that shows the same."""
    text = text.replace("2**n", "2^n")
    parts = [part if _CODE.fullmatch(part) else _PATTERN.sub(r"`\g<0>`", part) for part in _CODE.split(text)]
    parts = _CODE.split("".join(parts))
    return "".join(part if _CODE.fullmatch(part) else _MARKUP.sub(_escaped_mark, part) for part in parts)


def wrapped(text: str, first: str = "", rest: str = "") -> str:
    """Break a paragraph into lines. The first starts with `first`, and the others with `rest`."""
    text = " ".join(text.split())
    text = _CODE.sub(lambda span: span[0].replace(" ", _GLUE), text)
    text = _WOULD_START_A_BLOCK.sub(_GLUE, text)
    lines = textwrap.fill(
        text, WIDTH, initial_indent=first, subsequent_indent=rest, break_long_words=False, break_on_hyphens=False
    )
    return lines.replace(_GLUE, " ")


def bullet(text: str) -> str:
    return wrapped(text, "- ", "  ")


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(headings), "|---" * len(headings) + "|", *map(line, rows)])


def table_by_job(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table whose first column names each job once."""
    shown = []
    previous_job = None
    for job, *cells in rows:
        shown.append(["" if job == previous_job else job, *cells])
        previous_job = job
    return table(headings, shown)
