"""The measures of each model on the ID images and on each OOD set, and their similarities."""

from dataclasses import dataclass

import numpy as np

from ..measures import REWARD, Measure, RunMeasures
from .similarity import CEILING, INSIDE
from .views import Similarities, similarity_views


@dataclass(frozen=True)
class MeasuredSets:
    """The measures of some models on the same sets.

    Attributes:
        models: By model, the baseline first, and then by set, the ID images first.
        main: The measure that stands for the interactions of an image.
        distribution: What is compared, as in `compare_ood`.
        ceiling: Whether half the ID images are held back, as a set that is like ID.
        seed: Of the bootstrap.
    """

    models: dict[str, dict[str, RunMeasures]]
    main: Measure
    n_players: int
    distribution: str
    ceiling: bool
    seed: int

    @property
    def ood_sets(self) -> list[str]:
        return [label for label in next(iter(self.models.values())) if label != INSIDE]

    def rows(self, model: str, measure: Measure, reading: str = REWARD) -> dict[str, np.ndarray]:
        """Return one model's rows of a measure on every set that has it."""
        key = measure, reading
        return {label: measures[key] for label, measures in self.models[model].items() if key in measures}

    def readings(self) -> list[str]:
        """Return the readings of the main measure that every model has on every set."""
        runs = [measures for by_set in self.models.values() for measures in by_set.values()]
        candidates = [reading for measure, reading in runs[0] if measure is self.main]
        return [reading for reading in candidates if all((self.main, reading) in measures for measures in runs)]

    def sizes(self) -> dict[str, int]:
        """Return how many images of each set enter its similarity. Those that are held back are a set of their own."""
        sizes = {label: len(rows) for label, rows in self.rows(next(iter(self.models)), self.main).items()}
        sizes[CEILING] = sizes[INSIDE] // 2 if self.ceiling else 0
        sizes[INSIDE] -= sizes[CEILING]
        return sizes

    def sample_size(self) -> int:
        """Return how many images of a set are held against the ID images at a time."""
        return min(size for label, size in self.sizes().items() if size and label != INSIDE)

    def similarities(self) -> dict[str, Similarities]:
        """Return the similarities under each view."""
        with_seeds = {model: [by_set] for model, by_set in self.models.items()}
        return similarity_views(with_seeds, self.main, self.distribution, self.ceiling, self.seed)
