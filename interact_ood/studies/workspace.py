"""What a running study works with: its inputs, their digests, and the folders of its trained models."""

from dataclasses import asdict
from os import PathLike
from pathlib import Path

import torch

from ..models import zoo
from ..models.classifier import Classifier
from ..models.loading import load_model
from ..models.names import is_users
from ..models.trained import FILE_NAME
from .definition import Cell, Study, Training, digest
from .digests import Digests
from .inputs import StudyInputs
from .migration import existing_folder


class Workspace:
    def __init__(
        self, study: Study, out: Path, data_root: str | PathLike[str] | None, download: bool, progress: bool = False
    ) -> None:
        self.study = study
        self.out = out
        self.inputs = StudyInputs(study, out, data_root, download)
        self.digests = Digests(self.inputs, progress)

    def folder(self, cell: Cell, training: Training) -> Path:
        """Return the folder of a training.

        It is named by all that the training depends on. So cells share a start, and a changed entry overwrites nothing.
        """
        work = digest([asdict(training), self.digests.training_data(cell, training)])
        plain = self.out / "models" / f"{cell.file_stem(training.method)}_{work}"
        checks = self.digests.training_checks(cell, training)
        if not checks:
            return plain
        return existing_folder(plain, plain.with_name(f"{plain.name}_{digest(checks)}"))

    def trained_model(self, cell: Cell, weights: str, device: str | torch.device) -> Classifier | None:
        """Return the model with these recorded weights, if it is in its folder or ships with the package."""
        assert cell.arm.training is not None
        users_model = cell.model if is_users(cell.model) else None
        files = [self.folder(cell, cell.arm.training) / FILE_NAME]
        if users_model is None:
            files.append(zoo.FOLDER / f"{cell.arm.method}.safetensors")
        for file in files:
            if file.is_file():
                model = load_model(users_model, file, device=device, **cell.arm.loading)
                if model.fingerprint() == weights:
                    return model
        return None
