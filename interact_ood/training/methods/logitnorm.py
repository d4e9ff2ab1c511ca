"""LogitNorm (Wei et al., 2022): cross-entropy on z / (tau |z|), logits of fixed length. Testing uses the raw logits.

From 100 classes, tau is 0.0085. Under the common presets it is 0.04, as in OpenOOD.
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
