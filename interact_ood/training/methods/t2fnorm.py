"""T2FNorm (Regmi et al., 2023): cross-entropy through normalised features. `T2FNormNet` does the normalising."""

from ...models.networks import T2FNormNet
from ..recipe import require_positive
from .ce import CrossEntropy


class T2FNorm(CrossEntropy):
    network_kind = "t2fnorm"
    needs_features = True

    tau: float = 0.1

    def setup(self, network: T2FNormNet) -> None:
        require_positive(self, "tau")
        network.tau.fill_(self.tau)
