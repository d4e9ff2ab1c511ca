"""Read text files as people save them."""

from pathlib import Path

from .errors import InputError
from .text import size_text

MAX_TEXT_BYTES = 256 << 20


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file, which may begin with a byte order mark."""
    size = path.stat().st_size
    if size > MAX_TEXT_BYTES:
        raise InputError(f"{path} has {size_text(size)}, and a text file may have {size_text(MAX_TEXT_BYTES)}.")
    not_utf8 = f"{path} is not UTF-8 text. Save it with that encoding."
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(not_utf8) from None
    if "\0" in text:  # UTF-16 can decode without an error
        raise InputError(not_utf8)
    return text


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Return the lines that are not blank, stripped, each with its number."""
    lines = [line.strip() for line in read_text(path).split("\n")]
    return [(number, line) for number, line in enumerate(lines, start=1) if line]
