"""The trained models that ship with the package, named zoo:METHOD."""

from os import PathLike
from pathlib import Path
from typing import TypeVar

from ..errors import InputError, unknown

PREFIX = "zoo:"
FOLDER = Path(__file__).with_name("shipped")

Named = TypeVar("Named")


def zoo_names() -> list[str]:
    return sorted(PREFIX + file.stem for file in FOLDER.glob("*.safetensors"))


def from_zoo(model: Named, checkpoint: str | PathLike[str] | None) -> tuple[Named | None, str | PathLike[str] | None]:
    """The same two arguments, with a shipped model's name turned into its checkpoint."""
    if not (isinstance(model, str) and model.startswith(PREFIX)):
        return model, checkpoint
    if model not in zoo_names():
        raise unknown("model", model, zoo_names())
    if checkpoint is not None:
        raise InputError(f"{model} has its own weights: leave out --checkpoint.")
    return None, FOLDER / f"{model.removeprefix(PREFIX)}.safetensors"
