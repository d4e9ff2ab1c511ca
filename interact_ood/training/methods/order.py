"""The order losses (Cheng, Jiang and Li, 2025, after Deng et al., 2022) steer which orders of interaction a model uses.

Each image is shown in part twice: with a fraction m1 of its patches, and with a larger fraction m2 that includes those.
The loss acts on the change in logits between the two. By the paper's Theorem 2, an interaction of m patches enters that
change with a weight of about `m2^m - m1^m`. So the last part of an image mostly brings in high orders, and the first
part low orders.

- With the `goal` "penalise", the loss is CE minus `weight` times the entropy of the change's softmax. The change then
  learns to say nothing about the class.
- With "encourage", it is CE plus `weight` times the CE of the change, which then learns to name the class.

BatchNorm normalises the masked images by the statistics of the batch's whole images, and the gradient flows through
those. The running statistics would not do, since they have no gradient: the loss would keep shrinking weights whose
scale BatchNorm undoes, and accuracy would suffer.
"""

from collections.abc import Sequence
from math import isqrt
from typing import Any, Literal

from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional as F

from ...interactions.score_change import player_fraction
from ...models.networks import Network
from ...support.errors import input_error
from ..batch import Batch
from ..batch_statistics import BatchStatistics
from ..method import Method
from ..recipe import CHENG

Goal = Literal["penalise", "encourage"]


def partly_shown(images: Tensor, draws: Tensor, fractions: Sequence[float]) -> list[Tensor]:
    """Return for each fraction the images with that much of a square grid shown, and the mean colour elsewhere.

    The random `draws`, of shape (images, cells), decide the order in which cells are shown.
    """
    n_cells = draws.shape[1]
    side = isqrt(n_cells)
    cell_ranks = draws.argsort(dim=1).view(-1, 1, side, side).float()
    pixel_ranks = F.interpolate(cell_ranks, images.shape[2:])
    batches = []
    for fraction in fractions:
        n_shown = player_fraction(fraction, n_cells)
        masked = images.where(pixel_ranks < n_shown, 0)
        # Blank images are all alike, so one of them serves.
        batches.append(masked if n_shown else masked[:1])
    return batches


class OrderLoss(Method):
    """Cross-entropy, and a loss on the change in logits between two fractions of the image.

    Attributes:
        m1: The fraction of the patches that is shown first.
        m2: The fraction that is shown second.
        goal: "penalise" or "encourage".
        weight: The weight of the loss on the change.
        grid: The number of patches along each side of the image.
        cancel_first_order: Whether the first logits are multiplied by m2 / m1, as Deng et al. do.
    """

    name = "order"
    epoch_cost = 3
    role = "ablation"

    m1: float = 0.3
    m2: float = 0.7
    goal: Goal = "encourage"
    weight: float = 0.1
    grid: PositiveInt = 16
    cancel_first_order: bool = False

    @classmethod
    def official(cls, n_classes: int, fine_tuning: bool) -> dict[str, Any]:
        return CHENG

    def setup(self, network: Network) -> None:
        if not 0 <= self.m1 < self.m2 <= 1:
            problem = f"The range must satisfy 0 <= m1 < m2 <= 1, but is [{self.m1:g}, {self.m2:g}]."
            raise input_error(problem, "Give other fractions as {m1} and {m2}.")

    def masked(self, images: Tensor, batch: Batch) -> list[Tensor]:
        """Return the images with the fractions m1 and m2 shown."""
        return partly_shown(images, batch.rand(len(images), self.grid**2), (self.m1, self.m2))

    def loss(self, network: Network, batch: Batch) -> Tensor:
        images = batch.augmented()
        statistics = BatchStatistics(network)
        with statistics.watched():
            class_loss = F.cross_entropy(network(images), batch.labels)
        # Masked images are normalised as the whole ones were. By their own statistics they would meet another
        # function than that whose interactions are later measured.
        with statistics.reused():
            logits_at_m1, logits_at_m2 = map(network, self.masked(images, batch))
        factor = self.m2 / self.m1 if self.cancel_first_order and self.m1 > 0 else 1
        change = logits_at_m2 - logits_at_m1 * factor

        if self.goal == "encourage":
            return class_loss + self.weight * F.cross_entropy(change.expand(len(images), -1), batch.labels)
        log_probabilities = change.log_softmax(dim=1)
        negative_entropy = (log_probabilities.exp() * log_probabilities).sum(dim=1).mean()
        return class_loss + self.weight * negative_entropy


class LowOrder(OrderLoss):
    """Keeps to low orders, by making the change over the last 30% of the image say nothing about the class."""

    name = "low-order"
    look = "#56B4E9", "<"
    penalises = "high"

    m1: float = 0.7
    m2: float = 1.0
    goal: Goal = "penalise"


class HighOrder(OrderLoss):
    """Keeps to high orders, by making the change over the first 30% of the image say nothing about the class."""

    name = "high-order"
    look = "#999999", ">"
    epoch_cost = 2
    penalises = "low"

    m1: float = 0.0
    m2: float = 0.3
    goal: Goal = "penalise"
