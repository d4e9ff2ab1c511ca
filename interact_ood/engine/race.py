"""On a GPU, estimates cannot tell which engine is quicker. So both are timed on a sample of one image's work."""

from collections.abc import Callable, Iterable
from time import perf_counter
from typing import Any

import torch

from .dense import Batch

_SAMPLE = 16  # one part in so many is timed


def _now(device: torch.device) -> float:
    torch.get_device_module(device).synchronize(device)
    return perf_counter()


def seconds_for_all(start: Callable[[], Iterable[Batch]], count: int, device: torch.device) -> float:
    """For `count` coalitions, going by the first few. The very first batch may hold work that all the others share."""
    next(iter(start()))  # kernels are loaded and chosen on their first use
    times, done = [_now(device)], [0]
    for _, logits in start():
        done.append(done[-1] + len(logits))
        if len(done) == 2:
            times.append(_now(device))
        elif _SAMPLE * (done[-1] - done[1]) >= count:
            break
    return times[1] - times[0] + (_now(device) - times[1]) * (count - done[1]) / max(1, done[-1] - done[1])


class Race:
    """Keeps the times of games with one number of players.

    `planning` is a guess of the seconds that the fast engine needs for new players.
    """

    def __init__(self, dense: Callable[[], Iterable[Batch]], count: int, planning: float, device: torch.device) -> None:
        self._count, self._planning, self._device = count, planning, device
        self._dense = seconds_for_all(dense, count, device)
        self._players: bytes | None = None
        self._fast: float | None = None

    def fast_wins(self, players: bytes | None, plan: Callable[[], Any], fast: Callable[[], Iterable[Batch]]) -> bool:
        """`plan` makes the fast engine ready for these players anew. It is needed unless they repeat; None never do."""
        repeated, self._players = players is not None and players == self._players, players
        if self._fast is None and (repeated or 2 * self._planning < self._dense):
            self._fast, started = seconds_for_all(fast, self._count, self._device), _now(self._device)
            plan()
            self._planning = _now(self._device) - started
        return self._fast is not None and self._fast + (0 if repeated else self._planning) < self._dense
