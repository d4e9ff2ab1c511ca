"""Write files so that a crash cannot ruin them."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from .paths import behind_link


@contextmanager
def replacing(path: Path, shared: bool = False) -> Iterator[IO[bytes]]:
    """Give a stream whose contents become `path` once they are all on disk. Until then the old file stands.

    `shared` is for writers without a lock. Otherwise the temporary name is fixed, so that a killed writer's is reused.
    """
    path = behind_link(path)
    ending = f"{secrets.token_hex(4)}.tmp" if shared else "tmp"
    temporary = path.with_name(f".{path.name}.{ending}")
    try:
        with naming_in_errors(path, temporary):
            with temporary.open("w+b") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            temporary.replace(path)
    finally:
        with suppress(OSError):  # it is gone, or could never be made
            temporary.unlink()
    _sync_folder(path.parent)


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, shared=True) as stream:
        stream.write(text.encode(errors="replace"))


@contextmanager
def naming_in_errors(path: Path, stand_in: Path) -> Iterator[None]:
    """Make the system's errors name `path`, where they name no file or only its hidden `stand_in`.

    A full disk or a limit on size names no file, and a read-only folder one that the user has never heard of.
    """
    try:
        yield
    except OSError as error:
        names_another_file = error.filename is not None and str(error.filename) != str(stand_in)
        if not error.errno or names_another_file:
            raise
        raise OSError(error.errno, f"Cannot write ({error.strerror})", str(path)) from error


def _sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut, on systems that can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
