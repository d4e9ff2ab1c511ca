"""From a method's name, a preset and overrides to the constants of one training."""

from dataclasses import MISSING, Field, fields
from importlib import import_module
from math import isfinite
from typing import Any

from ..detection import SCORES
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
        raise InputError(f"The method {method} must be a class, derived from interact_ood.Method, that defines loss.")
    if found.score not in SCORES[1:]:
        raise unknown("score", found.score, SCORES[1:])
    return found


def _typed(field: Field[Any], value: Any) -> Any:
    """A value, perhaps typed on a command line, in the type that the constant declares."""
    declared = (field.type if isinstance(field.type, str) else getattr(field.type, "__name__", "")).partition("[")[0]
    try:
        if declared == "bool":
            return _TRUTH[str(value).lower()]
        if declared == "tuple":
            return tuple(map(float, value.replace(",", " ").split() if isinstance(value, str) else value))
        if declared not in ("int", "float"):
            return value
        number = float(value)
        if isfinite(number) and (declared == "float" or number.is_integer()):
            return number if declared == "float" else int(number)
    except (KeyError, TypeError, ValueError):
        pass
    kind = {"bool": "true or false", "int": "a whole number", "float": "a finite number", "tuple": "numbers"}[declared]
    raise InputError(f"{field.name} takes {kind}, not {value!r}.")


def configure(
    kind: type[Method], preset: str, overrides: dict[str, Any], n_classes: int, fine_tuning: bool
) -> tuple[Method, Recipe]:
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    declared = {field.name: field for field in fields(kind)}  # type: ignore[arg-type]
    own, shared = {name: field.default for name, field in declared.items()}, vars(Recipe())
    if clashes := sorted(own.keys() & shared.keys()):
        raise InputError(f"{kind.name} declares {clashes[0]}, which is a constant of the optimiser: rename it.")
    declared |= {field.name: field for field in fields(Recipe)}
    published = kind.official(n_classes, fine_tuning)
    values: dict[str, Any] = shared | own | published
    if preset != "official":
        # A common protocol replaces the optimiser. Constants that were tuned for another one go with it.
        values |= CHENG if preset == "cheng" else shared
        values |= {name: own[name] for name in kind.tuned_with_recipe}
    for name, value in overrides.items():
        if name not in values:
            raise unknown(f"constant of {kind.name}", name, values)
        values[name] = _typed(declared[name], value)
    if "milestones" in overrides and values["schedule"] != "step":
        raise InputError("milestones belong to the step schedule: add --set schedule=step.")
    if missing := [name for name, value in values.items() if value is MISSING]:
        raise InputError(f"{kind.name} has no default for {missing[0]}: give it with --set.")
    return kind(**{name: values[name] for name in own}), Recipe(**{name: values[name] for name in shared})
