"""Keep a second writer away from a file."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from .errors import InputError, spell
from .safe_files import naming_in_errors

_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP)
# In seconds. The patience allows for several attempts, since clearing a dead process's lock takes one.
_PATIENCE = 0.5
_POLL_INTERVAL = 0.1


class BusyError(InputError):
    """Another process is writing the file."""


@contextmanager
def sole_writer(path: Path, wait: bool = False) -> Iterator[None]:
    """Hold the lock of `path` inside the block. If another process has it, `wait` for it or raise `BusyError`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with naming_in_errors(path, _lock_file(path)):
        lock = _acquire(path, timeout=-1 if wait else _PATIENCE)
    try:
        yield
    finally:
        lock.release()


def _lock_file(path: Path) -> Path:
    return path.with_name(f".{path.name}.lock")


def _acquire(path: Path, timeout: float) -> BaseFileLock:
    lock: BaseFileLock = FileLock(_lock_file(path))
    try:
        try:
            lock.acquire(timeout=timeout, poll_interval=_POLL_INTERVAL)
        except (OSError, NotImplementedError) as error:
            if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
                raise
            # The file system has no locks, so a file's existence is the lock. The file names its process, and filelock
            # removes it if that has died on this host.
            lock = SoftFileLock(path.with_name(f".{path.name}.owner"))
            lock.acquire(timeout=timeout, poll_interval=_POLL_INTERVAL)
    except Timeout:
        raise BusyError(
            f"Another process is writing {path}: wait for it, or choose another {spell('out')}. "
            f"If none is running, delete {lock.lock_file}.",
            setting="out",
        ) from None
    return lock
