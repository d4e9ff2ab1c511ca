"""All that is known of earlier checkpoints of `train`, and of how earlier versions told models apart.

The description of a checkpoint is brought up to date when it is read.

An order loss once normalised its masked images by BatchNorm's running statistics, which cost accuracy. A record of such
a loss that does not say otherwise is of that kind, so every checkpoint of one stores `running_statistics`.

Earlier files know a user's own model by a digest of its weights, its layers' attributes and the text of its files.
That digest is the `alias` in today's identity, by which such a model still finds them.

Importing this module needs no torch, since study results hold the constants of their checkpoints.
"""

import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..support.errors import input_error
from ..support.identity import ModelIdentity
from ..support.user_code import is_own_code

if TYPE_CHECKING:
    from torch import nn

    from .record import ModelRecord

_RUNNING_STATISTICS = "running_statistics"
_UNTRAINED_STARTS = ("scratch", "the module's own weights")

# Settings of torch's own layers that change the output.
_TORCH_SETTINGS = (
    *("stride", "padding", "dilation", "padding_mode", "kernel_size", "ceil_mode", "count_include_pad"),
    *("output_size", "eps", "negative_slope", "alpha", "min_val", "max_val", "approximate", "dim", "num_groups"),
)
# The properties that count of a loaded model that is a part of the user's.
_CLASSIFIER_SETTINGS = (
    *("name", "variant", "weights", "preprocessing", "classes", "assumptions", "imagenet_weights", "logit_function"),
    *("trained_as", "score", "is_users", "logits_chosen", "recorded_accuracy", "switches"),
)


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
    description = {"rehearsal": None, "start_identity": None} | description | {"architecture": architecture}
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


def with_todays_digests(
    recorded: dict[str, Any],
    today: dict[str, Any],
    start: ModelIdentity | None,
    pixels: np.ndarray,
    labels: np.ndarray,
    outliers: np.ndarray | None,
) -> dict[str, Any]:
    """Return a checkpoint's settings, with today's digests in place of earlier ones that still hold.

    The earlier ones were of the arrays that the training had read from its sets.
    """
    settings = dict(recorded)
    if start is not None and start.has_weights(recorded["start"]):
        settings["start"] = today["start"]
    if ", digest " not in recorded["images"]:
        return settings
    if recorded["images"] == f"{len(labels)}, digest {former_array_digest(pixels, labels)}":
        settings["images"] = today["images"]
    if outliers is not None and recorded["outliers"] == f"{len(outliers)}, digest {former_array_digest(outliers)}":
        settings["outliers"] = today["outliers"]
    return settings


def evaluated_identity(facts: dict[str, Any]) -> ModelIdentity:
    """Return the identity in what an evaluation says of its model. An earlier one has only a fingerprint."""
    return ModelIdentity.from_json(facts.get("identity") or {"weights": facts.get("fingerprint", "")})


def former_array_digest(*arrays: np.ndarray) -> str:
    hasher = hashlib.sha256()
    for array in arrays:
        for start in range(0, len(array), 4096):  # a memory-mapped array is never in memory whole
            hasher.update(np.ascontiguousarray(array[start : start + 4096]).data)
    return hasher.hexdigest()[:16]


def former_fingerprint(hashed_state: "hashlib._Hash", network: "nn.Module", record: "ModelRecord") -> str:
    """Return the digest under which earlier files know a user's own model."""
    hashed_state.update("\n".join([*_layer_lines(network), *(record.own_sources or ())]).encode())
    if record.switches:
        hashed_state.update(str(sorted(record.switches.items())).encode())
    return hashed_state.hexdigest()[:16]


def read_own_sources(network: "nn.Module", factory: Callable[..., object]) -> tuple[str, ...]:
    """Return the texts of the user's files that define a network's layers, or the function that built it."""
    layer_classes = {type(layer) for layer in network.modules()}
    sources = {_own_source(layer_class) for layer_class in layer_classes} | {_own_source(factory)}
    return tuple(sorted(sources))


def _own_source(owner: Callable[..., object]) -> str:
    """Return the text of the file that defines a function or class, unless that is part of an installed library."""
    try:
        path = Path(inspect.getfile(owner))
        return path.read_text(errors="replace") if is_own_code(path) else ""
    except (OSError, TypeError):
        return ""


def _layer_lines(network: "nn.Module") -> list[str]:
    """List a user's layers and their settings."""
    lines = []
    for name, layer in network.named_modules():
        lines.append(f"{name} {type(layer).__name__}")
        for key, value in sorted(_settings(layer).items()):
            lines.append(f"{key} {_as_text(value)}")
        for key in sorted(layer._non_persistent_buffers_set):
            lines.append(f"{key} {_as_text(layer._buffers[key])}")
    return lines


def _settings(layer: "nn.Module") -> dict[str, Any]:
    attributes = vars(layer)
    if type(layer).__module__.startswith("torch."):
        return {key: value for key, value in attributes.items() if key in _TORCH_SETTINGS}
    settings = {key: value for key, value in attributes.items() if key != "training" and not key.startswith("_")}
    if hasattr(layer, "with_record"):  # a Classifier
        settings |= {key: getattr(layer, key) for key in _CLASSIFIER_SETTINGS}
    return settings


def _as_text(value: object) -> str:
    from torch import Tensor

    if isinstance(value, Tensor):
        return hashlib.sha256(value.detach().cpu().double().numpy().tobytes()).hexdigest()
    if isinstance(value, tuple | list):
        return str([_as_text(item) for item in value])
    if isinstance(value, int | float | str):
        return repr(value)
    return ""
