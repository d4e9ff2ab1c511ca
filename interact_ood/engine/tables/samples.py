"""The rows of tables for a list of coalitions or images, which are called samples."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from ..jit import compiled
from .chunks import Chunk
from .rows import NOWHERE, flat, starts

_BANDS = 31  # along each axis, so that both fit in a mask


def _band_of_each_row(players: np.ndarray) -> np.ndarray:
    """Number the bands of pixel rows. One ends where the next row differs; if that makes too many, some are merged."""
    next_differs = (players[1:] != players[:-1]).any(axis=1)
    bands = starts(next_differs)
    n_bands = bands[-1] + 1
    return bands * min(_BANDS, n_bands) // n_bands


def _as_words(rows: np.ndarray) -> np.ndarray:
    """Return rows of booleans as rows of 64-bit words."""
    whole_words = np.pad(rows, ((0, 0), (0, -rows.shape[1] % 64)))
    return np.packbits(whole_words, axis=1).view(np.uint64)


def players_to_differ(present: np.ndarray) -> int:
    """Return how many players it takes to tell nine in ten of these coalitions apart."""
    if len(present) < 2:
        return 0
    n_players = present.shape[1]
    shuffled = present[:, np.random.default_rng(0).permutation(n_players)]
    rows = shuffled[np.lexsort(shuffled[:, ::-1].T)]
    first_differences = np.where(rows[1:] != rows[:-1], np.arange(n_players), n_players - 1).min(axis=1)
    return int(np.quantile(first_differences, 0.9)) + 1


class PlayerSets(NamedTuple):
    """The distinct sets of few players that some masks stand for."""

    words: np.ndarray  # (sets, words of bits)
    of_position: np.ndarray  # its set, counted from 1; or 0 if it has many players


class Bands:
    """Masks for any number of players: a mask names bands of rows and of columns, and means all players within both.

    One with `many` players or more counts as different in every coalition. That loses little, and saves looking.
    """

    def __init__(self, players: np.ndarray, many: int) -> None:
        down = _band_of_each_row(players)[:, None]
        along = _band_of_each_row(players.T)
        self.masks = np.where(players < 0, 0, (1 << down) | (1 << (_BANDS + along)))
        self._many = many
        cells = np.zeros((down.max() + 1, along.max() + 1, players.max() + 2), np.float32)
        cells[down, along, players] = 1
        self._players_of_cell = cells[..., :-1]  # the last was the background
        self._known_sets: dict[bytes, PlayerSets] = {}

    def player_sets(self, masks: np.ndarray) -> PlayerSets:
        key = masks.tobytes()
        if key not in self._known_sets:
            self._known_sets[key] = self._find_sets(masks)
        return self._known_sets[key]

    def _find_sets(self, masks: np.ndarray) -> PlayerSets:
        distinct, mask_of_position = np.unique(masks.ravel(), return_inverse=True)
        bits = ((distinct[:, None] >> np.arange(2 * _BANDS)) & 1).astype(np.float32)
        height, width, _ = self._players_of_cell.shape
        covered_cells = bits[:, :height, None] * bits[:, None, _BANDS : _BANDS + width]
        sets = covered_cells.reshape(len(bits), -1) @ self._players_of_cell.reshape(height * width, -1) > 0
        has_few = sets.sum(axis=1) < self._many
        set_numbers = np.where(has_few, has_few.cumsum(), 0)
        return PlayerSets(_as_words(sets[has_few]), set_numbers[mask_of_position])


class _Classes(NamedTuple):
    """Samples that agree on a set of players form a class. Classes are numbered in the order of their first samples."""

    sets: np.ndarray  # by position
    of_sample: np.ndarray  # (sets, samples)
    first_sample: np.ndarray  # (sets, classes), filled up
    counts: np.ndarray  # by position


@compiled
def _gather_classes(
    sources: np.ndarray, outputs: _Classes, inputs: _Classes, first_rows: np.ndarray, rows: np.ndarray
) -> None:
    taps = rows.shape[1]
    row = 0
    for position in range(len(outputs.sets)):
        for number in range(outputs.counts[position]):
            sample = outputs.first_sample[outputs.sets[position], number]
            for tap in range(taps):
                source = sources[position * taps + tap]
                rows[row, tap] = (
                    source if source < 0 else first_rows[source] + inputs.of_sample[inputs.sets[source], sample]
                )
            row += 1


class Samples(Chunk):
    """A list of coalitions, as (samples, players) booleans. A position has a row for each class of them.

    Without `bands` no two samples share a row, so they can be any images.
    """

    def __init__(self, present: np.ndarray, bands: Bands | None = None) -> None:
        self.size = len(present)
        self._present = _as_words(present)
        self._bands = bands
        self._known_classes: dict[bytes, _Classes] = {}
        self._known_matches: dict[Hashable, np.ndarray] = {}

    def shares(self, masks: np.ndarray) -> bool:
        """Return whether samples may share rows of this table. If not, all chunks of this size have the same rows."""
        return len(self._player_sets(masks).words) > 0

    def counts(self, masks: np.ndarray) -> np.ndarray:
        return self._classes(masks).counts

    def gather(self, sources: np.ndarray, out_masks: np.ndarray, in_masks: np.ndarray) -> np.ndarray:
        rows = np.empty((self.rows(out_masks), sources.shape[1]), np.int32)
        inputs = self._classes(in_masks)
        _gather_classes(flat(sources), self._classes(out_masks), inputs, starts(inputs.counts), rows)
        return rows

    def matching(self, out_masks: np.ndarray, in_masks: np.ndarray) -> np.ndarray:
        if self.shares(out_masks):
            return super().matching(out_masks, in_masks)
        # A densely connected block asks the same again for each of its layers.
        in_key = in_masks.tobytes() if self.shares(in_masks) else in_masks.shape
        key = (out_masks.shape, in_key)
        if key not in self._known_matches:
            self._known_matches[key] = super().matching(out_masks, in_masks)
        return self._known_matches[key]

    def members(self, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's position, and the sample that stands for it."""
        classes = self._classes(masks)
        positions = np.repeat(np.arange(masks.size), classes.counts)
        numbers = np.arange(len(positions)) - starts(classes.counts)[positions]
        return positions, classes.first_sample[classes.sets[positions], numbers]

    def lookup(self, masks: np.ndarray, once: bool = False) -> np.ndarray:
        """Return the row of each (position, sample). With `once`, all but a row's first sample have NOWHERE."""
        classes = self._classes(masks)
        rows = classes.of_sample.astype(np.int32)[classes.sets]
        rows += starts(classes.counts)[:-1, None].astype(np.int32)
        if once:
            leaders = np.take_along_axis(classes.first_sample, classes.of_sample, 1)
            is_repeat = leaders != np.arange(self.size)
            rows[is_repeat[classes.sets]] = NOWHERE
        return rows

    def _player_sets(self, masks: np.ndarray) -> PlayerSets:
        if self._bands is None:
            return PlayerSets(self._present[:0], np.zeros(masks.size, int))
        return self._bands.player_sets(masks)

    def _classes(self, masks: np.ndarray) -> _Classes:
        key = masks.tobytes()
        if key not in self._known_classes:
            self._known_classes[key] = self._find_classes(masks)
        return self._known_classes[key]

    def _find_classes(self, masks: np.ndarray) -> _Classes:
        sets = self._player_sets(masks)
        leaders = self._leaders(sets.words)
        is_leader = leaders == np.arange(self.size)
        classes_so_far = is_leader.cumsum(axis=1)
        return _Classes(
            sets=flat(sets.of_position),
            of_sample=np.take_along_axis(classes_so_far - 1, leaders, 1),
            first_sample=np.argsort(~is_leader, axis=1, kind="stable"),
            counts=classes_so_far[sets.of_position, -1],
        )

    def _leaders(self, set_words: np.ndarray) -> np.ndarray:
        """Return for each (set, sample) the first sample of its class. In set 0, each sample is a class of its own."""
        samples = np.arange(self.size)
        leaders = np.tile(samples, (len(set_words) + 1, 1))
        if len(set_words):
            visible = set_words.T[:, :, None] & self._present.T[:, None]  # (words, sets, samples)
            order = np.lexsort(visible)
            in_order = np.take_along_axis(visible, order[None], 2)
            opens_class = np.diff(in_order, prepend=np.uint64(0)).any(axis=0)
            class_starts = np.maximum.accumulate(opens_class * samples, axis=1)
            np.put_along_axis(leaders[1:], order, np.take_along_axis(order, class_starts, 1), 1)
        return leaders
