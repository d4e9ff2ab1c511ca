"""PyTorch and safetensors files are read without running code from the file.

Of a whole pickled module only the tensors are read, and it is refused if it names another activation, stride, dilation
or padding than the network that they suggest. So is any other file that needs code. The state dict may be bare or under
`state_dict`, `net`, `model` and the like, with the prefixes of DataParallel, `torch.compile`, Lightning and similar
wrappers. Depth, shortcuts and class count are read from it, and so are the input statistics if it starts with a
normalising layer. Loading is strict: a missing, extra or misshapen tensor is an error.
"""

import argparse
import pickle
import re
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from ..support.errors import InputError, advised, brief, is_out_of_memory, require_known
from ..support.memory import require_loadable
from ..support.text import some_of
from .pickles import Inert, is_module, load_inertly, module_state
from .state_dicts import State, plain_keys

_CONTAINERS = ("state_dict", "model_state_dict", "net", "model", "network", "weights")
_LOSSES = ("criterion.", "loss.", "loss_fn.")
_EMA = re.compile(r"(?<![a-z])ema(?![a-z])", re.IGNORECASE)
_NO_WEIGHTS = re.compile(r"^opt|optimi[sz]er|schedul|scaler|rng|callbacks|loops|hyper_param", re.IGNORECASE)
_ACCURACY = re.compile(r"((best|val|test|max)_)*(top_?1|(top1_)?(acc|accuracy|prec)[_@]?1?)", re.IGNORECASE)
_READING = threading.RLock()  # torch has one list of harmless types for all threads


def _harmless_types() -> list[Any]:
    """Plain data that people save beside their weights: NumPy values, paths and parsed arguments."""
    builders = [np.float64(0).__reduce__()[0], np.empty(0).__reduce__()[0]]
    renamed = [(builder, f"numpy.core.multiarray.{getattr(builder, '__name__', '')}") for builder in builders]
    dtypes = {type(np.dtype(code)) for code in "?bBhHiIlLqQefdSU"}
    homes, kinds = ("pathlib", "pathlib._local"), (("Posix", PurePosixPath), ("Windows", PureWindowsPath))
    paths = [(kind, f"{home}.{system}Path") for home in homes for system, kind in kinds]
    return [*builders, *renamed, *paths, *dtypes, np.dtype, np.ndarray, argparse.Namespace]


@dataclass
class Weights:
    """What a file holds for one network.

    Attributes:
        whole: With any averaged copy that lay among the same keys.
        assumptions: As those of a `Classifier`.
        accuracy: The one that the file records, as a fraction.
        module: The record of the module itself, if that was pickled.
        entries: The file's outermost keys.
    """

    path: Path
    state: State
    whole: State
    assumptions: dict[str, str]
    accuracy: float | None
    module: Inert | None
    entries: set[Any]


def read_weights(path: Path, wanted: str | None = None) -> Weights:
    """`wanted` names one of several sets of weights. By default an exponential moving average (EMA) comes first."""
    content = _read(path)
    entries, holders = content if isinstance(content, Mapping) else {}, dict(_holders(content))
    found = {
        name: plain_keys(module_state(one) if is_module(one) else _tensors_in(one)) for name, one in holders.items()
    }
    if not found:
        keys = f"the keys {some_of(list(map(str, entries)))}" if entries else type(content).__name__
        raise InputError(f"{path} holds {keys}, but no state dict, bare or under one of: {', '.join(_CONTAINERS)}.")
    whole = found.pop(main := _main(path, list(found), wanted))
    if "pytorch-lightning_version" in entries:  # its modules hold the loss beside the network
        whole = {key: tensor for key, tensor in whole.items() if not key.startswith(_LOSSES)}
    choices = _choices(main or "plain", whole, found)
    chosen = wanted or max(choices, key=lambda name: len(_EMA.findall(name)))
    require_known("assume", chosen, choices, "weights")

    assumptions, others = {}, ", ".join(name for name in choices if name != chosen)
    if others and wanted is None:
        assumptions["weights"] = f"{chosen}{' (an EMA)' * bool(_EMA.search(chosen))}, where the file also has {others}"
    averages = [
        key for key, value in entries.items() if _EMA.search(str(key)) and isinstance(value, Mapping | list | Inert)
    ]
    if averages and not _EMA.search(" ".join(choices)):
        warnings.warn(
            f"{path} also has an EMA ({averages[0]}), which is no state dict of this network and is not loaded.",
            stacklevel=2,
        )
    module = holders[main] if is_module(holders[main]) else None
    return Weights(path, choices[chosen], whole, assumptions, _accuracy(entries), module, set(entries))


