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


def trait(method: str, attribute: str) -> Any:
    """A literal attribute of a method's class, read from its source. Any other name gets that of `Method`."""
    owner = _classes()[METHODS.get(method, ":Method").partition(":")[2]]
    while True:
        for statement in owner.body:
            match statement:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                    if name == attribute:
                        return ast.literal_eval(value)
        owner = _classes()[ast.unparse(owner.bases[0])]


def method_styles(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """A method looks the same in every figure."""
    return series_styles(names, {name: look for name in names if (look := trait(name, "look"))})
