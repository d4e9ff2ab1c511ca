"""What a running study works with: its inputs, their digests, and the folders of its trained models."""

from dataclasses import asdict
from os import PathLike
from pathlib import Path

import torch

from ..models import zoo
from ..models.classifier import Classifier
from ..models.loading import load_model
from ..models.names import is_users
from ..models.trained import FILE_NAME, read_description
from ..training.resuming import began_with
from .definition import Cell, Study, Training, digest, trainings
from .digests import Digests
from .inputs import StudyInputs
from .migration import FormerDigests


class Workspace:
    def __init__(
        self, study: Study, out: Path, data_root: str | PathLike[str] | None, download: bool, progress: bool = False
    ) -> None:
        self.study = study
        self.out = out
        self.inputs = StudyInputs(study, out, data_root, download)
        self.digests = Digests(self.inputs, progress)
        self.former_digests = FormerDigests(self.inputs, self.digests, progress)

    def folder(self, cell: Cell, training: Training) -> Path:
        """Return the folder of a training.

        It is named by all that the training depends on. So cells share a start, and a changed entry overwrites nothing.
        """
        former = self.former_digests.folder(cell, training, self.out / "models")
        return former or self._numbered_folder(cell, training, self._variant(cell, training))

    def _numbered_folder(self, cell: Cell, training: Training, number: int) -> Path:
        digests = self.digests
        start = digests.start_identity(cell)
        sets = digests.of_training_sets(cell, training, digests.of_set)
        work = digest([asdict(training), sets, digests.losses(cell, training), start and start.weights])
        suffix = f"-{number}" if number > 1 else ""
        return self.out / "models" / f"{cell.file_stem(training.method)}_{work}{suffix}"

    def _variant(self, cell: Cell, training: Training) -> int:
        """Return the number of the first folder that holds no training of other code of the user's model.

        A model's calls may change with torch's version, so they are no part of a name: the checkpoints are asked.
        """
        if not is_users(cell.model):
            return 1
        first_training = trainings(training)[0]
        number = 1
        while True:
            description = read_description(self._numbered_folder(cell, first_training, number) / FILE_NAME)
            if description is None or began_with(description, self.digests.start_identity(cell, cell.seed)):
                return number
            number += 1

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
                if model.has_weights(weights):
                    return model
        return None
