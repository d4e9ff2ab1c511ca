"""The estimates of sampled games, against sums over all coalitions and against closed forms."""

import hashlib
from itertools import combinations
from math import comb

import numpy as np
import pytest
from scipy.stats import chi2

from interact_ood import SampledExplanation
from interact_ood.interactions import direct, harsanyi_dividends, members, sampling
from interact_ood.interactions.direct import DirectSolver
from interact_ood.interactions.indices import multi_order_interactions, pair_matrix, shapley_interactions, shapley_pairs
from interact_ood.interactions.layout import local_terms, player_distances
from interact_ood.interactions.process import Prior
from interact_ood.interactions.statistics import explained_interval
from interact_ood.interactions.tuning import misfit_of


def grid(side):
    return np.arange(side**2).reshape(side, side)


def sampled(game, side, keep, passes=1022, seed=0):
    rows = sampling.scheduled_coalitions(str(seed), passes, side**2, keep)
    values = np.asarray(game(rows), dtype=float)
    logits = values if values.ndim == 2 else None
    return SampledExplanation(rows, values.reshape(passes, -1)[:, 0], logits, keep, grid(side), None, "logit", 0, 0)


def everything(n):
    return np.arange(1 << n)[:, None] >> np.arange(n) & 1 == 1


def by_definition(values, keep):
    """Effects, pairs and the mean degree, from the values of all coalitions with any number of outputs."""
    n = len(values).bit_length() - 1
    values = values.reshape(len(values), -1)
    chances = np.where(everything(n), keep, 1 - keep).prod(axis=1)
    index = np.arange(len(values))

    def step(game, player):
        return game[index | 1 << player] - game[index & ~(1 << player)]

    steps = [step(values, player) for player in range(n)]
    pairs = np.zeros((n, n))
    for first, second in combinations(range(n), 2):
        pairs[first, second] = pairs[second, first] = chances @ step(steps[first][:, 0], second)
    variance = (chances @ (values - chances @ values) ** 2).sum()
    degree = keep * (1 - keep) * sum(chances @ change**2 for change in steps).sum() / variance
    return np.array([chances @ change[:, 0] for change in steps]), pairs, degree


def random_game(seed, n, outputs=1):
    """A small network, or a polynomial whose terms ignore distance."""
    rng = np.random.default_rng(seed)
    rows = everything(n)
    if seed % 2:
        return np.tanh(0.6 * rows @ rng.normal(size=(n, 8))) @ rng.normal(size=(8, outputs))
    terms = [rows[:, rng.choice(n, rng.integers(2, 5), replace=False)].all(axis=1) for _ in range(20)]
    return np.column_stack([rows, *terms]) @ rng.normal(size=(n + 20, outputs))


def looked_up(table):
    return lambda rows: table[rows @ (1 << np.arange(rows.shape[1]))]


def covers(intervals, truth):
    return (intervals[..., 0] - 1e-9 <= truth) & (truth <= intervals[..., 1] + 1e-9)


@pytest.mark.parametrize("keep", [0.5, 0.9])
@pytest.mark.parametrize("side", [3, 4])
def test_effects_and_pairs_agree_with_the_exact_ones_and_their_intervals_cover_them(side, keep):
    effects_covered = []
    pairs_covered = []
    upper = np.triu_indices(side**2, 1)
    for game in range(4):
        table = random_game(game, side**2)
        effects, pairs, _ = by_definition(table, keep)
        for seed in range(6):
            result = sampled(looked_up(table), side, keep, 382, seed)
            assert np.std(result.effects - effects) < 0.2 * effects.std()
            assert np.std((result.pairs - pairs)[upper]) < 0.85 * pairs[upper].std()
            effects_covered += list(covers(result.effect_intervals, effects))
            pairs_covered += list(covers(result.pair_intervals, pairs)[upper])
    print(f"{side**2} players, keep {keep}: effects {np.mean(effects_covered):.1%}, pairs {np.mean(pairs_covered):.1%}")
    assert 0.9 <= np.mean(effects_covered) <= 0.99 and 0.9 <= np.mean(pairs_covered) <= 0.99


