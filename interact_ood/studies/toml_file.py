"""Read a TOML file, and explain the mistakes that backslashes in double quotes cause."""

import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from ..support.errors import InputError
from ..support.text_files import read_text

# The control characters that TOML makes of a backslash and a letter. The last is from TOML 1.1.
_ESCAPES = {"\b": r"\b", "\t": r"\t", "\n": r"\n", "\f": r"\f", "\r": r"\r", "\x1b": r"\e"}
_LAYOUT = "\t\n"
_CAUSE = "In double quotes, a backslash starts an escape."


def read_toml(path: Path, prose_keys: Collection[str]) -> dict[str, Any]:
    r"""Return the file's content.

    The path "C:\temp\new" is valid TOML, with a tab and a line break in it. So text with such characters is refused.
    Only the values of `prose_keys` may have tabs and line breaks.
    """
    source = read_text(path)
    try:
        content = tomllib.loads(source)
    except tomllib.TOMLDecodeError as error:
        message = f"{path} is not valid TOML: {error}."
        if "\\" in source:
            message += rf" {_CAUSE} Put a Windows path in single quotes, as 'C:\data\set', or use forward slashes."
        raise InputError(message) from None
    for key, text in _texts(content):
        _require_no_escapes(path, text, allowed=_LAYOUT if key in prose_keys else "")
    return content


def _texts(value: object, key: str | None = None) -> Iterator[tuple[str | None, str]]:
    """Yield every text at any depth with its key, and every key with None."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, key)
    elif isinstance(value, dict):
        for inner_key, inner in value.items():
            yield None, inner_key
            yield from _texts(inner, inner_key)


def _require_no_escapes(path: Path, text: str, allowed: str) -> None:
    escapes = [_ESCAPES[character] for character in text if character in _ESCAPES and character not in allowed]
    if escapes:
        as_typed = text.translate(str.maketrans(_ESCAPES))
        raise InputError(
            f'In {path}, the {escapes[0]} of "{as_typed}" is read as a control character. {_CAUSE} '
            f"Write '{as_typed}' in single quotes, or use forward slashes in a path."
        )
