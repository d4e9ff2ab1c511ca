"""The measures of each model on the ID images and on each OOD set, and their similarities."""

from dataclasses import dataclass

import numpy as np

from ..measures import REWARD, SCALE_FREE, SIGNED_PARTS, Measure, RunMeasures
from ..statistics.statistic import Statistic
from .similarity import CEILING, INSIDE, as_shares, similarities

_MOST_SAMPLES = 20

# The views under which sets are compared, as keys of the table. The size of the interactions does not affect the last
# two. The last also ignores that of the logits, which bends the profile of any reward that passes through a softmax.
SIMILARITY = "similarity"
SHAPE = "shape"
LOGIT_SHAPE = "logit_shape"

Similarities = dict[str, dict[str, Statistic]]  # by model, then by set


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
        """Return the similarities under the view that was asked for, and under each other that leaves size out."""
        compared = SIGNED_PARTS if self.distribution == "subsets" else self.main
        of_shares = self.distribution == "share"
        views = {SIMILARITY: self._similarities_of(compared, REWARD, of_shares)}
        if compared.is_vector and not of_shares:
            views[SHAPE] = self._similarities_of(compared, REWARD, of_shares=True)
        for reading in self.readings():
            if reading in SCALE_FREE:
                views[LOGIT_SHAPE] = self._similarities_of(self.main, reading, of_shares=self.main.is_vector)
        return views

    def _similarities_of(self, measure: Measure, reading: str, of_shares: bool) -> Similarities:
        def view(means: np.ndarray) -> np.ndarray:
            means = np.exp(means) if measure.is_geometric else means
            return as_shares(means) if of_shares else means

        by_model = {}
        for model in self.models:
            sets = {}
            for label, rows in self.rows(model, measure, reading).items():
                entries = measure.entries(rows)[:, None]  # with an axis for the one seed
                sets[label] = np.log(entries) if measure.is_geometric else entries
            inside = sets.pop(INSIDE)
            by_model[model] = similarities(
                inside, sets, ceiling=self.ceiling, most_samples=_MOST_SAMPLES, view=view, seed=self.seed
            )
        return by_model