@pytest.mark.parametrize("keep", [0.5, 0.9])
@pytest.mark.parametrize("passes", [126, 510])
def test_mean_degrees_agree_with_the_exact_ones_and_their_intervals_cover_them(keep, passes):
    covered = []
    errors = []
    for game in range(4):
        table = random_game(game, 16, outputs=3)
        centred = table - table.mean(axis=1, keepdims=True)
        truths = [by_definition(outputs, keep)[2] for outputs in (table[:, 0], centred)]
        for seed in range(30):
            result = sampled(looked_up(table), 4, keep, passes, seed)
            pairs = list(zip((result.mean_degree, result.logit_degree), truths, strict=True))
            covered.append([degree.low <= truth <= degree.high for degree, truth in pairs])
            errors.append([degree.value / truth - 1 for degree, truth in pairs])
    print(f"keep {keep}, {passes} passes: the reward's and the logits' degree {np.mean(covered, axis=0).round(3)}")
    assert (np.abs(np.mean(errors, axis=0)) < 0.025).all() and (np.std(errors, axis=0) < 0.13).all()
    assert np.mean(covered, axis=0).min() >= 0.9 and np.mean(covered, axis=0).max() <= 0.99


@pytest.mark.parametrize("keep", [0.5, 0.9])
@pytest.mark.parametrize("strength", [0, 4])
def test_an_additive_game_of_64_players_and_one_with_a_distant_pair(keep, strength):
    weights = np.random.default_rng(0).normal(size=64)
    pairs = np.zeros((64, 64))
    pairs[2, 61] = pairs[61, 2] = strength

    def game(rows):
        return 7 + rows @ weights + strength * (rows[:, 2] & rows[:, 61])

    result = sampled(game, 8, keep)
    effects = weights + keep * pairs.sum(axis=0)
    np.testing.assert_allclose(result.effects, effects, atol=1e-3)
    np.testing.assert_allclose(result.pairs, pairs, atol=1e-2)
    unseen = np.random.default_rng(1).random((50, 64)) < keep
    np.testing.assert_allclose(result.predict(unseen), game(unseen), atol=1e-2)
    of_pair = keep * (1 - keep) * strength**2
    assert result.mean_degree.value == pytest.approx(1 + of_pair / (effects @ effects + of_pair), abs=0.005)
    assert result.faithfulness > 0.98
    assert [pair for pair, _ in result.clear_pairs()] == ([(2, 61)] if strength else [])


@pytest.mark.parametrize("size", [2, 3, 10, 64])
def test_a_parity_has_its_size_as_degree_and_beyond_pairs_a_poor_fit(size):
    players = np.linspace(0, 63, size).astype(int)
    result = sampled(lambda rows: rows[:, players].sum(axis=1) % 2, 8, 0.5)
    assert result.mean_degree.value == pytest.approx(size, rel=0.04)
    assert np.abs(result.effects).max() < 0.1
    if size == 2:
        assert result.pairs[0, 63] == pytest.approx(-2, abs=0.01) and result.faithfulness > 0.99
    elif size > 3:
        assert result.faithfulness < 0.05 and "a poor fit" in repr(result)


def test_faithfulness_is_the_r2_on_new_coalitions():
    rng = np.random.default_rng(0)
    inner = rng.normal(size=(64, 6))
    outer = rng.normal(size=6)

    def game(rows):
        return np.sin(0.4 * (rows - 0.8) @ inner) @ outer

    result = sampled(game, 8, 0.8, 510)
    unseen = rng.random((3000, 64)) < 0.8
    score = 1 - np.mean((result.predict(unseen) - game(unseen)) ** 2) / game(unseen).var()
    assert 0.1 < score < 0.9 and result.faithfulness == pytest.approx(score, abs=0.1)


def test_an_r2_whose_errors_are_one_draws_has_poissons_bound():
    value, low, _ = explained_interval(0.01, np.r_[1, np.zeros(99)], 1, 0.95)
    assert value == 0.99 and low == pytest.approx(1 - 0.01 / (chi2.ppf(0.025, 2) / 2))


