"""A trunk, and the heads that training methods put on it.

A network with several logit functions lists them in `logit_functions`, the default first, and takes the
name of one as the second argument of `forward`.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from . import CIFAR_RESNETS, WIDE_RESNETS
from .resnet import resnet_trunk
from .wide_resnet import wide_resnet_trunk


def build_trunk(name: str, projection: bool | None = None) -> tuple[nn.Sequential, int]:
    """A named trunk and its number of features. By default only the 64-channel ResNets project shortcuts."""
    if name in WIDE_RESNETS:
        depth, widen = WIDE_RESNETS[name]
        return wide_resnet_trunk(depth, widen), 64 * widen
    blocks, width = CIFAR_RESNETS[name]
    return resnet_trunk(blocks, width, width == 64 if projection is None else projection), width << len(blocks) - 1


class Encoder(nn.Module):
    """A trunk with no classifier, as contrastive training leaves it."""

    def __init__(self, trunk: nn.Module) -> None:
        super().__init__()
        self.trunk = trunk

    def features(self, images: Tensor) -> Tensor:
        return self.trunk(images)


class Network(Encoder):
    def __init__(self, trunk: nn.Module, n_features: int, n_classes: int) -> None:
        super().__init__(trunk)
        self.n_features, self.n_classes = n_features, n_classes
        self.head: nn.Module = nn.Linear(n_features, n_classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))


class T2FNormNet(Network):
    """T2FNorm (Regmi et al.) classifies normalised features over tau, and scores OOD without normalising."""

    logit_functions = ("classifying", "scoring")
    scoring_function = "scoring"
    tau: Tensor

    def __init__(self, trunk: nn.Module, n_features: int, n_classes: int, tau: float = 0.1) -> None:
        super().__init__(trunk, n_features, n_classes)
        self.register_buffer("tau", torch.tensor(tau))

    def forward(self, images: Tensor, logits: str = "classifying") -> Tensor:
        features = self.features(images)
        return self.head((features if logits == "scoring" else F.normalize(features, dim=1)) / self.tau)


class CSINet(Network):
    """Supervised CSI (Tack et al.). Its ensemble averages the joint head's logits over four rotations."""

    logit_functions = ("classifying", "ensemble")

    def __init__(self, trunk: nn.Module, n_features: int, n_classes: int) -> None:
        super().__init__(trunk, n_features, n_classes)
        self.projector = nn.Sequential(nn.Linear(n_features, n_features), nn.ReLU(), nn.Linear(n_features, 128))
        self.rotation_head = nn.Linear(n_features, 4)
        self.joint_head = nn.Linear(n_features, 4 * n_classes)

    def forward(self, images: Tensor, logits: str = "classifying") -> Tensor:
        if logits != "ensemble":
            return self.head(self.features(images))
        views = [torch.rot90(images, turns, (2, 3)) if turns else images for turns in range(4)]
        joint = [self.joint_head(self.features(view)).unflatten(1, (4, -1)) for view in views]
        return torch.stack([scores[:, turns] for turns, scores in enumerate(joint)]).mean(dim=0)


class SpectralNet(Network):
    """With the projector of spectral contrastive learning (Du, Sun and Li)."""

    def __init__(self, trunk: nn.Module, n_features: int, n_classes: int) -> None:
        super().__init__(trunk, n_features, n_classes)
        hidden = nn.Linear(n_features, 2048), nn.BatchNorm1d(2048), nn.ReLU()
        self.projector = nn.Sequential(*hidden, nn.Linear(2048, 1000), nn.BatchNorm1d(1000))


NETWORKS: dict[str, type[Network]] = {"plain": Network, "t2fnorm": T2FNormNet, "csi": CSINet, "spectral": SpectralNet}
