"""Gather what shards have written."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from ..attribution.run import open_run
from ..store.format import has_run_suffix
from ..store.merging import merge_runs
from ..store.reader import run_exists
from ..support.errors import InputError, spell
from ..support.safe_files import AnyPath, behind_link
from .results import merge_results


def merge(sources: AnyPath | Sequence[AnyPath], out: AnyPath | None = None) -> Path:
    """Merge runs into one file, or the result files of studies into one folder, and return its path.

    Args:
        sources: Runs of the same work, whole or as the parts that shards leave. Or the folders of a study's shards.
        out: By default the first source. What it holds already stays, and the other sources are left as they are.
    """
    paths = [Path(path) for path in ([sources] if isinstance(sources, str | PathLike) else sources)]
    paths = [path.with_suffix("") if path.suffix == ".parts" else path for path in paths]
    for path in paths:
        if not run_exists(path):
            raise InputError(f"{path} does not exist. A shard that has no images to compute writes nothing.")
    if not paths or len({path.is_dir() for path in paths}) > 1:
        raise InputError("Give merge either runs, or the folders of a study.")
    target = paths[0] if out is None else Path(out)
    if paths[0].is_dir():
        return merge_results(paths, target)
    if not has_run_suffix(target):
        raise InputError(f"{spell('out')} names the merged run, so it must end in .h5: {target}.", setting="out")
    merge_runs([open_run(path) for path in paths], target)
    return behind_link(target)