def test_a_game_whose_coalitions_were_all_drawn_is_exact():
    table = random_game(1, 4)
    result = sampled(looked_up(table), 2, 0.5, 254)
    (effects, pairs, _) = by_definition(table, 0.5)
    np.testing.assert_allclose(np.c_[result.effects, result.pairs], np.c_[effects, pairs], atol=1e-6)


@pytest.mark.parametrize("side", [1, 3])
def test_a_constant_game_has_nothing(side):
    result = sampled(lambda rows: np.full(len(rows), 0.1), side, 0.9, 62)
    assert not result.effects.any() and not result.pair_intervals.any() and result.mean_degree.value == 0
    assert result.predict(np.ones(side**2)) == pytest.approx(0.1)


def test_the_process_has_the_gradient_and_the_differences_that_it_claims(monkeypatch):
    monkeypatch.setattr(direct, "_ROUGH_ENOUGH", np.inf)  # differences of the misfit need float64
    rng = np.random.default_rng(0)
    usual = Prior.usual(player_distances(grid(3)), 0.7)
    prior = Prior(usual.distances, 0.7, usual.local, usual.constants + rng.normal(size=17), {(0, 8): 0.3})
    rows = everything(9)[rng.choice(512, 60, replace=False)]
    values = rng.normal(size=60)

    def misfit(shift):
        moved = Prior(prior.distances, 0.7, prior.local, prior.constants + shift, prior.distant)
        return misfit_of(moved, rows, values)

    slopes = [(misfit(step).value - misfit(-step).value) / 2e-5 for step in 1e-5 * np.eye(17)]
    np.testing.assert_allclose(misfit(0).gradient, slopes, atol=1e-5)
    fit, _ = DirectSolver(prior, rows).solve(values, np.arange(2), np.arange(2))
    effects, pairs, _ = by_definition(fit(everything(9)), 0.7)
    np.testing.assert_allclose(fit(rows), values, atol=1e-8)
    np.testing.assert_allclose(fit.differences(), np.diag(effects) + pairs, atol=1e-10)


def test_the_terms_of_a_grid_are_the_parts_of_its_windows():
    orders = np.bincount(list(map(len, local_terms(player_distances(grid(8).repeat(4, 0).repeat(4, 1))))))
    assert (orders[1], orders[3], orders[4]) == (64, 4 * 49, 49)


def test_the_list_of_coalitions_is_fixed_and_a_longer_one_only_adds():
    rows = sampling.scheduled_coalitions("0/key", 1022, 64, 0.9)
    assert hashlib.sha256(rows.tobytes()).hexdigest()[:12] == "a154d0012543"
    assert all(
        np.array_equal(sampling.scheduled_coalitions("0/key", size, 64, 0.9), rows[:size]) for size in range(62, 300)
    )
    sample = sampling.Sample.of(rows, 0.9)
    chain = rows[sampling.ladders(1022)]
    assert rows[sample.draws].mean() == pytest.approx(0.9, abs=0.005)
    assert ((rows[sample.flips] != rows[sample.flips - 1]).sum(axis=1) == 1).all()
    assert sorted(sample.turns[:64]) == list(range(64))
    assert (chain.sum(axis=2) == [int(6.4 * tenth) for tenth in range(11)]).all()
    assert (chain[:, 1:] >= chain[:, :-1]).all()


def test_multi_order_interactions_follow_from_the_dividends():
    values = np.random.default_rng(0).normal(size=64)
    dividends = harsanyi_dividends(values)
    expected = np.zeros((15, 5))
    for row, pair in enumerate(combinations(range(6), 2)):
        for index in (index for index in range(64) if set(pair) <= set(members(index))):
            others = index.bit_count() - 2
            expected[row] += [comb(m, others) / comb(4, others) * dividends[index] for m in range(5)]
    np.testing.assert_allclose(multi_order_interactions(values), expected, atol=1e-10)
    np.testing.assert_allclose(shapley_pairs(dividends), pair_matrix(shapley_interactions(dividends)))
    np.testing.assert_allclose(shapley_pairs(dividends)[np.triu_indices(6, 1)], expected.mean(axis=1))
