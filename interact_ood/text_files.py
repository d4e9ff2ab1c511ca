"""Text files as people save them."""

from pathlib import Path

from .errors import InputError


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it with that encoding.")
    return [(number, line.strip()) for number, line in enumerate(text.split("\n"), start=1) if line.strip()]
