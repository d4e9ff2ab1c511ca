"""The work behind a run: what identifies it, and how one of its images is solved."""

import hashlib
import json
import re
import time
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..datasets.class_rule import ClassRule
from ..datasets.image_set import ImageSet, image_key
from ..engine.solver import ALWAYS_CHECKED, Engine
from ..games.masking import Colour, blur, make_masking
from ..models.classifier import Classifier
from ..models.loading import device_name
from ..store.reader import StoredRun
from ..support.errors import InputError, advised, concerning, occupied
from ..support.progress import Bar, progress_bar
from ..support.version import versions
from .game import to_explanation
from .limits import check_disk, check_memory
from .regions import LabelMapFolder, Players, player_map
from .run import Record


@dataclass
class Job:
    model: Classifier
    images: ImageSet
    players: Players
    baseline: Colour | str
    background: str
    engine_name: str
    memory: float | None
    compact: bool

    @cached_property
    def settings(self) -> dict[str, Any]:
        return {
            "model": self.model.name,
            "weights": self.model.fingerprint(),
            "logit_function": self.model.logit_function,
            "preprocessing": self.model.preprocessing.settings(),
            "players": self.players.settings(),
            "baseline": self.baseline if isinstance(self.baseline, str) else list(self.baseline),
            "background": self.background,
            "compact": self.compact,
        }

    def about(self, n_classes: int, n_players: int) -> dict[str, Any]:
        return {
            **self.model.about(),
            "n_classes": n_classes,
            "n_players": n_players,
            "players": str(self.players),
            "dataset": self.images.name,
            "source": self.images.source,
        }

    def default_name(self) -> str:
        work = json.dumps([self.settings, self.images.source or list(self.images.names)], sort_keys=True)
        model = self.model.name.rpartition("/")[2]
        stem = re.sub(r"[^\w]+", "-", f"{model} {self.images.name}")[:80]
        return f"{stem}-{hashlib.sha256(work.encode()).hexdigest()[:8]}.h5"

    @cached_property
    def engine(self) -> Engine:
        size, channels = self.model.preprocessing.size, len(self.model.preprocessing.mean)
        return Engine(self.model, torch.zeros(channels, size, size), self.engine_name, memory=self.memory)

    def check_room(self, path: Path, n_images: int, n_players: int, n_classes: int) -> None:
        if n_images > 0:
            check_memory(n_players, n_classes)
            check_disk(path, n_images, n_players, 0 if self.compact else n_classes, self.model.preprocessing.size)

    def _player_map(self, index: int, key: str, pixels: np.ndarray) -> np.ndarray:
        return player_map(self.players, self.images.names[index], key, pixels.shape, self.model.preprocessing)

    def identify(self, chosen: list[int], existing: StoredRun | None, progress: bool) -> tuple[dict[str, int], int]:
        """The index of each distinct readable image by its key, and their number of players."""
        keys: dict[str, int] = {}
        n_players = None if existing is None else existing.header.about["n_players"]
        stored = set(existing.keys if existing else ())
        for index in progress_bar("Reading images", chosen, progress):
            name = self.images.names[index]
            try:
                pixels = self.images[index]
            except InputError as error:
                if not self.images.source:
                    raise
                warnings.warn(f"{error} It is left out.", stacklevel=3)
                continue
            key = image_key(pixels)
            if keys.setdefault(key, index) != index:
                warnings.warn(
                    f"{name} has the pixels of {self.images.names[keys[key]]}, and counts once.", stacklevel=3
                )
            with concerning(f"Image {name}"):
                players = self._player_map(index, key, pixels)
                count = int(players.max()) + 1
                if count != (n_players := n_players or count):
                    raise advised(
                        f"It has {count} players and others have {n_players}:", "draw equally many with {players}."
                    )
                # Settings cannot tell whether one image's own label map has been edited.
                editable = isinstance(self.players, LabelMapFolder) and key in stored
                if editable and existing and (existing.select([key]).column("players")[0] != players).any():
                    raise occupied(f"Its label map has changed since {existing.path} was made.")
        if not keys or n_players is None:
            raise InputError(f"None of the chosen images of {self.images.name} can be read.")
        return keys, n_players

    def solve(self, index: int, key: str, place: int, reward: str, rule: ClassRule, bar: Bar) -> Record:
        """`place` is the image's among those chosen."""
        started = time.perf_counter()
        preprocessing, pixels = self.model.preprocessing, self.images[index]
        picture = preprocessing.fit(pixels)
        image = preprocessing.normalise(picture)
        baseline = blur(image) if self.baseline == "blur" else preprocessing.normalise(np.array([[self.baseline]]))
        game = make_masking(image, baseline, self._player_map(index, key, pixels), self.background)
        # With few players, measuring every image's noise floor would cost more than the images.
        solution = self.engine.solve(game, bar.update, place % 2 ** max(0, ALWAYS_CHECKED - game.n_players) == 0)

        name = self.images.names[index]
        set_label, set_class = int(self.images.labels[index]), self.images.label_name(index)
        label, predicted = rule.label(set_label, set_class), self.engine.predict(image, game, solution)
        result = to_explanation(solution, game.players, picture, reward, rule.target(label, predicted, name), predicted)
        result = replace(result, logits=None) if self.compact else result
        return Record(key, name, set_label, set_class, label, time.perf_counter() - started, self._provenance, result)

    @cached_property
    def _provenance(self) -> str:
        found = versions("torch", "torchvision", "numpy", "pillow")
        return json.dumps(found | {"device": device_name(self.engine.device)})
