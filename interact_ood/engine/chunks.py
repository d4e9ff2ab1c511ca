"""Which rows a table has while some coalitions are worked on together. Kernels ask a chunk, and so serve both kinds."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .jit import compiled
from .tables import NOWHERE, flat, gather_rows, row_counts, starts

_BANDS = 31  # along each axis, so that both fit in a mask


class Chunk(ABC):
    @abstractmethod
    def counts(self, masks: np.ndarray) -> np.ndarray:
        """The rows of each position."""

    @abstractmethod
    def gather(self, sources: np.ndarray, out_masks: np.ndarray, in_masks: np.ndarray) -> np.ndarray:
        """The (output rows, taps) input rows to read, given the (output positions, taps) input positions."""

    def rows(self, masks: np.ndarray) -> int:
        return int(self.counts(masks).sum())

    def matching(self, out_masks: np.ndarray, in_masks: np.ndarray) -> np.ndarray:
        """For each output row, the input's at the same position. An input with a single position is broadcast."""
        places = np.broadcast_to(np.arange(in_masks.size).reshape(in_masks.shape), out_masks.shape)
        return self.gather(places.reshape(-1, 1), out_masks, in_masks).ravel()


@dataclass(frozen=True)
class Subsets(Chunk):
    """All coalitions of the `free` players, with the others fixed."""

    free: int

    def counts(self, masks: np.ndarray) -> np.ndarray:
        return row_counts(masks & self.free)

    def gather(self, sources: np.ndarray, out_masks: np.ndarray, in_masks: np.ndarray) -> np.ndarray:
        return gather_rows(sources, out_masks & self.free, in_masks & self.free)


def _bands(players: np.ndarray) -> np.ndarray:
    """The band of each row of pixels. A band ends where the next row differs."""
    found = starts((players[1:] != players[:-1]).any(axis=1))
    return found * min(_BANDS, found[-1] + 1) // (found[-1] + 1)


def _words(rows: np.ndarray) -> np.ndarray:
    return np.packbits(np.pad(rows, ((0, 0), (0, -rows.shape[1] % 64))), axis=1).view(np.uint64)


def players_to_differ(present: np.ndarray) -> int:
    """How many players it takes to tell nine in ten of these coalitions apart."""
    n_players = present.shape[1]
    order = np.random.default_rng(0).permutation(n_players)
    rows = present[:, order][np.lexsort(present[:, order[::-1]].T)]
    firsts = np.where(rows[1:] != rows[:-1], np.arange(n_players), n_players - 1).min(axis=1)
    return int(np.quantile(firsts, 0.9)) + 1 if len(firsts) else 0


