"""The digests by which a study tells whether the data and code behind a section have changed.

Result files and the names of folders hold them, so their values must never change.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from math import ceil
from typing import Any

import torch

from ..datasets.class_rule import model_labels
from ..datasets.image_set import ImageSet, image_key
from ..detection import FITTED_SCORES
from ..detection.normalisation import require_plausible_statistics
from ..detection.resolving import is_detector
from ..engine.response import response
from ..engine.solver import Engine
from ..models.names import is_users
from ..support.activations import is_multi_label
from ..support.errors import InputError
from ..support.progress import progress_bar
from ..support.responses import same_response
from ..training.data import digest as array_digest
from ..training.inputs import starting_model
from ..training.loss_digest import loss_digest
from .definition import Cell, Training, digest, score_section, trainings
from .inputs import StudyInputs

_SAMPLED_IMAGES = 16

_SetDigest = Callable[[str, str], str | None]  # of a set, by its name and split


def _set_identity(images: ImageSet) -> str:
    """Return what tells a set from another of the same name, without reading every file of it."""
    total = hashlib.sha256()
    total.update("\n".join(images.names).encode(errors="replace"))
    total.update(images.labels.astype("<i8").tobytes())
    if images.array is not None:
        total.update(array_digest(images.array).encode())
    stride = ceil(len(images) / _SAMPLED_IMAGES)
    for index, file in enumerate(images.files or ()):
        with suppress(OSError, InputError):  # an unreadable file is named when it is used
            total.update(f"{file.stat().st_size} ".encode())
            if index % stride == 0:
                total.update(image_key(images[index]).encode())
    return f"{len(images)} images, {total.hexdigest()[:12]}"


def _set_content(images: ImageSet, progress: bool) -> str | None:
    """Return a digest of every byte of a set's image files, or None if it has no files."""
    if not images.files:
        return None
    total = hashlib.sha256()
    for file in progress_bar(f"Checking {images.name}", images.files, progress):
        with suppress(OSError):
            total.update(file.read_bytes())
    return total.hexdigest()[:12]


def same_checks(stored: Any, today: Any) -> bool:
    """Return whether a section's recorded `checks` still hold. A given model's response may differ by rounding."""
    if isinstance(today, dict):
        return stored["inputs"] == today["inputs"] and same_response(stored["response"], today["response"])
    return stored == today


@dataclass(frozen=True)
class _GivenModel:
    weights: str  # their digest
    checks: dict[str, Any]  # what else decides its results, as they record it


class Digests:
    """The digests of one study's sets and models. Each is computed once."""

    def __init__(self, inputs: StudyInputs, progress: bool) -> None:
        self._inputs = inputs
        self._study = inputs.study
        self._progress = progress
        self._identities: dict[tuple[str, str], str] = {}
        self._contents: dict[tuple[str, str], str | None] = {}
        self._code: dict[str, str] = {}
        self._given_models: dict[str, _GivenModel] = {}

    def data(self, cell: Cell) -> dict[str, Any]:
        """Return the `data` of each section: the identity of the sets or the checkpoint behind it."""
        training = cell.arm.training
        model = self.training_data(cell, training) if training else self._given_model(cell).weights
        return {"model": model} | self._by_section(cell, self._identity)

    def checks(self, cell: Cell) -> dict[str, Any]:
        """Return the `checks` of each section: the bytes of image files, and how code behaves."""
        training = cell.arm.training
        model = self.training_checks(cell, training) if training else self._given_model(cell).checks
        return {"model": model} | self._by_section(cell, self._content)

    def training_data(self, cell: Cell, training: Training) -> list[str | None]:
        return self._of_training_sets(cell, training, self._identity)

    def training_checks(self, cell: Cell, training: Training) -> list[str]:
        checks = [content for content in self._of_training_sets(cell, training, self._content) if content]
        for step in trainings(training):
            if is_users(cell.model) or is_users(step.method):
                checks.append(self._code_digest(cell, step))
        return checks

    def _identity(self, name: str, split: str) -> str:
        if (name, split) not in self._identities:
            self._identities[name, split] = _set_identity(self._inputs.images(name, split))
        return self._identities[name, split]

    def _content(self, name: str, split: str) -> str | None:
        if (name, split) not in self._contents:
            self._contents[name, split] = _set_content(self._inputs.images(name, split), self._progress)
        return self._contents[name, split]

    def _of_training_sets(self, cell: Cell, training: Training, digest_of: _SetDigest) -> list[str | None]:
        """Return the digests of the training set, and of the outliers if this training or its starts see them."""
        data = cell.data
        sees_outliers = any(self._inputs.outliers(cell, step) is not None for step in trainings(training))
        images = digest_of(data.dataset, "train")
        outliers = digest_of(data.outliers, "test") if data.outliers and sees_outliers else None
        return [images, outliers]

    def _by_section(self, cell: Cell, digest_of: _SetDigest) -> dict[str, Any]:
        """Return the digests of the sets behind each section but the model's."""
        data = cell.data
        tested = [digest_of(name, "test") for name in (data.dataset, *data.kinds)]
        digests: dict[str, Any] = {"detection": tested}
        for name in self._study.scores:
            fitted_on = digest_of(data.dataset, "train") if self._is_fitted(name) else None
            digests[score_section(name)] = [*tested, fitted_on]
        if cell.arm.probed:
            outliers = digest_of(data.outliers, "test") if data.outliers else None
            digests["probes"] = [*tested, digest_of(data.dataset, "train"), outliers]
        for name, settings in self._study.sections(cell).items():
            if "set" in settings:
                digests[name] = digest_of(settings["set"], "test")
        return digests

    def _is_fitted(self, name: str) -> bool:
        if name in FITTED_SCORES:
            return True
        score = self._inputs.score(name)
        return is_detector(score) and score.requires_fit

    def _code_digest(self, cell: Cell, training: Training) -> str:
        """Return a digest of what the user's model or method computes in a training."""
        key = digest([cell.data.label, cell.model, asdict(training)])
        if key not in self._code:
            start = starting_model(cell.model, self._inputs.images(cell.data.dataset, "train"))
            method, recipe = self._inputs.method_and_recipe(cell, training)
            behaviour = loss_digest(start, method, recipe, self._inputs.n_classes(cell, "train"))
            first_weights = start.fingerprint() if start.is_users else False
            self._code[key] = digest([first_weights, behaviour])
        return self._code[key]

    def _given_model(self, cell: Cell) -> _GivenModel:
        if cell.stem not in self._given_models:
            self._given_models[cell.stem] = self._examine_given_model(cell)
        return self._given_models[cell.stem]

    def _examine_given_model(self, cell: Cell) -> _GivenModel:
        """Load a given checkpoint, refuse it if it does not suit the study, and return its digests."""
        model = self._inputs.given_model(cell, "cpu")
        images = self._inputs.images(cell.data.dataset)
        labels = model_labels(images, model.classes, model.n_classes, model.imagenet_weights, "Give its classes.")
        engine = Engine(model, torch.zeros(model.preprocessing.shape))
        if is_multi_label(model, engine.forward, engine.n_classes):
            raise InputError(f"{model.name} is a multi-label model, and a study's measures need a softmax.")
        require_plausible_statistics(model, images, in_distribution=True)
        checks = {"inputs": digest([model.preprocessing.settings(), labels.tolist()]), "response": response(engine)}
        return _GivenModel(model.fingerprint(), checks)
