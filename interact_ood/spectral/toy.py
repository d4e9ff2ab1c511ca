"""The illustrative example of Appendix F: three classes of 40 points."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import truncnorm

from .graph import SpectralGraph
from .theory import Theory, solve

CLASS_SIZE = 40
OOD_POINTS = 120  # not stated; 120 entries of 0.5 in each of 120 rows give the paper's norm of 60
PHI_U = 1.0
PHI_L = 0.5
LABELS = np.repeat(np.arange(3), CLASS_SIZE)

_P = 0.1  # every class's chance of reaching every OOD point
_OOD_LEVELS = {"near": 0.5, "far": 0.2}


@dataclass(frozen=True)
class Toy:
    """One variant of the example: its graph, and how that is embedded and probed.

    Attributes:
        blocks: The paper's B1 to B4: within the first class, between classes, within the second and the third.
        literal_bounds: Cut the OOD entries off at the stated bounds. Otherwise those count standard deviations, as
            in SciPy's truncnorm; only that gives the paper's norms.
        one_class: Tie the OOD points to the first class, with links to the others weaker by B2 / B1.
        ood_norm: Rescale the OOD block to this Frobenius norm.
        k, intercept, normalise_ood: As for `spectral_theory`.
    """

    blocks: tuple[float, float, float, float] = (0.8, 0.1, 0.75, 0.7)
    scenario: str = "near"
    literal_bounds: bool = False
    one_class: bool = False
    ood_norm: float | None = None
    seed: int = 0
    k: int = 2
    intercept: bool = False
    normalise_ood: bool = False

    def graph(self) -> SpectralGraph:
        rng = np.random.default_rng(self.seed)
        augmentations = self._augmentations(rng)
        ood = self._ood_block(rng)
        return SpectralGraph.from_augmentations(augmentations, LABELS, ood, _P)

    def theory(self) -> Theory:
        return solve(self.graph(), self.k, PHI_U, PHI_L, self.intercept, self.normalise_ood)

    def _augmentations(self, rng: np.random.Generator) -> np.ndarray:
        noise = truncnorm.rvs(-0.1, 0.1, size=(4, CLASS_SIZE, CLASS_SIZE), random_state=rng)
        symmetric_noise = (noise + noise.swapaxes(1, 2)) / 2
        first, between, second, third = np.array(self.blocks)[:, None, None] + symmetric_noise
        return np.block([[first, between, between], [between, second, between], [between, between, third]])

    def _ood_block(self, rng: np.random.Generator) -> np.ndarray:
        level = _OOD_LEVELS[self.scenario]
        if self.literal_bounds:
            spread = np.sqrt(0.05)
            entries = truncnorm(-level / spread, 0, loc=level, scale=spread)
        else:
            entries = truncnorm(0, level, loc=level, scale=0.05)
        ood = entries.rvs(size=(OOD_POINTS, len(LABELS)), random_state=rng)
        if self.one_class:
            ood[:, CLASS_SIZE:] *= self.blocks[1] / self.blocks[0]
        if self.ood_norm is not None:
            ood *= self.ood_norm / np.linalg.norm(ood)
        return ood


def paper_cases(toy: Toy) -> dict[str, Toy]:
    """Return the four graphs of the paper's Figures 2 and 3, as variants of this one."""
    return {
        "near OOD": toy,
        "far OOD": replace(toy, scenario="far"),
        "weaker classes": replace(toy, blocks=(0.7, 0.1, 0.65, 0.6)),
        "larger q": replace(toy, blocks=(0.8, 0.2, 0.75, 0.7)),
    }
