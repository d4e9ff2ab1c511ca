"""A stored run of cues, as the games of its second sets."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ...store.header import Json
from ...store.reader import StoredRun
from ...support.errors import InputError


@dataclass(frozen=True)
class StoredCue:
    """What a run records of a cue. `entries` is how many numbers it measures of an image."""

    name: str
    toward: str
    tolerance: float
    entries: int


@dataclass(frozen=True)
class CueView:
    """What a run's report needs beside the scores. A later call may change it without new passes.

    Attributes:
        label: What the model is called beside others.
        threshold: The lowest score that is accepted.
        has_own_threshold: Whether that is a detector's, and not the one that accepts 95% of these ID images.
        shifted: Those second sets that are new ID images.
        notes: What the report says of the model and the score.
        cautions: The same, for what may change how a number is read.
    """

    label: str
    threshold: float
    has_own_threshold: bool
    shifted: list[str]
    notes: list[str]
    cautions: list[str]

    def as_json(self) -> Json:
        return asdict(self)


@dataclass(frozen=True)
class SetGames:
    """The games of all images of the ID set and one second set. Each array has a row for each image.

    Attributes:
        values: (images, 2^n): the score in every coalition.
        cue_values: By cue, (images, 3, entries): of the image itself, with that cue matched, and with all matched.
    """

    name: str
    keys: np.ndarray
    is_id: np.ndarray
    group: np.ndarray
    values: np.ndarray
    cue_values: list[np.ndarray]


class CueRun(StoredRun):
    """The stored games of one model.

    Attributes:
        computed: How many images the call that returned this object had to compute.
        pending: How many more that call left to other shards.
    """

    computed = 0
    pending = 0

    @property
    def cues(self) -> list[StoredCue]:
        return [StoredCue(**cue) for cue in self.header.work.players["cues"]]

    @property
    def view(self) -> CueView:
        return CueView(**self.header.description.cue_view)

    def keys_by_set(self) -> dict[str, list[str]]:
        """Return the rows that are stored of each second set, whether or not it is finished."""
        by_set: dict[str, list[str]] = {}
        for key, name in zip(self.keys, self.column("set").tolist() if self.keys else [], strict=True):
            by_set.setdefault(name, []).append(key)
        return by_set

    def finished(self) -> Self:
        """Return the same run, narrowed to the second sets of which all groups are done."""
        keys = []
        for of_set in self.keys_by_set().values():
            if len(of_set) == self.select(of_set[:1]).column("set_rows")[0]:
                keys += of_set
        return self.select(keys)

    def games(self) -> list[SetGames]:
        return [self._games_of(name, keys) for name, keys in self.keys_by_set().items()]

    def _games_of(self, name: str, keys: Sequence[str]) -> SetGames:
        # Shards finish in any order, and sums should not depend on that.
        rows = self.select(sorted(keys))
        borders = np.cumsum([cue.entries for cue in self.cues])[:-1]
        return SetGames(
            name=name,
            keys=np.array(rows.keys),
            is_id=rows.column("is_id"),
            group=rows.column("group"),
            values=rows.column("values"),
            cue_values=np.split(rows.column("cue_values"), borders, axis=2),
        )


def open_cue_run(path: Path) -> CueRun:
    """Open the finished sets of a run."""
    run = CueRun(path)
    if not run.header.of_cues:
        raise InputError(
            f"{path} is a run of patches, and not of cues. Give runs of attribute and runs of cues separately."
        )
    finished = run.finished()
    if not finished.keys:
        raise InputError(f"No set of {path} is finished yet. Repeat the command that made it, or merge its shards.")
    return finished
