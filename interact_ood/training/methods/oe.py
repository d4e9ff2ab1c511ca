"""Outlier Exposure (Hendrycks, Mazeika and Dietterich, 2019) teaches equal probabilities for all classes on outliers.

The loss is the CE of the training images, plus `weight` times the CE of the outliers to the uniform distribution.
"""

from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional as F

from ...models.networks import Network
from ..batch import Batch
from ..method import Method


def uniform_loss(logits: Tensor) -> Tensor:
    """Return the mean cross-entropy to the uniform label: logsumexp(z) - mean(z), at least log C."""
    return (logits.logsumexp(dim=1) - logits.mean(dim=1)).mean()


class OutlierExposure(Method):
    """Cross-entropy, and a uniform label for outliers.

    Attributes:
        weight: The weight of the outliers' loss.
        outliers_per_image: How many outliers a batch has for each training image.
    """

    name = "oe"
    look = "#E69F00", "v"
    epoch_cost = 3
    needs_outliers = True

    weight: float = 0.5
    outliers_per_image: PositiveInt = 2

    @classmethod
    def official(cls, n_classes: int, fine_tuning: bool) -> dict[str, Any]:
        return {"epochs": 10, "lr": 0.001} if fine_tuning else {}

    def perturbed(self, network: Network, features: Tensor, batch: Batch) -> Tensor:
        """Return the outliers' features as the loss is to see them."""
        return features

    def loss(self, network: Network, batch: Batch) -> Tensor:
        # One pass, so that both share BatchNorm's statistics.
        images = torch.cat([batch.augmented(), batch.augmented(batch.outliers)])
        id_features, outlier_features = network.features(images).split([len(batch.images), len(batch.outliers)])
        outlier_loss = uniform_loss(network.head(self.perturbed(network, outlier_features, batch)))
        id_loss = F.cross_entropy(network.head(id_features), batch.labels)
        return id_loss + self.weight * outlier_loss
