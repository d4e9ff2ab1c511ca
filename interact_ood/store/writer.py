"""Add images to a run without ever putting the finished ones at risk."""

from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from ..support.errors import InputError, advised, spell
from ..support.safe_files import BusyError, behind_link, differences, numbered, sole_writer
from .format import Columns, Header, open_file, part_files, parts_folder, read_header, replaced_folder, write_file
from .reader import PartError, StoredRun, run_exists

Change = Callable[[Iterable[Columns]], Iterable[Columns]]


class RunWriter:
    """A writer of a run, as a context manager. It is the only one unless it is `shared`.

    Shared writers only ever add parts, which needs no lock.

    Attributes:
        existing: What the run held on entry, if anything. It has the same settings.
    """

    def __init__(self, path: Path, settings: dict[str, Any], shared: bool = False) -> None:
        self.path, self._settings, self.shared = behind_link(path), settings, shared
        self.existing: StoredRun | None = None
        self._added = 0

    def __enter__(self) -> "RunWriter":
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            if not self.shared:
                stack.enter_context(sole_writer(self.path))
            self.existing = self._open_existing()
            self._lock = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.close()

    def _open_existing(self) -> StoredRun | None:
        if not run_exists(self.path):
            return None
        try:
            run = StoredRun(self.path)
        except InputError as error:
            part_advice = "Move that part away, and its image is computed again."
            advice = part_advice if isinstance(error, PartError) else f"Choose another {spell('out')}."
            raise InputError(f"{error} It was left as it is. {advice}", setting="out") from error
        self._require_same(run.header.settings, self._settings)
        return run

    def _require_same(self, stored: dict[str, Any], wanted: dict[str, Any]) -> None:
        if changed := "; ".join(differences(stored, wanted)):
            holder = self.path if self.path.exists() else parts_folder(self.path)
            raise advised(f"{holder} holds other work ({changed}).", "Choose another {out}, or delete it.")

    def add(self, header: Header, image: Columns, place: int) -> None:
        """Once this returns, the image survives any crash. Parts are merged in the order of their `place`."""
        # A shared writer may have begun other work here while the first image was computed.
        found = None if self._added else self._open_existing()
        if found is not None:
            self._require_same(found.header.view, header.view)
            if self.existing is None:
                self._require_same(*({"source": one.about["source"]} for one in (found.header, header)))
        elif self.shared and self.path.exists():  # the holder of the lock may have changed the reward
            with open_file(self.path) as file:
                self._require_same(read_header(file).view, header.view)
        if self._added or found is not None or self.shared:
            passes = f"-{image['passes'][0]}" if header.sampled else ""
            self._add_part(header, image, parts_folder(self.path) / f"{place:08d}-{image['key'][0]}{passes}.h5")
        else:
            write_file(self.path, header, 1, [image])
        self._added += 1

    def _add_part(self, header: Header, image: Columns, part: Path) -> None:
        for attempts_left in (2, 1, 0):
            try:
                part.parent.mkdir(exist_ok=True)
                return write_file(part, header, 1, [image], shared=True)
            except (FileNotFoundError, FileExistsError):  # another process has just merged the parts and tidied up
                if not attempts_left:
                    raise

    def set_aside(self, keys: Collection[str]) -> Path:
        """Move some images into a run of their own, and return its path. Only for the sole writer."""
        self._consolidate(StoredRun(self.path).header, None)
        run, folder = StoredRun(self.path), replaced_folder(self.path)
        aside = next(path for path in numbered(folder / self.path.name) if not path.exists())
        leaving, staying = (run.select([key for key in run.keys if (key in keys) == go]) for go in (True, False))
        folder.mkdir(exist_ok=True)
        if len(staying):
            write_file(aside, run.header, len(leaving), leaving.blocks())
            write_file(self.path, run.header, len(staying), staying.blocks())
        else:
            self.path.replace(aside)
        self.existing = self._open_existing()
        return aside

    def consolidate(self, header: Header, change: Change | None = None) -> None:
        """Replace the run by one file with all its images, passed through `change` if that is given.

        A shared writer leaves that to whoever has the lock.
        """
        if not self.shared:
            return self._consolidate(header, change)
        with suppress(BusyError), sole_writer(self.path):
            self._consolidate(header, change)

    def _consolidate(self, header: Header, change: Change | None) -> None:
        parts, run = part_files(self.path), StoredRun(self.path)
        if parts or change or header != run.header:
            blocks = run.blocks() if change is None else change(run.blocks())
            write_file(self.path, header, len(run), blocks)
        for leftover in [*parts, *parts_folder(self.path).glob(".*.tmp")]:
            leftover.unlink(missing_ok=True)
        with suppress(OSError):  # absent, or holding files that are not ours
            parts_folder(self.path).rmdir()
