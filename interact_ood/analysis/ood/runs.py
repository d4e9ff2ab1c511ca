"""Match the runs that `ood` is given to their models and sets."""

from collections.abc import Mapping
from itertools import combinations

from ...attribution.run import Run
from ...support.errors import InputError, input_error, spell
from ...support.text import counted, distinct_names, listed
from ..sources.groups import Groups, run_names
from ..sources.matching import on_common_images, require_alike
from .similarity import INSIDE, set_label


def require_comparable(id_runs: list[Run], outside: Mapping[str, list[Run]]) -> None:
    ood_runs = [run for runs in outside.values() for run in runs]
    if not id_runs:
        raise input_error("Give a run on in-distribution (ID) images, or a folder of such runs, as {inside}.")
    if not ood_runs:
        raise input_error("Give at least one run on OOD images, or a folder of such runs, as {near} or {far}.")
    for first, second in combinations(id_runs, 2):
        if _same_model(first, second):
            problem = f"The ID runs {first.path} and {second.path} are of the same model."
            raise input_error(problem, "Give only one run of each model as {inside}.")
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
                raise InputError(
                    f"{run.path} shares {counted(n_shared, 'image')} with the ID run {id_run.path}, so it cannot be "
                    f"{kind}-OOD. Give runs on another set as {spell(kind)}.",
                    setting=kind,
                )
            return place
    raise InputError(
        f"{run.path} is of a model that has no ID run: its weights, code, score or preprocessing differ from theirs. "
        f"Add that model's ID run to {spell('inside')}, or give only the other models' runs as {spell(kind)}.",
        setting="inside",
    )


def _sets_of_kind(runs: list[Run], id_runs: list[Run], kind: str) -> Groups:
    by_source: dict[str, list[tuple[int, Run]]] = {}
    for run in runs:
        by_source.setdefault(run.header.description.source, []).append((_place_of_model(run, id_runs, kind), run))

    sets = []
    for placed_runs in by_source.values():
        _require_one_of_each_model(placed_runs, run_names(id_runs), kind)
        by_place = dict(placed_runs)
        sets.append(on_common_images([by_place[place] for place in sorted(by_place)]))
    names = distinct_names([of_set[0].header.description.dataset for of_set in sets])
    return dict(zip(names, sets, strict=True))


def _require_one_of_each_model(placed_runs: list[tuple[int, Run]], models: list[str], kind: str) -> None:
    """Refuse a set that lacks a model, or has one twice. Each run comes with the place of its model."""
    _, first = placed_runs[0]
    subject = f"The {kind}-OOD set {first.header.description.dataset}"
    missing = []
    for place, model in enumerate(models):
        paths = [str(run.path) for own_place, run in placed_runs if own_place == place]
        if len(paths) > 1:
            problem = f"{subject} has {len(paths)} runs of {model}: {listed(paths)}."
            raise InputError(f"{problem} Give only one of them as {spell(kind)}.", setting=kind)
        if not paths:
            missing.append(model)
    if missing:
        raise InputError(
            f"{subject} has no run of {listed(missing)}. Give one run of each model on it as {spell(kind)}, or only "
            f"the other models' runs as {spell('inside')}.",
            setting=kind,
        )
