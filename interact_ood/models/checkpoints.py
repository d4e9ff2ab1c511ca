"""Find the weights in a PyTorch or safetensors file, without running code from the file."""

import argparse
import pickle
import re
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from ..support.errors import InputError, brief, input_error, is_out_of_memory, require_known
from ..support.memory import require_loadable
from ..support.text import some_of
from .averages import EMA, weight_choices
from .pickles import Inert, is_module, load_inertly, module_state
from .state_dicts import LOSS_PREFIXES, State, plain_keys

_CONTAINERS = ("state_dict", "model_state_dict", "net", "model", "network", "weights")
_NO_WEIGHTS = re.compile(r"^opt|optimi[sz]er|schedul|scaler|rng|callbacks|loops|hyper_param", re.IGNORECASE)
_ACCURACY = re.compile(r"((best|val|test|max)_)*(top_?1|(top1_)?(acc|accuracy|prec)[_@]?1?)", re.IGNORECASE)
_READING = threading.RLock()  # torch has one list of harmless types for all threads


@dataclass(frozen=True, kw_only=True)
class Weights:
    """What a file holds for one network.

    Attributes:
        state: The chosen set of weights.
        whole: The main set, with any averaged copy that lay among the same keys.
        assumptions: What was assumed in choosing the set, by topic.
        accuracy: The accuracy that the file records, as a fraction.
        module: The stand-in for the module itself, if that was pickled.
        entries: The file's outermost keys.
        trunk_prefix: What has been taken off the keys of the trunk in `state`, such as "backbone.".
    """

    path: Path
    state: State
    whole: State
    assumptions: dict[str, str]
    accuracy: float | None
    module: Inert | None
    entries: set[object]
    trunk_prefix: str = ""


def read_weights(path: Path, wanted: str | None = None) -> Weights:
    """Read the set of weights that is `wanted`. By default an exponential moving average (EMA) comes first."""
    content = _read_file(path)
    entries = content if isinstance(content, Mapping) else {}
    holders = dict(_find_holders(content))
    if not holders:
        held = f"the keys {some_of(list(map(str, entries)))}" if entries else type(content).__name__
        raise InputError(f"{path} holds {held}, but no state dict, bare or under one of: {', '.join(_CONTAINERS)}.")

    states = {name: _state_of(holder) for name, holder in holders.items()}
    main = _main_name(path, list(states), wanted)
    whole = states.pop(main)
    if "pytorch-lightning_version" in entries:  # its modules hold the loss beside the network
        whole = {key: tensor for key, tensor in whole.items() if not key.startswith(LOSS_PREFIXES)}
    choices = weight_choices(main or "plain", whole, states)
    chosen = wanted or max(choices, key=lambda name: len(EMA.findall(name)))
    require_known("assume", chosen, choices, "weights")
    _warn_of_unusable_average(path, entries, list(choices))
    return Weights(
        path=path,
        state=choices[chosen],
        whole=whole,
        assumptions=_assumed_choice(chosen, list(choices)) if wanted is None else {},
        accuracy=_recorded_accuracy(entries),
        module=holders[main] if is_module(holders[main]) else None,
        entries=set(entries),
    )


def _read_file(path: Path) -> object:
    if path.is_dir():
        problem = f"The checkpoint {path} is a folder without a finished epoch of train."
        raise input_error(problem, "Give a file of weights as {checkpoint}.")
    if not path.is_file():
        raise input_error(
            f"The checkpoint {path} does not exist.", "Give a file of weights, or a folder of train, as {checkpoint}."
        )
    require_loadable(path)
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"  # its JSON header follows eight bytes of length
    with _READING, torch.serialization.safe_globals(_harmless_types()):
        try:
            return load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
        except Exception as error:  # each of the formats fails in its own ways
            if is_out_of_memory(error):
                raise
            with suppress(Exception):
                content, is_plain_data = load_inertly(path)
                if is_plain_data or any(is_module(holder) for _, holder in _find_holders(content)):
                    return content
            raise _unreadable_error(path, error) from error


