"""The mean degree of a sampled game (Owen's mean dimension): the order at which its variance sits, on average.

With D the change when a player appears, it is keep (1 - keep) times the sum over players of E[D^2], over the variance.
Flips estimate the first and draws the second. A small regression has both in closed form, so the samples need only
estimate what it misses; it is fitted on other samples than those that correct it.
"""

from typing import NamedTuple

import numpy as np

from .sampling import Sample
from .statistics import standardised, t_quantile

_FOLDS = 4
_MOST_PAIRS = 8
_PENALTIES = np.logspace(-10, 3, 27)

Pair = tuple[int, int]


class _Terms(NamedTuple):
    """The summands of the mean degree: (the mean of `by_flip` + that of `by_draw`) / the mean of `variances`."""

    by_flip: np.ndarray
    by_draw: np.ndarray
    variances: np.ndarray  # one for each draw


def _ridge(features: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the coefficients of a ridge regression, with the penalty that generalised cross-validation prefers."""
    count = len(values)
    features = features - features.mean(axis=0)
    values = values - values.mean(axis=0)
    eigenvalues, axes = np.linalg.eigh(features.T @ features)
    varies = eigenvalues > 1e-8
    axes = axes[:, varies]
    eigenvalues = eigenvalues[varies]

    moments = axes.T @ (features.T @ values)
    explained = (moments**2).sum(axis=1) / eigenvalues
    shrinkage = eigenvalues / (eigenvalues + count * _PENALTIES[:, None])  # (penalties, axes)
    unexplained = max(0, (values**2).sum() - explained.sum()) + (1 - shrinkage) ** 2 @ explained
    # The factor guards against this criterion's habit of overfitting few samples.
    freedom = count - 1 - 1.4 * shrinkage.sum(axis=1)
    best = np.where(freedom > 0, unexplained / freedom**2, np.inf).argmin()
    return axes @ (moments * (shrinkage[best] / eigenvalues)[:, None])


def _features(presence: np.ndarray, pairs: list[Pair]) -> np.ndarray:
    """Return a column for each player's standardised presence, and then one for each pair's product."""
    products = [presence[:, first] * presence[:, second] for first, second in pairs]
    return np.column_stack([presence, *products])


def _regression(presence: np.ndarray, values: np.ndarray) -> tuple[list[Pair], np.ndarray]:
    """Regress on all players, and a single output also on the pairs that stand out. Return pairs and coefficients."""
    n_players = presence.shape[1]
    pairs: list[Pair] = []
    while True:
        features = _features(presence, pairs)
        coefficients = _ridge(features, values)
        if values.shape[1] > 1 or len(pairs) == _MOST_PAIRS:
            return pairs, coefficients
        errors = values[:, 0] - features @ coefficients[:, 0]
        errors -= errors.mean()
        scores = np.triu((presence.T * errors @ presence) ** 2 / (presence.T**2 @ presence**2), 1)
        noise = max(errors.var(), 1e-12 * values.var())
        if scores.max() <= (4 * np.log(n_players) + 16) * noise:
            return pairs, coefficients
        pairs.append(divmod(int(scores.argmax()), n_players))


class _Fit:
    """What regressions on the other folds give for each draw and flip. It starts as a fit that explains nothing.

    Attributes:
        values, pair_values: For each draw, the fitted value, and the part of it that is due to pairs.
        power, pair_power: For each draw, the variance of its regression, and the part of that due to pairs.
        step_errors: For each flip, the part of the game's change that the regression misses.
    """

    def __init__(self, sample: Sample, values: np.ndarray) -> None:
        self._sample = sample
        self._presence = standardised(sample.present, sample.keep)
        self._drawn = values[sample.draws]
        self.values = np.zeros_like(self._drawn)
        self.pair_values = np.zeros_like(self._drawn)
        self.power = np.zeros(len(sample.draws))
        self.pair_power = np.zeros(len(sample.draws))
        self.step_errors = values[sample.flips] - values[sample.flips - 1]

    def add_fold(self, held_out: np.ndarray) -> None:
        """Fill in the draws of a mask, and their flips, from a regression on all other draws."""
        sample = self._sample
        presence = self._presence
        pairs, coefficients = _regression(presence[sample.draws[~held_out]], self._drawn[~held_out])
        pair_coefficients = coefficients[sample.n_players :]

        features = _features(presence[sample.draws[held_out]], pairs)
        self.values[held_out] = features @ coefficients
        self.pair_values[held_out] = features[:, sample.n_players :] @ pair_coefficients
        self.power[held_out] = (coefficients**2).sum()
        self.pair_power[held_out] = (pair_coefficients**2).sum()

        held_out_flips = held_out[sample.flipped]
        flips = sample.flips[held_out_flips]
        feature_steps = _features(presence[flips], pairs) - _features(presence[flips - 1], pairs)
        self.step_errors[held_out_flips] -= feature_steps @ coefficients


def _terms(sample: Sample, values: np.ndarray, with_regression: bool) -> _Terms:
    """Return the summands of the mean degree.

    Flips are left only with the regression's errors. How those vary with the regression is seen better in the draws.
    """
    n_draws = len(sample.draws)
    fit = _Fit(sample, values)
    if with_regression:
        for fold in range(_FOLDS):
            fit.add_fold(np.arange(n_draws) % _FOLDS == fold)
    errors = values[sample.draws] - fit.values
    errors -= errors.mean(axis=0)
    explained = fit.power + 2 * (errors * fit.values).sum(axis=1)
    return _Terms(
        by_flip=sample.keep * (1 - sample.keep) * sample.n_players * (fit.step_errors**2).sum(axis=1),
        by_draw=explained + fit.pair_power + 2 * (errors * fit.pair_values).sum(axis=1),  # a pair counts twice
        variances=explained + (errors**2).sum(axis=1) * n_draws / (n_draws - 1),
    )


def _mean_over_players(terms: np.ndarray, turns: np.ndarray, n_players: int) -> tuple[float, np.ndarray]:
    """Return the mean over players of the mean of their terms, and each term's influence on that.

    `turns` gives each term's player. The squares of the influences sum to the variance of the mean.
    """
    counts = np.bincount(turns, minlength=n_players)
    player_means = np.bincount(turns, terms, n_players) / np.maximum(1, counts)
    mean = float(player_means[counts > 0].mean())
    own_counts = counts[turns]
    within_player = (terms - player_means[turns]) * np.sqrt(own_counts / np.maximum(1, own_counts - 1))
    # One turn does not tell a player's spread from its distance to the others, which makes the interval wider.
    deviations = np.where(own_counts > 1, within_player, terms - mean)
    return mean, deviations / own_counts / np.count_nonzero(counts)


def _degree_from(terms: _Terms, sample: Sample, level: float) -> tuple[float, float, float] | None:
    """Return the ratio of the terms, with an interval on its logarithm, or None unless both sides are positive."""
    flip_mean, flip_influence = _mean_over_players(terms.by_flip, sample.turns, sample.n_players)
    draw_mean = terms.by_draw.mean()
    change = flip_mean + draw_mean
    variance = terms.variances.mean()
    if not (change > 0 and variance > 1e-24):
        return None
    influence = ((terms.by_draw - draw_mean) / change - (terms.variances - variance) / variance) / len(sample.draws)
    influence[sample.flipped] += flip_influence / change
    margin = t_quantile(influence, level) * np.linalg.norm(influence)
    logs = np.log(change / variance) + np.array([0, -margin, margin])
    value, low, high = np.exp(np.clip(logs, 0, np.log(sample.n_players))).tolist()
    return value, low, high


def sampled_mean_degree(sample: Sample, values: np.ndarray, level: float) -> tuple[float, float, float]:
    """Return the mean degree of (passes, outputs) values, and the ends of its interval. A constant game has 0."""
    used = np.concatenate([sample.draws, sample.flips])
    if not np.ptp(values[used], axis=0).any():
        return 0.0, 0.0, 0.0
    centred = values - values[sample.draws].mean(axis=0)
    scaled = centred / np.abs(centred).max()
    for with_regression in (True, False):
        degree = _degree_from(_terms(sample, scaled, with_regression), sample, level)
        if degree is not None:
            return degree
    return 1.0, 1.0, float(sample.n_players)  # only flips, or only draws, have seen the game change
