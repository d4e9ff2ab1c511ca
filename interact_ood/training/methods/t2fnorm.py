"""T2FNorm (Regmi et al., 2023) takes CE after scaling the features to a fixed length, as `h / (tau |h|)`.

OOD scores read logits for which the features keep their own length.
"""

from pydantic import PositiveFloat

from ...models.method_networks import T2FNormNet
from .ce import CrossEntropy


class T2FNorm(CrossEntropy):
    """Cross-entropy through features of a fixed length.

    Attributes:
        tau: The temperature. The scaled features have the length 1 / tau.
    """

    look = "#009E73", "^"
    network_class = T2FNormNet
    needs_features = True

    tau: PositiveFloat = 0.1

    def setup(self, network: T2FNormNet) -> None:
        network.tau.fill_(self.tau)