def _main(path: Path, names: list[str], wanted: str | None) -> str:
    """The set of weights that others can be copies of."""
    plain = [name for name in names if not _EMA.search(name)] or names
    usual = [name for name in plain if set(name.split(".")) & set(_CONTAINERS)]
    if wanted in plain or usual or len(plain) == 1:
        return wanted if wanted in plain and wanted else (usual or plain)[0]
    problem = f"{path} holds several sets of weights: {', '.join(names)}."
    raise advised(problem, "Choose one, as with {assume}.", assume={"weights": plain[0]})


def _read(path: Path) -> Any:
    if not path.is_file():
        problem = (
            "is a folder without a finished epoch of train: name a weights file" if path.is_dir() else "does not exist"
        )
        raise InputError(f"The checkpoint {path} {problem}.", setting="checkpoint")
    require_loadable(path)
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    with _READING, torch.serialization.safe_globals(_harmless_types()):
        try:
            return load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
        except Exception as error:  # each of the formats fails in its own ways
            if is_out_of_memory(error):
                raise
            with suppress(Exception):
                content, is_plain = load_inertly(path)
                if is_plain or any(is_module(one) for _, one in _holders(content)):
                    return content
            raise _refusal(path, error) from error


def _holders(content: Any, *keys: str) -> Iterator[tuple[str, Any]]:
    """Each module and state dict, by the keys that lead to it. Those under the usual names come first."""
    if is_module(content) or _tensors_in(content):
        yield ".".join(keys), content
    elif isinstance(content, Mapping):
        for key in dict.fromkeys([*(key for key in _CONTAINERS if key in content), *content]):
            if isinstance(key, str) and not _NO_WEIGHTS.search(key):
                yield from _holders(content[key], *keys, key)


def _choices(name: str, whole: State, others: dict[str, State]) -> dict[str, State]:
    """The main weights, and with their keys all copies of them: beside them, or among them under an EMA's prefix."""
    groups: dict[str, State] = {}
    for key, tensor in whole.items():
        parts = key.split(".")[:-1]
        depth = max((index + 1 for index, part in enumerate(parts) if _EMA.search(part)), default=0)
        groups.setdefault(".".join(parts[:depth]), {})[key] = tensor
    rest = groups.pop("", {})
    inner = {prefix: copy for prefix, group in groups.items() if (copy := _as_copy(group, rest))}
    main = rest if inner else whole
    return {name: main} | inner | {other: copy for other, state in others.items() if (copy := _as_copy(state, main))}


def _as_copy(state: State, main: State) -> State:
    """`state` under the keys of `main`, if it is of the same network. An average may lack the buffers."""

    def by_suffix(tensors: State) -> dict[str, str]:
        keys = [key.split(".") for key in tensors if tensors[key].ndim]
        shared = len(
            list(takewhile(lambda level: len(set(level)) == 1, zip(*(parts[:-1] for parts in keys), strict=False)))
        )
        return {".".join(parts[shared:]): ".".join(parts) for parts in keys}

    ours, theirs = by_suffix(main), by_suffix(state)
    weights = {suffix for suffix in ours if suffix.endswith("weight")}
    if not theirs or not weights <= theirs.keys() <= ours.keys():
        return {}
    return main | {ours[suffix]: state[key] for suffix, key in theirs.items()}


def _accuracy(entries: Mapping[Any, Any]) -> float | None:
    for key, value in entries.items():
        is_number = isinstance(value, float | np.floating) or (isinstance(value, Tensor) and value.numel() == 1)
        if is_number and _ACCURACY.fullmatch(str(key)) and 0 < value <= 100:
            return float(value) / (100 if value > 1 else 1)
    return None


def _refusal(path: Path, error: Exception) -> InputError:
    advice, detail = "Save the weights alone: torch.save(model.state_dict(), path).", f" ({brief(error)})."
    if isinstance(error, pickle.UnpicklingError):
        with suppress(ValueError, pickle.UnpicklingError):  # torch lists them only for the format it has used since 1.6
            for name in sorted(torch.serialization.get_unsafe_globals_in_checkpoint(path)):
                return InputError(f"Refusing {path}: loading it would run code ({name}). {advice}")
        detail = f". Nothing else is loaded, since that would run code. {advice}"
    return InputError(f"{path} is not a PyTorch or safetensors file of weights, or is cut short{detail}")


def _tensors_in(content: Any) -> State:
    """Empty unless it looks like a state dict, beside which there may be an epoch or a score."""
    if not isinstance(content, Mapping) or any(isinstance(value, Mapping) for value in content.values()):
        return {}
    tensors = {key: value for key, value in content.items() if isinstance(key, str) and isinstance(value, Tensor)}
    return tensors if 2 * len(tensors) > len(content) else {}
