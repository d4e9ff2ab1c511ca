"""reference/training-methods.md: each method's loss and constants, as `train` sets them."""

import inspect
from collections import defaultdict
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

from interact_ood import Method
from interact_ood.training import METHODS
from interact_ood.training.methods.ce import CrossEntropy
from interact_ood.training.settings import configure, find_method

from .docstrings import attributes, prose
from .markdown import bullet, code, link, page, table

_OPTIMISER = {
    "epochs": "Passes over the training images.",
    "batch_size": "Images in one step, over all processes.",
    "lr": "The learning rate.",
    "momentum": "SGD's momentum.",
    "nesterov": "Whether the momentum is Nesterov's.",
    "weight_decay": "The weight decay.",
    "schedule": "How the learning rate falls: `cosine`, `step` or `constant`.",
    "final_lr": "Where the cosine schedule ends.",
    "milestones": "When the step schedule lowers the rate, as fractions of the run.",
    "decay": "The factor on the rate at each milestone.",
    "warmup": "The fraction of the run in which the rate rises to `lr`.",
    "warmup_from": "Where that rise starts, as a fraction of `lr`.",
    "lars_trust": "Above 0, each tensor's step is scaled as in LARS, with this trust.",
    "freeze_batch_norm": "Whether BatchNorm keeps the running statistics that it starts with.",
}


def _constants(
    method: type[Method], preset: str = "official", n_classes: int = 10, fine_tuning: bool = False
) -> dict[str, Any]:
    configured, recipe = configure(method, preset, {}, n_classes, fine_tuning)
    return configured.constants | vars(recipe)


def _as_typed(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_as_typed, value)) or "none"
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def _differences(constants: Mapping[str, Any], usual: Mapping[str, Any]) -> str:
    """List the constants that both have, where they differ."""
    changed = [name for name in usual if name in constants and constants[name] != usual[name]]
    return ", ".join(code(f"{name}={_as_typed(constants[name])}") for name in changed)


def meanings(method: type[Method]) -> dict[str, str]:
    """Return what each constant of a method means. The docstrings of its classes say that."""
    described = {}
    for owner in reversed(method.__mro__[:-2]):  # without `Method` and `object`
        described |= attributes(inspect.cleandoc(owner.__doc__ or ""))
    return {name: described.get(name, "") for name in _constants(method) if name not in _OPTIMISER}


def _constants_table(methods: list[type[Method]]) -> str:
    described = {name: text for method in methods for name, text in meanings(method).items()}
    columns = [_constants(method) for method in methods]
    rows = [
        [code(name), text, *(_as_typed(column.get(name, "")) for column in columns)] for name, text in described.items()
    ]
    value_headings = [code(method.name) for method in methods] if len(methods) > 1 else ["value"]
    return table(["constant", "meaning", *value_headings], rows) if rows else ""


def _recipe_items(method: type[Method]) -> list[str]:
    """Say how the published recipe sets the optimiser, and when any constant has another value than in the table."""
    official = _constants(method)
    own = {name: official[name] for name in meanings(method)}
    cases = {
        "Optimiser": _differences(official, _constants(CrossEntropy)) or "[the defaults](#the-optimiser)",
        "From a checkpoint": _differences(_constants(method, fine_tuning=True), official),
        "With 100 classes or more": _differences(_constants(method, n_classes=100), official),
        "Under the presets `openood` and `cheng`": _differences(_constants(method, "openood"), own),
    }
    return [f"{case}: {settings}" for case, settings in cases.items() if settings]


def _heading(module: ModuleType) -> str:
    return module.__name__.rpartition(".")[2]


def _method_section(module: ModuleType, methods: list[type[Method]]) -> Iterator[str]:
    yield f"## {_heading(module)}"
    yield prose(inspect.getdoc(module))
    yield _constants_table(methods)
    holders = defaultdict(list)
    for method in methods:
        for item in _recipe_items(method):
            holders[item].append(code(method.name))
    yield "\n".join(
        bullet(f"{item}." if len(names) == len(methods) else f"{item}, for {' and '.join(names)}.")
        for item, names in holders.items()
    )


def _optimiser_section() -> Iterator[str]:
    yield "## The optimiser"
    yield prose(
        "Every method trains with SGD. The defaults are OpenOOD's, and each method's section lists where its published "
        "recipe departs from them. `--preset openood` and `--preset cheng` give every method one of these two columns "
        "instead. The second follows the supplement of Cheng, Jiang and Li; its batch size and schedule are our "
        "reading."
    )
    presets = [_constants(CrossEntropy, preset) for preset in ("openood", "cheng")]
    rows = [[code(name), _OPTIMISER[name], *(_as_typed(preset[name]) for preset in presets)] for name in presets[0]]
    yield table(["constant", "meaning", "default, and `openood`", "`cheng`"], rows)


def _overview_row(method: type[Method]) -> list[str]:
    constants = _constants(method)
    name = link(code(method.name), _heading(inspect.getmodule(method)))
    numbers = [_as_typed(constants[key]) for key in ("epochs", "lr", "batch_size")]
    return [name, *numbers, code(method.score), f"{method.epoch_cost:g}"]


def training_methods_page() -> str:
    methods = [find_method(name) for name in METHODS]
    by_module = defaultdict(list)
    for method in methods:
        by_module[inspect.getmodule(method)].append(method)
    introduction = (
        "This page has the loss and the constants of each method of [`train`](../training.md), as published for ten "
        "classes and a start from scratch. `--set NAME=VALUE` changes any constant."
    )
    headings = [
        "`--method`",
        "epochs",
        "learning rate",
        "batch size",
        "its own score",
        "rough time of an epoch (`ce` is 1)",
    ]
    overview = table(headings, map(_overview_row, methods))
    notation = "Below, CE is the cross-entropy, z an image's logits, and h the features that the last layer reads."
    sections = [block for module, members in by_module.items() for block in _method_section(module, members)]
    return page("Training methods", introduction, [overview, notation, *sections, *_optimiser_section()])
