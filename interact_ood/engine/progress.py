"""Progress that can be taken back, when an image is started again."""

from collections.abc import Callable
from typing import Any

Progress = Callable[[float], Any]  # told how many more coalitions are done; a negative number takes some back


class Tally:
    def __init__(self, progress: Progress = lambda done: None) -> None:
        self._progress, self._done = progress, 0.0

    def __call__(self, more: float) -> None:
        self._progress(more)
        self._done += more

    def undo(self) -> None:
        if self._done:
            self(-self._done)
