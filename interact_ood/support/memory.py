"""Refuse what cannot fit in memory, before allocating it."""

import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from .errors import InputError
from .text import size_text

_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")


class _CgroupLayout(NamedTuple):
    """Where a version of Linux's control groups keeps a limit, and the memory that counts against it."""

    folder: str
    limit_file: str
    usage_key: str  # in memory.stat. Cached files give way, so they do not count.


_VERSION_1 = _CgroupLayout("memory", "memory.limit_in_bytes", "total_rss")
_VERSION_2 = _CgroupLayout("", "memory.max", "anon")


def available_memory() -> int:
    """Return the bytes that this process can still take, under every limit on it."""
    rooms = [psutil.virtual_memory().available, *_room_in_cgroups(), *_room_in_resource_limits()]
    return max(0, min(rooms))


def require_loadable(path: Path, advice: str = "Use a machine with more.") -> None:
    """Refuse a file that is too large to be read whole. An archive counts at its unpacked size."""
    size = path.stat().st_size
    with suppress(zipfile.BadZipFile, ValueError, NotImplementedError), zipfile.ZipFile(path) as archive:
        size = max(size, sum(member.file_size for member in archive.infolist()))
    available = available_memory()
    if size > available:
        raise InputError(f"{path} takes {size_text(size)} of memory, and {size_text(available)} is free. {advice}")


def _room_in_cgroups() -> Iterator[int]:
    """Yield the bytes that are left under the limit of this process's cgroup, and of each above it."""
    if not _OWN_CGROUPS.exists():
        return
    for line in _OWN_CGROUPS.read_text().splitlines():
        _, controllers, group_name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        layout = _VERSION_1 if controllers else _VERSION_2
        own_group = Path(group_name[1:])
        for group in (own_group, *own_group.parents):
            with suppress(OSError, ValueError):  # a group without a limit has no file, or "max" in it
                yield _room_in_cgroup(_CGROUPS / layout.folder / group, layout)


def _room_in_cgroup(folder: Path, layout: _CgroupLayout) -> int:
    usage = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
    limit = int((folder / layout.limit_file).read_text())
    return limit - int(usage.get(layout.usage_key, 0))


def _room_in_resource_limits() -> Iterator[int]:
    process = psutil.Process()
    for limit_name, usage_name in (("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")):
        if not hasattr(psutil, limit_name):
            continue
        soft_limit, _ = process.rlimit(getattr(psutil, limit_name))
        if soft_limit != psutil.RLIM_INFINITY:
            yield soft_limit - getattr(process.memory_info(), usage_name)
