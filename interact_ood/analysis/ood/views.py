"""The views under which OOD sets are compared with the ID images: with their size, and by their shape alone."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..measures import ALL_LOGITS, CENTRED_LOGIT, REWARD, SIGNED_PARTS, Measure, RunMeasures
from ..statistics.statistic import Statistic
from .similarity import INSIDE, as_shares, similarities

# The views, as keys of the table. The size of the interactions does not affect the last two. The last also ignores
# that of the logits, which bends the profile of any reward that passes through a softmax.
SIMILARITY = "similarity"
SHAPE = "shape"
LOGIT_SHAPE = "logit_shape"

SetMeasures = Mapping[str, RunMeasures]  # of one model, by the label of each set
Similarities = dict[str, dict[str, Statistic]]  # by model, then by set


def similarity_views(
    models: Mapping[str, Sequence[SetMeasures]],
    main: Measure,
    distribution: str = "strength",
    ceiling: bool = True,
    seed: int = 0,
) -> dict[str, Similarities]:
    """Return the similarities under the view that is asked for, and under each other that leaves size out.

    Args:
        models: The measures of each model's seeds, the baseline first.
        main: The measure that stands for the interactions of an image.
        distribution, ceiling, seed: As for `compare_ood`.
    """

    def of_all_models(measure: Measure, reading: str, of_shares: bool) -> Similarities:
        return {
            name: _similarities(by_seed, measure, reading, of_shares, ceiling, seed) for name, by_seed in models.items()
        }

    compared = SIGNED_PARTS if distribution == "subsets" else main
    of_shares = distribution == "share"
    views = {SIMILARITY: of_all_models(compared, REWARD, of_shares)}
    if compared.is_vector and not of_shares:
        views[SHAPE] = of_all_models(compared, REWARD, of_shares=True)
    runs = [measures for by_seed in models.values() for by_set in by_seed for measures in by_set.values()]
    for reading in (CENTRED_LOGIT, ALL_LOGITS):
        if all((main, reading) in measures for measures in runs):
            views[LOGIT_SHAPE] = of_all_models(main, reading, of_shares=main.is_vector)
    return views


def _similarities(
    by_seed: Sequence[SetMeasures], measure: Measure, reading: str, of_shares: bool, ceiling: bool, seed: int
) -> dict[str, Statistic]:
    def view(means: np.ndarray) -> np.ndarray:
        means = np.exp(means) if measure.is_geometric else means
        return as_shares(means) if of_shares else means

    sets = {}
    for label in by_seed[0]:
        rows = np.stack([by_set[label][measure, reading] for by_set in by_seed], axis=1)
        sets[label] = measure.additive_entries(rows)
    inside = sets.pop(INSIDE)
    return similarities(inside, sets, ceiling=ceiling, view=view, seed=seed)