def _harmless_types() -> list[Any]:
    """List the plain data that people save beside their weights: NumPy values, paths and parsed arguments."""
    types: list[Any] = [np.dtype, np.ndarray, argparse.Namespace]
    types += {type(np.dtype(code)) for code in "?bBhHiIlLqQefdSU"}
    for example in (np.float64(0), np.empty(0)):
        builder = example.__reduce__()[0]
        name_in_numpy_1 = f"numpy.core.multiarray.{getattr(builder, '__name__', '')}"
        types += [builder, (builder, name_in_numpy_1)]
    for module in ("pathlib", "pathlib._local"):
        types += [(PurePosixPath, f"{module}.PosixPath"), (PureWindowsPath, f"{module}.WindowsPath")]
    return types


def _unreadable_error(path: Path, error: Exception) -> InputError:
    problem = f"{path} is not a PyTorch or safetensors file of weights, or is cut short"
    if not isinstance(error, pickle.UnpicklingError):
        return InputError(f"{problem} ({brief(error)}).")
    advice = "Save the weights alone: torch.save(model.state_dict(), path)."
    with suppress(ValueError, pickle.UnpicklingError):  # torch lists them only for the format it has used since 1.6
        unsafe_names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        if unsafe_names:
            return InputError(f"Refusing {path}: loading it would run code ({min(unsafe_names)}). {advice}")
    return InputError(f"{problem}. Nothing else is loaded, since that would run code. {advice}")


def _tensors_in(content: object) -> State:
    """Return the tensors of what looks like a state dict, or else none. An epoch or a score may lie among them."""
    if not isinstance(content, Mapping) or any(isinstance(value, Mapping) for value in content.values()):
        return {}
    tensors = {key: value for key, value in content.items() if isinstance(key, str) and isinstance(value, Tensor)}
    return tensors if 2 * len(tensors) > len(content) else {}


def _find_holders(content: object, *keys: str) -> Iterator[tuple[str, Any]]:
    """Yield each module and state dict after the keys that lead to it. Those under the usual names come first."""
    if is_module(content) or _tensors_in(content):
        yield ".".join(keys), content
    elif isinstance(content, Mapping):
        usual_keys = [key for key in _CONTAINERS if key in content]
        for key in dict.fromkeys([*usual_keys, *content]):
            if isinstance(key, str) and not _NO_WEIGHTS.search(key):
                yield from _find_holders(content[key], *keys, key)


def _state_of(holder: object) -> State:
    return plain_keys(module_state(holder) if is_module(holder) else _tensors_in(holder))


def _main_name(path: Path, names: list[str], wanted: str | None) -> str:
    """Return the name of the set of weights that the others can be copies of."""
    candidates = [name for name in names if not EMA.search(name)] or names
    if wanted and wanted in candidates:
        return wanted
    for name in candidates:
        if any(part in _CONTAINERS for part in name.split(".")):
            return name
    if len(candidates) == 1:
        return candidates[0]
    problem = f"{path} holds several sets of weights: {', '.join(names)}."
    raise input_error(problem, "Choose one, as with {assume}.", assume={"weights": candidates[0]})


def _assumed_choice(chosen: str, choices: list[str]) -> dict[str, str]:
    others = ", ".join(name for name in choices if name != chosen)
    if not others:
        return {}
    kind = " (an EMA)" if EMA.search(chosen) else ""
    return {"weights": f"{chosen}{kind}, where the file also has {others}"}


def _warn_of_unusable_average(path: Path, entries: Mapping[object, object], choices: list[str]) -> None:
    if any(EMA.search(name) for name in choices):
        return
    for key, value in entries.items():
        if EMA.search(str(key)) and isinstance(value, Mapping | list | Inert):
            warnings.warn(
                f"{path} also has an EMA ({key}), which is no state dict of this network and is not loaded.",
                stacklevel=3,
            )
            return


def _recorded_accuracy(entries: Mapping[object, Any]) -> float | None:
    """Return the accuracy as a fraction, whether the file has that or a percentage."""
    for key, value in entries.items():
        is_number = isinstance(value, float | np.floating) or (isinstance(value, Tensor) and value.numel() == 1)
        if is_number and _ACCURACY.fullmatch(str(key)) and 0 < value <= 100:
            return float(value) / 100 if value > 1 else float(value)
    return None
