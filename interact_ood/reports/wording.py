"""An answer with its tables and notes, for a terminal and for a page."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from html import escape

from ..support.text import listed, printable
from .exports import TERMINAL_WIDTH
from .table import Table


class Caution(str):
    """A note that can change how a number is read, and so is shown even without details."""


class Cause(Caution):
    """A note on what decides the answer by construction, which is therefore said as part of the answer."""


def merged_notes(by_name: Mapping[str, Sequence[str]], named: Callable[[list[str]], str] = listed) -> list[str]:
    """Return the notes on several models, each once. One that is not about all begins with the models' names."""
    names_by_note: dict[str, list[str]] = {}
    for name, notes in by_name.items():
        for note in notes:
            names_by_note.setdefault(note, []).append(name)
    merged = []
    for note, names in names_by_note.items():
        if len(names) == len(by_name):
            merged.append(note)
        else:
            kind = type(note)  # a caution stays a caution
            merged.append(kind(f"{named(names)}: {note}"))
    return merged


@dataclass(frozen=True)
class Passage:
    """What a reader is shown of a report: sentences, then tables, then notes."""

    sentences: Sequence[str]
    tables: Sequence[Table]
    notes: Sequence[str]

    def without(self, shown: "Passage") -> "Passage":
        """Return what this passage adds to another."""
        return Passage(
            [sentence for sentence in self.sentences if sentence not in shown.sentences],
            [table for table in self.tables if table not in shown.tables],
            [note for note in self.notes if note not in shown.notes],
        )

    def text(self) -> str:
        sentences = "\n".join(_wrapped(sentence) for sentence in self.sentences)
        notes = "\n".join(_wrapped(note, bullet="- ") for note in self.notes)
        blocks = [sentences, *map(str, self.tables), notes]
        return "\n\n".join(block for block in blocks if block)

    def html(self) -> str:
        blocks = [f"<p>{escape(sentence)}</p>" for sentence in self.sentences]
        blocks += [table._repr_html_() for table in self.tables]
        if self.notes:
            items = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
            blocks.append(f"<ul>{items}</ul>")
        return "".join(blocks)


def _wrapped(text: str, bullet: str = "") -> str:
    # Words stay whole, so that flags and paths can be copied.
    return textwrap.fill(
        printable(text),
        TERMINAL_WIDTH,
        initial_indent=bullet,
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
