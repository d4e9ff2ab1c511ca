"""An answer with its tables and notes, for a terminal and for a page."""

import html
import textwrap
from collections.abc import Callable, Mapping, Sequence

from ..support.text import listed, printable
from .exports import WIDTH
from .table import Table


class Caution(str):
    """A note that can change how a number is read, and so is shown even without details."""


class Cause(Caution):
    """A note on what decides the answer by construction, which is therefore said as part of the answer."""


def merged_notes(by_name: Mapping[str, Sequence[str]], named: Callable[[list[str]], str] = listed) -> list[str]:
    """The notes on several models. Each is said once, with the models that it is about unless it is about all."""
    about: dict[str, list[str]] = {}
    for name, notes in by_name.items():
        for note in notes:
            about.setdefault(note, []).append(name)
    return [
        note if len(names) == len(by_name) else type(note)(f"{named(names)}: {note}") for note, names in about.items()
    ]


def _filled(text: str, start: str = "") -> str:
    whole = {"break_long_words": False, "break_on_hyphens": False}  # so that flags and paths can be copied
    return textwrap.fill(printable(text), WIDTH, initial_indent=start, subsequent_indent="  ", **whole)  # type: ignore[arg-type]


def as_text(sentences: Sequence[str], tables: Sequence[Table], notes: Sequence[str]) -> str:
    parts = ["\n".join(map(_filled, sentences)), *map(str, tables), "\n".join(_filled(note, "- ") for note in notes)]
    return "\n\n".join(filter(None, parts))


def as_html(sentences: Sequence[str], tables: Sequence[Table], notes: Sequence[str]) -> str:
    items = "".join(f"<li>{html.escape(text)}</li>" for text in notes)
    paragraphs = "".join(f"<p>{html.escape(text)}</p>" for text in sentences)
    return paragraphs + "".join(table._repr_html_() for table in tables) + f"<ul>{items}</ul>" * bool(items)
