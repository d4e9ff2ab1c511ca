"""All that is known of earlier checkpoints of `train`. Their descriptions are brought up to date when they are read.

An order loss once normalised its masked images by BatchNorm's running statistics, which cost accuracy. A record of such
a loss that does not say otherwise is of that kind, so every checkpoint of one stores `running_statistics`.

This module needs no torch, since study results hold the constants of their checkpoints.
"""

from pathlib import Path
from typing import Any

from ..support.errors import input_error

_RUNNING_STATISTICS = "running_statistics"
_UNTRAINED_STARTS = ("scratch", "the module's own weights")


def _with_statistics(constants: dict[str, Any], default: bool) -> dict[str, Any]:
    is_order_loss = "cancel_first_order" in constants
    if not is_order_loss or _RUNNING_STATISTICS in constants:
        return constants
    return constants | {_RUNNING_STATISTICS: default}


def _with_constants(description: dict[str, Any], constants: dict[str, Any]) -> dict[str, Any]:
    return description | {"settings": description["settings"] | {"constants": constants}}


def migrated_constants(recorded: dict[str, Any]) -> dict[str, Any]:
    """Return the constants of a training. Those of an order loss then say whether it used running statistics."""
    return _with_statistics(recorded, default=True)


def migrated_description(description: dict[str, Any]) -> dict[str, Any]:
    """Return the description of a checkpoint with all that earlier versions did not record."""
    began_trained = description["started_from"] not in _UNTRAINED_STARTS
    architecture = dict(description["architecture"])
    architecture.setdefault("fine_tuned", began_trained)
    description = description | {"architecture": architecture, "rehearsal": description.get("rehearsal")}
    return _with_constants(description, migrated_constants(description["settings"]["constants"]))


def description_to_store(description: dict[str, Any]) -> dict[str, Any]:
    """Return the description of a training, with what keeps its checkpoint from being taken for an earlier one."""
    return _with_constants(description, _with_statistics(description["settings"]["constants"], default=False))


def settings_to_resume(description: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return the settings that a training must have to carry on from a checkpoint. Refuse one that none can."""
    constants = dict(description["settings"]["constants"])
    if constants.pop(_RUNNING_STATISTICS, False):
        raise input_error(
            f"{folder} holds a training whose masked images were normalised by running statistics. That costs "
            "accuracy, and train cannot carry it on. Its checkpoint still loads.",
            "Train into another {out}: afresh, or with this folder as the {checkpoint} to start from.",
        )
    return description["settings"] | {"constants": constants}
