"""The illustrative example of Appendix F: three classes of 40 points."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import truncnorm

from .graph import SpectralGraph

CLASS_SIZE = 40
OOD_POINTS = 120  # not stated; 120 entries of 0.5 in each of 120 rows give the paper's norm of 60
PHI_U, PHI_L, P = 1.0, 0.5, 0.1
LEVELS = {"near": 0.5, "far": 0.2}
LABELS = np.repeat(np.arange(3), CLASS_SIZE)


@dataclass(frozen=True)
class Toy:
    """Attributes:
    blocks: The paper's B1 to B4: within the first class, between classes, within the second and the third.
    literal_bounds: Cut the OOD entries off at the stated bounds. Otherwise those count standard deviations, as
        in SciPy's truncnorm; only that gives the paper's norms.
    one_class: Tie the OOD points to the first class, with links to the others weaker by B2 / B1.
    ood_norm: Rescale the OOD block to this Frobenius norm.
    """

    blocks: tuple[float, float, float, float] = (0.8, 0.1, 0.75, 0.7)
    scenario: str = "near"
    literal_bounds: bool = False
    one_class: bool = False
    ood_norm: float | None = None
    seed: int = 0

    def graph(self) -> SpectralGraph:
        rng, level, shape = np.random.default_rng(self.seed), LEVELS[self.scenario], (OOD_POINTS, len(LABELS))
        noise = truncnorm.rvs(-0.1, 0.1, size=(4, CLASS_SIZE, CLASS_SIZE), random_state=rng)
        first, between, second, third = np.array(self.blocks)[:, None, None] + (noise + noise.swapaxes(1, 2)) / 2
        augmentations = np.block([[first, between, between], [between, second, between], [between, between, third]])
        spread = np.sqrt(0.05)
        parameters = (-level / spread, 0, level, spread) if self.literal_bounds else (0, level, level, 0.05)
        ood = truncnorm.rvs(*parameters, size=shape, random_state=rng)
        if self.one_class:
            ood[:, CLASS_SIZE:] *= self.blocks[1] / self.blocks[0]
        if self.ood_norm is not None:
            ood *= self.ood_norm / np.linalg.norm(ood)
        return SpectralGraph.from_augmentations(augmentations, LABELS, ood, P)
