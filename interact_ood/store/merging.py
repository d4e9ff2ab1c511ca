"""Make one file of runs that were written apart."""

from collections.abc import Sequence
from pathlib import Path

from ..support.errors import InputError
from ..support.progress import progress_bar
from ..support.safe_files import differences
from .reader import StoredRun
from .writer import RunWriter


def merge_runs(runs: Sequence[StoredRun], out: Path) -> None:
    first = runs[0].header
    with RunWriter(out, first.settings) as writer:
        for run in (*runs, *([] if writer.existing is None else [writer.existing])):
            sides = (
                one.settings
                | one.view
                | {"set": one.about["source"], "player_count": one.sampled or one.about["n_players"]}
                for one in (run.header, first)
            )
            if changed := "; ".join(differences(*sides)):
                raise InputError(f"{run.path} cannot be merged with {runs[0].path}: it has {changed}.")
            if not run.header.same_response(first):
                raise InputError(f"{run.path} cannot be merged with {runs[0].path}: their models give other outputs.")
        held, new = writer.existing._passes() if writer.existing else {}, dict[str, StoredRun]()
        for run in runs:
            longer = {key: passes for key, passes in run._passes().items() if passes > held.get(key, 0)}
            held, new = held | longer, new | dict.fromkeys(longer, run)
        order = sorted(new, key=lambda key: (new[key]._place(key), runs.index(new[key])))
        for place, key in enumerate(progress_bar("Merging", order)):
            writer.add(first, next(new[key].select([key]).blocks()), max(place, new[key]._place(key)))
        writer.consolidate(first)
