"""The layout of a run file, as docs/run-format.md describes it. A part is a run of one image."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from itertools import chain
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from ..support.errors import InputError, brief, require_known_version, spell
from ..support.responses import same_response
from ..support.safe_files import replacing

FORMAT = "interact-ood run"
FORMAT_VERSION = 2  # which only a sampled run or one of a score needs: any other is still written as version 1
_GATHERED_BYTES, _ARRAY_BYTES = 2 << 20, 200

COLUMNS = (
    *("key", "name", "image", "players", "logits", "values", "order_strength", "noise_floor", "check_coalitions"),
    *("check_logits", "target", "predicted", "label", "set_label", "set_class", "engine", "fallback", "seconds"),
    "provenance",
)

_EXACT_ONLY = ("order_strength", "noise_floor", "check_coalitions", "check_logits")
SAMPLED_COLUMNS = ("coalitions", "passes", "mean_degree", "logit_degree")
_RAGGED = ("coalitions", "logits", "values")  # in a sampled run, whose images may differ in passes and players
RESPONSES = ("response", "score_response")  # in `about`

Columns = dict[str, np.ndarray]  # the first axis of each is the image


@dataclass(frozen=True)
class Header:
    """What holds for all images of a run. Each field is a JSON attribute of the file."""

    settings: dict[str, Any]  # identifies the logits: runs with equal settings hold equal numbers
    view: dict[str, Any]  # the reward and class rule by which the rest was derived from the logits
    about: dict[str, Any]  # for people, and the model's `response`

    def same_response(self, other: "Header") -> bool:
        return all(same_response(self.about.get(key), other.about.get(key)) for key in RESPONSES)

    @property
    def lone_logit_is_class_zero(self) -> bool:
        """Early runs of a model with one logit call its class 0, and record that as every prediction."""
        return self.about.get("n_classes") == 1

    @property
    def sampled(self) -> bool:
        return "sampling" in self.settings

    @property
    def scored(self) -> bool:
        """Whether its reward is a score that stored logits would not give. Such a run is compact."""
        return "score" in self.settings

    def without_logits(self) -> str:
        """Why a compact run lacks them, and the way out."""
        if self.scored:
            return (
                f"which a run of the score {self.view['reward']} lacks: compute one with the default {spell('reward')}"
            )
        return f"which a compact run lacks: compute it again without {spell('compact')}"

    def columns(self) -> list[str]:
        absent = [*_EXACT_ONLY * self.sampled, *["logits"] * self.settings["compact"]]
        return [name for name in COLUMNS + SAMPLED_COLUMNS * self.sampled if name not in absent]


def parts_folder(path: Path) -> Path:
    return path.with_name(f"{path.name}.parts")


def replaced_folder(path: Path) -> Path:
    return path.with_name(f"{path.name}.replaced")


def part_files(path: Path) -> list[Path]:
    return sorted(parts_folder(path).glob("[0-9]" * 8 + "-*.h5"))


def damaged(path: Path, how: str) -> InputError:
    return InputError(f"{path} is damaged ({how}). Restore it from a copy, or move it away and compute it again.")


def _as_hdf5(stream: IO[bytes], path: Path) -> h5py.File:
    try:
        return h5py.File(stream, "r")
    except OSError as error:
        problem = "damaged or cut short" if h5py.is_hdf5(path) else "not HDF5" if path.stat().st_size else "empty"
        raise InputError(f"{path} is not a readable run: it is {problem}.") from error


@contextmanager
def open_file(path: Path) -> Iterator[h5py.File]:
    """A run file, for reading. FileNotFoundError passes through: a part may have just been merged."""
    # Files never change once they have their name, so there is nothing to lock. A Python stream takes no lock,
    # and does not clash with the caller having the same file open in h5py.
    with path.open("rb") as stream, _as_hdf5(stream, path) as file:
        if str(file.attrs.get("format")) != FORMAT:
            raise InputError(f"{path} is an HDF5 file, but not a run of interact-ood.")
        try:
            require_known_version(path, file.attrs["format_version"], FORMAT_VERSION)
            yield file
        except (KeyError, OSError, RuntimeError, UnicodeError, json.JSONDecodeError) as error:
            if getattr(error, "errno", None):  # of the disk, and not of the contents
                raise
            raise damaged(path, brief(error)) from error


def read_header(file: h5py.File) -> Header:
    return Header(**{field.name: json.loads(file.attrs[field.name]) for field in fields(Header)})


def read_rows(column: h5py.Dataset, rows: slice | np.ndarray) -> np.ndarray:
    return (column.asstr() if h5py.check_string_dtype(column.dtype) else column)[rows]


def joined(blocks: Sequence[np.ndarray]) -> np.ndarray:
    """The rows of all, with shorter ones filled up with zeros."""
    shape = np.max([block.shape for block in blocks], axis=0)
    lacking = ([(0, 0), *((0, gap) for gap in (shape - block.shape)[1:])] for block in blocks)
    return np.concatenate(
        [np.pad(one, gaps) if np.any(gaps) else one for one, gaps in zip(blocks, lacking, strict=True)]
    )


def _write_ragged(file: h5py.File, name: str, count: int, start: int, rows: np.ndarray) -> None:
    if not start:
        chunks = (1, min(256, rows.shape[1]), *rows.shape[2:])
        file.create_dataset(name, (count, *rows.shape[1:]), rows.dtype, maxshape=(None,) * rows.ndim, chunks=chunks)
    file[name].resize(np.maximum(file[name].shape, rows.shape))
    file[name][(slice(start, start + len(rows)), *map(slice, rows.shape[1:]))] = rows


def _gathered(blocks: Iterable[Columns]) -> Iterator[Columns]:
    """Small blocks joined into larger ones: each write to a dataset has a fixed cost."""
    waiting: list[Columns] = []
    size = 0
    for block in chain(blocks, [{}]):
        waiting += [block] if block else []
        size += sum(rows.nbytes + _ARRAY_BYTES for rows in block.values())
        if waiting and (not block or size > _GATHERED_BYTES):
            first, *others = waiting
            yield {name: joined([one[name] for one in waiting]) for name in first} if others else first
            waiting, size = [], 0


def _carry_over(old: h5py.File, new: h5py.File, ours: list[str]) -> None:
    """What a user has added to a run."""
    for name in old.keys() - ours:
        link = old.get(name, getlink=True)
        if isinstance(link, h5py.HardLink):
            old.copy(name, new)
        else:
            new[name] = link
    for source, target in [(old, new), *((old[name], new[name]) for name in ours if name in old)]:
        target.attrs.update({key: value for key, value in source.attrs.items() if key not in target.attrs})


def write_file(path: Path, header: Header, count: int, blocks: Iterable[Columns], shared: bool = False) -> None:
    """Write `count` images, given a block at a time, so that `path` is at all times whole, old or new."""
    # Through a Python stream, a full disk is an ordinary OSError and not a wedged HDF5 library.
    with replacing(path, shared) as stream, h5py.File(stream, "w") as file:
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION if header.sampled or header.scored else 1)
        file.attrs.update({field.name: json.dumps(getattr(header, field.name)) for field in fields(Header)})
        start = 0
        for block in _gathered(blocks):
            for name, rows in block.items():
                dtype = h5py.string_dtype() if rows.dtype == object else rows.dtype
                if len(rows) == count:
                    file.create_dataset(name, data=rows, dtype=dtype)
                elif header.sampled and name in _RAGGED:
                    _write_ragged(file, name, count, start, rows)
                else:
                    column = file[name] if start else file.create_dataset(name, (count, *rows.shape[1:]), dtype)
                    column[start : start + len(rows)] = rows
            start += len(block["key"])
        if not shared and path.exists():
            with open_file(path) as old:
                _carry_over(old, file, header.columns())
