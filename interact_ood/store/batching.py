"""Store quick images several at a time, since each file has a fixed cost to write and to merge."""

import time
from typing import Self

from .file_writing import joined_blocks
from .format import Columns
from .header import Header
from .writer import RunWriter

_SECONDS_AT_RISK = 1.0  # of finished work, which only a kill or a crash of the machine can lose


class BatchingWriter:
    """A context in which images wait for a moment before they are added to a run. All are added when it ends."""

    def __init__(self, writer: RunWriter, header: Header) -> None:
        self._writer = writer
        self._header = header
        self._waiting: list[Columns] = []
        self._first_place = 0
        self._last_added = time.monotonic()
        self._last_written = -float("inf")  # the first image goes at once, so that a conflict shows early

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._write()

    def add(self, image: Columns, place: int) -> None:
        # Parts are merged by their first place, so one part may hold only consecutive images.
        if place != self._first_place + len(self._waiting):
            self._write()
        if not self._waiting:
            self._first_place = place
        self._waiting.append(image)

        now = time.monotonic()
        next_is_due = now + (now - self._last_added)
        self._last_added = now
        if next_is_due - self._last_written > _SECONDS_AT_RISK:
            self._write()

    def _write(self) -> None:
        if self._waiting:
            images = joined_blocks(self._waiting)
            self._waiting = []
            self._writer.add(self._header, images, self._first_place)
            self._last_written = time.monotonic()
