"""The work behind a run: what identifies it, and the game of each of its images."""

import json
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from ..datasets.class_rule import ClassRule
from ..datasets.from_python import RandomImagesError
from ..datasets.image_set import ImageSet, UnreadableSetError
from ..engine.solver import ALWAYS_CHECKED
from ..games.sampling import Sampling
from ..games.superpixels import Superpixels
from ..models.classifier import Classifier
from ..store.header import RunDescription, StoredSampling, Work
from ..store.paths import run_exists
from ..store.reader import StoredRun
from ..store.upgrade import former_work
from ..support.errors import InputError, concerning, input_error, output_exists_error
from ..support.progress import Bar, progress_bar
from .game import Game, game_of
from .game_image import GameImage
from .headers import description_of, environment_of, run_file_name, work_of
from .limits import check_disk, check_memory, image_bytes, require_size
from .patches import Patches
from .records import Record, Result
from .regions import LabelMapFolder
from .reward import Reward, RewardFunction
from .sampled import SampledExplanation, with_stored_fit


@dataclass
class Job:
    """One model on one set. `sampling` is None if the games are exact, and otherwise the first `fits` are fitted."""

    model: Classifier
    images: ImageSet
    patches: Patches
    function: RewardFunction
    sampling: Sampling | None
    compact: bool
    engine: str
    memory: float | None
    fits: int

    @cached_property
    def reward(self) -> Reward:
        return Reward(self.model, self.function, torch.zeros(self.model.input_shape), self.engine, self.memory)

    @cached_property
    def work(self) -> Work:
        sampling = self.sampling
        return work_of(
            self.model,
            self.function,
            self.reward,
            **self.patches.settings(self.model.input_shape),
            compact=self.compact,
            sampling=None if sampling is None else StoredSampling(float(sampling.keep), int(sampling.seed)),
        )

    def description(self, n_players: int) -> RunDescription:
        return description_of(self.model, self.reward, self.images, str(self.patches.players), n_players)

    def default_path(self, folder: Path) -> Path:
        """Return the run's file in a folder. One that is there under the name that it used to get is carried on."""
        former = folder / self._file_name(former_work(self.work))
        return former if run_exists(former) else folder / self._file_name(self.work)

    def _file_name(self, work: Work) -> str:
        """Return a name that tells the model and the images, and ends in a digest of the work."""
        words = [self.model.name.rpartition("/")[2], self.images.name]
        if not isinstance(self.function, str):
            words.append(self.function.name)
        return run_file_name(words, work, self.images)

    def check_room(self, path: Path, n_images: int, n_players: int) -> None:
        """Refuse so many more images if they do not fit in memory or on the disk."""
        if n_images <= 0:
            return
        n_outputs = self.reward.engine.n_classes
        check_memory(n_players, n_outputs, self.sampling)
        n_stored = 0 if self.compact else n_outputs
        bytes_each = image_bytes(n_players, n_stored, self.model.preprocessing.size, self.sampling)
        check_disk(path, n_images, bytes_each, has_logits=not self.compact)

    def image(self, index: int) -> GameImage:
        return GameImage(self.images[index], self.model.preprocessing, self.images.names[index])

    def identify(self, chosen: list[int], existing: StoredRun | None, progress: bool) -> tuple[dict[str, int], int]:
        """Return the index of each distinct readable image by its key, and the largest number of players."""
        indices: dict[str, int] = {}
        n_players = 0 if existing is None else existing.header.description.n_players
        stored_keys = set(existing.keys if existing else ())
        for index, image in self._readable_images(chosen, progress):
            first_index = indices.setdefault(image.key, index)
            if first_index != index:
                twin = self.images.names[first_index]
                warnings.warn(f"{image.name} has the pixels of {twin}, and counts once.", stacklevel=3)
            if isinstance(self.patches.players, Superpixels):  # which are too slow to make twice
                n_players = self.patches.players.n_players
                continue
            with concerning(f"Image {image.name}"):
                player_map = self.patches.player_map(image)
                n_players = self._joint_player_count(int(player_map.max()) + 1, n_players)
                if existing is not None and image.key in stored_keys:
                    self._require_unedited(player_map, existing.select([image.key]))
        if not indices:
            raise InputError(f"None of the chosen images of {self.images.name} can be read.")
        return indices, n_players

    def _readable_images(self, chosen: list[int], progress: bool) -> Iterator[tuple[int, GameImage]]:
        for index in progress_bar("Reading images", chosen, progress):
            try:
                image = self.image(index)
            except InputError as error:
                if not self.images.source or isinstance(error, UnreadableSetError):
                    raise
                warnings.warn(f"{error} It is left out.", stacklevel=4)
            else:
                yield index, image

    def _joint_player_count(self, count: int, of_others: int) -> int:
        """Return the run's number of players once an image with `count` joins it. It is 0 before the first."""
        require_size(count, self.sampling)
        if self.sampling is None and of_others not in (0, count):
            advice = "draw equally many with {players}, or sample their games with a {budget}."
            raise input_error(f"It has {count} players and others have {of_others}:", advice)
        return max(count, of_others)

    def _require_unedited(self, player_map: np.ndarray, stored: StoredRun) -> None:
        """Refuse an image whose own label map has been edited, which the settings cannot tell."""
        if isinstance(self.patches.players, LabelMapFolder) and (stored.column("players")[0] != player_map).any():
            raise output_exists_error(f"Its label map has changed since {stored.path} was made.")

    def file_of(self, index: int) -> str | None:
        """Return the path of a loose image, whose name alone does not tell it from another."""
        if self.images.files and not self.images.source:
            return str(self.images.files[index].resolve())
        return None

    def solve(
        self, index: int, key: str, place: int, rule: ClassRule, bar: Bar, earlier: Record | None = None
    ) -> Record:
        """Play the game of one image. `place` is its place among those chosen, and `earlier` a smaller budget's."""
        started = time.perf_counter()
        image = self.image(index)
        if image.key != key:
            raise RandomImagesError(self.images.name)
        set_label = int(self.images.labels[index])
        set_class = self.images.label_name(index)
        label = rule.label(set_label, set_class)

        begun = earlier.explanation if earlier else None
        masking = self.patches.masking(image, begun.players if begun else None)
        game = game_of(self.reward, masking, image, lambda predicted: rule.target(label, predicted, image.name))
        result = self._play(game, place, begun, bar)
        if self.compact:
            result = replace(result, logits=None)
        if isinstance(result, SampledExplanation) and (place < self.fits or result.stored_fit):
            result = with_stored_fit(result)
        seconds = time.perf_counter() - started + (earlier.seconds if earlier else 0)
        return Record(key, image.name, set_label, set_class, label, seconds, self._provenance(index), result)

    def _play(self, game: Game, place: int, begun: Result | None, bar: Bar) -> Result:
        sampling = self.sampling
        if sampling is None:
            # With few players, measuring every image's noise floor would cost more than the images.
            images_per_floor = 2 ** max(0, ALWAYS_CHECKED - game.n_players)
            return game.explain(noise_floor=place % images_per_floor == 0, progress=bar.update)
        if isinstance(begun, SampledExplanation):
            return game._extend(begun, sampling, bar.update)
        return game.sample(sampling.budget, sampling.keep, sampling.seed, progress=bar.update)

    def _provenance(self, index: int) -> str:
        file = self.file_of(index)
        return json.dumps({**self._environment, "file": file} if file else self._environment)

    @cached_property
    def _environment(self) -> dict[str, str]:
        return environment_of(self.reward)
