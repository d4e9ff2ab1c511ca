"""Arrays that took long to compute, kept in the user's cache folder. Any of its files may be lost or damaged."""

import hashlib
import json
import math
import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
from platformdirs import user_cache_path

from ..support.errors import InputError
from ..support.locks import BusyError, sole_writer
from ..support.safe_files import replacing
from .row_file import RowFile

Arrays = dict[str, Any]
Entry = TypeVar("Entry")

DEFAULT_GIB = 16  # has room for a ResNet-50's features of all of ImageNet

# The folder may hold the user's own files too, so only these names are ever deleted.
_ENTRY = r"(features|fit)-[0-9a-f]{24}\.(npz|rows)"
_UNFINISHED = rf"\.{_ENTRY}(\.[0-9a-f]{{8}})?\.tmp"
_HEADER_BYTES = 512  # at most, for each array of a file


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


def checksum(arrays: Arrays) -> str:
    """Return a digest of the arrays' names, types, shapes and values."""
    hasher = hashlib.sha256()
    for name in sorted(arrays):
        array = np.asarray(arrays[name], order="C")
        hasher.update(f"{name} {array.dtype} {array.shape}".encode())
        hasher.update(array.reshape(-1).view(np.uint8).data)
    return hasher.hexdigest()


@dataclass(frozen=True)
class SetFeatures:
    """The features of a set's images.

    Attributes:
        index: The image of each row.
        digest: That of the rows.
    """

    rows: RowFile
    index: np.ndarray
    digest: str


def cached(kind: str, key: object, compute: Callable[[], Arrays]) -> Arrays:
    """Return the arrays, such as a "fit", that are stored under `key`. If there are none, compute and store them."""
    return _cached(f"{kind}-{digest(key)}.npz", compute, _read_arrays, _write_arrays)


def cached_features(key: object, compute: Callable[[], SetFeatures]) -> SetFeatures:
    """Do as `cached` does, for features. They are never all in memory."""
    return _cached(f"features-{digest(key)}.rows", compute, _read_features, _write_features)


def _cached(
    name: str,
    compute: Callable[[], Entry],
    read: Callable[[Path], Entry | None],
    write: Callable[[Path, Entry, int], None],
) -> Entry:
    folder = Path(os.environ.get("INTERACT_OOD_CACHE") or user_cache_path("interact-ood"))
    path = folder / name
    limit = _size_limit()
    entry = read(path)
    if entry is not None:
        with suppress(OSError, BusyError):  # a cache that is read-only or in use still serves
            os.utime(path)
            with sole_writer(folder / "cache"):
                _tidy(folder, limit)
        return entry
    entry = compute()
    try:
        write(path, entry, limit)
    except OSError as error:
        warnings.warn(f"Nothing is cached ({error}). Set INTERACT_OOD_CACHE to another folder.", stacklevel=3)
    return entry


def _size_limit() -> int:
    """Return the most bytes that the cache may hold."""
    text = os.environ.get("INTERACT_OOD_CACHE_GIB") or str(DEFAULT_GIB)
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return int(float(text) * 2**30)
    raise InputError(f"INTERACT_OOD_CACHE_GIB must be a number of GiB from 0 up, not {text!r}.")


def _read_arrays(path: Path) -> Arrays | None:
    """Return None if the file is absent or damaged."""
    with suppress(Exception), path.open("rb") as stream:  # damaged headers raise errors of many kinds
        arrays = dict(np.load(stream))
        if str(arrays.pop("checksum")) == checksum(arrays):
            return arrays
    return None


def _write_arrays(path: Path, arrays: Arrays, limit: int) -> None:
    contents: Arrays = arrays | {"checksum": checksum(arrays)}
    size = sum(np.asarray(array).nbytes + _HEADER_BYTES for array in contents.values())
    _write(path, partial(np.savez, **contents), size, limit)


def _features_checksum(features: SetFeatures) -> str:
    return checksum({"index": features.index, "rows": features.digest})


def _read_features(path: Path) -> SetFeatures | None:
    """Return None if the file is absent or damaged. Otherwise it stays open, so it may be deleted meanwhile."""
    with suppress(Exception), ExitStack() as closing:  # damaged headers raise errors of many kinds
        file = closing.enter_context(path.open("rb", buffering=0))
        expected, index, no_rows = (np.lib.format.read_array(file) for _ in range(3))
        rows = RowFile.in_file(file, len(index), no_rows.shape[1], no_rows.dtype)
        features = SetFeatures(rows, index, rows.digest())
        if str(expected) == _features_checksum(features):
            closing.pop_all()
            return features
    return None


def _write_features(path: Path, features: SetFeatures, limit: int) -> None:
    """Write three arrays in NumPy's format, the last of which has only the rows' width and type, and then the rows."""
    rows = features.rows
    opening = np.array(_features_checksum(features)), features.index, np.empty((0, rows.width), rows.dtype)

    def write(stream: IO[bytes]) -> None:
        for array in opening:
            np.save(stream, array)
        for block in rows:
            stream.write(block.data)

    _write(path, write, rows.nbytes + sum(array.nbytes + _HEADER_BYTES for array in opening), limit)


def _write(path: Path, write: Callable[[IO[bytes]], None], size: int, limit: int) -> None:
    with sole_writer(path.with_name("cache"), wait=True):
        if size > limit:
            _tidy(path.parent, limit)
            return
        _tidy(path.parent, limit - size)
        with replacing(path) as stream:
            write(stream)


def _files(folder: Path, pattern: str) -> Iterator[Path]:
    return (path for path in folder.iterdir() if re.fullmatch(pattern, path.name) and path.is_file())


def _tidy(folder: Path, room: int) -> None:
    """Leave the most recently used entries that fit in `room` bytes.

    The caller holds the lock, so an unfinished file is that of a writer that was killed.
    """
    for path in _files(folder, _UNFINISHED):
        path.unlink(missing_ok=True)
    entries = sorted(_files(folder, _ENTRY), key=lambda path: path.stat().st_mtime_ns, reverse=True)
    for path in entries:
        size = path.stat().st_size
        if size <= room:
            room -= size
        else:
            path.unlink(missing_ok=True)
