"""The networks of those training methods that have heads of their own."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..support.model_outputs import Ensemble
from .networks import Network


class T2FNormNet(Network):
    """Classifies by W h / (tau |h|) + b. It scores by W h / tau + b, or, as in OpenOOD, by W h + b if fine-tuned."""

    label = "T2FNorm"
    telltale = "tau"
    logit_functions = ("classifying", "scoring")
    scoring_function = "scoring"
    tau: Tensor

    def __init__(self, trunk: nn.Module, n_features: int, n_classes: int, tau: float = 0.1) -> None:
        super().__init__(trunk, n_features, n_classes)
        self.register_buffer("tau", torch.tensor(tau))

    def forward(self, images: Tensor, logits: str = "classifying") -> Tensor:
        features = self.features(images)
        if logits != "scoring":
            return self.head(F.normalize(features, dim=1) / self.tau)
        if self.fine_tuned:
            return self.head(features)
        return self.head(features / self.tau)


class CSINet(Network):
    """A network with CSI's projector and heads. Its ensemble averages the joint head's logits over four rotations."""

    label = "CSI heads"
    telltale = "projector.0.weight"
    logit_functions = ("classifying", "ensemble")

    def __init__(self, trunk: nn.Module, n_features: int, n_classes: int) -> None:
        super().__init__(trunk, n_features, n_classes)
        self.projector = nn.Sequential(nn.Linear(n_features, n_features), nn.ReLU(), nn.Linear(n_features, 128))
        self.rotation_head = nn.Linear(n_features, 4)
        self.joint_head = nn.Linear(n_features, 4 * n_classes)

    def forward(self, images: Tensor, logits: str = "classifying") -> Tensor:
        if logits != "ensemble":
            return self.head(self.features(images))
        logits_of_views = []
        for turns in range(4):
            view = torch.rot90(images, turns, (2, 3)) if turns else images
            joint_logits = self.joint_head(self.features(view)).unflatten(1, (4, -1))
            logits_of_views.append(joint_logits[:, turns])
        return torch.stack(logits_of_views).mean(dim=0)

    def ensemble(self, logits: str) -> Ensemble | None:
        if logits != "ensemble":
            return None
        views = []
        for turns in range(4):
            rotate = partial(np.rot90, k=turns, axes=(-2, -1))
            outputs = slice(turns * self.n_classes, (turns + 1) * self.n_classes)
            views.append((rotate, outputs))
        return Ensemble(nn.Sequential(self.trunk, self.joint_head), views)


class SpectralNet(Network):
    """A network with the projector on whose outputs the spectral losses are taken."""

    def __init__(self, trunk: nn.Module, n_features: int, n_classes: int) -> None:
        super().__init__(trunk, n_features, n_classes)
        self.projector = nn.Sequential(
            nn.Linear(n_features, 2048),
            nn.BatchNorm1d(2048),
            nn.ReLU(),
            nn.Linear(2048, 1000),
            nn.BatchNorm1d(1000),
        )


# By the name that a checkpoint records, which is the `network_kind` of the method.
NETWORK_KINDS: dict[str, type[Network]] = {
    "plain": Network,
    "t2fnorm": T2FNormNet,
    "csi": CSINet,
    "spectral": SpectralNet,
}
