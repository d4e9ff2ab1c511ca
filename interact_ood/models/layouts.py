"""Recognise the checkpoints that other repositories write for 32 px networks, by their keys.

Keys do not reveal the input statistics, so each layout's usual ones are assumed. docs/reference/models.md lists them.
"""

import re
from collections import Counter

from torch import nn

from ..support.class_names import CIFAR_CLASSES
from ..support.errors import input_error
from . import BOTTLENECK_RESNETS, CIFAR_RESNETS, DENSENETS, WIDE_RESNETS, preprocessing
from .checkpoints import Weights
from .classifier import Classifier
from .method_networks import NETWORK_KINDS
from .networks import Encoder, Network, build_trunk, describe_small_network, has_projection_shortcuts
from .preprocessing import Preprocessing, Statistics
from .state_dicts import State, load_strictly

# From the keys of other repositories to ours, in this order.
_RENAMES = [
    (r"^block(\d)\.layer\.", r"layer\1."),
    (r"\.(downsample|convShortcut)\.", ".shortcut."),
    (r"^(conv1|bn1|layer\d|trans\d)\.", r"trunk.\1."),
    (r"^(fc|linear)\.", "head."),
    (r"^simclr_layer\.", "projector."),
    (r"^shift_cls_layer\.", "rotation_head."),
    (r"^joint_distribution_layer\.", "joint_head."),
]
_FIRST_CONVOLUTION_OF_BLOCK = re.compile(r"trunk\.layer(?P<stage>\d)\.\d+\.conv1\.weight")

_Shape = tuple[tuple[int, ...], int]  # the blocks in each stage, and the outputs of the first block's first convolution


def has_cifar_stem(state: State) -> bool:
    stem = state.get("conv1.weight")
    return stem is not None and stem.shape[1:] == (3, 3, 3)


def _renamed(key: str) -> str:
    for pattern, replacement in _RENAMES:
        key = re.sub(pattern, replacement, key)
    return key


def _with_our_keys(state: State) -> State:
    """Rename the keys, and drop the parts that no logit depends on."""
    unused = ["proj_resnet_layer"]  # id_label's projector
    if "linear.weight" in state and "simclr_layer.0.weight" in state:
        unused.append("fc.")  # a trunk's own head, which CSI's replaces
    return {_renamed(key): tensor for key, tensor in state.items() if not key.startswith(tuple(unused))}


def _shape_of(state: State) -> _Shape:
    blocks: Counter[str] = Counter()
    for key in state:
        if match := _FIRST_CONVOLUTION_OF_BLOCK.fullmatch(key):
            blocks[match["stage"]] += 1
    width = len(state.get("trunk.layer1.0.conv1.weight", ()))
    return tuple(blocks[stage] for stage in sorted(blocks)), width


def _architecture(state: State) -> str | None:
    """Return the name of the built-in network that has these tensors, which are under our keys."""
    candidates: dict[str, _Shape]
    if "trunk.trans1.conv1.weight" in state:
        candidates = {name: ((depth,) * 3, 4 * growth) for name, (depth, growth) in DENSENETS.items()}
    elif "trunk.layer1.0.conv3.weight" in state:
        candidates = {name: (blocks, 64) for name, blocks in BOTTLENECK_RESNETS.items()}
    else:
        candidates = {name: ((depth,) * 3, 16 * widening) for name, (depth, widening) in WIDE_RESNETS.items()}
        candidates |= CIFAR_RESNETS
    shape = _shape_of(state)
    return next((name for name, candidate in candidates.items() if candidate == shape), None)


def _layout(weights: Weights, name: str, n_classes: int) -> tuple[str, Statistics]:
    """Return whose layout the original keys follow, and the input statistics that this code uses."""

    def has(part: str) -> bool:
        return any(part in key for key in weights.state)

    def unless_cifar100(statistics: Statistics) -> Statistics:
        return preprocessing.CIFAR100 if n_classes == 100 else statistics

    if has("simclr_layer."):
        if weights.trunk_prefix.endswith("backbone."):
            return "OpenOOD CSI", unless_cifar100(preprocessing.CIFAR10)
        return "CSI", preprocessing.HALF
    if has("proj_resnet_layer"):
        return "id_label", preprocessing.IMAGENET
    if name in DENSENETS:
        if {"epoch", "state_dict"} <= weights.entries:  # the keys are the same, but only DICE's training wraps them
            return "DICE", preprocessing.CIFAR10_NARROW
        return "ODIN and OECC", preprocessing.WIDE_RESNET
    if name in WIDE_RESNETS:
        return "Outlier Exposure and DAL", preprocessing.WIDE_RESNET
    if not has(".shortcut.") and not has(".downsample."):
        return "akamaster", preprocessing.IMAGENET
    if "linear.weight" in weights.state:
        return "kuangliu", preprocessing.CIFAR10_NARROW
    if has(".downsample."):
        return "timm", unless_cifar100(preprocessing.CIFAR10_NARROW)
    return "OpenOOD", unless_cifar100(preprocessing.CIFAR10)


def _network_class(state: State) -> type[Network]:
    return next((kind for kind in NETWORK_KINDS.values() if kind.telltale in state), Network)


def _with_scalars(state: State, network: nn.Module) -> State:
    """Reshape the numbers that were saved as vectors of one."""
    state = dict(state)
    for key, expected in network.state_dict().items():
        if expected.ndim == 0 and key in state and state[key].numel() == 1:
            state[key] = state[key].reshape(())
    return state


def cifar_classifier(weights: Weights, source: str, wanted: str | None) -> Classifier:
    """Build the 32 px network whose weights these are. `wanted` is the name that the user gave it, if any."""
    state = _with_our_keys(weights.state)
    name = _architecture(state)
    if name is None:
        raise input_error(
            f"{source} is none of the built-in networks.", "Build it with {model}.", model="module:function"
        )
    if wanted not in (None, name):
        raise input_error(f"{source} holds a {name}, not a {wanted}.", "Use {model}.", model=name)

    n_classes = len(state.get("head.weight", ()))
    layout, statistics = _layout(weights, name, n_classes)
    trunk, n_features = build_trunk(name, has_projection_shortcuts(state))
    if layout == "id_label" and n_classes == 0:
        network = Encoder(trunk)
    else:
        network = _network_class(state)(trunk, n_features, max(1, n_classes))
    load_strictly(network, _with_scalars(state, network), source, name)

    assumptions = {"statistics": f"those usual for the {layout} layout"}
    if isinstance(network, Network) and network.scoring_function:
        assumptions["fine_tuned"] = "from scratch, which decides the scoring logits"
    classes = CIFAR_CLASSES.get(f"cifar{n_classes}")
    if classes:
        assumptions["classes"] = f"CIFAR-{n_classes}'s"
    return Classifier(
        network,
        name=name,
        variant=describe_small_network(name, network),
        weights=source,
        preprocessing=Preprocessing(32, 32, *statistics),
        classes=classes,
        assumptions=assumptions,
    )
