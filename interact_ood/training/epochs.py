"""The models of a training folder, one for each epoch that it has kept."""

from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from ..models.classifier import Classifier
from ..models.loading import load_model
from ..models.trained import checkpoint_file, read_description
from ..support.errors import InputError, spell


def kept_checkpoints(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield each checkpoint with its description, in order. The last may be a copy of the one before it."""
    for file in (*sorted(folder.glob("epoch-*.safetensors")), checkpoint_file(folder)):
        description = read_description(file)
        if description:
            yield file, description


class _LazyModels(Mapping[str, Classifier]):
    """Models that are loaded each time that they are asked for, since a hundred epochs may not fit in memory."""

    def __init__(self, files: dict[str, Path], options: dict[str, Any]) -> None:
        self._files = files
        self._options = options

    def __getitem__(self, name: str) -> Classifier:
        return load_model(checkpoint=self._files[name], **self._options)

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


def load_epochs(*folders: str | PathLike[str], **options: Any) -> Mapping[str, Classifier]:
    """Load a model for each epoch that `train` kept with `keep_every`, and for its last.

    The result maps names such as "ce-epoch-0002" to the models. Give it to `attribute` or `evaluate`. `plot` draws the
    runs of such models against the epoch. Epochs before a method's last stage are left out, since they have no trained
    classifier.

    Args:
        folders: Folders of `train`.
        options: Those of `load_model`.
    """
    paths = [Path(folder) for folder in folders]
    files = {}
    for folder in paths:
        name = _distinct_name(folder, paths)
        for epoch, file in _classifier_epochs(folder).items():
            files[f"{name}-epoch-{epoch:04d}"] = file
    return _LazyModels(files, options)


def _distinct_name(folder: Path, folders: list[Path]) -> str:
    """Return the folder's name, or its path as given if another folder has that name too."""
    resolved = folder.resolve()
    namesakes = {other.resolve() for other in folders if other.resolve().name == resolved.name}
    return str(folder) if len(namesakes) > 1 else resolved.name


def _classifier_epochs(folder: Path) -> dict[int, Path]:
    """Return the checkpoints of the last stage by their epoch, and refuse a folder with fewer than two."""
    files = {}
    if folder.is_dir():
        for file, description in kept_checkpoints(folder):
            log = description["log"]
            if log[-1]["stage"] == description["stages"][-1]:
                files[len(log)] = file
    if len(files) < 2:
        advice = f"Name a folder that train wrote with {spell('keep_every')}."
        raise InputError(f"{folder} has kept no earlier epochs of a classifier. {advice}", setting="checkpoint")
    return files
