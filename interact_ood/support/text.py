"""Help with wording, in which users' text stays text."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """Return users' text with anything that would steer the terminal spelt out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def figure_literal(text: str) -> str:
    """Return users' text as matplotlib must be given it.

    Dollar signs would start mathematics, and control characters would make an SVG file unreadable.
    """
    lines = [printable(line) for line in text.split("\n")]
    return "\n".join(lines).replace("$", r"\$")


def counted(count: int, noun: str) -> str:
    """Return a phrase such as "1 image" or "2,000 images"."""
    plural = "" if count == 1 else "s"
    return f"{count:,} {noun}{plural}"


def size_text(size: float) -> str:
    """Return a number of bytes as a phrase such as "1.5 GiB"."""
    if size < 1024:
        return f"{size:,.0f} bytes"
    for unit in ("KiB", "MiB", "GiB"):
        size /= 1024
        if size < 1024:
            return f"{size:,.1f} {unit}"
    return f"{size / 1024:,.1f} TiB"


def distinct_names(names: Sequence[str]) -> list[str]:
    """Return the names, with its place in the list after each that occurs more than once."""
    return [name if names.count(name) == 1 else f"{name} ({place})" for place, name in enumerate(names, start=1)]


def listed(names: Sequence[str]) -> str:
    """Return a phrase such as "a, b and c"."""
    parts = [", ".join(names[:-1]), *names[-1:]]
    return " and ".join(part for part in parts if part)


def some_of(keys: list[str]) -> str:
    """Return a phrase such as "a, b, c and 4 more"."""
    first_three = ", ".join(keys[:3])
    if len(keys) <= 3:
        return first_three
    return f"{first_three} and {len(keys) - 3} more"


def shortened(text: str, most: int = 28) -> str:
    """Return a label of at most `most` characters. It keeps more of the end, which tells more of a path."""
    if len(text) <= most:
        return text
    start_length = most // 3
    end_length = most - start_length - 1
    return f"{text[:start_length]}…{text[-end_length:]}"
