"""T2FNorm (Regmi et al., 2023): cross-entropy through the normalised features h / (tau |h|)."""

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from ...models.networks import Network
from .ce import CrossEntropy


class T2FNormNet(Network):
    """Classifies by W h / (tau |h|) + b. It scores by W h / tau + b, or, as in OpenOOD, by W h + b if fine-tuned."""

    label, telltale = "T2FNorm", "tau"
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
        return self.head(features if self.fine_tuned else features / self.tau)


class T2FNorm(CrossEntropy):
    look = "#009E73", "^"
    network_class = T2FNormNet
    needs_features = True

    tau: PositiveFloat = 0.1

    def setup(self, network: T2FNormNet) -> None:
        network.tau.fill_(self.tau)
