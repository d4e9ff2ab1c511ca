"""Load what a study file names: image sets, scores, given checkpoints and the constants of trainings."""

from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from ..datasets.image_set import ImageSet
from ..datasets.loading import data_folder, load_dataset, load_other_set
from ..detection.resolving import resolve_score
from ..models import zoo
from ..models.classifier import Classifier
from ..models.loading import load_model
from ..support.errors import InputError, input_error
from ..training.method import Method
from ..training.recipe import Recipe
from ..training.settings import configure, find_method
from .definition import Cell, SetOptions, Study, Training


class StudyInputs:
    """The things that a study file names. Each set and score is loaded once."""

    def __init__(self, study: Study, out: Path, data_root: str | PathLike[str] | None, download: bool) -> None:
        self.study = study
        self._out = out
        self._data_root = data_root
        self._download = download
        self._sets: dict[tuple[str, str], ImageSet] = {}
        self._scores: dict[str, Any] = {}

    def images(self, name: str, split: str = "test") -> ImageSet:
        if (name, split) not in self._sets:
            self._sets[name, split] = self._load_set(name, split)
        return self._sets[name, split]

    def _load_set(self, name: str, split: str) -> ImageSet:
        home = self.study.path.parent
        beside = home / name
        is_path = beside.exists() and not beside.is_relative_to(self._out)
        source = beside if is_path else name
        options = asdict(self._set_options(name))
        options.update(data_root=self._data_root, download=self._download)

        for data in self.study.data:
            if data.dataset == name:
                labels = home / data.labels if data.labels and data.labels.endswith(".npy") else data.labels
                return load_dataset(source, split, labels=labels, **options)
        return load_other_set(source, split, labels=None, **options)

    def _set_options(self, name: str) -> SetOptions:
        stated = [data.options for data in self.study.data if name in (data.dataset, data.outliers, *data.kinds)]
        if any(options != stated[0] for options in stated):
            raise InputError(f"{name} is in several [data] tables: give them the same files, columns and bits.")
        return stated[0]

    def outliers(self, cell: Cell, training: Training) -> ImageSet | None:
        """Return the outliers that a training needs, or None if it needs none."""
        if not find_method(training.method).needs_outliers:
            return None
        if cell.data.outliers is None:
            raise InputError(
                f'{training.method} needs outliers: add outliers = "SET" to [data.{cell.data.label}].',
                setting="outliers",
            )
        return self.images(cell.data.outliers)

    def n_classes(self, cell: Cell, split: str = "test") -> int:
        images = self.images(cell.data.dataset, split)
        if images.classes:
            return len(images.classes)
        return int(images.labels.max()) + 1

    def method_and_recipe(self, cell: Cell, training: Training) -> tuple[Method, Recipe]:
        kind = find_method(training.method)
        n_classes = self.n_classes(cell, "train")
        return configure(kind, training.preset, training.constants, n_classes, fine_tuning=training.start is not None)

    def score(self, name: str) -> Any:
        """Return a built-in score's name, or the user's score. Its file is looked for beside the study file first."""
        if name not in self._scores:
            file, _, attribute = name.rpartition(":")
            beside = self.study.path.parent / file
            self._scores[name] = resolve_score(f"{beside}:{attribute}" if beside.is_file() else name)
        return self._scores[name]

    def given_model(self, cell: Cell, device: str | torch.device) -> Classifier:
        """Load the model of a cell that names a checkpoint in place of a training."""
        name = self.study.checkpoint(cell)
        if name.startswith(zoo.PREFIX):
            return load_model(name, device=device, **cell.arm.loading)
        checkpoint = self._find_checkpoint(name)
        side = self.images(cell.data.dataset).side()
        return load_model(cell.model, checkpoint, device=device, data_size=side, **cell.arm.loading)

    def _find_checkpoint(self, name: str) -> Path:
        home = self.study.path.parent
        data_root = data_folder(self._data_root)
        for folder in (home, data_root):
            path = folder / Path(name).expanduser()
            if path.exists():
                return path
        raise input_error(
            f"The checkpoint {name} does not exist in {home}, nor in the data root {data_root}.",
            "Correct the key {checkpoint}, or give another {data_root}.",
        )
