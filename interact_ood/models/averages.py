"""A file may hold copies of a network's weights beside them, such as an exponential moving average (EMA)."""

import re

from .state_dicts import State

EMA = re.compile(r"(?<![a-z])ema(?![a-z])", re.IGNORECASE)


def weight_choices(name: str, whole: State, others: dict[str, State]) -> dict[str, State]:
    """Return the main weights under `name`, and all copies of them with the same keys.

    A copy is one of the `others`, or lies among the keys of `whole` under an EMA's prefix.
    """
    groups: dict[str, State] = {}
    for key, tensor in whole.items():
        groups.setdefault(_average_prefix(key), {})[key] = tensor
    without_averages = groups.pop("", {})
    inner_copies = _copies_among(groups, without_averages)
    main = without_averages if inner_copies else whole
    return {name: main} | inner_copies | _copies_among(others, main)


def _average_prefix(key: str) -> str:
    """Return a key up to the last module in it that is named as an EMA, or nothing if none is."""
    modules = key.split(".")[:-1]
    while modules and not EMA.search(modules[-1]):
        modules.pop()
    return ".".join(modules)


def _copies_among(states: dict[str, State], main: State) -> dict[str, State]:
    copies = {name: _as_copy(state, main) for name, state in states.items()}
    return {name: copy for name, copy in copies.items() if copy}


def _as_copy(state: State, main: State) -> State:
    """Return `state` under the keys of `main`, or nothing if it is of another network. It may lack the buffers."""
    main_keys = _keys_by_suffix(main)
    copy_keys = _keys_by_suffix(state)
    weights = {suffix for suffix in main_keys if suffix.endswith("weight")}
    if not copy_keys or not weights <= copy_keys.keys() <= main_keys.keys():
        return {}
    return main | {main_keys[suffix]: state[key] for suffix, key in copy_keys.items()}


def _keys_by_suffix(state: State) -> dict[str, str]:
    """Return the keys of all but scalars, by what follows the modules that enclose them all."""
    paths = [key.split(".") for key, tensor in state.items() if tensor.ndim]
    n_shared = 0
    for names_at_depth in zip(*(path[:-1] for path in paths), strict=False):
        if len(set(names_at_depth)) > 1:
            break
        n_shared += 1
    return {".".join(path[n_shared:]): ".".join(path) for path in paths}
