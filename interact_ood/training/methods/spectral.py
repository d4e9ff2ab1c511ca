"""Spectral contrastive learning, with labels or without (Du, Sun and Li, 2024, Eq. 4 and 5).

The encoder learns first, through a projector with layers of 2,048 and 1,000 outputs. Then it is frozen, and a linear
classifier learns the labels. In `spectral-unlabeled`, labels neither shape the encoder nor choose its images, and only
the two views that the loss reads are drawn.

The recipe follows the authors' code, with which their weights were tuned. The paper's text has a learning rate of 0.03
instead. Input statistics are the data's own, where the authors use ImageNet's.
"""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from ...models.method_networks import SpectralNet
from .. import augment
from ..batch import Batch
from ..method import Method, Stage
from ..recipe import Recipe

_EPSILON = 1e-5  # added to the variances by which features are standardised


def _between_images(first: Tensor, second: Tensor) -> Tensor:
    """Return the squared products of the views of different images, with zeros on the diagonal."""
    return (first @ second.T).square() * (1 - torch.eye(len(first), device=first.device))


def unlabeled_loss(first: Tensor, second: Tensor, phi_u: float) -> Tensor:
    """Return Eq. 5, -2 phi_u L2 + phi_u^2 L5, from two views of each image."""
    n_images = len(first)
    n_pairs = max(1, n_images * (n_images - 1))
    l2 = (first * second).sum() / n_images
    l5 = _between_images(first, second).sum() / n_pairs
    return -2 * phi_u * l2 + phi_u**2 * l5


def labeled_loss(views: list[Tensor], labels: Tensor, phi_u: float, phi_l: float, doubled: bool) -> Tensor:
    """Return Eq. 4, from two labelled and two unlabelled views of each image. `doubled` counts L4 twice."""
    first, second, unlabeled_first, unlabeled_second = views
    same_class = labels[:, None] == labels
    weights = 1 / same_class.sum(dim=1).to(first.dtype)  # turn sums over images into sums over class means
    l1 = weights @ (first @ second.T * same_class) @ weights
    l3 = weights @ _between_images(first, second) @ weights
    mixed_products = (first @ unlabeled_second.T).square() + (second @ unlabeled_first.T).square()
    l4 = weights @ mixed_products.mean(dim=1)
    if not doubled:
        l4 = l4 / 2
    labeled_terms = -2 * phi_l * l1 + phi_l**2 * l3 + 2 * phi_l * phi_u * l4
    return labeled_terms + unlabeled_loss(unlabeled_first, unlabeled_second, phi_u)


