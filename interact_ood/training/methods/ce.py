"""Plain cross-entropy on the labels, with OpenOOD's recipe. It is the baseline for all other methods."""

from torch import Tensor
from torch.nn import functional as F

from ...models.networks import Network
from ..batch import Batch
from ..method import Method


class CrossEntropy(Method):
    name = "ce"
    look = "#000000", "o"

    def loss(self, network: Network, batch: Batch) -> Tensor:
        return F.cross_entropy(network(batch.augmented()), batch.labels)
