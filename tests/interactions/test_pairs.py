"""A pair counts as real only if that holds after it was picked. experiments/benchmark_pairs.py plays more games."""

import numpy as np
import pytest

from interact_ood import SampledExplanation
from interact_ood.games.sampling import Sampling
from interact_ood.interactions.sampling import Sample

PLAYERS = np.arange(64).reshape(8, 8)
WINDOW = np.isin(np.arange(64), [13, 14, 21, 22]).astype(float)


def result_of(rows, values, keep=0.9):
    return SampledExplanation(rows, values, None, keep, PLAYERS, None, "logit", 0, 0)


def noise_of(rows, rng, tails=np.inf):
    """It is the same whenever a coalition is played again."""
    distinct, places = np.unique(rows, axis=0, return_inverse=True)
    return rng.standard_t(min(tails, 1e6), len(distinct))[places.ravel()]


@pytest.mark.parametrize("keep", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("budget", [128, 256])
def test_a_linear_game_has_its_effects_and_no_pair(budget, keep):
    for seed in range(6):
        rows = Sampling(budget, keep, seed).coalitions(64)
        effects = WINDOW if seed % 2 else np.random.default_rng(seed).normal(size=64)
        result = result_of(rows, (20 + rows @ effects).astype(np.float32).astype(float), keep)
        np.testing.assert_allclose(result.effects, effects, atol=1e-4)
        assert np.abs(result.pairs).max() < 1e-4 and not result.clear_pairs()


@pytest.mark.parametrize("budget", [128, 256])
def test_players_that_were_never_absent_together_keep_their_effects(budget):
    for seed in range(6):
        rows = Sampling(budget, 0.9, seed).coalitions(64)
        result = result_of(rows, rows @ WINDOW + 0.003 * noise_of(rows, np.random.default_rng(seed)))
        np.testing.assert_allclose(result.effects, WINDOW, atol=0.05)
        assert np.abs(result.pairs).max() < 0.2


def test_at_most_one_noisy_additive_game_in_twenty_shows_a_pair():
    shown = []
    for seed, budget in enumerate([128] * 8 + [256] * 8 + [512] * 3 + [1024]):
        rng = np.random.default_rng(seed)
        rows = Sampling(budget, 0.9, seed).coalitions(64)
        effects = WINDOW if seed % 2 else rng.normal(size=64)
        result = result_of(rows, rows @ effects + 0.2 * noise_of(rows, rng, 2 if seed % 3 == 0 else np.inf))
        shown.append(any(estimate.sign for _, estimate in result.strongest_pairs(2016)))
        assert shown[-1] == bool(result.clear_pairs())
    assert np.mean(shown) <= 0.05


def test_a_strong_distant_pair_is_found_in_noise_at_the_default_budget():
    rng = np.random.default_rng(0)
    rows = Sampling(1024, 0.9, 0).coalitions(64)
    values = rows @ rng.normal(size=64) - 4 * (rows[:, 2] & rows[:, 61]) + 0.3 * noise_of(rows, rng)
    ((pair, estimate),) = result_of(rows, values).clear_pairs()
    assert pair == (2, 61) and estimate.low < -4 < estimate.high < 0


def test_a_pair_is_not_clear_if_another_was_absent_in_just_the_same_draws():
    rows = Sampling(512, 0.9, 0).coalitions(64)
    sample = Sample.of(rows, 0.9)
    unflipped = np.setdiff1d(sample.draws, sample.flips - 1)
    rows[2:, [2, 40]] = True
    rows[unflipped[:30], 2] = False
    rows[unflipped[30:60], 40] = False
    rows[unflipped[:60], 61] = True
    rows[np.ix_(unflipped[60:68], [2, 61])] = False

    def clear_pairs():
        values = rows @ np.linspace(-1, 1, 64) + 4 * (rows[:, 2] & rows[:, 61])
        return [pair for pair, _ in result_of(rows.copy(), values).clear_pairs()]

    assert clear_pairs() == [(2, 61)]
    rows[unflipped[60:68], 40] = False
    assert clear_pairs() == []
