"""Claim a training's folder, and find the work that it already holds."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import Tensor

from ..models.migration import settings_to_resume
from ..models.trained import FILE_NAME, read_description
from ..support.differences import setting_differences
from ..support.errors import InputError, output_exists_error, spell
from ..support.locks import sole_writer
from . import distributed
from .loop import EpochLog


@dataclass(frozen=True)
class EarlierWork:
    tensors: dict[str, Tensor]
    log: list[EpochLog]


def claim_folder(
    folder: Path, settings: dict[str, Any], loss_digest: str | None, stack: ExitStack
) -> EarlierWork | None:
    """Lock the folder until `stack` closes, and return what it holds of this very training.

    Only the first process looks. The others get its answer, or its error.
    """
    outcome: EarlierWork | Exception | None = None
    if distributed.rank() == 0:
        try:
            if folder.is_file():
                raise InputError(f"{spell('out')} names a folder, but {folder} is a file.", setting="out")
            stack.enter_context(sole_writer(folder / FILE_NAME))
            outcome = _read_folder(folder, settings, loss_digest)
        except (InputError, OSError) as error:
            outcome = error
    outcome = distributed.from_first(outcome)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _read_folder(folder: Path, settings: dict[str, Any], loss_digest: str | None) -> EarlierWork | None:
    path = folder / FILE_NAME
    if not path.exists():
        _require_empty(folder)
        return None
    description = read_description(path)
    if description is None:
        raise output_exists_error(f"{path} is damaged, or was not written by train. It was left as it is.")
    _require_same_settings(folder, settings_to_resume(description, folder), settings)
    if description["rehearsal"] not in (None, loss_digest):
        raise output_exists_error(
            f"{folder} holds another training: your model or method no longer computes the same loss."
        )
    # Copies, since Windows does not replace a file that is still mapped.
    tensors = {key: tensor.clone() for key, tensor in load_file(path).items()}
    return EarlierWork(tensors, description["log"])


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
        message += " To resume a module, build it from the same seed."
    raise InputError(message, setting="out")
