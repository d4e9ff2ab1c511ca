"""Tables for a terminal."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """Users' text, with anything that would steer the terminal spelt out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]], alignment: str) -> str:
    """`alignment` has one "<" or ">" for each column."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(line, alignment, widths, strict=True)).rstrip()
        for line in lines
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
