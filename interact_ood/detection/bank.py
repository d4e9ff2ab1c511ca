"""The features of the ID training images, and what is fitted on them. Both are kept in the user's cache."""

import hashlib
import json
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from platformdirs import user_cache_path

from ..datasets.image_set import NO_LABEL, ImageSet, image_key
from ..models.classifier import Classifier, Features
from ..support.errors import InputError
from ..support.progress import progress_bar
from ..support.safe_files import replacing
from .inference import outputs

Arrays = dict[str, Any]

_TRIED = 16  # images whose cached features are computed again


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


def _cached(name: str, compute: Callable[[], Arrays], holds: Callable[[Arrays], bool] = bool) -> Arrays:
    path = Path(os.environ.get("INTERACT_OOD_CACHE") or user_cache_path("interact-ood")) / f"{name}.npz"
    with suppress(OSError, ValueError, EOFError, BadZipFile), path.open("rb") as stream:
        if holds(found := dict(np.load(stream))):
            return found
    found = compute()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, shared=True) as stream:
            np.savez(stream, **found)
    except OSError as error:
        warnings.warn(f"Nothing is cached ({error}). INTERACT_OOD_CACHE names another folder.", stacklevel=2)
    return found


class Bank:
    """The chosen training images under one model. Nothing is read until it is asked for."""

    def __init__(self, model: Classifier, images: ImageSet, limit: int | None, progress: bool, engine: str) -> None:
        self.model, self.images, self._progress, self._engine = model, images, progress, engine
        self.chosen = sorted(images.select(limit))

    @cached_property
    def _pixels(self) -> str:
        found = hashlib.sha256()
        for index in progress_bar(f"Checking {self.images.name}", self.chosen, self._progress):
            with suppress(OSError, InputError):  # it is named when it is used
                files = self.images.files
                found.update(files[index].read_bytes() if files else image_key(self.images[index]).encode())
            found.update(f" {index} ".encode())
        return found.hexdigest()

    @cached_property
    def digest(self) -> str:
        """Of the images and their labels."""
        return _digest(self._pixels, self.images.labels[self.chosen].tolist())[:16]

    @cached_property
    def _rows(self) -> Arrays:
        model, reader = self.model, Features(self.model)

        def compute() -> Arrays:
            features, index = outputs(model, self.images, reader, self.chosen, self._progress, self._engine)
            return {"features": features, "index": index, "digest": hashlib.sha256(features.data).hexdigest()}

        def holds(stored: Arrays) -> bool:
            """Weights do not tell of hooks and code. A clamp acts first on the largest feature."""
            features = stored["features"]
            rows = np.unique([*np.linspace(0, len(features) - 1, _TRIED).astype(int), features.max(axis=1).argmax()])
            today = outputs(model, self.images, reader, stored["index"][rows].tolist(), False)[0]
            return today.shape == features[rows].shape and np.allclose(
                today, features[rows], 0, 1e-4 * abs(today).max()
            )

        key = _digest(model.fingerprint(), model.preprocessing.settings(), self._pixels)
        return _cached(f"features-{key}", compute, holds)

    @property
    def features(self) -> np.ndarray:
        return self._rows["features"]

    def labelled(self, score: str) -> tuple[np.ndarray, np.ndarray]:
        """The features, and their classes numbered from 0 without gaps."""
        labels = self.images.labels[self._rows["index"]]
        if labels.min() == NO_LABEL:
            raise InputError(
                f"{score} needs a label for every training image, and {self.images.name} lacks some.",
                setting="training_images",
            )
        return self.features, np.unique(labels, return_inverse=True)[1]

    def fitted(self, key: object, fit: Callable[[], Arrays]) -> Arrays:
        """`key` is all else that the fit depends on."""
        return _cached(f"fit-{_digest(key, self.digest, str(self._rows['digest']))}", fit)

    def text(self, count: int | None = None) -> str:
        return f"{len(self.features) if count is None else count:,} images of {self.images.name}"
