"""From a method's name, a preset and overrides to the constants of one training."""

from contextlib import suppress
from dataclasses import MISSING, fields
from importlib import import_module
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from pydantic import FiniteFloat

from ..detection import METHOD_SCORES
from ..models.networks import Network
from ..support.errors import InputError, advised, require_known, spell, unknown
from ..support.user_code import imported
from ..support.validation import validated
from . import METHODS, PRESETS
from .method import Method
from .recipe import CHENG, Recipe

_PLAIN: dict[str, Any] = {"bool": bool, "int": int, "float": float, "tuple": tuple[FiniteFloat, ...]}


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
    require_known("score", found.score, METHOD_SCORES)
    return found


def network_kinds() -> dict[str, type[Network]]:
    """The networks of the built-in methods, by the name that a checkpoint records."""
    return {method.network_kind: method.network_class for method in map(find_method, METHODS)}


def _typed(name: str, declared: Any, value: Any) -> Any:
    """A value, perhaps typed on a command line, in the type that the constant declares. Other types are not checked."""
    base, *details = get_args(declared) or [declared]
    if get_origin(declared) is Literal:
        value = next((choice for choice in (base, *details) if str(choice) == value), value)
    elif Annotated not in (get_origin(declared), get_origin(base)):
        base = declared = _PLAIN.get(getattr(declared, "__name__", str(declared)).partition("[")[0], Any)
    if get_origin(declared) is tuple and isinstance(value, str):
        value = value.replace(",", " ").split()
    elif base in (int, float):
        value = validated(FiniteFloat, value, name)  # which also reads 1e3 as a whole number
    return validated(declared, value, name)


def configure(
    kind: type[Method], preset: str, overrides: dict[str, Any], n_classes: int, fine_tuning: bool
) -> tuple[Method, Recipe]:
    require_known("preset", preset, PRESETS)
    declared = fields(kind)  # type: ignore[arg-type]
    own, shared = {field.name: field.default for field in declared}, vars(Recipe())
    if clashes := sorted(own.keys() & shared.keys()):
        raise InputError(f"{kind.name} declares {clashes[0]}, which is a constant of the optimiser: rename it.")
    types = {field.name: field.type for field in (*declared, *fields(Recipe))}
    with suppress(NameError, TypeError):  # annotations may be text, and name what is not there
        types |= get_type_hints(kind, include_extras=True)
    published = kind.official(n_classes, fine_tuning)
    values: dict[str, Any] = shared | own | published
    if preset != "official":
        # A common protocol replaces the optimiser. Constants that were tuned for another one go with it.
        values |= CHENG if preset == "cheng" else shared
        values |= {name: own[name] for name in kind.tuned_with_recipe}
    for name, value in overrides.items():
        if name not in values:
            raise unknown(name, name, values, kind=f"constant of {kind.name}")
        values[name] = _typed(name, types[name], value)
    if "milestones" in overrides and values["schedule"] != "step":
        raise advised("milestones belong to the step schedule:", "add {schedule}.", schedule="step")
    if missing := [name for name, value in values.items() if value is MISSING]:
        raise InputError(
            f"{kind.name} has no default for {missing[0]}: give it as {spell(missing[0])}.", setting=missing[0]
        )
    return kind(**{name: values[name] for name in own}), Recipe(**{name: values[name] for name in shared})
