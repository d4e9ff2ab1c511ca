"""Add images to a run without ever putting the finished ones at risk."""

from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from ..support.differences import setting_differences
from ..support.errors import InputError, input_error, spell
from ..support.locks import BusyError, sole_writer
from ..support.paths import behind_link, numbered_paths
from .file_writing import write_run_file
from .format import Columns
from .header import Header, Work
from .index import PartError
from .paths import part_files, part_path, parts_folder, replaced_folder, run_exists
from .reader import StoredRun
from .run_file import open_run_file
from .upgrade import former_text_advice

Change = Callable[[Iterable[Columns]], Iterable[Columns]]


class RunWriter:
    """A writer of a run, as a context manager. It is the only one unless it is `shared`.

    Shared writers only ever add parts, which needs no lock.

    Attributes:
        existing: What the run held on entry, if anything. It has the same settings.
    """

    def __init__(self, path: Path, work: Work, shared: bool = False) -> None:
        self.path = behind_link(path)
        self.shared = shared
        self.existing: StoredRun | None = None
        self._work = work
        self._has_added = False

    def __enter__(self) -> Self:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            if not self.shared:
                stack.enter_context(sole_writer(self.path))
            self.existing = self._open_existing()
            self._lock = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.close()

    def add(self, header: Header, images: Columns, place: int) -> None:
        """Store one image, or several at once, which then survive any crash.

        Parts are merged in the order of their `place`.
        """
        # A shared writer may have begun other work here while the first image was computed.
        run = None if self._has_added else self._open_existing()
        if run is not None:
            self._refuse(run.header.reward_differences(header))
            if not run.header.work.same_behaviour(header.work):
                self._refuse(["a model that gives other outputs"])
            if self.existing is None:
                source = run.header.description.source
                self._refuse(setting_differences({"source": source}, {"source": header.description.source}))
        elif self.shared and self.path.exists():  # the holder of the lock may have changed the reward
            with open_run_file(self.path) as file:
                self._refuse(file.header.reward_differences(header))

        if self.shared or self._has_added or run is not None:
            self._add_part(header, images, place)
        else:
            write_run_file(self.path, header, len(images["key"]), [images])
        self._has_added = True

    def set_aside(self, keys: Collection[str]) -> Path:
        """Move some images into a run of their own, and return its path. Only the sole writer may do this."""
        self._consolidate(StoredRun(self.path).header, None)
        run = StoredRun(self.path)
        leaving = run.select([key for key in run.keys if key in keys])
        staying = run.select([key for key in run.keys if key not in keys])
        folder = replaced_folder(self.path)
        folder.mkdir(exist_ok=True)
        aside = next(path for path in numbered_paths(folder / self.path.name) if not path.exists())
        if len(staying):
            write_run_file(aside, run.header, len(leaving), leaving.blocks())
            write_run_file(self.path, run.header, len(staying), staying.blocks())
        else:
            self.path.replace(aside)
        self.existing = self._open_existing()
        return aside

    def consolidate(self, header: Header, change: Change | None = None) -> None:
        """Replace the run by one file with all its images, passed through `change` if that is given.

        A shared writer leaves that to whoever has the lock.
        """
        if self.shared:
            with suppress(BusyError), sole_writer(self.path):
                self._consolidate(header, change)
        else:
            self._consolidate(header, change)

    def _open_existing(self) -> StoredRun | None:
        if not run_exists(self.path):
            return None
        try:
            run = StoredRun(self.path)
        except InputError as error:
            if isinstance(error, PartError):
                advice = "Move that part away, and its image is computed again."
            else:
                advice = f"Choose another {spell('out')}."
            raise InputError(f"{error} It was left as it is. {advice}", setting="out") from error
        stored = run.header.work
        self._refuse(stored.differences(self._work), former_text_advice(stored, self._work))
        return run

    def _refuse(self, phrases: Iterable[str], advice: str = "") -> None:
        """Refuse the stored run if any phrase says how it differs from what is to be added."""
        differences = "; ".join(phrases)
        if differences:
            holder = self.path if self.path.exists() else parts_folder(self.path)
            problem = f"{holder} holds other work ({differences})."
            if advice:
                raise input_error(f"{problem} {advice}", "Otherwise, choose another {out}.")
            raise input_error(problem, "Choose another {out}, or delete it.")

    def _add_part(self, header: Header, images: Columns, place: int) -> None:
        passes = images["passes"][0] if header.sampled else None
        part = part_path(self.path, place, images["key"][0], passes)
        for attempts_left in (2, 1, 0):
            try:
                part.parent.mkdir(exist_ok=True)
                write_run_file(part, header, len(images["key"]), [images], shared=True)
                return
            except (FileNotFoundError, FileExistsError):  # another process has just merged the parts and tidied up
                if not attempts_left:
                    raise

    def _consolidate(self, header: Header, change: Change | None) -> None:
        parts = part_files(self.path)  # listed first, so that none is deleted that the run did not include
        run = StoredRun(self.path)
        if parts or change or header != run.header:
            blocks = run.blocks() if change is None else change(run.blocks())
            write_run_file(self.path, header, len(run), blocks)
        folder = parts_folder(self.path)
        for leftover in [*parts, *folder.glob(".*.tmp")]:
            leftover.unlink(missing_ok=True)
        with suppress(OSError):  # it is absent, or holds files that are not ours
            folder.rmdir()
