"""Refuse what cannot fit in memory, before allocating it."""

import zipfile
from contextlib import suppress
from pathlib import Path

import psutil

from .errors import InputError, size_text

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_memory() -> int:
    available = psutil.virtual_memory().available
    for limit in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            available = min(available, int(Path(limit).read_text()))
    return available


def require_loadable(path: Path, advice: str = "Use a machine with more.") -> None:
    """For a file that is read whole. An archive counts at its unpacked size."""
    size = path.stat().st_size
    with suppress(zipfile.BadZipFile, ValueError, NotImplementedError), zipfile.ZipFile(path) as archive:
        size = max(size, sum(member.file_size for member in archive.infolist()))
    if size > (available := available_memory()):
        raise InputError(f"{path} takes {size_text(size)} of memory, and {size_text(available)} is free. {advice}")
