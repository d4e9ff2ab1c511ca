"""Check values against annotations with pydantic, and word its complaints as our own."""

import re
from typing import Any

from pydantic import TypeAdapter, ValidationError

from .errors import InputError, unknown

_KINDS = {"int": "a whole number", "float": "a number", "finite": "a finite number", "bool": "true or false"}
_KINDS |= {"string": "text in quotes", "tuple": "a list", "list": "a list", "dict": "a table", "model": "a table"}
_KINDS["too"] = "one or more values"
_BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}


def validated(annotation: Any, value: Any, name: str = "") -> Any:
    """The value in that type. `name` is its own; the fields of a table name themselves."""
    try:
        return TypeAdapter(annotation).validate_python(value)
    except ValidationError as refusal:
        found = refusal.errors()[0]
    *tables, key = [part for part in (name, *found["loc"]) if isinstance(part, str)]
    given, facts, kind = found["input"], found.get("ctx", {}), found["type"].partition("_")[0]
    if "error" in facts:  # from a check of our own, on a whole table or on one key
        tables, problem = (
            ([*tables, key], facts["error"]) if isinstance(given, dict) else (tables, f"{key} {facts['error']}")
        )
    elif kind == "literal":
        problem = unknown(key, given, re.split(", | or ", facts["expected"].replace("'", "")))
    elif bound := next((bound for bound in _BOUNDS if bound in facts), None):
        problem = f"{key} must be {_BOUNDS[bound]} {facts[bound]:g}, not {float(given):g}."
    else:
        problem = f"{key} takes {_KINDS[kind]}, not {given!r}." if kind in _KINDS else f"{key}: {found['msg']}."
    table = ".".join(filter(None, tables))
    setting = getattr(problem, "setting", None) or key or None
    raise InputError(f"In [{table}]: " * bool(table) + str(problem), setting=setting)
