"""Losses on the change in logits from a fraction m1 of the image to m2 (Cheng, Jiang and Li, after Deng et al.).

By Theorem 2, an order-m dividend enters that change with a weight of about m2^m - m1^m. The `goal` "penalise" is
CE - `weight` times the entropy of that change, and "encourage" is CE + `weight` times its CE. `cancel_first_order` adds
Deng et al.'s factor m2 / m1. Each image gets one nested pair of coalitions.

BatchNorm normalises the masked images by the statistics of the batch's whole images, and the gradient flows through
those. With `running_statistics` it uses its running ones instead. They have no gradient, so the loss keeps shrinking
weights whose scale BatchNorm undoes, and accuracy suffers. A checkpoint that does not record this constant was trained
so, and needs it set to carry on.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from math import isqrt
from typing import Any, Literal

from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional as F

from ...interactions.score_change import player_fraction
from ...models.networks import Network
from ...support.errors import InputError
from ..batch import Batch
from ..batch_statistics import BatchStatistics, evaluating
from ..method import Method
from ..recipe import CHENG

Goal = Literal["penalise", "encourage"]


def partly_shown(images: Tensor, draws: Tensor, fractions: Sequence[float]) -> list[Tensor]:
    """For each fraction, the images with that much of a square grid, in the order of (images, cells) random `draws`.

    The other cells show the mean colour.
    """
    n_cells, side = draws.shape[1], isqrt(draws.shape[1])
    ranks = F.interpolate(draws.argsort(dim=1).view(-1, 1, side, side).float(), images.shape[2:])
    counts = (player_fraction(fraction, n_cells) for fraction in fractions)
    # Blank images are all alike, so one of them serves.
    return [images.where(ranks < count, 0)[: None if count else 1] for count in counts]


class OrderLoss(Method):
    name = "order"
    epoch_cost = 3
    role = "ablation"

    m1: float = 0.3
    m2: float = 0.7
    goal: Goal = "encourage"
    weight: float = 0.1
    grid: PositiveInt = 16
    cancel_first_order: bool = False  # Deng's factor m2 / m1 on the smaller coalition; Cheng has none
    running_statistics: bool = False  # for the masked passes; it costs accuracy, and serves to carry on older trainings

    @classmethod
    def official(cls, n_classes: int, fine_tuning: bool) -> dict[str, Any]:
        return CHENG

    def setup(self, network: Network) -> None:
        if not 0 <= self.m1 < self.m2 <= 1:
            raise InputError(f"The range must satisfy 0 <= m1 < m2 <= 1, but is [{self.m1:g}, {self.m2:g}].")

    def masked(self, images: Tensor, batch: Batch) -> list[Tensor]:
        return partly_shown(images, batch.rand(len(images), self.grid**2), (self.m1, self.m2))

    def loss(self, network: Network, batch: Batch) -> Tensor:
        images, statistics = batch.augmented(), BatchStatistics(network)
        with nullcontext() if self.running_statistics else statistics.watched():
            plain = F.cross_entropy(network(images), batch.labels)
        # Masked images are normalised as the whole ones were. By their own statistics they would meet another
        # function than that whose interactions are later measured.
        with evaluating(network) if self.running_statistics else statistics.reused():
            fewer, more = map(network, self.masked(images, batch))
        change = more - fewer * (self.m2 / self.m1 if self.cancel_first_order and self.m1 else 1)
        if self.goal == "encourage":
            return plain + self.weight * F.cross_entropy(change.expand(len(images), -1), batch.labels)
        log_probabilities = change.log_softmax(dim=1)
        return plain + self.weight * (log_probabilities.exp() * log_probabilities).sum(dim=1).mean()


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
