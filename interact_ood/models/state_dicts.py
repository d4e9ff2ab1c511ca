"""Fit other people's tensors to a network: out of their wrappers, and then strictly."""

import re
from collections.abc import Collection

from torch import Tensor, nn

from ..support.errors import advised
from ..support.text import some_of
from .preprocessing import Statistics

State = dict[str, Tensor]

# DataParallel and its kin, torch.compile, FSDP, activation checkpointing and Opacus.
_WRAPPERS = re.compile(r"(?:^|(?<=\.))(?:_?module|_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)\.")
_COUNTERS = ("n_averaged", "total_ops", "total_params")  # of AveragedModel and of thop
_BESIDE = ("criterion.", "loss.", "loss_fn.", "attacker.")  # the last is a second copy, in the robustness library
_STATISTIC = re.compile(r"(?:.*\.)?(?:new|pixel|input)?_?(mean|mu|std|sigma)")


def plain_keys(state: State) -> State:
    return {_WRAPPERS.sub("", key): tensor for key, tensor in state.items()}


def take_statistics(state: State) -> Statistics | None:
    """Remove the buffers of a normalising layer before the network, and give them as fractions of white."""
    found = {key: match[1] for key in state if (match := _STATISTIC.fullmatch(key)) and state[key].numel() == 3}
    values = {name in ("std", "sigma"): state[key].flatten().double() for key, name in found.items()}
    if len(values) < 2:
        return None
    for key in found:
        del state[key]
    mean, std = (
        tuple((values[kind] / (255 if values[True].max() > 1.5 else 1)).round(decimals=6).tolist())
        for kind in (False, True)
    )
    return mean, std


def network_alone(state: State) -> tuple[State, str]:
    """The keys as a built-in network has them, and what an enclosing module had put before those of its trunk."""
    state = {key: tensor for key, tensor in state.items() if not (key.endswith(_COUNTERS) or key.startswith(_BESIDE))}
    stems = [key.removesuffix("conv1.weight") for key in state if f".{key}".endswith(".conv1.weight")]
    prefix = min(stems, key=len, default="")
    if not prefix or not any(key.startswith((f"{prefix}layer1.", f"{prefix}block1.")) for key in state):
        return state, ""
    outer = prefix.removesuffix(".").rpartition(".")[0]  # what encloses the heads too
    state = {
        key.removeprefix(prefix if key.startswith(prefix) else f"{outer}."): tensor for key, tensor in state.items()
    }
    return {re.sub(r"^(head|classifier)\.(?=weight|bias)", "fc.", key): tensor for key, tensor in state.items()}, prefix


def without_common_prefix(state: State, wanted: Collection[str]) -> State:
    """Drop what an enclosing module, such as Lightning's `model.`, put before every key."""
    stripped = state
    while not any(key in wanted for key in stripped):
        if len({key.partition(".")[0] for key in stripped}) != 1 or any("." not in key for key in stripped):
            return state
        stripped = {key.partition(".")[2]: tensor for key, tensor in stripped.items()}
    return stripped


def load_strictly(network: nn.Module, state: State, source: str, name: str) -> None:
    """Every tensor of the network comes from `state`, and every tensor in `state` is used."""
    own = {_WRAPPERS.sub("", key): (key, tensor) for key, tensor in network.state_dict().items()}
    state = {key: tensor for key, tensor in state.items() if key in own or not key.endswith(_COUNTERS)}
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
        found = "; ".join(f"{problem}: {some_of(keys)}" for problem, keys in problems.items() if keys)
        raise advised(f"{source} does not fit {name} ({found}).", "Name its architecture with {model}.")
    network.load_state_dict({original: state.get(key, tensor) for key, (original, tensor) in own.items()})
