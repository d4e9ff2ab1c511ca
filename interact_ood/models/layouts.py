"""The checkpoints that the field's repositories write for 32x32 networks are recognised by their keys. Keys do not
reveal the input statistics, so each layout's usual mean and standard deviation are assumed:

- OpenOOD (`shortcut`, `fc`), T2FNorm (`tau`) and OpenOOD's CSI (`simclr_layer`, `backbone.`): 0.4914, 0.4822, 0.4465
  and 0.2470, 0.2435, 0.2616.
- kuangliu/pytorch-cifar (`shortcut`, `linear`), timm and detectors (`downsample`), and DICE's DenseNet (`trans1`, under
  `state_dict` beside `epoch`): the same mean, and 0.2023, 0.1994, 0.2010.
- OpenOOD or timm with 100 classes: 0.5071, 0.4867, 0.4408 and 0.2675, 0.2565, 0.2761.
- akamaster (no shortcut weights) and id_label (`proj_resnet_layer1`): ImageNet's, 0.485, 0.456, 0.406 and 0.229,
  0.224, 0.225.
- The WRN of Outlier Exposure and DAL (`block1.layer`), and the DenseNet of ODIN and OECC (`trans1`): 125.3, 123.0,
  113.9 and 63.0, 62.1, 66.7, over 255. The official LogitNorm WRN has these keys, but needs 0.492, 0.482, 0.446 and
  0.247, 0.244, 0.262.
- CSI (`simclr_layer`): 0.5 and 0.5.

With 10 or 100 outputs, the classes are assumed to be CIFAR's. An id_label checkpoint is a backbone, whose projector is
not loaded. akamaster's layout and the DenseNets' are checked on published files, and the others on files built to their
descriptions.
"""

import re
from collections import Counter
from collections.abc import Iterable

from torch import nn

from ..support.class_names import CIFAR_CLASSES
from ..support.errors import advised
from . import BOTTLENECK_RESNETS, CIFAR_RESNETS, DENSENETS, WIDE_RESNETS, preprocessing
from .checkpoints import Weights
from .classifier import Classifier
from .networks import Encoder, Network, build_trunk
from .preprocessing import Preprocessing, Statistics
from .state_dicts import State, load_strictly

_RENAMES = [
    (r"^block(\d)\.layer\.", r"layer\1."),
    (r"\.(downsample|convShortcut)\.", ".shortcut."),
    (r"^(conv1|bn1|layer\d|trans\d)\.", r"trunk.\1."),
    (r"^(fc|linear)\.", "head."),
    (r"^simclr_layer\.", "projector."),
    (r"^shift_cls_layer\.", "rotation_head."),
    (r"^joint_distribution_layer\.", "joint_head."),
]


def has_cifar_stem(state: State) -> bool:
    stem = state.get("conv1.weight")
    return stem is not None and stem.shape[1:] == (3, 3, 3)


def _architecture(state: State) -> str | None:
    stages = Counter(match[1] for key in state if (match := re.fullmatch(r"trunk\.layer(\d)\.\d+\.conv1\.weight", key)))
    blocks = tuple(count for _, count in sorted(stages.items()))
    width = len(state.get("trunk.layer1.0.conv1.weight", ()))
    if "trunk.trans1.conv1.weight" in state:
        shapes = {name: ((depth,) * 3, 4 * growth) for name, (depth, growth) in DENSENETS.items()}
        return next((name for name, shape in shapes.items() if shape == (blocks, width)), None)
    if "trunk.layer1.0.conv3.weight" in state:
        return next((name for name, shape in BOTTLENECK_RESNETS.items() if (shape, 64) == (blocks, width)), None)
    known = CIFAR_RESNETS | {name: ((depth,) * 3, 16 * widen) for name, (depth, widen) in WIDE_RESNETS.items()}
    return next((name for name, shape in known.items() if shape == (blocks, width)), None)


