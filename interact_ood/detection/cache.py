"""Arrays that took long to compute, kept in the user's cache folder. Any of its files may be lost or damaged."""

import hashlib
import json
import math
import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from ..support.errors import InputError
from ..support.locks import BusyError, sole_writer
from ..support.safe_files import replacing

Arrays = dict[str, Any]

DEFAULT_GIB = 16  # has room for a ResNet-50's features of all of ImageNet

# The folder may hold the user's own files too, so only these names are ever deleted.
_ENTRY = r"(features|fit)-[0-9a-f]{24}\.npz"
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


def cached(kind: str, key: object, compute: Callable[[], Arrays]) -> Arrays:
    """Return the "features" or the "fit" that is stored under `key`. If there is none, compute and store it."""
    folder = Path(os.environ.get("INTERACT_OOD_CACHE") or user_cache_path("interact-ood"))
    path = folder / f"{kind}-{digest(key)}.npz"
    limit = _size_limit()
    arrays = _read(path)
    if arrays is not None:
        with suppress(OSError, BusyError):  # a cache that is read-only or in use still serves
            os.utime(path)
            with sole_writer(folder / "cache"):
                _tidy(folder, limit)
        return arrays
    arrays = compute()
    try:
        _write(path, arrays, limit)
    except OSError as error:
        warnings.warn(f"Nothing is cached ({error}). INTERACT_OOD_CACHE names another folder.", stacklevel=2)
    return arrays


def _size_limit() -> int:
    """Return the most bytes that the cache may hold."""
    text = os.environ.get("INTERACT_OOD_CACHE_GIB") or str(DEFAULT_GIB)
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return int(float(text) * 2**30)
    raise InputError(f"INTERACT_OOD_CACHE_GIB must be a number of GiB from 0 up, not {text!r}.")


def _read(path: Path) -> Arrays | None:
    """Return None if the file is absent or damaged."""
    with suppress(Exception), path.open("rb") as stream:  # damaged headers raise errors of many kinds
        arrays = dict(np.load(stream))
        if str(arrays.pop("checksum")) == checksum(arrays):
            return arrays
    return None


def _write(path: Path, arrays: Arrays, limit: int) -> None:
    contents: Arrays = arrays | {"checksum": checksum(arrays)}
    size = sum(np.asarray(array).nbytes + _HEADER_BYTES for array in contents.values())
    with sole_writer(path.with_name("cache"), wait=True):
        if size > limit:
            _tidy(path.parent, limit)
            return
        _tidy(path.parent, limit - size)
        with replacing(path) as stream:
            np.savez(stream, **contents)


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
