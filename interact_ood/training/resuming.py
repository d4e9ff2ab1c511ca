"""Claim a training's folder, and find the work that it already holds."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import Tensor

from ..models.migration import settings_to_resume, with_todays_digests
from ..models.trained import FILE_NAME, read_description
from ..support.differences import setting_differences
from ..support.errors import InputError, output_exists_error, spell
from ..support.identity import ModelIdentity
from ..support.locks import sole_writer
from . import distributed
from .inputs import Arrays
from .loop import EpochLog


@dataclass(frozen=True)
class Basis:
    """All that must be the same for a checkpoint to be resumed.

    Attributes:
        start: The model that the training starts from, unless its weights are drawn from the seed.
        loss_digest: That of the loss, if the user's code enters it.
    """

    settings: dict[str, Any]
    start: ModelIdentity | None
    loss_digest: str | None


@dataclass(frozen=True)
class EarlierWork:
    tensors: dict[str, Tensor]
    log: list[EpochLog]


def claim_folder(folder: Path, basis: Basis, arrays: Arrays, stack: ExitStack) -> EarlierWork | None:
    """Lock the folder until `stack` closes, and return what it holds of this very training.

    Only the first process looks. The others get its answer, or its error.
    """
    outcome: EarlierWork | Exception | None = None
    if distributed.rank() == 0:
        try:
            if folder.is_file():
                raise InputError(f"{spell('out')} names a folder, but {folder} is a file.", setting="out")
            stack.enter_context(sole_writer(folder / FILE_NAME))
            outcome = _read_folder(folder, basis, arrays)
        except (InputError, OSError) as error:
            outcome = error
    outcome = distributed.from_first(outcome)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _read_folder(folder: Path, basis: Basis, arrays: Arrays) -> EarlierWork | None:
    path = folder / FILE_NAME
    if not path.exists():
        _require_empty(folder)
        return None
    description = read_description(path)
    if description is None:
        raise output_exists_error(f"{path} is damaged, or was not written by train. It was left as it is.")
    recorded = settings_to_resume(description, folder)
    recorded = with_todays_digests(recorded, basis.settings, basis.start, arrays.pixels, arrays.labels, arrays.outliers)
    _require_same_settings(folder, recorded, basis.settings)
    if not began_with(description, basis.start):
        raise output_exists_error(f"{folder} holds another training: your model no longer computes what it did.")
    if description["rehearsal"] not in (None, basis.loss_digest):
        raise output_exists_error(
            f"{folder} holds another training: your model or method no longer computes the same loss."
        )
    # Copies, since Windows does not replace a file that is still mapped.
    tensors = {key: tensor.clone() for key, tensor in load_file(path).items()}
    return EarlierWork(tensors, description["log"])


def began_with(description: dict[str, Any], start: ModelIdentity | None) -> bool:
    """Return whether nothing tells this model from the one that a checkpoint's training started from."""
    recorded = description["start_identity"]
    return recorded is None or start is None or ModelIdentity.from_json(recorded).matches(start)


def _require_empty(folder: Path) -> None:
    for entry in folder.glob("*"):
        # An interruption can leave the first epoch's copy, which is written before the checkpoint.
        if not entry.name.startswith((".", "epoch-0001.")):
            raise output_exists_error(
                f"{folder} holds other files, such as {entry.name}, and training needs an empty folder."
            )


def _require_same_settings(folder: Path, recorded: dict[str, Any], settings: dict[str, Any]) -> None:
    changes = "; ".join(setting_differences(recorded, settings))
    if not changes:
        return
    message = f"{folder} holds another training ({changes}). Choose another {spell('out')}."
    if recorded["start"] != settings["start"]:
        message += " To resume a module, build it from the same seed, and with its code as it was."
    raise InputError(message, setting="out")
