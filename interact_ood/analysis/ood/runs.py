"""Match the runs that `ood` is given to their models and sets."""

from collections.abc import Mapping
from itertools import combinations

from ...attribution.run import Run
from ...support.errors import InputError
from ...support.text import distinct_names
from ..sources.groups import Groups
from ..sources.matching import on_common_images, require_alike
from .similarity import INSIDE, set_label


def require_comparable(id_runs: list[Run], outside: Mapping[str, list[Run]]) -> None:
    ood_runs = [run for runs in outside.values() for run in runs]
    if not id_runs or not ood_runs:
        raise InputError("Give an ID run, and at least one near-OOD or far-OOD run.")
    if any(_same_model(first, second) for first, second in combinations(id_runs, 2)):
        raise InputError("Two ID runs are of the same model. Give one for each model.")
    require_alike(id_runs + ood_runs)


def runs_by_set(id_runs: list[Run], outside: Mapping[str, list[Run]]) -> Groups:
    """Return each set's runs, in the order of the models and on their common images. `outside` has those of each kind.

    The ID images come first. The label of an OOD set is as in "near: cifar100".
    """
    ood_sets = {}
    for kind, runs in outside.items():
        for name, of_set in _sets_of_kind(runs, id_runs, kind).items():
            ood_sets[set_label(kind, name)] = of_set
    return {INSIDE: on_common_images(id_runs)} | ood_sets


def _same_model(first: Run, second: Run) -> bool:
    own = first.header.work
    other = second.header.work
    reads_alike = own.logit_function == other.logit_function and own.preprocessing == other.preprocessing
    return reads_alike and own.same_behaviour(other)


def _place_of_model(run: Run, id_runs: list[Run], kind: str) -> int:
    for place, id_run in enumerate(id_runs):
        if _same_model(run, id_run):
            n_shared = len(set(run.keys) & set(id_run.keys))
            if n_shared:
                raise InputError(f"{run.path} shares {n_shared} images with the ID run, so it cannot be {kind}-OOD.")
            return place
    raise InputError(f"{run.path} is of a model that has no ID run: its weights, code, score or preprocessing differ.")


def _sets_of_kind(runs: list[Run], id_runs: list[Run], kind: str) -> Groups:
    by_source: dict[str, list[tuple[int, Run]]] = {}
    for run in runs:
        by_source.setdefault(run.header.description.source, []).append((_place_of_model(run, id_runs, kind), run))

    sets = []
    for placed_runs in by_source.values():
        by_place = dict(placed_runs)
        if not len(placed_runs) == len(by_place) == len(id_runs):
            _, first = placed_runs[0]
            raise InputError(
                f"The {kind}-OOD set {first.header.description.dataset} needs exactly one run of each model."
            )
        sets.append(on_common_images([by_place[place] for place in sorted(by_place)]))
    names = distinct_names([of_set[0].header.description.dataset for of_set in sets])
    return dict(zip(names, sets, strict=True))
