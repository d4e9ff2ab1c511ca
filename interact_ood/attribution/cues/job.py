"""The work behind a run of cues: what identifies it, and the games of each group."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from ...detection.score import BoundScore
from ...models.classifier import Classifier
from ...store.format import Columns
from ...store.header import Header, Work
from ...support.errors import InputError, NotFiniteError, input_error, spell
from ...support.memory import available_memory
from ...support.text import size_text
from ..headers import description_of, environment_of, run_file_name, work_of
from ..limits import check_disk
from ..reward import Reward
from ..together import values_of_games
from . import PASSES_AN_IMAGE, THUMBNAIL_SIDE
from .cue import Cue, measured
from .edits import CueEdits
from .matching import plan_edits
from .pairs import Group, Pair, Side
from .pixels import PixelSpace, thumbnail
from .run import CueView, StoredCue

_WORKING_COPIES = 10  # of a group's images, which an edit makes


@dataclass
class CueJob:
    """One model and score, on the ID set and some second sets."""

    model: Classifier
    score: BoundScore
    space: PixelSpace
    cues: Sequence[Cue]
    inside: Side
    outside: Sequence[Side]
    seed: int
    engine: str
    view: CueView

    @cached_property
    def reward(self) -> Reward:
        return Reward(self.model, self.score, torch.zeros(self.model.input_shape), self.engine)

    @cached_property
    def groups(self) -> list[Group]:
        return [group for side in self.outside for group in Pair(self.inside, side).groups(self.seed)]

    @cached_property
    def work(self) -> Work:
        some_images = self._pixels(self.inside, np.arange(2))
        stored = [
            StoredCue(cue.name, cue.toward, cue.tolerance, measured(cue, some_images)[0].size) for cue in self.cues
        ]
        id_images = f"{len(self.inside)} with the digest {self.inside.digest}"
        players = {"cues": [asdict(cue) for cue in stored], "seed": self.seed, "id_images": id_images}
        game = {"players": players, "baseline": "matched", "background": "keep", "compact": True}
        return work_of(self.model, self.score, self.reward, **game)

    def header(self, work: Work, view: CueView) -> Header:
        players = f"the cues {', '.join(cue.name for cue in self.cues)}"
        description = description_of(self.model, self.reward, self.inside.scored.images, players, len(self.cues))
        description = replace(description, cue_view=view.as_json())
        return Header(work=work, reward=self.score.name, class_rule="predicted", description=description)

    def file_name(self) -> str:
        words = ["cues", self.model.name.rpartition("/")[2], self.inside.name, self.score.name]
        return run_file_name(words, self.work, self.inside.scored.images)

    def check_room(self, path: Path, groups: Sequence[Group]) -> None:
        """Refuse groups that do not fit in memory, or on the disk."""
        sizes = [len(group.keys) for group in groups]
        channels, height, width = self.model.input_shape
        # The matching holds a copy of a group for each cue, and the check of it two more.
        copies = 3 * len(self.cues) + _WORKING_COPIES
        needed = max(sizes) * copies * 4 * channels * height * width
        if needed > available_memory():
            problem = f"Matching {max(sizes):,} images at a time needs {size_text(needed)} of memory, and"
            raise input_error(problem, f"{size_text(available_memory())} is free.", "Use a smaller {limit}.")
        picture_bytes = 3 * min(height, THUMBNAIL_SIDE) * min(width, THUMBNAIL_SIDE)
        check_disk(path, sum(sizes), 2 * picture_bytes + 8 * 2 ** len(self.cues), has_logits=False, players="cue")

    def _pixels(self, side: Side, places: np.ndarray) -> np.ndarray:
        return self.space.read(side.scored.images, side.scored.index[places].tolist())

    def _edits(self, group: Group) -> Iterator[CueEdits]:
        """Match a group, and yield the perturbation of each of its images."""
        images = np.concatenate([self._pixels(side, places) for side, places in group.members])
        # Floats may reach beyond black and white, and clipping those would be an edit of its own.
        pixel_range = min(0.0, float(images.min())), max(1.0, float(images.max()))
        plans = plan_edits(self.cues, images, group.is_id, pixel_range)
        for row, image in enumerate(images):
            yield CueEdits(image, self.cues, [plan[row] for plan in plans], pixel_range, self.space)

    def matched_pictures(self, group: Group) -> np.ndarray:
        """Return the column of the pictures with all cues matched, which takes no pass."""
        return np.stack([thumbnail(edits.versions[edits.version_of[0]]) for edits in self._edits(group)])

    def solve(self, group: Group) -> Columns:
        """Play the games of a group, and return its rows."""
        everything = 2 ** len(self.cues) - 1
        # The image itself, with all cues matched, and with each cue matched alone.
        watched = [everything, 0, *(everything ^ (1 << player) for player in range(len(self.cues)))]
        watched_versions = []
        version_numbers = []

        def watching() -> Iterator[CueEdits]:
            for edits in self._edits(group):
                watched_versions.append(edits.versions[edits.version_of[watched]])
                version_numbers.append(edits.version_of)
                yield edits

        total = PASSES_AN_IMAGE * sum(len(other.is_id) for other in self.groups)
        try:
            values = values_of_games(self.reward, watching(), total)
        except NotFiniteError as error:
            problem = f"The score {self.score.name} is NaN or infinite on some edited images"
            advice = f"Use another {spell('score')}, or name fewer cues in {spell('cue')}."
            raise InputError(f"{problem} of {self.inside.name} or {group.pair.outside.name}. {advice}") from error
        version_of = np.array(version_numbers)
        # An unedited image keeps the very score that `evaluate` gives it, which other batches could round otherwise.
        values = np.where(version_of == 0, group.scores[:, None], values)

        originals, matched, *matched_alone = np.stack(watched_versions, axis=1)
        count = len(values)
        return {
            "key": np.array(group.keys, object),
            "name": np.array(group.names, object),
            "set": np.full(count, group.pair.outside.name, object),
            "set_rows": np.full(count, len(group.pair)),
            "is_id": group.is_id,
            "group": np.full(count, group.number),
            "score": group.scores,
            "values": values,
            "cue_values": self._cue_values(originals, matched_alone, matched),
            "passes": version_of.max(axis=1) + 1,
            "image": np.stack([thumbnail(image) for image in originals]),
            "matched_image": np.stack([thumbnail(image) for image in matched]),
            "provenance": np.full(count, json.dumps(environment_of(self.reward)), object),
        }

    def _cue_values(self, originals: np.ndarray, alone: Sequence[np.ndarray], matched: np.ndarray) -> np.ndarray:
        by_cue = []
        for cue, only_this_matched in zip(self.cues, alone, strict=True):
            stages = [measured(cue, images) for images in (originals, only_this_matched, matched)]
            by_cue.append(np.stack(stages, axis=1).reshape(len(originals), len(stages), -1))
        return np.concatenate(by_cue, axis=2)
