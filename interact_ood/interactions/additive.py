"""How much of a game's variance single players account for."""

import numpy as np

from .sampling import Sample, explained_interval

_FEWEST_TO_SPARE = 8  # coalitions beyond those that any values can be fitted to
ROUNDING = 1e-8  # of a game's variance


def only_adds_up(present: np.ndarray, values: np.ndarray) -> bool:
    """Whether these distinct coalitions show that single players account for everything but rounding."""
    rows = np.c_[np.ones(len(present)), present]
    weights, _, rank, _ = np.linalg.lstsq(rows, values, rcond=None)
    spare = len(values) - rank
    left = np.sum((values - rows @ weights) ** 2)
    return bool(spare >= _FEWEST_TO_SPARE and left <= ROUNDING * spare * values.var())


def additive_share(sample: Sample, values: np.ndarray, level: float) -> tuple[float, float, float] | None:
    """The R^2 that the best sum of single players' terms has on all coalitions, and its interval.

    It is the adjusted R^2 of a regression on the draws. None if they are too few for that, or all give the same.
    """
    rows, found = np.c_[np.ones(len(sample.draws)), sample.present[sample.draws]], values[sample.draws]
    if len(found) < 2 * rows.shape[1] or not np.ptp(found):
        return None
    found = found - found.mean()
    weights, _, rank, _ = np.linalg.lstsq(rows, found, rcond=None)
    left, whole = (found - rows @ weights) ** 2 + 1e-30 * found.var(), found**2
    freedom = (len(found) - 1) / (len(found) - rank)
    influence = left / left.sum() - whole / whole.sum()
    # The fit's own error adds to the spread, most where single players explain little.
    error = np.sqrt(freedom * (influence @ influence + 2 * rank / len(found) ** 2))
    value, low, high = (
        explained_interval(freedom * left.sum() / whole.sum(), influence, error, level).clip(0, 1).tolist()
    )
    return value, low, high
