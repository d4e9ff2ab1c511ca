"""Writing files so that a crash or a second writer cannot ruin them."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from .errors import InputError, spell

AnyPath = str | os.PathLike[str]

_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP)


class BusyError(InputError):
    """Another process is writing the file."""


@contextmanager
def replacing(path: Path, shared: bool = False) -> Iterator[IO[bytes]]:
    """A stream whose contents become `path` once they are all on disk. Until then the old file stands.

    `shared` is for writers without a lock. Otherwise the temporary name is fixed, so that a killed writer's is reused.
    """
    path = behind_link(path)
    temporary = path.with_name(f".{path.name}{f'.{secrets.token_hex(4)}' * shared}.tmp")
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


def behind_link(path: Path) -> Path:
    """Replacing a symbolic link would cut it, and leave its target as it was."""
    return path.resolve() if path.is_symlink() else path


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, shared=True) as stream:
        stream.write(text.encode(errors="replace"))


def _acquire(path: Path, wait: bool) -> BaseFileLock:
    # Where the file system has no locks, a file's existence is the lock. The file names its process, and filelock
    # removes it if that has died on this host, which takes a second attempt.
    lock: BaseFileLock = FileLock(path.with_name(f".{path.name}.lock"))
    options: dict[str, Any] = {"timeout": -1 if wait else 0.5, "poll_interval": 0.1}
    try:
        try:
            lock.acquire(**options)
        except (OSError, NotImplementedError) as error:
            if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
                raise
            lock = SoftFileLock(path.with_name(f".{path.name}.owner"))
            lock.acquire(**options)
    except Timeout:
        raise BusyError(
            f"Another process is writing {path}: wait for it, or choose another {spell('out')}. "
            f"If none is running, delete {lock.lock_file}.",
            setting="out",
        ) from None
    return lock


@contextmanager
def sole_writer(path: Path, wait: bool = False) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = _acquire(path, wait)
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
