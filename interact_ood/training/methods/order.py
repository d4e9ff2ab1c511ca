"""Losses on the change in logits from a fraction m1 of the image to m2 (Cheng, Jiang and Li, after Deng et al.).

By Theorem 2, an order-m dividend enters that change with a weight of about m2^m - m1^m.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import isqrt
from typing import Any, Literal

from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from ...interactions.score_change import player_fraction
from ...models.networks import Network
from ...support.errors import InputError
from ..batch import Batch
from ..method import Method
from ..recipe import CHENG

Goal = Literal["penalise", "encourage"]


@contextmanager
def _evaluating(network: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in network.modules()}
    network.eval()
    try:
        yield
    finally:
        for module, training in modes.items():
            module.training = training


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

    @classmethod
    def official(cls, n_classes: int, fine_tuning: bool) -> dict[str, Any]:
        return CHENG

    def setup(self, network: Network) -> None:
        if not 0 <= self.m1 < self.m2 <= 1:
            raise InputError(f"The range must satisfy 0 <= m1 < m2 <= 1, but is [{self.m1:g}, {self.m2:g}].")

    def masked(self, images: Tensor, batch: Batch) -> list[Tensor]:
        return partly_shown(images, batch.rand(len(images), self.grid**2), (self.m1, self.m2))

    def loss(self, network: Network, batch: Batch) -> Tensor:
        images = batch.augmented()
        plain = F.cross_entropy(network(images), batch.labels)
        # In evaluation mode, masked images neither pollute BatchNorm's statistics nor are normalised by their own,
        # and the loss is on the very function whose interactions are later measured.
        with _evaluating(network):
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
