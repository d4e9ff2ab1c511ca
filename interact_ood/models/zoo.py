"""The trained models that ship with the package, named zoo:METHOD."""

from os import PathLike
from pathlib import Path
from typing import TypeVar

from ..support.errors import input_error, require_known

PREFIX = "zoo:"
FOLDER = Path(__file__).with_name("shipped")

Named = TypeVar("Named")


def zoo_names() -> list[str]:
    return sorted(PREFIX + file.stem for file in FOLDER.glob("*.safetensors"))


def _file_of(name: str) -> Path:
    require_known("model", name, zoo_names())
    return FOLDER / f"{name.removeprefix(PREFIX)}.safetensors"


def from_zoo(model: Named, checkpoint: str | PathLike[str] | None) -> tuple[Named | None, str | PathLike[str] | None]:
    """Return the same two arguments, with a shipped model's name in either turned into its checkpoint."""
    if isinstance(model, str) and model.startswith(PREFIX):
        file = _file_of(model)
        if checkpoint is not None:
            raise input_error(f"{model} has its own weights:", "leave out {checkpoint}.")
        return None, file
    if str(checkpoint).startswith(PREFIX):
        return model, _file_of(str(checkpoint))
    return model, checkpoint
