"""Help with wording, in which users' text stays text."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """Users' text, with anything that would steer the terminal spelt out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def distinct_names(names: Sequence[str]) -> list[str]:
    return [name if names.count(name) == 1 else f"{name} ({index + 1})" for index, name in enumerate(names)]


def literal(text: str) -> str:
    """Users' text as matplotlib must be given it.

    Dollar signs would start mathematics, and control characters would make an SVG file unreadable.
    """
    return "\n".join(map(printable, text.split("\n"))).replace("$", r"\$")


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def shortened(text: str, most: int = 28) -> str:
    """For a label. The end of a path tells more than its start."""
    return text if len(text) <= most else f"{text[: most // 3]}…{text[most // 3 - most + 1 :]}"


def some_of(keys: list[str]) -> str:
    return ", ".join(keys[:3]) + (f" and {len(keys) - 3} more" if len(keys) > 3 else "")
