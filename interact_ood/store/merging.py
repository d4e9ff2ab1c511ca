"""Make one file of runs that were written apart."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..support.differences import setting_differences
from ..support.errors import InputError
from ..support.progress import progress_bar
from .header import Header
from .reader import StoredRun, stored_passes
from .writer import RunWriter


def merge_runs(runs: Sequence[StoredRun], out: Path) -> None:
    """Add the images of all runs to the run `out`, which need not exist and may be one of them."""
    header = runs[0].header
    with RunWriter(out, header.work) as writer:
        for run in runs:
            _require_mergeable(run, runs[0])
        if writer.existing is not None:
            _require_mergeable(writer.existing, runs[0])
        sources = _sources_of_new_images(runs, writer.existing)
        keys = sorted(sources, key=lambda key: (sources[key]._place(key), runs.index(sources[key])))
        for place, key in enumerate(progress_bar("Merging", keys)):
            source = sources[key]
            image = next(source.select([key]).blocks())
            writer.add(header, image, max(place, source._place(key)))
        writer.consolidate(header)


def _require_mergeable(run: StoredRun, first: StoredRun) -> None:
    header = run.header
    differences = [
        *header.work.differences(first.header.work),
        *header.reward_differences(first.header),
        *setting_differences(_images_and_players(header), _images_and_players(first.header)),
    ]
    if differences:
        raise InputError(
            f"{run.path} cannot be merged with {first.path}: it has {'; '.join(differences)}. Only parts of the same "
            "work can be merged."
        )
    if not header.work.same_behaviour(first.header.work):
        raise InputError(f"{run.path} cannot be merged with {first.path}: their models give other outputs.")


def _images_and_players(header: Header) -> dict[str, Any]:
    description = header.description
    # The images of sampled runs may differ in their number of players.
    player_count = True if header.sampled else description.n_players
    return {"set": description.source, "player_count": player_count}


def _sources_of_new_images(runs: Sequence[StoredRun], existing: StoredRun | None) -> dict[str, StoredRun]:
    """Return the first run with the most passes of each image, unless `existing` has as many."""
    most_passes = stored_passes(existing) if existing else {}
    sources = {}
    for run in runs:
        for key, passes in stored_passes(run).items():
            if passes > most_passes.get(key, 0):
                most_passes[key] = passes
                sources[key] = run
    return sources
