"""Refuse what cannot fit in memory, before allocating it."""

import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from .errors import InputError, size_text

_GROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _room_in_groups() -> Iterator[int]:
    """Under the limit of this process's cgroup, and of each above it. Cached files give way, so they do not count."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        root, limit, used = (
            ("memory", "memory.limit_in_bytes", "total_rss") if controllers else ("", "memory.max", "anon")
        )
        for folder in (_GROUPS / root / part for part in (Path(group[1:]), *Path(group[1:]).parents)):
            with suppress(OSError, ValueError):  # which "max" raises
                usage = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
                yield int((folder / limit).read_text()) - int(usage.get(used, 0))


def _room_in_limits() -> Iterator[int]:
    process = psutil.Process()
    for limit, used in (("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")):
        if hasattr(psutil, limit) and (soft := process.rlimit(getattr(psutil, limit))[0]) != psutil.RLIM_INFINITY:
            yield soft - getattr(process.memory_info(), used)


def available_memory() -> int:
    return max(0, min([psutil.virtual_memory().available, *_room_in_groups(), *_room_in_limits()]))


def require_loadable(path: Path, advice: str = "Use a machine with more.") -> None:
    """For a file that is read whole. An archive counts at its unpacked size."""
    size = path.stat().st_size
    with suppress(zipfile.BadZipFile, ValueError, NotImplementedError), zipfile.ZipFile(path) as archive:
        size = max(size, sum(member.file_size for member in archive.infolist()))
    if size > (available := available_memory()):
        raise InputError(f"{path} takes {size_text(size)} of memory, and {size_text(available)} is free. {advice}")
