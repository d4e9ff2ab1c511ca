"""DAL (Wang et al., 2023) is Outlier Exposure after pushing the outliers' features to where their loss is worst.

The push is found by gradient ascent on that loss, less gamma times the push's mean absolute size. The steps do not
scale with the features, and were chosen for the 128 features of WRN-40-2. Unlike the authors' code, ours guards against
a gradient of zero.

With the published constants, gamma falls to 0 at the first step and stays there, since the push never comes near `rho`.
"""

from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor

from ...models.networks import Network
from ..batch import Batch
from ..distributed import mean_over_processes
from .oe import OutlierExposure, uniform_loss


class DAL(OutlierExposure):
    """Outlier Exposure on pushed features.

    Attributes:
        gamma: The penalty on the size of the push, at the start.
        gamma_max: The largest that gamma may become.
        beta: The learning rate of gamma.
        rho: The size of push that is aimed at. Gamma rises while the push is larger, and falls while it is smaller.
        strength: The length of one step of the ascent.
        iterations: The number of those steps.
        plain_epochs: How many epochs at the start have no push.
    """

    look = "#CC79A7", "P"
    needs_features = True
    needs_trained_start = True

    gamma: float = 0.01
    gamma_max: float = 10.0
    beta: float = 0.01
    rho: float = 10.0
    strength: float = 1.0
    iterations: PositiveInt = 10
    plain_epochs: int = 0

    @classmethod
    def official(cls, n_classes: int, fine_tuning: bool) -> dict[str, Any]:
        return {"epochs": 50, "lr": 0.07, "beta": 0.005 if n_classes >= 100 else 0.01}

    def setup(self, network: Network) -> None:
        self.state.register_buffer("gamma", torch.tensor(self.gamma))

    def perturbed(self, network: Network, features: Tensor, batch: Batch) -> Tensor:
        """Return the outliers' features, pushed uphill on their loss. This also takes one step of gamma."""
        gamma = self.state.get_buffer("gamma")
        fixed_features = features.detach()
        push = 1e-4 * batch.rand(*features.shape)
        for _ in range(self.iterations):
            push.requires_grad_()
            radius = push.abs().mean()
            objective = uniform_loss(network.head(fixed_features + push)) - gamma * radius
            (ascent,) = torch.autograd.grad(objective, push)
            # The floor is ours: the published code divides by zero on a zero gradient.
            lengths = ascent.norm(dim=1, keepdim=True).clamp_min(1e-20)
            push = push.detach() + self.strength * ascent / lengths
        gamma.sub_(self.beta * (self.rho - mean_over_processes(radius)))
        gamma.clamp_(0, self.gamma_max)
        if batch.epoch < self.plain_epochs:
            return features
        return features + push
