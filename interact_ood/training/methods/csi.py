"""Supervised CSI (Tack et al., 2020): contrastive learning in which each rotation is a class of its own.

Three heads are then trained on the frozen encoder, by default for a seventh of `epochs`. The loss does not count an
image as its own positive, which shifts its value by a constant. Colour jitter is torchvision's, in a fixed order.
"""

from functools import partial
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from ...models.networks import Network
from ...support.guard import Ensemble
from .. import augment
from ..batch import Batch
from ..method import Method, Stage
from ..recipe import Recipe


class CSINet(Network):
    """Its ensemble averages the joint head's logits over four rotations."""

    label, telltale = "CSI heads", "projector.0.weight"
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

    def ensemble(self, logits: str) -> Ensemble | None:
        views = [
            (partial(np.rot90, k=turns, axes=(-2, -1)), slice(turns * self.n_classes, (turns + 1) * self.n_classes))
            for turns in range(4)
        ]
        return Ensemble(nn.Sequential(self.trunk, self.joint_head), views) if logits == "ensemble" else None


def supervised_contrastive_loss(projections: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """The mean over anchors, and over each one's positives p, of -log softmax(u . u' / t)[p] among all others.

    Anchors without a positive count for nothing. The official code also counts an anchor as its own positive,
    which adds a constant, so its loss values differ.
    """
    units = projections / (projections.norm(dim=1, keepdim=True) + 1e-8)
    others = ~torch.eye(len(units), dtype=torch.bool, device=units.device)
    positives = (labels[:, None] == labels) & others
    log_probabilities = (units @ units.T / temperature).where(others, -1e30).log_softmax(dim=1)
    counts = positives.sum(dim=1)
    per_anchor = -log_probabilities.where(positives, 0).sum(dim=1) / counts.clamp_min(1)
    return per_anchor.sum() / (counts > 0).sum().clamp_min(1)


class CSI(Method):
    look = "#D55E00", "D"
    epoch_cost = 9
    network_class = CSINet
    needs_features = True

    temperature: PositiveFloat = 0.07
    smallest_crop: Annotated[float, Field(gt=0, le=1)] = 0.08
    head_epochs: NonNegativeInt = 0  # 0 means a seventh of `epochs`, as in the official 700 and 100
    head_lr: PositiveFloat = 0.1
    head_batch_size: PositiveInt = 32
    head_weight_decay: NonNegativeFloat = 1e-6

    @classmethod
    def official(cls, n_classes: int, fine_tuning: bool) -> dict[str, Any]:
        optimiser = {"lars_trust": 0.001, "nesterov": False, "weight_decay": 1e-6}
        return optimiser | {"epochs": 700, "lr": 1.0, "warmup": 10 / 700, "final_lr": 0.0}

    def views(self, batch: Batch, copies: int) -> tuple[Tensor, Tensor, Tensor]:
        """Flipped copies, each in four rotations and then augmented; with their labels and quarter turns."""
        flipped = augment.flip(batch.images.repeat(copies, 1, 1, 1), batch.rand)
        rotated = torch.cat([flipped.rot90(turns, (2, 3)) for turns in range(4)])
        images = augment.resized_crop(augment.colour_jitter(rotated, batch.rand), batch.rand, self.smallest_crop)
        turns = torch.arange(4, device=images.device).repeat_interleave(len(flipped))
        return batch.normalise(images), batch.labels.repeat(4 * copies), turns

    def loss(self, network: CSINet, batch: Batch) -> Tensor:
        images, labels, turns = self.views(batch, copies=2)
        projections = batch.gather(network.projector(network.features(images)))
        joint = batch.gather(labels + network.n_classes * turns)
        return supervised_contrastive_loss(projections, joint, self.temperature)

    def head_loss(self, network: CSINet, batch: Batch) -> Tensor:
        images, labels, turns = self.views(batch, copies=1)
        features = network.features(images)
        return (
            F.cross_entropy(network.head(features[: len(batch.labels)]), batch.labels)
            + F.cross_entropy(network.rotation_head(features), turns)
            + F.cross_entropy(network.joint_head(features), labels + network.n_classes * turns)
        )

    def stages(self, network: Any, recipe: Recipe) -> list[Stage]:
        heads = Recipe(
            epochs=self.head_epochs or max(1, round(recipe.epochs / 7)),
            batch_size=self.head_batch_size,
            lr=self.head_lr,
            momentum=0,
            weight_decay=self.head_weight_decay,
            schedule="step",
            milestones=(0.6, 0.75, 0.9),
        )
        return [
            Stage("encoder", recipe, self.loss, [network.trunk, network.projector]),
            Stage("heads", heads, self.head_loss, [network.head, network.rotation_head, network.joint_head]),
        ]