def _origin(weights: Weights, name: str, n_classes: int, prefix: str) -> tuple[str, Statistics]:
    """Whose layout the original keys follow, and the input statistics that code uses."""
    state = weights.state

    def has(part: str) -> bool:
        return any(part in key for key in state)

    if has("simclr_layer."):
        usual = preprocessing.CIFAR100 if n_classes == 100 else preprocessing.CIFAR10
        return ("OpenOOD CSI", usual) if prefix.endswith("backbone.") else ("CSI", preprocessing.HALF)
    if has("proj_resnet_layer"):
        return "id_label", preprocessing.IMAGENET
    if name in DENSENETS:  # the keys are the same, but only DICE's training loop wraps them
        is_dice = {"epoch", "state_dict"} <= weights.entries
        return ("DICE", preprocessing.CIFAR10_NARROW) if is_dice else ("ODIN and OECC", preprocessing.WIDE_RESNET)
    if name in WIDE_RESNETS:
        return "Outlier Exposure and DAL", preprocessing.WIDE_RESNET
    if not has(".shortcut.") and not has(".downsample."):
        return "akamaster", preprocessing.IMAGENET
    if "linear.weight" in state:
        return "kuangliu", preprocessing.CIFAR10_NARROW
    origin, ten = ("timm", preprocessing.CIFAR10_NARROW) if has(".downsample.") else ("OpenOOD", preprocessing.CIFAR10)
    return origin, preprocessing.CIFAR100 if n_classes == 100 else ten


def _renamed(key: str) -> str:
    for pattern, replacement in _RENAMES:
        key = re.sub(pattern, replacement, key)
    return key


def describe_small_network(name: str, network: nn.Module) -> str:
    if name in WIDE_RESNETS:
        parts = ["32 px wide ResNet", "pre-activation blocks"]
    elif name in DENSENETS:
        parts = ["32 px DenseNet-BC", f"growth {DENSENETS[name][1]}"]
    else:
        projects = any(".shortcut." in key for key in network.state_dict())
        parts = ["32 px ResNet", "3x3 stem", f"{'projection' if projects else 'zero-padded'} shortcuts"]
    parts += [network.label] if isinstance(network, Network) and network.label else []
    parts.append(f"{network.n_classes} classes" if isinstance(network, Network) else "no classifier")
    return ", ".join(parts)


def cifar_classifier(
    weights: Weights, prefix: str, source: str, wanted: str | None, kinds: Iterable[type[Network]]
) -> Classifier:
    """The network whose weights these are. `kinds` are the networks with other heads that it may be."""
    state = weights.state
    # Parts that no logit depends on: id_label's projector, and a trunk's own head where CSI's replaces it.
    unused = (
        "proj_resnet_layer",
        *(["fc."] if "linear.weight" in state and "simclr_layer.0.weight" in state else []),
    )
    renamed = {_renamed(key): tensor for key, tensor in state.items() if not key.startswith(unused)}
    name = _architecture(renamed)
    if name is None:
        raise advised(f"{source} is none of the built-in networks.", "Build it with {model}.", model="module:function")
    if wanted not in (None, name):
        raise advised(f"{source} holds a {name}, not a {wanted}.", "Use {model}.", model=name)

    n_classes = len(renamed.get("head.weight", ()))
    origin, (mean, std) = _origin(weights, name, n_classes, prefix)
    trunk, n_features = build_trunk(name, projection=any(".shortcut." in key for key in renamed))
    network: nn.Module
    if origin == "id_label" and not n_classes:
        network = Encoder(trunk)
    else:
        kind = next((kind for kind in kinds if kind.telltale in renamed), Network)
        network = kind(trunk, n_features, max(1, n_classes))
    for key, own in network.state_dict().items():
        if not own.ndim and key in renamed and renamed[key].numel() == 1:  # a number, saved as a vector of one
            renamed[key] = renamed[key].reshape(())
    load_strictly(network, renamed, source, name)

    assumptions = {"statistics": f"those usual for the {origin} layout"}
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
        preprocessing=Preprocessing(32, 32, mean, std),
        classes=classes,
        assumptions=assumptions,
    )
