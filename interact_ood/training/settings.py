"""From a method's name, a preset and overrides to the constants of one training."""

from dataclasses import MISSING, fields
from importlib import import_module
from math import isfinite
from typing import Any

from ..errors import InputError, unknown
from ..user_code import imported
from . import METHODS, PRESETS
from .method import Method
from .recipe import CHENG, Recipe

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def find_method(method: str | type[Method]) -> type[Method]:
    found: Any = method
    if isinstance(method, str) and method in METHODS:
        module, name = METHODS[method].split(":")
        found = getattr(import_module(f".methods.{module}", __package__), name)
    elif isinstance(method, str) and ":" in method:
        with imported(method, "a subclass of interact_ood.Method") as found:
            pass
    elif isinstance(method, str):
        raise unknown("method", method, METHODS, f"Choose from {', '.join(METHODS)}, or give module:Class.")
    if not (isinstance(found, type) and issubclass(found, Method) and found.loss is not Method.loss):
        raise InputError(f"The method {method} must be a subclass of interact_ood.Method that defines loss.")
    return found


def _like(default: Any, value: Any, name: str) -> Any:
    """A value, perhaps typed on a command line, in the type of the constant's default."""
    try:
        if isinstance(default, bool):
            return _TRUTH[str(value).lower()]
        if isinstance(default, int | float):
            number = float(value)
            if isfinite(number) and (isinstance(default, float) or number.is_integer()):
                return type(default)(number)
        elif isinstance(default, tuple):
            return tuple(map(float, value.replace(",", " ").split() if isinstance(value, str) else value))
        else:
            return value
    except (KeyError, TypeError, ValueError):
        pass
    kind = {bool: "true or false", int: "a whole number", float: "a finite number"}.get(type(default), "numbers")
    raise InputError(f"{name} takes {kind}, not {value!r}.")


def configure(
    kind: type[Method], preset: str, overrides: dict[str, Any], n_classes: int, fine_tuning: bool
) -> tuple[Method, Recipe]:
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    own = {field.name: field.default for field in fields(kind)}  # type: ignore[arg-type]
    shared = vars(Recipe())
    published = kind.official(n_classes, fine_tuning)
    values: dict[str, Any] = shared | own | published
    if preset != "official":
        # A common protocol replaces the optimiser. Constants that were tuned for another one go with it.
        values |= CHENG if preset == "cheng" else shared
        values |= {name: own[name] for name in kind.tuned_with_recipe}
    for name, value in overrides.items():
        if name not in values:
            raise unknown(f"constant of {kind.name}", name, values)
        values[name] = _like((shared | own)[name], value, name)
    if missing := [name for name, value in values.items() if value is MISSING]:
        raise InputError(f"{kind.name} has no default for {missing[0]}: give it with --set.")
    return kind(**{name: values[name] for name in own}), Recipe(**{name: values[name] for name in shared})
