"""A trunk with a head. The networks of training methods derive from it, in method_networks.py."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from ..support.model_outputs import Ensemble
from . import BOTTLENECK_RESNETS, CIFAR_RESNETS, DENSENETS, WIDE_RESNETS
from .densenet import densenet_trunk
from .resnet import resnet_trunk
from .wide_resnet import wide_resnet_trunk


def build_trunk(name: str, projection: bool | None = None) -> tuple[nn.Sequential, int]:
    """Return a named trunk and its number of features. By default only the 64-channel ResNets project shortcuts."""
    if name in DENSENETS:
        return densenet_trunk(*DENSENETS[name])
    if name in WIDE_RESNETS:
        depth, widening = WIDE_RESNETS[name]
        return wide_resnet_trunk(depth, widening), 64 * widening
    if name in BOTTLENECK_RESNETS:
        return resnet_trunk(BOTTLENECK_RESNETS[name], 64, projection=True, bottleneck=True), 2048
    blocks, width = CIFAR_RESNETS[name]
    if projection is None:
        projection = width == 64
    return resnet_trunk(blocks, width, projection), width * 2 ** (len(blocks) - 1)


def has_projection_shortcuts(keys: Iterable[str]) -> bool:
    """Return whether the state dict of a built-in ResNet has weights in its shortcuts."""
    return any(".shortcut." in key for key in keys)


def like_parameters(model: object) -> Tensor:
    """Return a tensor with the device and type of a module's parameters, or torch's defaults if it has none."""
    parameters = model.parameters() if isinstance(model, nn.Module) else iter(())
    return next(parameters, torch.empty(0))


class Encoder(nn.Module):
    """A trunk with no classifier, as contrastive training leaves it."""

    def __init__(self, trunk: nn.Module) -> None:
        super().__init__()
        self.trunk = trunk

    def features(self, images: Tensor) -> Tensor:
        return self.trunk(images)


class Network(Encoder):
    """A trunk with a linear head.

    Attributes:
        label: What its description says of its heads.
        telltale: The key of a tensor by which other people's checkpoints of it are recognised.
        logit_functions: If it has several, the default first, `forward` takes the name of one as its second argument.
        scoring_function: The one that its method's OOD scores read, if that is not the one in use.
        fine_tuned: Whether its trunk was trained under other heads before these.
    """

    label = ""
    telltale = ""
    logit_functions: tuple[str, ...] = ("logits",)
    scoring_function = ""
    fine_tuned = False

    def __init__(self, trunk: nn.Module, n_features: int, n_classes: int) -> None:
        super().__init__(trunk)
        self.n_features = n_features
        self.n_classes = n_classes
        self.head: nn.Module = nn.Linear(n_features, n_classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))

    def ensemble(self, logits: str) -> Ensemble | None:
        """Return the parts of a logit function that is a mean over views of the image. The fast engine follows them."""
        return None


def describe_small_network(name: str, network: Encoder) -> str:
    """Return the `variant` of a built-in network for 32 px."""
    if name in WIDE_RESNETS:
        parts = ["32 px wide ResNet", "pre-activation blocks"]
    elif name in DENSENETS:
        _, growth = DENSENETS[name]
        parts = ["32 px DenseNet-BC", f"growth {growth}"]
    else:
        shortcuts = "projection" if has_projection_shortcuts(network.state_dict()) else "zero-padded"
        parts = ["32 px ResNet", "3x3 stem", f"{shortcuts} shortcuts"]

    if not isinstance(network, Network):
        return ", ".join([*parts, "no classifier"])
    if network.label:
        parts.append(network.label)
    return ", ".join([*parts, f"{network.n_classes} classes"])
