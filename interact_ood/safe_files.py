"""Writing files so that a crash or a second writer cannot ruin them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout

from .errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A stream whose contents become `path` once they are all on disk. Until then the old file stands."""
    temporary = path.with_name(f".{path.name}.tmp")
    try:
        with temporary.open("w+b") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    with suppress(OSError):  # makes the rename survive a power cut, on systems that can
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_name(f".{path.name}.lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another process is writing {path}: wait for it, or choose another --out.") from None
    try:
        yield
    finally:
        lock.release()


def differences(stored: dict[str, Any], wanted: dict[str, Any]) -> Iterator[str]:
    """How the settings in a file differ from those wanted."""
    for key in stored | wanted:
        old, new = stored.get(key), wanted.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from (f"{key} {difference}" for difference in differences(old, new))
        elif old != new:
            yield f"{key.replace('_', ' ')} {old}, not {new}"
