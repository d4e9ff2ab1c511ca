"""LogitNorm (Wei et al., 2022) takes CE of `z / (tau |z|)`, the logits scaled to a fixed length.

The network thus gains nothing from making its logits larger. Testing uses the raw logits.
"""

from typing import Any

from pydantic import PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from ...models.networks import Network
from ..batch import Batch
from ..method import Method


def logit_norm_loss(logits: Tensor, labels: Tensor, tau: float) -> Tensor:
    """Return CE(z / (tau (|z| + 1e-7)), y)."""
    lengths = logits.norm(dim=1, keepdim=True) + 1e-7
    return F.cross_entropy(logits / (tau * lengths), labels)


class LogitNorm(Method):
    """Cross-entropy on logits of a fixed length.

    Attributes:
        tau: The temperature. The scaled logits have the length 1 / tau.
    """

    look = "#0072B2", "s"
    tuned_with_recipe = ("tau",)

    tau: PositiveFloat = 0.04  # OpenOOD's

    @classmethod
    def official(cls, n_classes: int, fine_tuning: bool) -> dict[str, Any]:
        return {
            "epochs": 200,
            "nesterov": False,
            "schedule": "step",
            "milestones": (0.4, 0.7),
            "tau": 0.0085 if n_classes >= 100 else 0.01,
        }

    def loss(self, network: Network, batch: Batch) -> Tensor:
        return logit_norm_loss(network(batch.augmented()), batch.labels, self.tau)
