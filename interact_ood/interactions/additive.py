"""How much of a game's variance single players account for."""

import numpy as np

from .sampling import Sample
from .statistics import explained_interval

ROUNDING_VARIANCE = 1e-8  # as a share of a game's variance
_FEWEST_TO_SPARE = 8  # coalitions beyond those that any values can be fitted to


def _additive_fit(present: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the residuals of a regression on a constant and each player's presence, and that regression's rank."""
    design = np.c_[np.ones(len(present)), present]
    weights, _, rank, _ = np.linalg.lstsq(design, values, rcond=None)
    return values - design @ weights, int(rank)


def only_adds_up(present: np.ndarray, values: np.ndarray) -> bool:
    """Return whether these distinct coalitions show that single players account for everything but rounding."""
    residuals, rank = _additive_fit(present, values)
    n_spare = len(values) - rank
    if n_spare < _FEWEST_TO_SPARE:
        return False
    return bool(np.sum(residuals**2) <= ROUNDING_VARIANCE * n_spare * values.var())


def additive_share(sample: Sample, values: np.ndarray, level: float) -> tuple[float, float, float] | None:
    """Return the R^2 that the best sum of single players' terms has on all coalitions, and the ends of its interval.

    It is the adjusted R^2 of a regression on the draws. It is None if they are too few for that, or all give the same.
    """
    drawn = values[sample.draws]
    n_draws = len(drawn)
    if n_draws < 2 * (sample.n_players + 1) or not np.ptp(drawn):
        return None
    centred = drawn - drawn.mean()
    residuals, rank = _additive_fit(sample.present[sample.draws], centred)
    unexplained = residuals**2 + 1e-30 * centred.var()
    total = centred**2
    adjustment = (n_draws - 1) / (n_draws - rank)
    influence = unexplained / unexplained.sum() - total / total.sum()
    # The fit's own error adds to the spread, most where single players explain little.
    error = np.sqrt(adjustment * (influence @ influence + 2 * rank / n_draws**2))
    unexplained_share = adjustment * unexplained.sum() / total.sum()
    value, low, high = explained_interval(unexplained_share, influence, error, level).clip(0, 1).tolist()
    return value, low, high
