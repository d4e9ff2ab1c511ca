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
    """With their descriptions, the last one last. It may be a second copy of the one before it."""
    for file in (*sorted(folder.glob("epoch-*.safetensors")), checkpoint_file(folder)):
        if about := read_description(file):
            yield file, about


class _Loaded(Mapping[str, Classifier]):
    """Loads a model each time that it is asked for, since a hundred epochs may not fit in memory."""

    def __init__(self, files: dict[str, Path], options: dict[str, Any]) -> None:
        self._files, self._options = files, options

    def __getitem__(self, name: str) -> Classifier:
        return load_model(checkpoint=self._files[name], **self._options)

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


def load_epochs(*folders: str | PathLike[str], **options: Any) -> Mapping[str, Classifier]:
    """The models that `train` kept with `keep_every`, and its last, by names such as "ce-epoch-0002".

    Give the result to `attribute` or `evaluate`. `plot` draws the runs of such models against the epoch. Epochs before
    a method's last stage are left out, since they have no trained classifier.

    Args:
        folders: Folders of `train`.
        options: Those of `load_model`.
    """
    files, places = dict[str, Path](), [Path(folder).resolve() for folder in folders]
    for folder, place in zip(map(Path, folders), places, strict=True):
        kept = {
            len(about["log"]): file
            for file, about in (kept_checkpoints(folder) if folder.is_dir() else ())
            if about["log"][-1]["stage"] == about["stages"][-1]
        }
        if len(kept) < 2:
            advice = f"Name a folder of train that was given {spell('keep_every')}."
            raise InputError(f"{folder} has kept no earlier epochs of a classifier. {advice}", setting="checkpoint")
        shares_name = any(other != place and other.name == place.name for other in places)
        files |= {f"{folder if shares_name else place.name}-epoch-{epoch:04d}": file for epoch, file in kept.items()}
    return _Loaded(files, options)
