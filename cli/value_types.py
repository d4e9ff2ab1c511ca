"""The types of the options' values."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

_MOST_INDICES = 10_000_000  # in one range


class Parsed(click.ParamType):
    """A value that a function parses, or refuses with `ValueError`. `name` shows its form."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> object:
        try:
            return self._parse(value)
        except ValueError:
            self.fail(f"{value!r} does not have the form {self.name}.", param, ctx)


class ChoiceOrOwn(click.Choice):
    """One of the choices, or the user's own as file.py:name."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if ":" in value else super().convert(value, param, ctx)

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return "NAME|FILE.py:NAME"


def assignment(text: str) -> tuple[str, str]:
    """Return the name, as Python spells it, and the value of NAME=VALUE."""
    name, value = text.split("=", 1)
    return name.strip().replace("-", "_"), value.strip()


def _items(text: str) -> list[str]:
    items = text.replace(",", " ").split()
    if not items:
        raise ValueError
    return items


def _numbers(text: str) -> list[float]:
    return [float(item) for item in _items(text)]


def _indices(text: str) -> list[int]:
    indices: list[int] = []
    for item in _items(text):
        first, dash, last = item.partition("-")
        if not dash:
            last = first
        span = range(int(first), int(last) + 1)
        if not 0 < len(span) <= _MOST_INDICES:
            raise ValueError
        indices += span
    return indices


def _patches(text: str) -> list[tuple[int, int]]:
    patches = []
    for item in _items(text):
        row, column = item.split(":")
        patches.append((int(row), int(column)))
    return patches


def _place_or_name(text: str) -> int | str:
    return int(text) if re.fullmatch(r"-?\d+", str(text)) else text


def _player_count(text: str) -> int | str:
    return text if text == "all" else int(text)


def _shard(text: str) -> tuple[int, int]:
    index, count = text.split("/")
    return int(index), int(count)


PATH = click.Path(path_type=Path)
POSITIVE_INT = click.IntRange(min=1)
NUMBERS = Parsed("R,G,B", _numbers)
INDICES = Parsed("0,5,10-19", _indices)
PATCHES = Parsed("ROW:COL,...", _patches)
IMAGE = Parsed("PLACE|NAME", _place_or_name)
PLAYER_COUNT = Parsed("N|all", _player_count)
SHARD = Parsed("I/N", _shard)
