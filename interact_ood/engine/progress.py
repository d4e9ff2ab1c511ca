"""Progress that can be taken back, when an image is started again."""

from collections.abc import Callable

Progress = Callable[[float], object]  # told how many more coalitions are done; a negative number takes some back


def no_progress(done: float) -> None:
    pass


class Tally:
    """Passes progress on, and remembers how much."""

    def __init__(self, progress: Progress = no_progress) -> None:
        self._progress = progress
        self._done = 0.0

    def __call__(self, more: float) -> None:
        self._progress(more)
        self._done += more

    def undo(self) -> None:
        if self._done:
            self(-self._done)
