"""Writing files so that a crash or a second writer cannot ruin them."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO, Any

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from .errors import InputError, spell

AnyPath = str | os.PathLike[str]

SIGNATURE = "interact-ood"  # the Software of the PNG files that we draw
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP)


class BusyError(InputError):
    """Another process is writing the file."""


@contextmanager
def _naming(path: Path, stand_in: Path) -> Iterator[None]:
    """A full disk or a limit on size names no file, and a read-only folder one that the user has never heard of."""
    try:
        yield
    except OSError as error:
        if not error.errno or (error.filename is not None and str(error.filename) != str(stand_in)):
            raise
        raise OSError(error.errno, f"Cannot write ({error.strerror})", str(path)) from error


@contextmanager
def replacing(path: Path, shared: bool = False) -> Iterator[IO[bytes]]:
    """A stream whose contents become `path` once they are all on disk. Until then the old file stands.

    `shared` is for writers without a lock. Otherwise the temporary name is fixed, so that a killed writer's is reused.
    """
    path = behind_link(path)
    temporary = path.with_name(f".{path.name}{f'.{secrets.token_hex(4)}' * shared}.tmp")
    try:
        with _naming(path, temporary):
            with temporary.open("w+b") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            temporary.replace(path)
    finally:
        with suppress(OSError):  # it is gone, or could never be made
            temporary.unlink()
    with suppress(OSError):  # makes the rename survive a power cut, on systems that can
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def behind_link(path: Path) -> Path:
    """Replacing a symbolic link would cut it, and leave its target as it was."""
    return path.resolve() if path.is_symlink() else path


def numbered(path: Path) -> Iterator[Path]:
    """run.h5, run-2.h5, run-3.h5 and so on."""
    yield path
    yield from (path.with_stem(f"{path.stem}-{number}") for number in count(2))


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
    with _naming(path, path.with_name(f".{path.name}.lock")):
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


def is_our_figure(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return f"tEXtSoftware\0{SIGNATURE}".encode() in file.read(256)
    return False
