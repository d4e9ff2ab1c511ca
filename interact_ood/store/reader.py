"""Read a run, finished or not."""

import copy
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any, Self

import numpy as np

from ..support.errors import InputError, advised, require_known, unknown
from ..support.safe_files import behind_link
from ..support.text import some_of
from .format import Columns, Header, joined, open_file, part_files, parts_folder, read_header, read_rows
from .integrity import checked_keys, require_intact

_BLOCK_BYTES = 32 << 20


def run_exists(path: Path) -> bool:
    return bool(part_files(path)) or path.exists()  # in this order, a merge in between cannot hide both


class PartError(InputError):
    """One of a run's parts cannot be used."""


class StoredRun:
    """The columns of a stored run, as of when it was opened."""

    header: Header

    def __init__(self, path: Path, header: Header | None = None) -> None:
        """With a `header`, a run that does not exist yet is empty."""
        self.path = behind_link(path)
        self.header, self._places = (header, {}) if header and not run_exists(self.path) else self._scan()
        self.keys = list(self._places)

    def _scan(self) -> tuple[Header, dict[str, tuple[Path, int]]]:
        """The file and row of every image. Where a sampled one is in several, that with the most passes counts."""
        while True:
            # Parts are listed first: one that is merged in the meantime is then found in the run.
            files = part_files(self.path)
            files[:0] = [self.path] if self.path.exists() else []
            if not files:
                raise InputError(f"The run {self.path} does not exist.")
            try:
                return self._index(files)
            except FileNotFoundError:
                if part_files(self.path) == [file for file in files if file != self.path]:
                    raise

    def _index(self, files: list[Path]) -> tuple[Header, dict[str, tuple[Path, int]]]:
        header, places = None, dict[str, tuple[Path, int]]()
        most: dict[str, int] = {}
        for path in files:
            try:
                with open_file(path) as file:
                    own = read_header(file)
                    keys = checked_keys(path, file, own)
                    passes = file["passes"][:] if own.sampled else np.ones(len(keys), dtype=int)
            except InputError as error:
                raise error if path == self.path else PartError(str(error)) from error.__cause__
            header = header or own
            new = {key: (path, row) for row, key in enumerate(keys) if passes[row] > most.get(key, 0)}
            most |= {key: passes[row] for key, (_, row) in new.items()}
            if new and (own.settings, own.view) != (header.settings, header.view):
                raise PartError(f"{path} belongs to another run than {self.path}: move {parts_folder(self.path)} away.")
            places |= new
        assert header is not None
        return header, places

    def select(self, keys: Sequence[str]) -> Self:
        """The same run, narrowed to some of its images."""
        narrowed = copy.copy(self)
        narrowed.keys = list(keys)
        return narrowed

    def _place(self, key: str) -> int:
        """Where the image stands among those that its writer was asked for."""
        path, row = self._places[key]
        return row if path == self.path else int(path.name.partition("-")[0])

    def _passes(self) -> dict[str, int]:
        """How many coalitions are stored of each image."""
        every = not self.header.sampled or not self.keys
        counts = [1 << self.header.about["n_players"]] * len(self) if every else self.column("passes").tolist()
        return dict(zip(self.keys, counts, strict=True))

    def _named(self, name: str) -> int:
        """A file is also found by the end of its path, with or without its suffix."""
        names, wanted = self.column("name").tolist(), PurePath(name).parts

        def matches(stored: PurePath) -> bool:
            shared = min(len(wanted), len(stored.parts))
            return wanted[-shared:] in (stored.parts[-shared:], (stored.parent / stored.stem).parts[-shared:])

        found = [place for place, one in enumerate(names) if one == name]
        found = found or [place for place, one in enumerate(names) if wanted and matches(PurePath(one))]
        if len(found) > 1:
            candidates = some_of([f"{names[place]} (place {place})" for place in found])
            raise InputError(f"{name!r} could be any of {candidates} in {self.path}.", setting="image")
        if not found:
            raise unknown("image", name, names, f"{self.path} has {some_of(names)}.")
        return found[0]

    def only(self, image: int | str) -> Self:
        """The same run, narrowed to the image at that place or with that name."""
        image = self._named(image) if isinstance(image, str) else image
        if not 0 <= image < len(self):
            by_name = f" For the one called #{image}, give '#{image}'." * (f"#{image}" in self.column("name").tolist())
            raise InputError(f"{self.path} has no image {image}: its images are 0 to {len(self) - 1}.{by_name}")
        return self.select([self.keys[image]])

    def blocks(self, names: Sequence[str] | None = None) -> Iterator[Columns]:
        """The named columns, or all, some images at a time."""
        start = 0
        while start < len(self):
            try:
                block = self._block(start, names)
            except FileNotFoundError:  # a writer has merged this part into the run
                self._rescan()
                continue
            start += len(next(iter(block.values())))
            yield block

    def _rescan(self) -> None:
        header, places = self._scan()
        self._require_unchanged(header.view == self.header.view and places.keys() >= set(self.keys))
        self._places = places

    def _require_unchanged(self, unchanged: bool) -> None:
        if not unchanged:
            raise InputError(f"{self.path} was rewritten after it was opened: open it again.")

    def _block(self, start: int, names: Sequence[str] | None) -> Columns:
        """The images from `start` on that lie in one file and fit in a block."""
        path = self._places[self.keys[start]][0]
        with open_file(path) as file:
            names = self.header.columns() if names is None else names
            if "logits" in names and self.header.scored:
                raise InputError(f"This needs logits, {self.header.without_logits()}.", setting="reward")
            if "logits" in names and self.header.settings["compact"]:
                raise advised(f"{self.path} is compact and has no logits.", "Compute it again without {compact}.")
            for name in names:
                require_known("name", name, file, "dataset")
            columns = {name: file[name] for name in {*names, "key"}}
            row_bytes = sum(columns[name].nbytes for name in names) // len(columns["key"])
            keys, rows = [], []
            for index in range(start, min(len(self), start + max(1, _BLOCK_BYTES // row_bytes))):
                if self._places[key := self.keys[index]][0] != path:
                    break
                keys.append(key)
                rows.append(self._places[key][1])
            distinct, order = np.unique(rows, return_inverse=True)
            header = read_header(file)
            same = (header.settings, header.view) == (self.header.settings, self.header.view)
            self._require_unchanged(same and distinct[-1] < len(columns["key"]))
            wanted = slice(distinct[0], distinct[-1] + 1) if np.ptp(distinct) < len(distinct) else distinct
            reorder: Any = slice(None) if np.array_equal(distinct, rows) else order  # which would copy
            found = {name: read_rows(column, wanted)[reorder] for name, column in columns.items()}
            self._require_unchanged(list(found["key"]) == keys)
            require_intact(path, file, header, rows, found)
            return {name: found[name] for name in names}

    def column(self, name: str) -> np.ndarray:
        """One dataset of the file format, with a row for each image."""
        return joined([block[name] for block in self.blocks([name])])

    def __len__(self) -> int:
        return len(self.keys)
