"""Gather what shards have written."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from ..store.merging import merge_runs
from ..store.paths import has_run_suffix, run_exists
from ..store.reader import StoredRun
from ..support.errors import InputError, spell
from ..support.paths import AnyPath, behind_link
from ..support.safe_files import write_text
from .results import FAILURES, stored_sections


def merge(sources: AnyPath | Sequence[AnyPath], out: AnyPath | None = None) -> Path:
    """Merge runs into one file, or the result files of studies into one folder, and return its path.

    Args:
        sources: Runs of the same work, whole or as the parts that shards leave. Or the folders of a study's shards.
        out: By default the first source. What it holds already stays, and the other sources are left as they are.
    """
    if isinstance(sources, str | PathLike):
        sources = [sources]
    paths = [_existing_source(Path(source)) for source in sources]
    are_folders = [path.is_dir() for path in paths]
    if not paths or any(are_folders) != all(are_folders):
        raise InputError("Give merge either runs, or the output folders of a study, but not both.")
    target = paths[0] if out is None else Path(out)
    if all(are_folders):
        return _merge_studies(paths, target)
    if not has_run_suffix(target):
        raise InputError(f"{spell('out')} names the merged run, so it must end in .h5: {target}.", setting="out")
    merge_runs([StoredRun(path) for path in paths], target)
    return behind_link(target)


def _existing_source(path: Path) -> Path:
    """Return the path of a run or folder. A folder of parts stands for its run."""
    if path.suffix == ".parts":
        path = path.with_suffix("")
    if not run_exists(path):
        raise InputError(f"{path} does not exist. A shard that has no images to compute writes nothing.")
    return path


def _merge_studies(folders: Sequence[Path], out: Path) -> Path:
    """Copy results and failures to `out`, and return its folder of results. Nothing is copied if any two disagree."""
    target = _results_folder(out)
    files = _agreeing_files([target, *map(_results_folder, folders)])
    if not files and not any((folder / FAILURES).is_dir() for folder in folders):
        raise InputError(
            f"There is no result of a study in {', '.join(map(str, folders))}. "
            f"Name the folders that the study was given as {spell('out')}."
        )
    for file in files:
        if file.parent != target:
            _copy_into(target, file)
    for folder in folders:
        for file in (folder / FAILURES).glob("*.txt"):
            _copy_into(out / FAILURES, file)
    return target


def _results_folder(folder: Path) -> Path:
    """Return where the result files are, for a folder that is a study's `out` or that holds them itself."""
    return folder if any(folder.glob("*_seed*.json")) else folder / "results"


def _agreeing_files(folders: Sequence[Path]) -> list[Path]:
    """Return the first result file of each model, and refuse any later one that differs from it."""
    first_files: dict[str, Path] = {}
    for folder in folders:
        for file in sorted(folder.glob("[!.]*_seed*.json")):
            first = first_files.setdefault(file.name, file)
            if stored_sections(first) != stored_sections(file):
                raise InputError(f"{file} and {first} are different results of one model: move one away.")
    return list(first_files.values())


def _copy_into(folder: Path, file: Path) -> None:
    write_text(folder / file.name, file.read_text(encoding="utf-8"))
