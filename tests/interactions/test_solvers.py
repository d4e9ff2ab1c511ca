"""Both solvers of the process against its definition in float64, and the fit of many coalitions against the truth."""

from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from interact_ood.interactions import fitting, iterative
from interact_ood.interactions.direct import DirectSolver, scaled_features
from interact_ood.interactions.iterative import IterativeSolver
from interact_ood.interactions.layout import player_distances
from interact_ood.interactions.process import ROUGH, Prior
from interact_ood.interactions.sampling import Sample, scheduled_coalitions

DISTANCES = player_distances(np.arange(25).reshape(5, 5))


@pytest.fixture
def small_guide(monkeypatch):
    """A few hundred coalitions are then as hard for the iterative solver as thousands are."""
    monkeypatch.setattr(iterative, "_TERMS_IN_GUIDE", 40)
    monkeypatch.setattr(iterative, "_LANDMARKS", 60)


def fit_of(game, keep, passes, seed=0):
    rows = scheduled_coalitions(str(seed), passes, 25, keep)
    return fitting.fit_surrogate(Sample.of(rows, keep), game(rows), DISTANCES, 0.95)


class StartedElsewhere:
    """The iterative solver, started from its solution under a prior with another pair."""

    def __init__(self, prior, rows):
        self.prior = prior
        self.rows = rows

    def solve(self, *arguments):
        other = IterativeSolver(replace(self.prior, distant={(0, 24): 0.5}), self.rows)
        other.solve(*arguments)
        return IterativeSolver(self.prior, self.rows, other.weights).solve(*arguments)


@pytest.mark.parametrize(("roughness", "dtype"), [(-4, np.float32), (-14, np.float64)])
@pytest.mark.parametrize("kind", [DirectSolver, IterativeSolver, StartedElsewhere])
def test_a_solver_gives_the_posterior_and_the_errors_of_the_definition(
    kind, roughness, dtype, small_guide, monkeypatch
):
    monkeypatch.setattr(iterative, "_TOLERANCE", 1e-8)
    rng = np.random.default_rng(0)
    usual = Prior.usual(DISTANCES, 0.7)
    prior = replace(usual, constants=np.where(np.arange(33) == ROUGH, roughness, usual.constants))
    rows = np.unique(rng.random((300, 25)) < 0.7, axis=0)
    values = rng.normal(size=len(rows))
    features = prior.features(rows)
    differing = rows[:, None] != rows
    covariance = (
        1 + features.T * prior.variances @ features + prior.smooth_variance * np.exp(-differing.dot(prior.rates))
    )
    covariance += prior.rough_variance * np.eye(len(rows))
    places = np.arange(0, 24, 2)  # no more than there are folds
    twins = places + (places < 12)

    posterior, errors = kind(prior, rows).solve(values, places, twins)
    assert scaled_features(prior, rows).dtype == dtype
    weights = np.linalg.solve(covariance, values)
    np.testing.assert_allclose(posterior.weights, weights, atol=1e-3 * np.abs(weights).max())
    np.testing.assert_allclose(posterior(rows), values, atol=1e-3)
    for place, twin, error in zip(places, twins, errors, strict=True):
        given = ~np.isin(np.arange(len(rows)), [place, twin])
        expected = covariance[place, given] @ np.linalg.solve(covariance[np.ix_(given, given)], values[given])
        assert error == pytest.approx(values[place] - expected, abs=2e-3)


@pytest.mark.parametrize("keep", [0.5, 0.9])
def test_the_iterative_fit_is_as_faithful_as_the_direct_one_and_its_intervals_cover(keep, small_guide, monkeypatch):
    rng = np.random.default_rng(0)
    terms = [rng.choice(25, size, replace=False) for size in rng.integers(1, 5, 80)]
    sizes = rng.normal(size=80)
    truth = np.zeros((25, 25))
    for players, size in zip(terms, sizes, strict=True):
        truth[np.ix_(players, players)] += size * keep ** (len(players) - 2 + np.eye(len(players)))

    def game(rows):
        return np.column_stack([rows[:, players].all(axis=1) for players in terms]) @ sizes

    unseen = rng.random((2000, 25)) < keep
    direct = fit_of(game, keep, 766)
    monkeypatch.setattr(fitting, "MOST_TO_INVERT", 0)
    fits = [fit_of(game, keep, 766, seed) for seed in range(4)]
    scores = [1 - np.mean((fit(unseen) - game(unseen)) ** 2) / game(unseen).var() for fit in (direct, fits[0])]
    assert scores[1] == pytest.approx(scores[0], abs=0.002)
    assert fits[0].faithfulness[0] == pytest.approx(direct.faithfulness[0], abs=0.01)
    covered = np.array([(fit.intervals[..., 0] <= truth) & (truth <= fit.intervals[..., 1]) for fit in fits])
    assert 0.92 <= covered.mean() <= 0.99 and covered.diagonal(axis1=1, axis2=2).mean() >= 0.9


@pytest.mark.parametrize("pair", [0, 4])
def test_the_iterative_fit_finds_a_game_without_noise(pair, small_guide, monkeypatch):
    monkeypatch.setattr(fitting, "MOST_TO_INVERT", 0)
    effects = np.random.default_rng(0).normal(size=25)
    truth = np.diag(effects)
    truth[np.ix_([0, 24], [0, 24])] += pair * np.array([[0.8, 1], [1, 0.8]])
    fit = fit_of(lambda rows: rows @ effects + pair * (rows[:, 0] & rows[:, 24]), 0.8, 510)
    np.testing.assert_allclose(fit.differences, truth, atol=2e-3)
    assert not fit_of(lambda rows: np.ones(len(rows)), 0.8, 126).intervals.any()


def test_a_fit_is_the_same_on_two_threads_and_leaves_their_number_as_it_was():
    def game(rows):
        return np.sin(rows @ np.linspace(0, 1, 25))

    with threadpool_limits(1):
        alone = fit_of(game, 0.8, 254)
    with threadpool_limits(2):
        before = threadpool_info()
        together = fit_of(game, 0.8, 254)
        assert threadpool_info() == before
    for first, second in zip(alone.final, together.final, strict=True):
        np.testing.assert_array_equal(first.posterior.weights, second.posterior.weights)
