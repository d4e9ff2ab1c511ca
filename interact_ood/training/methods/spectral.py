"""Spectral contrastive learning with and without labels (Du, Sun and Li, 2024: Eq. 4 and 5), then a linear classifier.

The projector is 2048, then 1000 wide, and its outputs are clipped to the unit ball. The recipe follows the authors'
code, with which their weights were tuned; the paper's text has lr 0.03 and no `double_fourth_term`. With labels and
from 100 classes, phi_u is 3 and phi_l 0.0225. Input statistics are the data's own, where the authors use ImageNet's.
Without labels, only the two views that the loss reads are drawn, and no label chooses the images either. The classifier
gets a tenth of `epochs` by default, and at least 2.
"""

from dataclasses import replace
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from ...models.networks import Network
from .. import augment
from ..batch import Batch
from ..method import Method, Stage
from ..recipe import Recipe


class SpectralNet(Network):
    """With the projector on whose outputs the loss is taken."""

    def __init__(self, trunk: nn.Module, n_features: int, n_classes: int) -> None:
        super().__init__(trunk, n_features, n_classes)
        hidden = nn.Linear(n_features, 2048), nn.BatchNorm1d(2048), nn.ReLU()
        self.projector = nn.Sequential(*hidden, nn.Linear(2048, 1000), nn.BatchNorm1d(1000))


def _between_images(first: Tensor, second: Tensor) -> Tensor:
    """Squared products of the views of different images."""
    return (first @ second.T).square() * (1 - torch.eye(len(first), device=first.device))


def unlabeled_loss(first: Tensor, second: Tensor, phi_u: float) -> Tensor:
    """Eq. 5: -2 phi_u L2 + phi_u^2 L5, from two views of each image."""
    count = len(first)
    together, apart = (first * second).sum() / count, _between_images(first, second).sum() / max(1, count * (count - 1))
    return -2 * phi_u * together + phi_u**2 * apart


def labeled_loss(views: list[Tensor], labels: Tensor, phi_u: float, phi_l: float, doubled: bool) -> Tensor:
    """Eq. 4, from two labelled and two unlabelled views of each image. `doubled` counts L4 twice."""
    first, second, plain_first, plain_second = views
    same = labels[:, None] == labels
    weights = 1 / same.sum(dim=1).to(first.dtype)  # turn sums over images into sums over class means
    l1 = weights @ (first @ second.T * same) @ weights
    l3 = weights @ _between_images(first, second) @ weights
    both_ways = weights @ ((first @ plain_second.T).square() + (second @ plain_first.T).square()).mean(dim=1)
    l4 = both_ways if doubled else both_ways / 2
    return -2 * phi_l * l1 + phi_l**2 * l3 + 2 * phi_l * phi_u * l4 + unlabeled_loss(plain_first, plain_second, phi_u)


class SpectralUnlabeled(Method):
    name = "spectral-unlabeled"
    look = "#882255", "*"
    epoch_cost = 2.5
    role = "representation"
    network_class = SpectralNet
    network_kind = "spectral"
    needs_features = True
    uses_labels = False
    score = "knn"

    phi_u: PositiveFloat = 1.0
    clip: bool = True  # outputs to the unit ball
    smallest_crop: Annotated[float, Field(gt=0, le=1)] = 0.2
    head_epochs: NonNegativeInt = 0  # 0 means a tenth of `epochs`, and at least 2
    head_lr: PositiveFloat = 0.1
    head_batch_size: PositiveInt = 128

    @classmethod
    def official(cls, n_classes: int, fine_tuning: bool) -> dict[str, Any]:
        # The code scales the paper's 0.03 by batch size / 256.
        return {"epochs": 200, "batch_size": 512, "lr": 0.06, "final_lr": 0.0, "nesterov": False}

    def setup(self, network: SpectralNet) -> None:
        # The loss leaves the features' scale open, so the classifier is fitted on standardised ones.
        standardise = nn.BatchNorm1d(network.n_features, affine=False)
        self.state.classifier = nn.Sequential(standardise, nn.Linear(network.n_features, network.n_classes))

    def views(self, network: SpectralNet, batch: Batch, count: int) -> list[Tensor]:
        """The outputs on that many augmentations of every process's images, from one forward pass."""
        images = augment.resized_crop(batch.images.repeat(count, 1, 1, 1), batch.rand, self.smallest_crop)
        images = augment.colour_jitter(augment.flip(images, batch.rand), batch.rand)
        outputs = network.projector(network.features(batch.normalise(images)))
        if self.clip:
            outputs = outputs / outputs.norm(dim=1, keepdim=True).clamp_min(1)
        return list(batch.gather(outputs.unflatten(0, (count, -1)).transpose(0, 1)).unbind(1))

    def loss(self, network: SpectralNet, batch: Batch) -> Tensor:
        first, second = self.views(network, batch, 2)
        return unlabeled_loss(first, second, self.phi_u)

    def stages(self, network: Any, recipe: Recipe) -> list[Stage]:
        classifier: Any = self.state.classifier

        def encoder_loss(network: SpectralNet, batch: Batch) -> Tensor:
            return self.loss(
                network, batch if self.uses_labels else replace(batch, labels=torch.zeros_like(batch.labels))
            )

        def head_loss(network: SpectralNet, batch: Batch) -> Tensor:
            features = network.features(batch.normalise(batch.images))
            if len(features) == 1:  # it has no spread of its own to be standardised by
                classifier.eval()
            return F.cross_entropy(classifier(features), batch.labels)

        @torch.no_grad()
        def fold_into_head() -> None:
            norm, linear = classifier.children()
            network.head.weight.copy_(linear.weight * (norm.running_var + norm.eps).rsqrt())
            network.head.bias.copy_(linear.bias - network.head.weight @ norm.running_mean)

        epochs = self.head_epochs or max(2, round(recipe.epochs / 10))
        head = Recipe(
            epochs=epochs,
            batch_size=self.head_batch_size,
            lr=self.head_lr,
            weight_decay=0,
            freeze_batch_norm=recipe.freeze_batch_norm,
        )
        return [
            Stage("encoder", recipe, encoder_loss, [network.trunk, network.projector]),
            Stage("classifier", head, head_loss, [classifier], fold_into_head),
        ]


class SpectralLabeled(SpectralUnlabeled):
    name = "spectral-labeled"
    look = "#332288", "X"
    epoch_cost = 5
    uses_labels = True

    phi_u: PositiveFloat = 0.5
    phi_l: NonNegativeFloat = 0.25
    double_fourth_term: bool = True  # as the official code does; False is the paper's Eq. 4

    @classmethod
    def official(cls, n_classes: int, fine_tuning: bool) -> dict[str, Any]:
        # Three terms are sums over classes, so more classes need a smaller phi_l.
        weights = {"phi_u": 3.0, "phi_l": 0.0225} if n_classes >= 100 else {}
        return SpectralUnlabeled.official(n_classes, fine_tuning) | weights

    def loss(self, network: SpectralNet, batch: Batch) -> Tensor:
        views, labels = self.views(network, batch, 4), batch.gather(batch.labels)
        return labeled_loss(views, labels, self.phi_u, self.phi_l, self.double_fourth_term)
