"""A run is an HDF5 file that h5py alone can read, as in `h5py.File("run.h5")["order_strength"][:]`.

Its attributes:

- `format`: "interact-ood run".
- `format_version`: 1 for an exact run, and 2 for a sampled one or one of a score.
- `settings`: JSON that identifies the work: model, digest of the weights, logit function, preprocessing, players,
  baseline, background, compact.
- `view`: JSON: the reward, and the class rule ("label", "predicted" or an index).
- `about`: JSON: variant, source of the weights, assumptions, class names, training, data set. Where known, also the
  checkpoint's `epoch`, what was `measured` of a shipped model, and that a model is `multi_label`.
  Its `response`, where present, is eight sums of the model's outputs for made-up images; `merge` and `ood` tell models
  apart by it.

Its datasets have a row for each image. There are n players, C classes and an H x H input. Bit i of a coalition's index
is player i, so index 0 is the empty coalition. Some research code numbers the bits the other way round.

- `key`, text: 20 hex digits of the SHA-256 of the image's shape and pixels.
- `name`, text: its file, or `#` and its index.
- `image`, (H, H, 3) uint8: the picture as resized and cropped.
- `players`, (H, H) int8: each pixel's player; -1 on the background.
- `logits`, (2^n, C) float32: of every coalition; float64 from a float64 model; absent from a compact run.
- `values`, (2^n,) float64: the rewards.
- `order_strength`, (n + 1,) float64: the mean absolute dividend at each order.
- `noise_floor`, (n + 1,) float64: NaN where it was not measured.
- `check_coalitions`, (up to 8,) int64: the coalitions behind the noise floor.
- `check_logits`, (up to 8, C) float64: theirs, from the unmodified model in float64, or NaN.
- `target`, `predicted`, int64: the class of the reward, and that predicted on the whole image.
- `label`, int64: the label as a class of the model; -1 if that is not known.
- `set_label`, int64, and `set_class`, text: the label as the set numbers and names it; -1 and empty without one.
- `engine`, `fallback`, text: "fast" or "dense", and why the dense engine stood in, if it did.
- `seconds`, float64: the time taken.
- `provenance`, text: JSON: library versions and device, and the path of a loose image file.

You may add groups, datasets and attributes of your own. They are kept as they are when the run is rewritten, so they
get no rows for new images. A dataset above that is missing or short is named as damage, and so is a wiped `key`,
`players`, `logits`, `values` or `order_strength`.

Where `about` has `n_classes` 1, the run is of a model with one logit, and calls its class 0. `open_run` gives
explanations that call it class 1, and running `attribute` again rewrites the file so.

**A sampled run** also has `sampling` in its `settings`, with `keep` and `seed`. It lacks `order_strength`,
`noise_floor`, `check_coalitions` and `check_logits`, and `players` is int16. Images may differ in their passes and
players, so rows are filled up with zeros to the most passes P and the most players n. Effects and pairs are not
stored: `open_run` fits them from the passes.

- `passes`, int64: how many rows of the next three count: the budget minus 2.
- `coalitions`, (P, n) bool: True where a player is shown. The first is empty and the second full.
- `logits`, (P, C), and `values`, (P,): of those coalitions.
- `mean_degree`, `logit_degree`, (3,) float64: the value and the ends of its interval; the second is NaN in a compact
  run.

**A run of a score** other than `energy`, `max-logit` and `msp` is compact. Its `settings` have `score`: the `name`,
what it is `of`, which side is `higher` at its source, the `logits` that it reads, its constants (`method`), and the
images that it was fitted on, in words (`fitted_on`) and as a digest (`training`). `about` has `score_response`, its
values for made-up images. For a backbone, `target` and `predicted` are -1.
"""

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

    @property
    def multi_label(self) -> bool:
        """Whether each of its model's classes has a sigmoid of its own."""
        return bool(self.about.get("multi_label"))

    def without_logits(self) -> str:
        """Why it lacks the logits of a softmax, and the way out if there is one."""
        if self.multi_label and not self.settings["compact"]:
            return "and those of a softmax, which a multi-label model does not have"
        if self.scored:
            return (
                f"which a run of the score {self.view['reward']} lacks: compute one with the default {spell('reward')}"
            )
        return f"which a compact run lacks: compute it again without {spell('compact')}"

    def columns(self) -> list[str]:
        absent = [*_EXACT_ONLY * self.sampled, *["logits"] * self.settings["compact"]]
        return [name for name in COLUMNS + SAMPLED_COLUMNS * self.sampled if name not in absent]


def has_run_suffix(path: Path) -> bool:
    return path.suffix.lower() in (".h5", ".hdf5")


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
