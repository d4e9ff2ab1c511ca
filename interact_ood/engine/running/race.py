"""On a GPU, estimates cannot tell which engine is quicker. So both are timed on a sample of one image's work."""

from collections.abc import Callable, Iterable
from time import perf_counter

import torch

from ..dense import Batch

StartBatches = Callable[[], Iterable[Batch]]

_TIMED_PART = 16  # one part in so many is timed


def _now(device: torch.device) -> float:
    torch.get_device_module(device).synchronize(device)
    return perf_counter()


def _seconds_for_all(start: StartBatches, count: int, device: torch.device) -> float:
    """Return the time for `count` coalitions, going by the first few."""
    next(iter(start()))  # kernels are loaded and chosen on their first use
    started = _now(device)
    batches = iter(start())
    _, first_logits = next(batches)  # it may hold work that all the others share, so it is timed apart
    after_first = _now(device)
    n_timed = 0
    for _, logits in batches:
        n_timed += len(logits)
        if _TIMED_PART * n_timed >= count:
            break
    timed_seconds = _now(device) - after_first
    return after_first - started + timed_seconds * (count - len(first_logits)) / max(1, n_timed)


class Race:
    """Keeps the times of games with `count` coalitions.

    `planning` is a guess of the seconds that the fast engine needs for new players.
    """

    def __init__(self, dense: StartBatches, count: int, planning: float, device: torch.device) -> None:
        self._count = count
        self._device = device
        self._planning_seconds = planning
        self._dense_seconds = _seconds_for_all(dense, count, device)
        self._fast_seconds: float | None = None
        self._last_players: bytes | None = None

    def fast_wins(self, players: bytes | None, plan: Callable[[], object], fast: StartBatches) -> bool:
        """Return whether the fast engine is the quicker for these players.

        `plan` makes it ready for them anew. That is needed unless they repeat, which players of None never do.
        """
        repeated = players is not None and players == self._last_players
        self._last_players = players
        if self._fast_seconds is None:
            if not repeated and 2 * self._planning_seconds >= self._dense_seconds:
                return False
            self._fast_seconds = _seconds_for_all(fast, self._count, self._device)
            started = _now(self._device)
            plan()
            self._planning_seconds = _now(self._device) - started
        planning_seconds = 0 if repeated else self._planning_seconds
        return self._fast_seconds + planning_seconds < self._dense_seconds
