"""Read weights from a file without running its code, and load them strictly."""

import argparse
import pickle
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from ..support.errors import InputError, advised, brief
from ..support.memory import require_loadable

State = dict[str, Tensor]

_CONTAINERS = ("state_dict", "model_state_dict", "net", "model", "network", "weights")
_LOSSES = ("criterion.", "loss.", "loss_fn.")
_WRAPPERS = re.compile(r"^(?:module\.|_orig_mod\.)+|(?<=\.)_orig_mod\.")


def _harmless_types() -> list[Any]:
    """Plain data that people save beside their weights: NumPy values, paths and parsed arguments."""
    builders = [np.float64(0).__reduce__()[0], np.empty(0).__reduce__()[0]]
    renamed = [(builder, f"numpy.core.multiarray.{getattr(builder, '__name__', '')}") for builder in builders]
    dtypes = {type(np.dtype(code)) for code in "?bBhHiIlLqQefdSU"}
    homes, kinds = ("pathlib", "pathlib._local"), (("Posix", PurePosixPath), ("Windows", PureWindowsPath))
    paths = [(kind, f"{home}.{system}Path") for home in homes for system, kind in kinds]
    return [*builders, *renamed, *paths, *dtypes, np.dtype, np.ndarray, argparse.Namespace]


def read_checkpoint(path: Path) -> State:
    """The tensors in a PyTorch or safetensors file, out of their containers and without wrappers' prefixes."""
    if not path.is_file():
        problem = (
            "is a folder without a finished epoch of train: name a weights file" if path.is_dir() else "does not exist"
        )
        raise InputError(f"The checkpoint {path} {problem}.")
    require_loadable(path)
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    with torch.serialization.safe_globals(_harmless_types()):
        try:
            content = load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
        except Exception as error:  # each of the formats fails in its own ways
            raise _refusal(path, error) from error
    return {_WRAPPERS.sub("", key): tensor for key, tensor in _find_state(content, path).items()}


def _refusal(path: Path, error: Exception) -> InputError:
    advice, detail = "Save the weights alone: torch.save(model.state_dict(), path).", f" ({brief(error)})."
    if isinstance(error, pickle.UnpicklingError):
        with suppress(ValueError, pickle.UnpicklingError):  # torch lists them only for the format it has used since 1.6
            for name in sorted(torch.serialization.get_unsafe_globals_in_checkpoint(path)):
                return InputError(f"Refusing {path}: loading it would run code ({name}). {advice}")
        detail = f". If it holds a whole model, loading it would run code. {advice}"
    return InputError(f"{path} is not a PyTorch or safetensors file of weights, or is cut short{detail}")


def _tensors_in(content: Any) -> State:
    """Empty unless it looks like a state dict, beside which there may be an epoch or a score."""
    if not isinstance(content, Mapping) or any(isinstance(value, Mapping) for value in content.values()):
        return {}
    tensors = {key: value for key, value in content.items() if isinstance(key, str) and isinstance(value, Tensor)}
    return tensors if 2 * len(tensors) > len(content) else {}


def _find_state(content: Any, path: Path) -> State:
    if state := _tensors_in(content):
        return state
    if isinstance(content, Mapping):
        named = [content[key] for key in _CONTAINERS if isinstance(content.get(key), Mapping)]
        others = [value for value in content.values() if _tensors_in(value)]
        if named or len(others) == 1:
            state = _find_state((named or others)[0], path)
            lightning = "pytorch-lightning_version" in content  # its modules hold the loss beside the network
            return {key: tensor for key, tensor in state.items() if not (lightning and key.startswith(_LOSSES))}
    found = f"the keys {_some(list(map(str, content)))}" if isinstance(content, Mapping) else type(content).__name__
    raise InputError(f"{path} holds {found}, but no state dict, bare or under one of: {', '.join(_CONTAINERS)}.")


def without_common_prefix(state: State, wanted: Collection[str]) -> State:
    """Drop what an enclosing module, such as Lightning's `model.`, put before every key."""
    stripped = state
    while not any(key in wanted for key in stripped):
        if len({key.partition(".")[0] for key in stripped}) != 1 or any("." not in key for key in stripped):
            return state
        stripped = {key.partition(".")[2]: tensor for key, tensor in stripped.items()}
    return stripped


def _some(keys: list[str]) -> str:
    return ", ".join(keys[:3]) + (f" and {len(keys) - 3} more" if len(keys) > 3 else "")


def load_strictly(network: nn.Module, state: State, source: str, name: str) -> None:
    """Every tensor of the network comes from `state`, and every tensor in `state` is used."""
    own = {_WRAPPERS.sub("", key): (key, tensor) for key, tensor in network.state_dict().items()}
    state = without_common_prefix(state, own)
    problems = {
        "missing": [key for key in own if key not in state and not key.endswith("num_batches_tracked")],
        "unexpected": [key for key in state if key not in own],
        "wrong shape": [
            f"{key} {tuple(state[key].shape)} for {tuple(tensor.shape)}"
            for key, (_, tensor) in own.items()
            if key in state and state[key].shape != tensor.shape
        ],
    }
    if any(problems.values()):
        found = "; ".join(f"{problem}: {_some(keys)}" for problem, keys in problems.items() if keys)
        raise advised(f"{source} does not fit {name} ({found}).", "Name its architecture with {model}.")
    network.load_state_dict({original: state.get(key, tensor) for key, (original, tensor) in own.items()})
