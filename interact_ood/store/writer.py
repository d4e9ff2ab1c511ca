"""Add images to a run without ever putting the finished ones at risk."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..safe_files import differences, sole_writer
from .format import Header, Record, part_files, parts_folder, to_columns, write_file
from .reader import Run, run_exists


class RunWriter:
    """The one writer of a run, as a context manager.

    Attributes:
        existing: What the run held on entry, if anything. It has the same settings.
    """

    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        self.path, self._settings = path, settings
        self.existing: Run | None = None
        self._count = 0

    def __enter__(self) -> "RunWriter":
        with ExitStack() as stack:
            stack.enter_context(sole_writer(self.path))
            self._open_existing()
            self._lock = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.close()

    def _open_existing(self) -> None:
        if not run_exists(self.path):
            return
        try:
            self.existing = Run(self.path)
        except InputError as error:
            raise InputError(f"{error} It was left as it is; choose another --out.") from error
        self._count = len(self.existing)
        changed = "; ".join(differences(self.existing.header.settings, self._settings))
        if changed:
            holder = self.path if self.path.exists() else parts_folder(self.path)
            raise InputError(f"{holder} holds other work ({changed}). Choose another --out, or delete it.")

    def add(self, header: Header, record: Record) -> None:
        """Once this returns, the image survives any crash."""
        target = self.path
        if self._count:
            parts_folder(self.path).mkdir(exist_ok=True)
            target = parts_folder(self.path) / f"{self._count:08d}-{record.key}.h5"
        write_file(target, header, 1, [to_columns(record)])
        self._count += 1

    def consolidate(self, header: Header, change: Callable[[Record], Record] | None = None) -> None:
        """Replace the run by one file with all its images, each passed through `change` if that is given."""
        parts, run = part_files(self.path), Run(self.path)
        if parts or change or header != run.header:
            blocks = run.blocks() if change is None else (to_columns(change(record)) for record in run.records())
            write_file(self.path, header, len(run), blocks)
        for leftover in [*parts, *parts_folder(self.path).glob(".*.h5.tmp")]:
            leftover.unlink()
        with suppress(OSError):  # absent, or holding files that are not ours
            parts_folder(self.path).rmdir()
