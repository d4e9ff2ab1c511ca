"""The mean degree of a sampled game (Owen's mean dimension): the order at which its variance sits, on average.

With D the change when a player appears, it is keep (1 - keep) times the sum over players of E[D^2], over the variance.
Flips estimate the first and draws the second. A small regression has both in closed form, so the samples need only
estimate what it misses; it is fitted on other samples than those that correct it.
"""

import numpy as np

from .sampling import Sample, standardised, t_quantile

_FOLDS, _MOST_PAIRS = 4, 8
_PENALTIES = np.logspace(-10, 3, 27)


def _ridge(features: np.ndarray, values: np.ndarray) -> np.ndarray:
    """With the penalty that generalised cross-validation prefers."""
    features, values, count = features - features.mean(axis=0), values - values.mean(axis=0), len(values)
    powers, axes = np.linalg.eigh(features.T @ features)
    axes, powers = axes[:, powers > 1e-8], powers[powers > 1e-8]
    moments = axes.T @ (features.T @ values)
    explained, kept = (moments**2).sum(axis=1) / powers, powers / (powers + count * _PENALTIES[:, None])
    left = max(0, (values**2).sum() - explained.sum()) + (1 - kept) ** 2 @ explained
    freedom = count - 1 - 1.4 * kept.sum(axis=1)  # the factor guards against its habit of overfitting few samples
    best = np.where(freedom > 0, left / freedom**2, np.inf).argmin()
    return axes @ (moments * (kept[best] / powers)[:, None])


def _features(rows: np.ndarray, pairs: list[tuple[int, int]]) -> np.ndarray:
    return np.column_stack([rows, *(rows[:, first] * rows[:, second] for first, second in pairs)])


def _regression(rows: np.ndarray, values: np.ndarray) -> tuple[list[tuple[int, int]], np.ndarray]:
    """On all players, and for a single output on the pairs that stand out."""
    pairs: list[tuple[int, int]] = []
    while True:
        coefficients = _ridge(features := _features(rows, pairs), values)
        if values.shape[1] > 1 or len(pairs) == _MOST_PAIRS:
            return pairs, coefficients
        errors = values[:, 0] - features @ coefficients[:, 0]
        errors -= errors.mean()
        scores = np.triu((rows.T * errors @ rows) ** 2 / (rows.T**2 @ rows**2), 1)
        if scores.max() <= (4 * np.log(len(scores)) + 16) * max(errors.var(), 1e-12 * values.var()):
            return pairs, coefficients
        pairs.append(divmod(int(scores.argmax()), len(scores)))


def _terms(sample: Sample, values: np.ndarray, assisted: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The numerator is the mean of a term for each flip plus that of one for each draw. The third are the variance's.

    Flips are left only with the regression's errors. How those vary with the regression is seen better in the draws.
    """
    rows, drawn, n = standardised(sample.present, sample.keep), values[sample.draws], sample.n_players
    steps, folds = values[sample.flips] - values[sample.flips - 1], np.arange(len(drawn)) % _FOLDS
    fitted, of_pairs = np.zeros_like(drawn), np.zeros_like(drawn)
    power, pair_power = np.zeros(len(drawn)), np.zeros(len(drawn))
    for fold in range(_FOLDS * assisted):
        held, flipped = folds == fold, folds[sample.flipped] == fold
        pairs, coefficients = _regression(rows[sample.draws[~held]], drawn[~held])
        features, flips = _features(rows[sample.draws[held]], pairs), sample.flips[flipped]
        fitted[held], of_pairs[held] = features @ coefficients, features[:, n:] @ coefficients[n:]
        power[held], pair_power[held] = (coefficients**2).sum(), (coefficients[n:] ** 2).sum()
        steps[flipped] -= (_features(rows[flips], pairs) - _features(rows[flips - 1], pairs)) @ coefficients
    errors = drawn - fitted
    errors -= errors.mean(axis=0)
    explained = power + 2 * (errors * fitted).sum(axis=1)
    by_flip = sample.keep * (1 - sample.keep) * n * (steps**2).sum(axis=1)
    by_draw = explained + pair_power + 2 * (errors * of_pairs).sum(axis=1)  # a pair counts twice
    return by_flip, by_draw, explained + (errors**2).sum(axis=1) * len(drawn) / (len(drawn) - 1)


def _mean_over_players(terms: np.ndarray, turns: np.ndarray, n_players: int) -> tuple[float, np.ndarray]:
    """And each term's influence on it: their squares sum to its variance."""
    counts = np.bincount(turns, minlength=n_players)
    means = np.bincount(turns, terms, n_players) / np.maximum(1, counts)
    mean, own = float(means[counts > 0].mean()), counts[turns]
    # One turn does not tell a player's spread from its distance to the others, which makes the interval wider.
    spread = np.where(own > 1, (terms - means[turns]) * np.sqrt(own / np.maximum(1, own - 1)), terms - mean)
    return mean, spread / own / np.count_nonzero(counts)


def sampled_mean_degree(sample: Sample, values: np.ndarray, level: float) -> tuple[float, float, float]:
    """The value and the ends of its interval, for (passes, outputs) values. A constant game has degree 0."""
    if not np.ptp(values[np.concatenate([sample.draws, sample.flips])], axis=0).any():
        return 0.0, 0.0, 0.0
    values = values - values[sample.draws].mean(axis=0)
    for assisted in (True, False):
        by_flip, by_draw, variances = _terms(sample, values / np.abs(values).max(), assisted)
        change, pulls = _mean_over_players(by_flip, sample.turns, sample.n_players)
        if (change := change + by_draw.mean()) > 0 and (variance := variances.mean()) > 1e-24:
            break
    else:  # only flips, or only draws, have seen the game change
        return 1.0, 1.0, float(sample.n_players)
    influence = ((by_draw - by_draw.mean()) / change - (variances - variance) / variance) / len(variances)
    influence[sample.flipped] += pulls / change
    half = t_quantile(influence, level) * np.linalg.norm(influence)
    logs = np.log(change / variance) + np.array([0, -half, half])
    value, low, high = np.exp(np.clip(logs, 0, np.log(sample.n_players))).tolist()
    return value, low, high
