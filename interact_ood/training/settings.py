"""From a method's name, a preset and overrides to the constants of one training."""

from contextlib import suppress
from dataclasses import MISSING, Field, fields
from importlib import import_module
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from pydantic import FiniteFloat

from ..detection import METHOD_SCORES
from ..models.networks import Network
from ..support.errors import InputError, input_error, require_known, spell, unknown_name_error
from ..support.user_code import import_named
from ..support.validation import validated
from . import METHODS, PRESETS
from .method import Method
from .recipe import CHENG, Recipe

# By name, since an annotation may be text.
_CHECKED_TYPES: dict[str, Any] = {"bool": bool, "int": int, "float": float, "tuple": tuple[FiniteFloat, ...]}


def find_method(method: str | type[Method]) -> type[Method]:
    """Return the class of a method that is given as a built-in name, as "module:Class", or as itself."""
    kind = _named_object(method) if isinstance(method, str) else method
    if not (isinstance(kind, type) and issubclass(kind, Method) and kind.loss is not Method.loss):
        raise InputError(f"The method {method} must be a class, derived from interact_ood.Method, that defines loss.")
    require_known("score", kind.score, METHOD_SCORES)
    return kind


def _named_object(name: str) -> object:
    if name in METHODS:
        module, class_name = METHODS[name].split(":")
        return getattr(import_module(f".methods.{module}", __package__), class_name)
    if ":" not in name:
        hint = f"{spell('method')} takes {', '.join(METHODS)}, or your own as module:Class."
        raise unknown_name_error("method", name, METHODS, hint)
    with import_named(name, "a subclass of interact_ood.Method") as users_object:
        return users_object


def network_kinds() -> dict[str, type[Network]]:
    """Return the networks of the built-in methods, by the name that a checkpoint records."""
    return {method.network_kind: method.network_class for method in map(find_method, METHODS)}


def configure(
    kind: type[Method], preset: str, overrides: dict[str, Any], n_classes: int, fine_tuning: bool
) -> tuple[Method, Recipe]:
    """Return a method and its optimiser's recipe, with the constants of a preset and then the overrides."""
    require_known("preset", preset, PRESETS)
    method_names = [field.name for field in _constants_of(kind)]
    recipe_names = [field.name for field in fields(Recipe)]
    clashes = sorted(set(method_names) & set(recipe_names))
    if clashes:
        raise InputError(f"{kind.name} declares {clashes[0]}, which is a constant of the optimiser: rename it.")

    values = _preset_values(kind, preset, n_classes, fine_tuning)
    annotations = _annotations(kind)
    for name, value in overrides.items():
        if name not in values:
            raise unknown_name_error(name, name, values, kind=f"constant of {kind.name}")
        try:
            values[name] = _typed(name, annotations[name], value)
        except InputError as error:
            raise InputError(f"{error} Correct {spell(name)}.", setting=name) from None

    if "milestones" in overrides and values["schedule"] != "step":
        raise input_error("milestones belong to the step schedule:", "add {schedule}.", schedule="step")
    for name, value in values.items():
        if value is MISSING:
            raise InputError(f"{kind.name} has no default for {name}: give it as {spell(name)}.", setting=name)
    method = kind(**{name: values[name] for name in method_names})
    recipe = Recipe(**{name: values[name] for name in recipe_names})
    return method, recipe


def _constants_of(kind: type[Method]) -> tuple[Field[Any], ...]:
    return fields(kind)  # type: ignore[arg-type]  # every subclass of Method is made a dataclass


def _preset_values(kind: type[Method], preset: str, n_classes: int, fine_tuning: bool) -> dict[str, Any]:
    """Return all constants of the method and the optimiser under a preset."""
    method_defaults = {field.name: field.default for field in _constants_of(kind)}
    recipe_defaults = vars(Recipe())
    values = recipe_defaults | method_defaults | kind.official(n_classes, fine_tuning)
    if preset != "official":
        # A common protocol replaces the optimiser. Constants that were tuned for another one go with it.
        values |= CHENG if preset == "cheng" else recipe_defaults
        values |= {name: method_defaults[name] for name in kind.tuned_with_recipe}
    return values


def _annotations(kind: type[Method]) -> dict[str, Any]:
    """Return the annotation of each constant of the method and the optimiser."""
    annotations = {field.name: field.type for field in (*_constants_of(kind), *fields(Recipe))}
    with suppress(NameError, TypeError):  # annotations may be text, and name what is not there
        annotations |= get_type_hints(kind, include_extras=True)
    return annotations


def _typed(name: str, annotation: Any, value: Any) -> Any:
    """Return a value, perhaps typed on a command line, in the type that its constant declares."""
    if get_origin(annotation) is Literal:
        choices = {str(choice): choice for choice in get_args(annotation)}
        return validated(annotation, choices.get(value, value) if isinstance(value, str) else value, name)

    annotation = _checked_type(annotation)
    if get_origin(annotation) is tuple:
        if isinstance(value, str):
            value = value.replace(",", " ").split()
    elif _first_argument(annotation) in (int, float):
        value = validated(FiniteFloat, value, name)  # which also reads 1e3 as a whole number
    return validated(annotation, value, name)


def _first_argument(annotation: Any) -> Any:
    """Return T for `Annotated[T, ...]` and `tuple[T, ...]`, and a plain type as it is."""
    arguments = get_args(annotation)
    return arguments[0] if arguments else annotation


def _checked_type(annotation: Any) -> Any:
    """Return what a constant is validated as. One that has no bounds and is not of a plain type takes anything."""
    has_bounds = Annotated in (get_origin(annotation), get_origin(_first_argument(annotation)))
    if has_bounds:
        return annotation
    type_name = getattr(annotation, "__name__", str(annotation)).partition("[")[0]
    return _CHECKED_TYPES.get(type_name, Any)
