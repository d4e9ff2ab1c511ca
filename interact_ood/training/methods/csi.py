"""Supervised CSI (Tack et al., 2020) is contrastive learning in which each rotation of a class is a class of its own.

The encoder learns first. Then it is frozen, and three heads learn the class, the rotation, and both together.

Unlike the authors' code, the loss does not count an image as its own positive, which shifts its value by a constant.
The colour jitter is torchvision's, with its steps in a fixed order.
"""

from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from ...models.method_networks import CSINet
from .. import augment
from ..batch import Batch
from ..method import Method, Stage
from ..recipe import Recipe


def supervised_contrastive_loss(projections: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """Return the mean over anchors, and over each one's positives p, of -log softmax(u . u' / t)[p] among all others.

    Anchors without a positive count for nothing. The official code also counts an anchor as its own positive,
    which adds a constant, so its loss values differ.
    """
    units = projections / (projections.norm(dim=1, keepdim=True) + 1e-8)
    others = ~torch.eye(len(units), dtype=torch.bool, device=units.device)
    positives = (labels[:, None] == labels) & others
    similarities = units @ units.T / temperature
    log_probabilities = similarities.where(others, -1e30).log_softmax(dim=1)
    n_positives = positives.sum(dim=1)
    anchor_losses = -log_probabilities.where(positives, 0).sum(dim=1) / n_positives.clamp_min(1)
    n_anchors = (n_positives > 0).sum()
    return anchor_losses.sum() / n_anchors.clamp_min(1)


class CSI(Method):
    """A contrastive stage, and then one for the heads.

    Attributes:
        temperature: The temperature of the contrastive loss.
        smallest_crop: The smallest random crop, as a fraction of the image's area.
        head_epochs: The epochs of the heads. 0 means a seventh of `epochs`, as in the published 700 and 100.
        head_lr: The learning rate of the heads.
        head_batch_size: Their batch size.
        head_weight_decay: Their weight decay.
    """

    look = "#D55E00", "D"
    epoch_cost = 9
    network_class = CSINet
    needs_features = True

    temperature: PositiveFloat = 0.07
    smallest_crop: Annotated[float, Field(gt=0, le=1)] = 0.08
    head_epochs: NonNegativeInt = 0
    head_lr: PositiveFloat = 0.1
    head_batch_size: PositiveInt = 32
    head_weight_decay: NonNegativeFloat = 1e-6

    @classmethod
    def official(cls, n_classes: int, fine_tuning: bool) -> dict[str, Any]:
        return {
            "lars_trust": 0.001,
            "nesterov": False,
            "weight_decay": 1e-6,
            "epochs": 700,
            "lr": 1.0,
            "warmup": 10 / 700,
            "final_lr": 0.0,
        }

    def views(self, batch: Batch, copies: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return flipped copies, each in four rotations and then augmented, with their labels and quarter turns."""
        flipped = augment.flip(batch.images.repeat(copies, 1, 1, 1), batch.rand)
        rotated = torch.cat([flipped.rot90(turns, (2, 3)) for turns in range(4)])
        jittered = augment.colour_jitter(rotated, batch.rand)
        images = augment.resized_crop(jittered, batch.rand, self.smallest_crop)
        turns = torch.arange(4, device=images.device).repeat_interleave(len(flipped))
        return batch.normalise(images), batch.labels.repeat(4 * copies), turns

    def loss(self, network: CSINet, batch: Batch) -> Tensor:
        images, labels, turns = self.views(batch, copies=2)
        projections = batch.gather(network.projector(network.features(images)))
        joint_labels = batch.gather(labels + network.n_classes * turns)
        return supervised_contrastive_loss(projections, joint_labels, self.temperature)

    def head_loss(self, network: CSINet, batch: Batch) -> Tensor:
        images, labels, turns = self.views(batch, copies=1)
        features = network.features(images)
        unrotated_features = features[: len(batch.labels)]
        class_loss = F.cross_entropy(network.head(unrotated_features), batch.labels)
        rotation_loss = F.cross_entropy(network.rotation_head(features), turns)
        joint_loss = F.cross_entropy(network.joint_head(features), labels + network.n_classes * turns)
        return class_loss + rotation_loss + joint_loss

    def stages(self, network: CSINet, recipe: Recipe) -> list[Stage]:
        head_recipe = Recipe(
            epochs=self.head_epochs or max(1, round(recipe.epochs / 7)),
            batch_size=self.head_batch_size,
            lr=self.head_lr,
            momentum=0,
            weight_decay=self.head_weight_decay,
            schedule="step",
            milestones=(0.6, 0.75, 0.9),
        )
        heads: list[nn.Module] = [network.head, network.rotation_head, network.joint_head]
        return [
            Stage("encoder", recipe, self.loss, [network.trunk, network.projector]),
            Stage("heads", head_recipe, self.head_loss, heads),
        ]
