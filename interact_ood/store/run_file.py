"""Open one HDF5 file of a run for reading."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import h5py
import numpy as np

from ..support.errors import InputError, brief, require_known_version
from .format import FORMAT, FORMAT_VERSION, Rows, damage_error
from .header import ATTRIBUTES
from .upgrade import upgraded


class RunFile:
    """An open file of a run. Its `header`, and what `read` gives, are up to date whichever version wrote it."""

    def __init__(self, path: Path, hdf5: h5py.File) -> None:
        self.path = path
        self.hdf5 = hdf5
        attributes = {name: json.loads(hdf5.attrs[name]) for name in ATTRIBUTES}
        self.header, self._corrections = upgraded(**attributes)
        self._datasets: dict[str, h5py.Dataset] = {}

    def dataset(self, name: str) -> h5py.Dataset:
        """Return a dataset as it is stored. It is kept, since looking it up costs more than reading a row."""
        if name not in self._datasets:
            self._datasets[name] = self.hdf5[name]
        return self._datasets[name]

    def read(self, name: str, rows: Rows = slice(None)) -> np.ndarray:
        """Return rows of a dataset, with text decoded."""
        if name in self._corrections:
            return self._corrections[name](self.hdf5, rows)
        dataset = self.dataset(name)
        if h5py.check_string_dtype(dataset.dtype):
            return dataset.asstr()[rows]
        return dataset[rows]


@contextmanager
def open_run_file(path: Path) -> Iterator[RunFile]:
    """Open a run's file or one of its parts, and report what cannot be read inside the block as damage.

    `FileNotFoundError` passes through, since a part may have just been merged.
    """
    # Files never change once they have their name, so there is nothing to lock. A Python stream takes no lock,
    # and does not clash with the caller having the same file open in h5py.
    with path.open("rb") as stream, _as_hdf5(stream, path) as hdf5:
        if str(hdf5.attrs.get("format")) != FORMAT:
            raise InputError(f"{path} is an HDF5 file, but not a run of interact-ood.")
        try:
            require_known_version(path, hdf5.attrs["format_version"], FORMAT_VERSION)
            yield RunFile(path, hdf5)
        except (KeyError, OSError, RuntimeError, UnicodeError, json.JSONDecodeError) as error:
            if getattr(error, "errno", None):  # a fault of the disk, and not of the contents
                raise
            raise damage_error(path, brief(error)) from error


def _as_hdf5(stream: IO[bytes], path: Path) -> h5py.File:
    try:
        return h5py.File(stream, "r")
    except OSError as error:
        raise InputError(
            f"{path} is not a readable run: it is {_why_unreadable(path)}. Runs are the .h5 files that attribute "
            "writes."
        ) from error


def _why_unreadable(path: Path) -> str:
    if h5py.is_hdf5(path):
        return "damaged or cut short"
    return "not HDF5" if path.stat().st_size else "empty"
