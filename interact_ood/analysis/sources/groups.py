"""Name runs, and group them by method."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import TypeVar

from ...attribution.run import Run
from ...attribution.summary import training_of
from ...support.text import distinct_names

Groups = dict[str, list[Run]]  # by name, in the order given

Item = TypeVar("Item")


def all_runs(groups: Groups) -> list[Run]:
    return [run for group in groups.values() for run in group]


def regrouped(groups: Mapping[str, Sequence[object]], items: Iterable[Item]) -> dict[str, list[Item]]:
    """Arrange items, one for each member of the groups in turn, into the same groups."""
    remaining = iter(items)
    return {name: list(islice(remaining, len(group))) for name, group in groups.items()}


def run_names(runs: Sequence[Run]) -> list[str]:
    """Name each run by its training method where that tells it from the others, and otherwise by its file."""
    methods = [training_of(run).get("method") for run in runs]
    names = []
    for method, run in zip(methods, runs, strict=True):
        names.append(method if method and methods.count(method) == 1 else run.path.stem)
    return distinct_names(names)


def _recipe(run: Run) -> str | None:
    """Return how a run's model was made, apart from the seed, if `train` made it."""
    training = training_of(run)
    if not training:
        return None
    work = run.header.work
    return str([training | {"seed": None}, work.model, work.logit_function])


def seed_groups(runs: Sequence[Run]) -> list[list[Run]]:
    """Group the runs of models that were trained alike but for the seed, each group in the order of its seeds."""
    groups: dict[str | int, list[Run]] = {}
    for place, run in enumerate(runs):
        recipe = _recipe(run)
        if recipe is None or training_of(run) in map(training_of, groups.get(recipe, ())):
            groups[place] = [run]  # it is no further seed of any training
        else:
            groups.setdefault(recipe, []).append(run)
    return [in_seed_order(group) for group in groups.values()]


def in_seed_order(runs: Sequence[Run]) -> list[Run]:
    """Return a method's runs in the order of their training seeds, by which they pair up, if all record one."""
    if all("seed" in training_of(run) for run in runs):
        return sorted(runs, key=lambda run: training_of(run)["seed"])
    return list(runs)
