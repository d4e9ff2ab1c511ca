"""T2FNorm (Regmi et al., 2023): cross-entropy through the normalised features h / (tau |h|)."""

from pydantic import PositiveFloat

from ...models.method_networks import T2FNormNet
from .ce import CrossEntropy


class T2FNorm(CrossEntropy):
    look = "#009E73", "^"
    network_class = T2FNormNet
    needs_features = True

    tau: PositiveFloat = 0.1

    def setup(self, network: T2FNormNet) -> None:
        network.tau.fill_(self.tau)
