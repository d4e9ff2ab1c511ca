"""What the built-in methods declare about themselves, for commands that must not import torch."""

import ast
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from ..reports.style import series_styles
from . import METHODS


@cache
def _classes() -> dict[str, ast.ClassDef]:
    files = [Path(__file__).with_name("method.py"), *Path(__file__).with_name("methods").glob("*.py")]
    statements = (statement for file in files for statement in ast.parse(file.read_bytes()).body)
    return {found.name: found for found in statements if isinstance(found, ast.ClassDef)}


def _assignments(name: str) -> dict[str, ast.expr]:
    """Those of a class, and of its bases other than `Method`."""
    owner, found = _classes()[name], dict[str, ast.expr]()
    for base in map(ast.unparse, reversed(owner.bases)):
        found |= _assignments(base) if base in _classes().keys() - {"Method"} else {}
    for statement in owner.body:
        match statement:
            case ast.Assign([ast.Name(key)], value) | ast.AnnAssign(ast.Name(key), _, ast.expr() as value):
                found[key] = value
    return found


def trait(method: str, attribute: str) -> Any:
    """A literal attribute of a method's class, read from its source. Any other name gets that of `Method`."""
    declared = _assignments("Method") | _assignments(METHODS.get(method, ":Method").partition(":")[2])
    return ast.literal_eval(declared[attribute])


def migrated_constants(recorded: dict[str, Any]) -> dict[str, Any]:
    """An order loss that does not record which statistics its masked passes had, had the running ones."""
    return {"running_statistics": True} | recorded if "cancel_first_order" in recorded else recorded


def method_styles(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """A method looks the same in every figure."""
    return series_styles(names, {name: look for name in names if (look := trait(name, "look"))})
