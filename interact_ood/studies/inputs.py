"""The images, checkpoints and folders that a study works with, checked before any work starts."""

import hashlib
from contextlib import suppress
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

from ..datasets.class_rule import model_labels
from ..datasets.image_set import ImageSet, image_key
from ..datasets.loading import load_dataset
from ..models import zoo
from ..models.classifier import Classifier
from ..models.loading import is_users
from ..support.errors import InputError, advised, concerning, require_known
from ..training.data import digest as array_digest
from ..training.inputs import split_off_validation, starting_model
from ..training.loading import load_model
from ..training.recipe import Recipe
from ..training.settings import configure, find_method, network_kinds
from .definition import Cell, Study, Training, digest, file_name, trainings

_SAMPLED_IMAGES = 16


class Inputs:
    def __init__(self, study: Study, out: Path, data_root: str | PathLike[str] | None, download: bool) -> None:
        self.study, self.out = study, out
        self._options: dict[str, Any] = {"data_root": data_root, "download": download}
        self._sets: dict[tuple[str, str], ImageSet] = {}
        self._identities: dict[tuple[str, str], str] = {}
        self._fingerprints: dict[str, str] = {}

    def images(self, name: str, split: str = "test") -> ImageSet:
        if (name, split) not in self._sets:
            beside = self.study.path.parent / name
            is_path = beside.exists() and not beside.is_relative_to(self.out)
            self._sets[name, split] = load_dataset(beside if is_path else name, split, **self._options)
        return self._sets[name, split]

    def outliers(self, cell: Cell, training: Training) -> ImageSet | None:
        if not find_method(training.method).needs_outliers:
            return None
        if cell.data.outliers is None:
            raise InputError(f"{training.method} needs outliers: name them in [data.{cell.data.label}].")
        return self.images(cell.data.outliers)

    def n_classes(self, cell: Cell, split: str = "test") -> int:
        images = self.images(cell.data.dataset, split)
        return len(images.classes or range(images.labels.max() + 1))

    def recipe(self, cell: Cell, training: Training) -> Recipe:
        kind, n_classes = find_method(training.method), self.n_classes(cell, "train")
        return configure(kind, training.preset, training.constants, n_classes, training.start is not None)[1]

    def _identity(self, name: str | None, split: str = "test") -> str | None:
        """Tells a set from another of the same name, without reading every file of it."""
        if name is not None and (name, split) not in self._identities:
            images, found = self.images(name, split), hashlib.sha256()
            found.update("\n".join(images.names).encode(errors="replace") + images.labels.astype("<i8").tobytes())
            if images.array is not None:
                found.update(array_digest(images.array).encode())
            for index, file in enumerate(images.files or ()):
                with suppress(OSError, InputError):  # it is named when it is used
                    found.update(f"{file.stat().st_size} ".encode())
                    if index % -(-len(images) // _SAMPLED_IMAGES) == 0:
                        found.update(image_key(images[index]).encode())
            self._identities[name, split] = f"{len(images)} images, {found.hexdigest()[:12]}"
        return name and self._identities[name, split]

    def _training_data(self, cell: Cell, training: Training) -> list[str | None]:
        exposed = any(self.outliers(cell, one) is not None for one in trainings(training))
        return [self._identity(cell.data.dataset, "train"), self._identity(cell.data.outliers if exposed else None)]

    def data(self, cell: Cell) -> dict[str, Any]:
        """For each section of the result, the identity of the data behind it."""
        tested = [self._identity(name) for name in (cell.data.dataset, *cell.data.kinds)]
        found: dict[str, Any] = {}
        for name, settings in self.study.sections(cell).items():
            if name == "model":
                training = cell.arm.training
                found[name] = self._training_data(cell, training) if training else self._fingerprint(cell)
            elif name == "probes":
                found[name] = [*tested, self._identity(cell.data.dataset, "train"), self._identity(cell.data.outliers)]
            else:
                found[name] = tested if name == "detection" else self._identity(settings["set"])
        return found

    def folder(self, cell: Cell, training: Training) -> Path:
        """Named by all that it depends on, so that cells share a start, and changing an entry overwrites nothing."""
        work = digest([asdict(training), self._training_data(cell, training)])
        names = map(file_name, (cell.data.label, cell.model, training.method))
        return self.out / "models" / "_".join([*names, f"seed{cell.seed}", work])

    def given_model(self, cell: Cell, device: Any) -> Classifier:
        name = self.study.checkpoint(cell)
        if name.startswith(zoo.PREFIX):
            return load_model(name, device=device, **cell.arm.loading)
        checkpoint, side = self.study.path.parent / Path(name).expanduser(), self.images(cell.data.dataset).side()
        return load_model(cell.model, checkpoint, device=device, data_size=side, **cell.arm.loading)

    def _fingerprint(self, cell: Cell) -> str:
        if cell.stem not in self._fingerprints:
            model, images = self.given_model(cell, "cpu"), self.images(cell.data.dataset)
            model_labels(images, model.classes, model.n_classes, model.imagenet_weights, "Give its classes.")
            self._fingerprints[cell.stem] = model.fingerprint()
        return self._fingerprints[cell.stem]

    def check(self, allow_code: bool) -> None:
        study = self.study
        methods = [training.method for arm in study.arms for training in trainings(arm.training)]
        for name in [*filter(is_users, study.models), *filter(is_users, methods)]:
            if not allow_code:
                raise advised(
                    f"{study.path} names code to run ({name}).", "If you trust it, add {allow_code}.", allow_code=True
                )
        checked = set()
        for cell in study.cells:
            with concerning(f"[data.{cell.data.label}]"):
                self._check_sets(cell)
            with concerning(f"[methods.{cell.arm.label}]"):
                if (kind := (cell.data.label, cell.model, cell.arm.label)) not in checked:
                    checked.add(kind)
                    self._check_training(cell)
                self.data(cell)

    def _check_sets(self, cell: Cell) -> None:
        inside = self.images(cell.data.dataset)
        others = [self.images(name) for name in filter(None, (*cell.data.kinds, cell.data.outliers))]
        sources = [images.source for images in (inside, *others)]
        if len(set(sources)) < len(sources):
            raise InputError("Two of its sets are the same one.")
        if inside.labels.min() < 0:
            raise InputError(f"The ID set {inside.name} needs a label for every image.")
        needs_training_set = cell.arm.training is not None or cell.arm.probed
        if needs_training_set and self.images(cell.data.dataset, "train").source == inside.source:
            raise InputError(f"{inside.name} has no training split apart from its test images: use train/ and test/.")

    def _check_training(self, cell: Cell) -> None:
        for training in trainings(cell.arm.training):
            images, kind = self.images(cell.data.dataset, "train"), find_method(training.method)
            self.recipe(cell, training)
            split_off_validation(images, training.limit, 0, kind.uses_labels)
            self.outliers(cell, training)
            logits = network_kinds()[kind.network_kind].logit_functions
            if training is cell.arm.training:
                require_known("logits", cell.arm.loading.get("logits", logits[0]), logits, "logit function")
            if training.start is None:
                size = starting_model(cell.model, None, images, None, None, None, 0).preprocessing.size
                self.study.players.player_map(size, size)
