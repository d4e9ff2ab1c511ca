"""Read a run, finished or not."""

import copy
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from ..support.errors import InputError, input_error, require_known
from ..support.paths import behind_link
from .format import OPTIONAL_COLUMNS, Columns, joined_rows
from .header import Header
from .image_names import place_of_name
from .index import Location, index_run
from .integrity import require_intact
from .paths import place_of_part, run_exists
from .run_file import RunFile, open_run_file

_BLOCK_BYTES = 32 << 20


class StoredRun:
    """The columns of a stored run, as of when it was opened."""

    header: Header

    def __init__(self, path: Path, header: Header | None = None) -> None:
        """Open the run at `path`. With a `header`, a run that does not exist yet is empty."""
        self.path = behind_link(path)
        self._locations: dict[str, Location] = {}
        if header is not None and not run_exists(self.path):
            self.header = header
        else:
            self.header, self._locations = index_run(self.path)
        self.keys = list(self._locations)

    def __len__(self) -> int:
        return len(self.keys)

    def select(self, keys: Sequence[str]) -> Self:
        """Return the same run, narrowed to the images with these keys."""
        narrowed = copy.copy(self)
        narrowed.keys = list(keys)
        return narrowed

    def only(self, image: int | str) -> Self:
        """Return the same run, narrowed to the image at that place or with that name."""
        if isinstance(image, str):
            image = place_of_name(image, self.column("name").tolist(), self.path)
        if not 0 <= image < len(self):
            message = f"{self.path} has no image {image}: its images are 0 to {len(self) - 1}."
            if f"#{image}" in self.column("name").tolist():
                message += f" For the one called #{image}, give '#{image}'."
            raise input_error(message, "Choose one with {image}.")
        return self.select([self.keys[image]])

    def blocks(self, names: Sequence[str] | None = None) -> Iterator[Columns]:
        """Yield the named columns, or all, some images at a time."""
        names = self.header.columns() if names is None else names
        start = 0
        while start < len(self):
            try:
                block = self._read_block(start, names)
            except FileNotFoundError:  # a writer has merged this part into the run
                self._locate_again()
                continue
            start += len(block[names[0]])
            yield block

    def column(self, name: str) -> np.ndarray:
        """Return one dataset of the file format, with a row for each image."""
        return joined_rows([block[name] for block in self.blocks([name])])

    def _place(self, key: str) -> int:
        """Return where an image stands among those that its writer was asked for."""
        path, row = self._locations[key]
        return row if path == self.path else place_of_part(path) + row

    def _locate_again(self) -> None:
        header, locations = index_run(self.path)
        if header.reward_differences(self.header) or not locations.keys() >= set(self.keys):
            raise self._rewritten_error()
        self._locations = locations

    def _rewritten_error(self) -> InputError:
        return InputError(f"{self.path} was rewritten after it was opened: open it again.")

    def _read_block(self, start: int, names: Sequence[str]) -> Columns:
        """Return the images from `start` on that lie in one file and fit in a block."""
        path = self._locations[self.keys[start]].path
        with open_run_file(path) as file:
            required = [name for name in names if name not in OPTIONAL_COLUMNS]
            self._require_columns(file, required)
            n_stored = len(file.dataset("key"))
            row_bytes = sum(file.dataset(name).nbytes for name in required or ["key"]) // n_stored
            keys = self._keys_in_one_file(start, most=max(1, _BLOCK_BYTES // row_bytes))
            rows = [self._locations[key].row for key in keys]
            if not file.header.same_numbers(self.header) or max(rows) >= n_stored:
                raise self._rewritten_error()
            block = _read_in_order(file, {*names, "key"}, rows)
            if list(block["key"]) != keys:
                raise self._rewritten_error()
            require_intact(file, rows, block)
            return {name: block[name] for name in names}

    def _require_columns(self, file: RunFile, names: Sequence[str]) -> None:
        if "logits" in names and self.header.scored:
            raise InputError(f"This needs logits, {self.header.without_logits()}.", setting="reward")
        if "logits" in names and self.header.work.compact:
            raise input_error(f"{self.path} is compact and has no logits.", "Compute it again without {compact}.")
        for name in names:
            require_known("name", name, file.hdf5, "dataset")

    def _keys_in_one_file(self, start: int, most: int) -> list[str]:
        """Return the keys from `start` on, up to the first that is in another file."""
        path = self._locations[self.keys[start]].path
        keys = []
        for index in range(start, min(len(self), start + most)):
            key = self.keys[index]
            if self._locations[key].path != path:
                break
            keys.append(key)
        return keys


def stored_passes(run: StoredRun) -> dict[str, int]:
    """Return how many coalitions are stored of each image, by its key."""
    if not run.keys:
        return {}
    if run.header.sampled:
        return dict(zip(run.keys, run.column("passes").tolist(), strict=True))
    return dict.fromkeys(run.keys, 1 << run.header.description.n_players)


def _read_in_order(file: RunFile, names: set[str], rows: list[int]) -> Columns:
    """Read rows in any order and with repeats. HDF5 takes only rising ones, and is fastest with a slice."""
    rising, order = np.unique(rows, return_inverse=True)
    is_contiguous = np.ptp(rising) < len(rising)
    wanted = slice(rising[0], rising[-1] + 1) if is_contiguous else rising
    if np.array_equal(rising, rows):  # to reorder would copy
        return {name: file.read(name, wanted) for name in names}
    return {name: file.read(name, wanted)[order] for name in names}
