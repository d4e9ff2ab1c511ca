"""DAL (Wang et al., 2023): Outlier Exposure on features pushed to where the loss is worst. Start it from a checkpoint.

With the published constants gamma is clipped to 0 at the first step and stays there, since the push never comes near
rho. The push is absolute, and was set for the 128 features of WRN-40-2. Its ascent has a floor against zero gradients,
which is ours. From 100 classes, beta is 0.005.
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
    look = "#CC79A7", "P"
    needs_features = True
    needs_trained_start = True

    gamma: float = 0.01  # at the start
    gamma_max: float = 10.0
    beta: float = 0.01
    rho: float = 10.0
    strength: float = 1.0
    iterations: PositiveInt = 10
    plain_epochs: int = 0  # at the start, without a push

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
