"""Sort the arguments of `compare` into methods, each with a run for every seed."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path

from ...attribution.run import Run
from ...support.errors import InputError
from ..sources.groups import Groups, in_seed_order, run_names, seed_groups
from ..sources.opening import Runs, as_runs, is_one_run, with_folders_opened


def method_groups(baseline: Runs | Mapping[str, Runs], others: Sequence[Runs]) -> tuple[Groups, Groups | None]:
    """Return the runs of each method, the baseline first.

    If every model has an exact run and a sampled one, the exact ones are returned first and the sampled ones second.
    """
    if isinstance(baseline, Mapping):
        if others:
            raise InputError("Give either one dict with all methods, or each method as an argument of its own.")
        arguments = list(baseline.values())
    else:
        arguments = with_folders_opened([baseline, *others])
    lists = {place: in_seed_order(as_runs(argument)) for place, argument in enumerate(arguments)}

    twins = _sampled_twins([run for runs in lists.values() for run in runs])
    if twins:
        exact = {place: [run for run in runs if not run.sampled] for place, runs in lists.items()}
        lists = {place: runs for place, runs in exact.items() if runs}

    if isinstance(baseline, Mapping):
        names = list(map(str, baseline))
        groups = {names[place]: runs for place, runs in lists.items()}
    else:
        are_single = all(is_one_run(arguments[place]) for place in lists)
        groups = _named(list(lists.values()), are_single)
    _require_methods(groups)

    if not twins:
        return groups, None
    return groups, {name: [twins[run.path] for run in runs] for name, runs in groups.items()}


def _same_model(first: Run, second: Run) -> bool:
    own = first.header.work
    other = second.header.work
    return own.logit_function == other.logit_function and own.identity.matches(other.identity)


def _sampled_twins(runs: list[Run]) -> dict[Path, Run]:
    """Return the sampled run of each exact one's model, by the exact one's path, if there are runs of both kinds."""
    sampled = [run for run in runs if run.sampled]
    exact = [run for run in runs if not run.sampled]
    if not sampled or not exact:
        return {}
    twins = {}
    unpaired = list(sampled)
    for run in exact:
        twin = next((other for other in unpaired if _same_model(run, other)), None)
        if twin is not None:
            twins[run.path] = twin
            unpaired.remove(twin)
    if len(exact) < 2 or unpaired or len(sampled) != len(exact):
        raise InputError(
            f"{sampled[0].path} cannot be compared with {exact[0].path}: one is sampled, and the other exact. "
            "Give runs of one kind, or one of each kind for every model."
        )
    return twins


def _named(lists: list[list[Run]], are_single: bool) -> Groups:
    """Name the methods. Runs that were given singly are grouped by training, unless all would form one group."""
    if not all(lists):
        return {}
    if are_single:
        by_training = seed_groups([runs[0] for runs in lists])
        if len(by_training) > 1:
            lists = by_training
    return dict(zip(run_names([runs[0] for runs in lists]), lists, strict=True))


def _require_methods(groups: Groups) -> None:
    if len(groups) < 2 or not all(groups.values()):
        raise InputError(
            "compare needs the runs of at least two models: first the baseline, and then those to compare with it. "
            "Give their files, or a folder that holds them."
        )
    for name, runs in groups.items():
        identities = [run.header.work.identity for run in runs]
        if any(first.same_weights(second) for first, second in combinations(identities, 2)):
            raise InputError(f"Two runs of {name} have the same weights. Give a method one run for each training seed.")
