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

from ..datasets.class_rule import ClassRule, class_names_of
from ..datasets.from_python import RandomImagesError
from ..datasets.image_set import ImageSet, UnreadableSetError, image_key
from ..detection.accuracy import assumptions_of
from ..engine.response import response
from ..engine.solver import ALWAYS_CHECKED, Engine
from ..games.masking import Colour, Masking, blur, make_masking
from ..games.rewards import class_count
from ..games.sampling import Sampling
from ..games.superpixels import Superpixels
from ..models.classifier import Classifier
from ..models.devices import device_name
from ..store.reader import StoredRun
from ..support.errors import InputError, advised, concerning, occupied
from ..support.progress import Bar, progress_bar
from ..support.version import versions
from .explanation import Explanation
from .limits import check_disk, check_memory, image_bytes
from .reading import Reading, Reward, logits_read
from .regions import LabelMapFolder, Players, player_map
from .run import Record
from .sampled import SampledExplanation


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
    reward: Reward
    sampling: Sampling | None = None

    @cached_property
    def settings(self) -> dict[str, Any]:
        return {
            "model": self.model.name,
            "weights": self.model.fingerprint(),
            "logit_function": logits_read(self.model, self.reward),
            "preprocessing": self.model.preprocessing.settings(),
            "players": self.players.settings(),
            "baseline": self.baseline if isinstance(self.baseline, str) else list(self.baseline),
            "background": self.background,
            "compact": self.compact,
            **({"sampling": self.sampling.settings()} if self.sampling else {}),
            **({} if isinstance(self.reward, str) else {"score": self.reward.record()}),
        }

    def about(self, n_players: int) -> dict[str, Any]:
        classes = class_names_of(self.model.classes, self.reading.n_classes)
        return {
            **self.model.about(),
            "assumptions": assumptions_of(self.model, self.images),
            "classes": classes and list(classes),
            "scoring_logits": self.model.scoring_function,
            **({"multi_label": True} if self.reading.multi_label else {}),
            **self.responses,
            "n_classes": self.reading.n_classes and class_count(self.reading.n_classes),
            "n_players": n_players,
            "players": str(self.players),
            "dataset": self.images.name,
            "source": self.images.source,
        }

    def default_name(self) -> str:
        work = json.dumps([self.settings, self.images.source or list(self.images.names)], sort_keys=True)
        model, score = (
            self.model.name.rpartition("/")[2],
            "" if isinstance(self.reward, str) else f" {self.reward.name}",
        )
        stem = re.sub(r"[^\w]+", "-", f"{model} {self.images.name}{score}")[:80]
        return f"{stem}-{hashlib.sha256(work.encode()).hexdigest()[:8]}.h5"

    @cached_property
    def reading(self) -> Reading:
        return Reading(self.model, torch.zeros(self.model.input_shape), self.reward, self.engine_name, self.memory)

    @property
    def engine(self) -> Engine:
        return self.reading.engine

    @cached_property
    def responses(self) -> dict[str, Any]:
        reading = self.reading
        if reading.score is None:
            return {"response": response(reading.engine)}
        return {"response": response(reading.plain), "score_response": reading.score_response}

    def check_room(self, path: Path, n_images: int, n_players: int) -> None:
        if n_images > 0:
            n_logits = self.engine.n_classes
            check_memory(n_players, n_logits, self.sampling)
            each = image_bytes(n_players, 0 if self.compact else n_logits, self.model.preprocessing.size, self.sampling)
            check_disk(path, n_images, each, not self.compact)

    def _player_map(self, index: int, key: str, pixels: np.ndarray) -> np.ndarray:
        return player_map(self.players, self.images.names[index], key, pixels, self.model, self.sampling)

    def identify(self, chosen: list[int], existing: StoredRun | None, progress: bool) -> tuple[dict[str, int], int]:
        """The index of each distinct readable image by its key, and their number of players: if sampled, the most."""
        keys: dict[str, int] = {}
        n_players = None if existing is None else existing.header.about["n_players"]
        stored = set(existing.keys if existing else ())
        for index in progress_bar("Reading images", chosen, progress):
            name = self.images.names[index]
            try:
                pixels = self.images[index]
            except InputError as error:
                if not self.images.source or isinstance(error, UnreadableSetError):
                    raise
                warnings.warn(f"{error} It is left out.", stacklevel=3)
                continue
            key = image_key(pixels)
            if keys.setdefault(key, index) != index:
                warnings.warn(
                    f"{name} has the pixels of {self.images.names[keys[key]]}, and counts once.", stacklevel=3
                )
            if isinstance(self.players, Superpixels):
                n_players = self.players.n_players
                continue
            with concerning(f"Image {name}"):
                players = self._player_map(index, key, pixels)
                count = int(players.max()) + 1
                n_players = max(n_players or 0, count) if self.sampling else n_players or count
                if count != n_players and not self.sampling:
                    advice = "draw equally many with {players}, or sample their games with a {budget}."
                    raise advised(f"It has {count} players and others have {n_players}:", advice)
                # Settings cannot tell whether one image's own label map has been edited.
                editable = isinstance(self.players, LabelMapFolder) and key in stored
                if editable and existing and (existing.select([key]).column("players")[0] != players).any():
                    raise occupied(f"Its label map has changed since {existing.path} was made.")
        if not keys or n_players is None:
            raise InputError(f"None of the chosen images of {self.images.name} can be read.")
        return keys, n_players

    def masking(self, image: np.ndarray, players: np.ndarray) -> Masking:
        """`image` is the model's input."""
        baseline = blur(image) if isinstance(self.baseline, str) else self.model.preprocessing.colour(self.baseline)
        return make_masking(image, baseline, players, self.background)

    def file_of(self, index: int) -> str | None:
        """Of a loose image, whose name alone does not tell it from another."""
        return str(self.images.files[index].resolve()) if self.images.files and not self.images.source else None

    def solve(
        self, index: int, key: str, place: int, rule: ClassRule, bar: Bar, earlier: Record | None = None
    ) -> Record:
        """`place` is the image's among those chosen, and `earlier` what a smaller budget gave."""
        started = time.perf_counter() - (earlier.seconds if earlier else 0)
        pixels, name = self.images[index], self.images.names[index]
        if image_key(pixels) != key:
            raise RandomImagesError(self.images.name)
        picture, image, reading = self.model.to_picture(pixels), self.model.to_input(pixels), self.reading
        game = self.masking(image, earlier.explanation.players if earlier else self._player_map(index, key, pixels))
        set_label, set_class = int(self.images.labels[index]), self.images.label_name(index)
        label = rule.label(set_label, set_class)

        result: Explanation | SampledExplanation
        if self.sampling is None:
            # With few players, measuring every image's noise floor would cost more than the images.
            solution = self.engine.solve(game, bar.update, place % 2 ** max(0, ALWAYS_CHECKED - game.n_players) == 0)
            predicted = reading.predict(image, game, solution.logits[-1])
            result = reading.exact(solution, game.players, picture, rule.target(label, predicted, name), predicted)
        elif earlier is None:
            rows = self.sampling.coalitions(game.n_players, key)
            played = self.engine.play(game, rows, bar.update)
            predicted = reading.predict(image, game, played.logits[1])
            target = rule.target(label, predicted, name)
            result = reading.sampled(rows, played, self.sampling.keep, game.players, picture, target, predicted)
        else:
            result = self._extended(earlier.explanation, game, self.sampling.coalitions(game.n_players, key), bar)
        result = replace(result, logits=None) if self.compact else result
        provenance = json.dumps(self._provenance | ({"file": file} if (file := self.file_of(index)) else {}))
        return Record(key, name, set_label, set_class, label, time.perf_counter() - started, provenance, result)

    def _extended(self, old: SampledExplanation, game: Masking, rows: np.ndarray, bar: Bar) -> SampledExplanation:
        more = self.engine.play(game, rows[len(old.values) :], bar.update).logits
        values = np.concatenate([old.values, self.reading.values(more, old.target)])
        logits = None if old.logits is None else np.concatenate([old.logits, more])
        return replace(old, coalitions=rows, values=values, logits=logits)

    @cached_property
    def _provenance(self) -> dict[str, Any]:
        found = versions("torch", "torchvision", "numpy", "pillow")
        return found | {"device": device_name(self.engine.device)}
