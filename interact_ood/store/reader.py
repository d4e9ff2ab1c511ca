"""Read a run, finished or not."""

import copy
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from .. import interactions
from ..errors import InputError
from ..figures import Plottable
from ..games.explanation import Explanation
from ..safe_files import behind_link
from .format import Columns, Header, Record, open_file, part_files, parts_folder, read_header, read_rows, to_record

_BLOCK_BYTES = 32 << 20


def run_exists(path: Path) -> bool:
    return bool(part_files(path)) or path.exists()  # in this order, a merge in between cannot hide both


class Run(Plottable):
    """The images of a stored run, as of when it was opened. `run[i]` is the `Explanation` of one.

    Attributes:
        path: The HDF5 file.
        keys: The identity of each image.
        computed: How many of them the call that returned this object had to compute.
        pending: How many more that call left to other shards.
    """

    header: Header

    def __init__(self, path: Path, header: Header | None = None) -> None:
        """With a `header`, a run that does not exist yet is empty."""
        self.path, self.computed, self.pending = behind_link(path), 0, 0
        self.header, self._places = (header, {}) if header and not run_exists(self.path) else self._scan()
        self.keys = list(self._places)

    def _scan(self) -> tuple[Header, dict[str, tuple[Path, int]]]:
        """The file and row of every image."""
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
        for path in files:
            with open_file(path) as file:
                own, keys = read_header(file), read_rows(file["key"], slice(None))
            header = header or own
            new = {key: (path, row) for row, key in enumerate(keys) if key not in places}
            if new and (own.settings, own.view) != (header.settings, header.view):
                raise InputError(
                    f"{path} belongs to another run than {self.path}: move {parts_folder(self.path)} away."
                )
            places |= new
        assert header is not None
        return header, places

    def select(self, keys: Sequence[str]) -> "Run":
        """The same run, narrowed to some of its images."""
        narrowed = copy.copy(self)
        narrowed.keys = list(keys)
        return narrowed

    def _place(self, key: str) -> int:
        """Where the image stands among those that its writer was asked for."""
        path, row = self._places[key]
        return row if path == self.path else int(path.name.partition("-")[0])

    def only(self, image: int) -> "Run":
        if not 0 <= image < len(self):
            raise InputError(f"{self.path} has no image {image}: its images are 0 to {len(self) - 1}.")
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
            names = list(file) if names is None else names
            if "logits" in names and "logits" not in file:
                raise InputError(f"{self.path} is compact and has no logits. Compute it again without --compact.")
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
            found = {name: read_rows(column, wanted)[order] for name, column in columns.items()}
            self._require_unchanged(list(found["key"]) == keys)
            return {name: found[name] for name in names}

    def column(self, name: str) -> np.ndarray:
        """One dataset of the file format, with a row for each image."""
        return np.concatenate([block[name] for block in self.blocks([name])])

    def records(self) -> Iterator[Record]:
        for block in self.blocks():
            for row in range(len(block["key"])):
                yield to_record(block, row, self.reward)

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> Explanation:
        return next(self.select([self.keys[index]]).records()).explanation

    def __iter__(self) -> Iterator[Explanation]:
        return (record.explanation for record in self.records())

    @property
    def reward(self) -> str:
        return self.header.view["reward"]

    def class_name(self, index: int) -> str:
        names = self.header.about["classes"]
        return names[index] if names else f"class {index}"

    def order_strength(self) -> np.ndarray:
        """(n + 1,): the mean |I(S)| at orders 0..n, averaged over the images."""
        return self.column("order_strength").mean(axis=0)

    def summed_strength(self) -> np.ndarray:
        """(n + 1,): the sum of |I(S)| at orders 0..n, averaged over the images."""
        return interactions.summed_strength(self.order_strength())

    def order_share(self) -> np.ndarray:
        """(n + 1,): each order's part of `order_strength()` at orders 1..n; 0 at order 0."""
        return interactions.order_share(self.order_strength())

    def noise_floor(self) -> np.ndarray:
        """(n + 1,): the size of dividends that rounding alone would give, averaged over the images that have one."""
        floors = self.column("noise_floor")
        measured = np.isfinite(floors).all(axis=1)
        return floors[measured if measured.any() else slice(None)].mean(axis=0)

    def __repr__(self) -> str:
        about = self.header.about
        return f"<Run {self.path}: {self.reward} of {about['model']} on {len(self)} images of {about['dataset']}>"


def open_run(path: str | PathLike[str]) -> Run:
    """Open a stored run. One that is being written, or was interrupted, shows its finished images."""
    if not isinstance(path, str | PathLike):
        raise InputError(f"This needs a stored run or its file, not a {type(path).__name__}: make one with attribute.")
    if Path(path).is_dir():
        raise InputError(f"{str(path)!r} is not a run: name its .h5 file.")
    return Run(Path(path))
