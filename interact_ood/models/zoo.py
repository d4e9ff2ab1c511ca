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


def _is_shipped(name: object) -> bool:
    return isinstance(name, str | PathLike) and str(name).startswith(PREFIX)


def from_zoo(model: Named, checkpoint: str | PathLike[str] | None) -> tuple[Named | None, str | PathLike[str] | None]:
    """The same two arguments, with a shipped model's name in either turned into its checkpoint."""
    if _is_shipped(checkpoint) and not _is_shipped(model):
        return model, from_zoo(str(checkpoint), None)[1]
    if not (isinstance(model, str) and _is_shipped(model)):
        return model, checkpoint
    if model not in zoo_names():
        raise unknown("model", model, zoo_names())
    if checkpoint is not None:
        raise InputError(f"{model} has its own weights: leave out --checkpoint.")
    return None, FOLDER / f"{model.removeprefix(PREFIX)}.safetensors"
