"""Choose the path at which a file is written."""

import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path

AnyPath = str | os.PathLike[str]


def behind_link(path: Path) -> Path:
    """Return the target of a symbolic link, or else the path. To replace the link itself would cut it."""
    return path.resolve() if path.is_symlink() else path


def numbered_paths(path: Path) -> Iterator[Path]:
    """Yield run.h5, run-2.h5, run-3.h5 and so on."""
    yield path
    for number in count(2):
        yield path.with_stem(f"{path.stem}-{number}")