class SpectralUnlabeled(Method):
    """The spectral loss without labels, and then a linear classifier.

    Attributes:
        phi_u: The weight of the links between two views of one image.
        clip: Whether the projector's outputs are clipped to a length of 1.
        smallest_crop: The smallest random crop, as a fraction of the image's area.
        head_epochs: The epochs of the classifier. 0 means a tenth of `epochs`, and at least 2.
        head_lr: The learning rate of the classifier.
        head_batch_size: Its batch size.
    """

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
    clip: bool = True
    smallest_crop: Annotated[float, Field(gt=0, le=1)] = 0.2
    head_epochs: NonNegativeInt = 0
    head_lr: PositiveFloat = 0.1
    head_batch_size: PositiveInt = 128

    @classmethod
    def official(cls, n_classes: int, fine_tuning: bool) -> dict[str, Any]:
        # The code scales the paper's 0.03 by batch size / 256.
        return {"epochs": 200, "batch_size": 512, "lr": 0.06, "final_lr": 0.0, "nesterov": False}

    def setup(self, network: SpectralNet) -> None:
        # The loss leaves the features' scale open, so the classifier is fitted on standardised ones.
        standardise = nn.BatchNorm1d(network.n_features, eps=_EPSILON, affine=False)
        self.state.classifier = nn.Sequential(standardise, nn.Linear(network.n_features, network.n_classes))

    def views(self, network: SpectralNet, batch: Batch, count: int) -> list[Tensor]:
        """Return the outputs on that many augmentations of every process's images, from one forward pass."""
        images = augment.resized_crop(batch.images.repeat(count, 1, 1, 1), batch.rand, self.smallest_crop)
        images = augment.flip(images, batch.rand)
        images = augment.colour_jitter(images, batch.rand)
        outputs = network.projector(network.features(batch.normalise(images)))
        if self.clip:
            outputs = outputs / outputs.norm(dim=1, keepdim=True).clamp_min(1)
        by_image = outputs.unflatten(0, (count, -1)).transpose(0, 1)
        return list(batch.gather(by_image).unbind(1))

    def loss(self, network: SpectralNet, batch: Batch) -> Tensor:
        first, second = self.views(network, batch, 2)
        return unlabeled_loss(first, second, self.phi_u)

    def encoder_loss(self, network: SpectralNet, batch: Batch) -> Tensor:
        """Return `loss`, with the labels hidden from a method that must not use them."""
        if not self.uses_labels:
            batch = replace(batch, labels=torch.zeros_like(batch.labels))
        return self.loss(network, batch)

    def head_loss(self, network: SpectralNet, batch: Batch) -> Tensor:
        classifier = self.state.get_submodule("classifier")
        features = network.features(batch.normalise(batch.images))
        if len(features) == 1:  # it has no spread of its own to be standardised by
            classifier.eval()
        return F.cross_entropy(classifier(features), batch.labels)

    @torch.no_grad()
    def _fold_classifier_into(self, head: nn.Module) -> None:
        """Make the network's linear head compute what the classifier does after its standardising."""
        standardise, linear = self.state.get_submodule("classifier").children()
        gain = (standardise.get_buffer("running_var") + _EPSILON).rsqrt()
        weight = linear.get_parameter("weight") * gain
        bias = linear.get_parameter("bias") - weight @ standardise.get_buffer("running_mean")
        head.load_state_dict({"weight": weight, "bias": bias})

    def stages(self, network: SpectralNet, recipe: Recipe) -> list[Stage]:
        head_recipe = Recipe(
            epochs=self.head_epochs or max(2, round(recipe.epochs / 10)),
            batch_size=self.head_batch_size,
            lr=self.head_lr,
            weight_decay=0,
            freeze_batch_norm=recipe.freeze_batch_norm,
        )
        classifier = self.state.get_submodule("classifier")
        fold_into_head = partial(self._fold_classifier_into, network.head)
        return [
            Stage("encoder", recipe, self.encoder_loss, [network.trunk, network.projector]),
            Stage("classifier", head_recipe, self.head_loss, [classifier], fold_into_head),
        ]


class SpectralLabeled(SpectralUnlabeled):
    """The spectral loss with links within each class too.

    Attributes:
        phi_l: The weight of the links between images of one class.
        double_fourth_term: Whether the fourth term counts twice, as in the authors' code. In Eq. 4 it counts once.
    """

    name = "spectral-labeled"
    look = "#332288", "X"
    epoch_cost = 5
    uses_labels = True

    phi_u: PositiveFloat = 0.5
    phi_l: NonNegativeFloat = 0.25
    double_fourth_term: bool = True

    @classmethod
    def official(cls, n_classes: int, fine_tuning: bool) -> dict[str, Any]:
        constants = SpectralUnlabeled.official(n_classes, fine_tuning)
        if n_classes >= 100:  # three terms are sums over classes, so more classes need a smaller phi_l
            constants |= {"phi_u": 3.0, "phi_l": 0.0225}
        return constants

    def loss(self, network: SpectralNet, batch: Batch) -> Tensor:
        views = self.views(network, batch, 4)
        labels = batch.gather(batch.labels)
        return labeled_loss(views, labels, self.phi_u, self.phi_l, self.double_fourth_term)
