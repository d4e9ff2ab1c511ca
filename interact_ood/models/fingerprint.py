"""The digest by which stored runs and study results recognise a model.

Files record it, so it must not change. For a user's own model it covers the class names and the public attributes of
all layers, and those may be this package's: renaming one of them changes the digest.
"""

import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..support.user_code import is_own_code
from .record import ModelRecord

# Settings of torch's own layers that change the output. Listing them keeps the digest across torch versions.
_TORCH_SETTINGS = (
    *("stride", "padding", "dilation", "padding_mode", "kernel_size", "ceil_mode", "count_include_pad"),
    *("output_size", "eps", "negative_slope", "alpha", "min_val", "max_val", "approximate", "dim", "num_groups"),
)
# The properties that count of a loaded model that is a part of the user's.
_CLASSIFIER_SETTINGS = (
    *("name", "variant", "weights", "preprocessing", "classes", "assumptions", "imagenet_weights", "logit_function"),
    *("trained_as", "score", "is_users", "logits_chosen", "recorded_accuracy", "switches"),
)


def fingerprint_of(network: nn.Module, record: ModelRecord) -> str:
    digest = hashlib.sha256()
    for key, tensor in sorted(network.state_dict().items()):
        if isinstance(tensor, Tensor) and not key.endswith("num_batches_tracked"):
            digest.update(f"{key} {tensor.dtype} {tuple(tensor.shape)}".encode())
            digest.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    if record.own_sources is not None:
        digest.update("\n".join([*_layer_lines(network), *record.own_sources]).encode())
    if record.switches:
        digest.update(str(sorted(record.switches.items())).encode())
    return digest.hexdigest()[:16]


def read_own_sources(network: nn.Module, factory: Callable[..., object]) -> tuple[str, ...]:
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


def _layer_lines(network: nn.Module) -> list[str]:
    """List a user's layers and their settings. What else decides the logits is found by running the model."""
    lines = []
    for name, layer in network.named_modules():
        lines.append(f"{name} {type(layer).__name__}")
        for key, value in sorted(_settings(layer).items()):
            lines.append(f"{key} {_as_text(value)}")
        for key in sorted(layer._non_persistent_buffers_set):
            lines.append(f"{key} {_as_text(layer._buffers[key])}")
    return lines


def _settings(layer: nn.Module) -> dict[str, Any]:
    attributes = vars(layer)
    if type(layer).__module__.startswith("torch."):
        return {key: value for key, value in attributes.items() if key in _TORCH_SETTINGS}
    settings = {key: value for key, value in attributes.items() if key != "training" and not key.startswith("_")}
    if isinstance(getattr(layer, "record", None), ModelRecord):
        settings |= {key: getattr(layer, key) for key in _CLASSIFIER_SETTINGS}
    return settings


def _as_text(value: object) -> str:
    if isinstance(value, Tensor):
        return hashlib.sha256(value.detach().cpu().double().numpy().tobytes()).hexdigest()
    if isinstance(value, tuple | list):
        return str([_as_text(item) for item in value])
    if isinstance(value, int | float | str):
        return repr(value)
    return ""
