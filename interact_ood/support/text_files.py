"""Text files as people save them."""

from pathlib import Path

from .errors import InputError, size_text

MAX_TEXT_BYTES = 256 << 20


def read_text(path: Path) -> str:
    if (size := path.stat().st_size) > MAX_TEXT_BYTES:
        raise InputError(f"{path} has {size_text(size)}, and a text file may have {size_text(MAX_TEXT_BYTES)}.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it with that encoding.")
    return text


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number."""
    return [(number, line.strip()) for number, line in enumerate(read_text(path).split("\n"), start=1) if line.strip()]
