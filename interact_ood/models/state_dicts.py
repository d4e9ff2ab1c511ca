"""Fit other people's tensors to a network: out of their wrappers, and then strictly."""

import re
from collections.abc import Collection

from torch import Tensor, nn

from ..support.errors import input_error
from ..support.text import some_of
from .preprocessing import Statistics

State = dict[str, Tensor]

LOSS_PREFIXES = ("criterion.", "loss.", "loss_fn.")
_BESIDE_THE_NETWORK = (*LOSS_PREFIXES, "attacker.")  # the last is a second copy, in the robustness library
# DataParallel and its kin, torch.compile, FSDP, activation checkpointing and Opacus.
_WRAPPERS = re.compile(r"(?:^|(?<=\.))(?:_?module|_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)\.")
_COUNTERS = ("n_averaged", "total_ops", "total_params")  # of AveragedModel and of thop
_MEAN = re.compile(r"(?:.*\.)?(?:new|pixel|input)?_?(?:mean|mu)")
_STD = re.compile(r"(?:.*\.)?(?:new|pixel|input)?_?(?:std|sigma)")


def _plain_key(key: str) -> str:
    return _WRAPPERS.sub("", key)


def plain_keys(state: State) -> State:
    """Return the tensors under keys without the names of wrappers."""
    return {_plain_key(key): tensor for key, tensor in state.items()}


def split_off_statistics(state: State) -> tuple[State, Statistics | None]:
    """Return the tensors without the buffers of a normalising layer, and those buffers as fractions of white."""
    mean_keys = [key for key, tensor in state.items() if _MEAN.fullmatch(key) and tensor.numel() == 3]
    std_keys = [key for key, tensor in state.items() if _STD.fullmatch(key) and tensor.numel() == 3]
    if not mean_keys or not std_keys:
        return state, None
    mean = state[mean_keys[-1]].flatten().double()
    std = state[std_keys[-1]].flatten().double()
    white = 255 if std.max() > 1.5 else 1

    def as_fractions(values: Tensor) -> tuple[float, ...]:
        return tuple((values / white).round(decimals=6).tolist())

    others = {key: tensor for key, tensor in state.items() if key not in mean_keys + std_keys}
    return others, (as_fractions(mean), as_fractions(std))


def _trunk_prefix(state: State) -> str:
    """Return what an enclosing module has put before the keys of a ResNet's or DenseNet's trunk, if anything."""
    before_stems = [key.removesuffix("conv1.weight") for key in state if f".{key}".endswith(".conv1.weight")]
    prefix = min(before_stems, key=len, default="")
    has_stages = any(key.startswith((f"{prefix}layer1.", f"{prefix}block1.")) for key in state)
    return prefix if has_stages else ""


def network_alone(state: State) -> tuple[State, str]:
    """Return the tensors under the keys of a built-in network, and the prefix that those of its trunk had."""
    state = {
        key: tensor
        for key, tensor in state.items()
        if not key.endswith(_COUNTERS) and not key.startswith(_BESIDE_THE_NETWORK)
    }
    trunk_prefix = _trunk_prefix(state)
    if not trunk_prefix:
        return state, ""
    outer_prefix = trunk_prefix.removesuffix(".").rpartition(".")[0] + "."  # what encloses the heads too

    def without_prefix(key: str) -> str:
        key = key.removeprefix(trunk_prefix if key.startswith(trunk_prefix) else outer_prefix)
        return re.sub(r"^(head|classifier)\.(?=weight|bias)", "fc.", key)

    return {without_prefix(key): tensor for key, tensor in state.items()}, trunk_prefix


def without_common_prefix(state: State, wanted: Collection[str]) -> State:
    """Drop what an enclosing module, such as Lightning's `model.`, put before every key, until one is `wanted`."""
    stripped = state
    while not any(key in wanted for key in stripped):
        outermost = {key.partition(".")[0] for key in stripped}
        if len(outermost) != 1 or any("." not in key for key in stripped):
            return state
        stripped = {key.partition(".")[2]: tensor for key, tensor in stripped.items()}
    return stripped


def _misfits(state: State, expected: State) -> list[str]:
    """Say which tensors are missing, unexpected or of the wrong shape."""
    missing = [key for key in expected if key not in state and not key.endswith("num_batches_tracked")]
    unexpected = [key for key in state if key not in expected]
    misshapen = [
        f"{key} {tuple(state[key].shape)} for {tuple(tensor.shape)}"
        for key, tensor in expected.items()
        if key in state and state[key].shape != tensor.shape
    ]
    problems = {"missing": missing, "unexpected": unexpected, "wrong shape": misshapen}
    return [f"{problem}: {some_of(keys)}" for problem, keys in problems.items() if keys]


def load_strictly(network: nn.Module, state: State, source: str, name: str) -> None:
    """Load the weights. Every tensor of the network must come from `state`, and every tensor in `state` be used."""
    current = network.state_dict()
    expected = plain_keys(current)
    state = {key: tensor for key, tensor in state.items() if key in expected or not key.endswith(_COUNTERS)}
    state = without_common_prefix(state, expected)
    misfits = _misfits(state, expected)
    if misfits:
        raise input_error(
            f"{source} does not fit {name} ({'; '.join(misfits)}).", "Name its architecture with {model}."
        )
    network.load_state_dict({key: state.get(_plain_key(key), tensor) for key, tensor in current.items()})