class Bands:
    """Masks for any number of players: a mask names bands of rows and of columns, and means all players within both.

    One with `many` players or more counts as different in every coalition. That loses little, and saves looking.
    """

    def __init__(self, players: np.ndarray, many: int) -> None:
        down, along, self._many = _bands(players)[:, None], _bands(players.T), many
        self.masks = np.where(players < 0, 0, 1 << down | 1 << (_BANDS + along))
        cells = np.zeros((down.max() + 1, along.max() + 1, players.max() + 2), np.float32)
        cells[down, along, players] = 1
        self._cells = cells[..., :-1]  # the last was the background
        self._known: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}

    def players(self, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distinct sets of few players, as words of bits; and each position's set, counted from 1, or 0 if many."""
        if (key := masks.tobytes()) not in self._known:
            distinct, ids = np.unique(masks.ravel(), return_inverse=True)
            bits, (height, width, _) = (distinct[:, None] >> np.arange(2 * _BANDS) & 1).astype("f"), self._cells.shape
            within = bits[:, :height, None] * bits[:, None, _BANDS : _BANDS + width]
            sets = within.reshape(len(bits), -1) @ self._cells.reshape(height * width, -1) > 0
            few = sets.sum(axis=1) < self._many
            self._known[key] = _words(sets[few]), (few.cumsum() * few)[ids]
        return self._known[key]


class _Classes(NamedTuple):
    """Samples that agree on a set of players form a class. Classes are numbered in the order of their first samples."""

    sets: np.ndarray  # by position
    of_sample: np.ndarray  # (sets, samples)
    first_sample: np.ndarray  # (sets, classes), filled up
    counts: np.ndarray  # by position


@compiled
def _gather_classes(
    sources: np.ndarray, out: _Classes, given: _Classes, first_rows: np.ndarray, rows: np.ndarray
) -> None:
    taps, row = rows.shape[1], 0
    for position in range(len(out.sets)):
        for number in range(out.counts[position]):
            sample = out.first_sample[out.sets[position], number]
            for tap in range(taps):
                source = sources[position * taps + tap]
                rows[row, tap] = (
                    source if source < 0 else first_rows[source] + given.of_sample[given.sets[source], sample]
                )
            row += 1


class Samples(Chunk):
    """A list of coalitions, as (samples, players) booleans. A position has a row for each class of them.

    Without `bands` no two samples share a row, so they can be any images.
    """

    def __init__(self, present: np.ndarray, bands: Bands | None = None) -> None:
        self.size, self._present, self._bands = len(present), _words(present), bands
        self._known: dict[bytes, _Classes] = {}
        self._matches: dict[object, np.ndarray] = {}

    def _sets(self, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._bands.players(masks) if self._bands else (self._present[:0], np.zeros(masks.size, int))

    def shares(self, masks: np.ndarray) -> bool:
        """If not, the rows are the same in every chunk of this size."""
        return bool(len(self._sets(masks)[0]))

    def _classes(self, masks: np.ndarray) -> _Classes:
        if (key := masks.tobytes()) not in self._known:
            (players, sets), samples = self._sets(masks), np.arange(self.size)
            first = np.tile(samples, (len(players) + 1, 1))  # of each sample's class
            if len(players):
                seen = players.T[:, :, None] & self._present.T[:, None]  # (words, sets, samples)
                order = np.lexsort(seen)
                opens = np.diff(np.take_along_axis(seen, order[None], 2), prepend=np.uint64(0)).any(axis=0)
                leaders = np.take_along_axis(order, np.maximum.accumulate(opens * samples, axis=1), 1)
                np.put_along_axis(first[1:], order, leaders, 1)
            numbers = (leads := first == samples).cumsum(axis=1)
            firsts = np.argsort(~leads, axis=1, kind="stable")
            self._known[key] = _Classes(
                flat(sets), np.take_along_axis(numbers - 1, first, 1), firsts, numbers[sets, -1]
            )
        return self._known[key]

    def counts(self, masks: np.ndarray) -> np.ndarray:
        return self._classes(masks).counts

    def gather(self, sources: np.ndarray, out_masks: np.ndarray, in_masks: np.ndarray) -> np.ndarray:
        rows, given = np.empty((self.rows(out_masks), sources.shape[1]), np.int32), self._classes(in_masks)
        _gather_classes(flat(sources), self._classes(out_masks), given, starts(given.counts), rows)
        return rows

    def matching(self, out_masks: np.ndarray, in_masks: np.ndarray) -> np.ndarray:
        """A densely connected block asks the same again for each of its layers."""
        if self.shares(out_masks):
            return super().matching(out_masks, in_masks)
        if (
            key := (out_masks.shape, in_masks.tobytes() if self.shares(in_masks) else in_masks.shape)
        ) not in self._matches:
            self._matches[key] = super().matching(out_masks, in_masks)
        return self._matches[key]

    def members(self, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's position, and the sample that stands for it."""
        classes = self._classes(masks)
        positions = np.repeat(np.arange(masks.size), classes.counts)
        numbers = np.arange(len(positions)) - starts(classes.counts)[positions]
        return positions, classes.first_sample[classes.sets[positions], numbers]

    def lookup(self, masks: np.ndarray, once: bool = False) -> np.ndarray:
        """(positions, samples): the row of each. With `once`, all but a row's first sample have NOWHERE."""
        classes = self._classes(masks)
        rows = classes.of_sample.astype(np.int32)[classes.sets]
        rows += starts(classes.counts)[:-1, None].astype(np.int32)
        if once:
            firsts = np.take_along_axis(classes.first_sample, classes.of_sample, 1)
            rows[(firsts != np.arange(self.size))[classes.sets]] = NOWHERE
        return rows
