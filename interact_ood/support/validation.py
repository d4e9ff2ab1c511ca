"""Check values against annotations with pydantic, and word its complaints as our own."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from .errors import InputError, unknown_name_error

# By the first word of pydantic's type of error, as in "int_parsing" or "too_short".
_EXPECTED = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a finite number",
    "bool": "true or false",
    "string": "text in quotes",
    "tuple": "a list",
    "list": "a list",
    "dict": "a table",
    "model": "a table",
    "too": "one or more values",
}
_BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}


def validated(annotation: Any, value: object, name: str = "") -> Any:
    """Return the value in the annotated type. `name` is the value's own; the fields of a table name themselves."""
    try:
        return TypeAdapter(annotation).validate_python(value)
    except ValidationError as refusal:
        complaint = refusal.errors()[0]
    raise _as_input_error(complaint, name)


def _as_input_error(complaint: Mapping[str, Any], name: str) -> InputError:
    *tables, key = [part for part in (name, *complaint["loc"]) if isinstance(part, str)]
    own_error = complaint.get("ctx", {}).get("error")  # from a check of our own
    if own_error is not None and isinstance(complaint["input"], dict):
        tables.append(key)  # the check was of a whole table
        problem = str(own_error)
        setting = getattr(own_error, "setting", None) or key
    else:
        problem = _problem_with_key(key, complaint)
        setting = key
    table = ".".join(part for part in tables if part)
    message = f"In [{table}]: {problem}" if table else problem
    return InputError(message, setting=setting or None)


def _problem_with_key(key: str, complaint: Mapping[str, Any]) -> str:
    value = complaint["input"]
    context = complaint.get("ctx", {})
    kind = complaint["type"].partition("_")[0]
    if "error" in context:
        return f"{key} {context['error']}"
    if kind == "literal":
        choices = re.split(", | or ", context["expected"].replace("'", ""))
        return str(unknown_name_error(key, value, choices))
    for bound, words in _BOUNDS.items():
        if bound in context:
            return f"{key} must be {words} {context[bound]:g}, not {float(value):g}."
    if kind in _EXPECTED:
        return f"{key} takes {_EXPECTED[kind]}, not {value!r}."
    return f"{key}: {complaint['msg']}."
