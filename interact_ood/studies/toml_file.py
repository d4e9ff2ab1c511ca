"""TOML as people save it, and tables that check what is taken from them."""

import re
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ..errors import InputError, unknown
from ..text_files import read_text

_STRINGS = re.compile(r"#.*|'[^'\n]*'|" + r'"(?:\\.|[^"\\\n])*"')  # comments too, whose quotes mean nothing
_BACKSLASHES = re.compile(r'\\[\\"]|\\u[0-9a-fA-F]{4}|\\')
_KINDS = {str: "text in quotes", int: "a whole number", float: "a number", bool: "true or false", dict: "a table"}


def _keep_backslashes(string: re.Match[str]) -> str:
    """In "data\\textures", nobody means a tab."""
    if not string[0].startswith('"'):
        return string[0]
    return _BACKSLASHES.sub(lambda found: found[0] * (2 if found[0] == "\\" else 1), string[0])


def read_toml(path: Path) -> "Section":
    if not path.is_file():
        raise InputError(f"The study file {path} does not exist.")
    try:
        return Section(tomllib.loads(_STRINGS.sub(_keep_backslashes, read_text(path))), "")
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


class Section:
    def __init__(self, values: dict[str, Any], name: str) -> None:
        self.values, self.name = values, name

    def refuse(self, problem: str) -> InputError:
        return InputError(f"In [{self.name}]: {problem}" if self.name else problem)

    def allow(self, keys: Collection[str]) -> "Section":
        for key in self.values.keys() - set(keys):
            raise self.refuse(str(unknown("key", key, keys)))
        return self

    def _checked(self, key: str, value: Any, kind: type) -> Any:
        if type(value) is not kind and (kind, type(value)) != (float, int):
            raise self.refuse(f"{key} takes {_KINDS[kind]}, not {value!r}.")
        return kind(value)

    def one(self, key: str, kind: type, default: Any = None, least: float | None = None) -> Any:
        if key not in self.values:
            return default
        value = self._checked(key, self.values[key], kind)
        if least is not None and not least <= value < float("inf"):
            raise self.refuse(f"{key} must be at least {least}, not {value}.")
        return value

    def several(self, key: str, kind: type, default: Collection[Any] = ()) -> tuple[Any, ...]:
        """A list without repeats. One value needs no brackets."""
        given = self.values.get(key, list(default))
        values = [self._checked(key, value, kind) for value in (given if isinstance(given, list) else [given])]
        if len(set(values)) < len(values):
            raise self.refuse(f"{key} lists something twice.")
        return tuple(values)

    def table(self, key: str) -> "Section":
        return Section(self.one(key, dict, {}), f"{self.name}.{key}".lstrip("."))

    def tables(self, key: str) -> dict[str, "Section"]:
        parent = self.table(key)
        return {name: parent.table(name) for name in parent.values}
