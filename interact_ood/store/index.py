"""Find the file and row of every image of a run, finished or not."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..support.errors import InputError
from .header import Header
from .integrity import checked_keys
from .paths import part_files, parts_folder
from .run_file import open_run_file


class PartError(InputError):
    """One of a run's parts cannot be used."""


class Location(NamedTuple):
    """Where an image is stored."""

    path: Path
    row: int


def index_run(path: Path) -> tuple[Header, dict[str, Location]]:
    """Return a run's header, and the location of each image by its key.

    Where a sampled image is in several files, the first with the most passes counts.
    """
    while True:
        # Parts are listed first: one that is merged in the meantime is then found in the run.
        parts = part_files(path)
        files = [path, *parts] if path.exists() else parts
        if not files:
            raise InputError(
                f"The run {path} does not exist. Runs are the .h5 files that attribute makes of a model and images."
            )
        try:
            return _index_files(path, files)
        except FileNotFoundError:
            if part_files(path) == parts:  # so no writer has merged the missing file
                raise


def _index_files(run_path: Path, files: list[Path]) -> tuple[Header, dict[str, Location]]:
    run_header = None
    locations = {}
    most_passes: dict[str, int] = {}
    for path in files:
        try:
            header, keys, passes = _contents(path)
        except InputError as error:
            if path == run_path:
                raise
            raise PartError(str(error)) from error.__cause__
        run_header = run_header or header
        rows = [row for row, key in enumerate(keys) if passes[row] > most_passes.get(key, 0)]
        if rows and not header.same_numbers(run_header):
            raise PartError(f"{path} belongs to another run than {run_path}: move {parts_folder(run_path)} away.")
        for row in rows:
            locations[keys[row]] = Location(path, row)
            most_passes[keys[row]] = passes[row]
    assert run_header is not None
    return run_header, locations


def _contents(path: Path) -> tuple[Header, list[str], list[int]]:
    """Return a file's header, its keys, and the passes of each image. Exact images all count as one."""
    with open_run_file(path) as file:
        keys = checked_keys(file)
        passes = file.read("passes") if file.header.sampled else np.ones(len(keys), dtype=int)
        return file.header, keys.tolist(), passes.tolist()
