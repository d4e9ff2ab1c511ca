"""The search for a flip, and the share of single players, on games whose answers are known."""

import numpy as np
import pytest

from interact_ood.games.sampling import Sampling
from interact_ood.interactions.additive import additive_share
from interact_ood.interactions.flipping import fewest_to_flip
from interact_ood.interactions.sampling import Sample


def searched(margin, n_players, effects=None):
    played = Sampling(256, 0.9, 0).coalitions(n_players)
    effects = np.zeros(n_players) if effects is None else effects
    return fewest_to_flip(margin, played, margin(played), effects, np.zeros((n_players, n_players)))


@pytest.mark.parametrize("seed", range(10))
def test_an_additive_game_flips_by_its_largest_players(seed):
    gains = np.random.default_rng(seed).normal(size=64)
    largest = np.argsort(-gains)[: 1 + 2 * seed]
    assert searched(lambda rows: ~rows @ gains - gains[largest].sum() + 1e-9, 64, -gains) == sorted(largest)


def test_players_that_flip_only_together_are_found():
    assert searched(lambda rows: ~rows[:, [3, 17, 40]].any(axis=1) - 0.5, 64) == [3, 17, 40]


def test_a_game_that_never_crosses_has_no_flip():
    assert searched(lambda rows: (~rows).mean(axis=1) - 2, 16) is None


@pytest.mark.parametrize("seed", range(10))
def test_what_is_found_flips_and_has_no_player_to_spare(seed):
    weights = np.random.default_rng(seed).normal(size=(16, 16))

    def margin(rows):
        return np.einsum("ij,jk,ik->i", ~rows, weights + 0.2, ~rows) - 12

    absent = searched(margin, 16)
    present = ~np.isin(np.arange(16), absent)
    assert margin(present[None]) >= 0 > margin(present | np.eye(16, dtype=bool)[absent]).max()


@pytest.mark.parametrize("keep", [0.5, 0.9])
@pytest.mark.parametrize("pairs", [0.1, 0.5])
def test_the_share_of_single_players_is_covered_by_its_interval(keep, pairs):
    rng = np.random.default_rng(0)
    singles = rng.normal(size=16)
    together = pairs * np.triu(rng.normal(size=(16, 16)), 1)
    covered = []
    exact = singles @ singles / (singles @ singles + (together**2).sum())
    for seed in range(200):
        rows = Sampling(1024, keep, seed).coalitions(16)
        unit = (rows - keep) / np.sqrt(keep * (1 - keep))
        _, low, high = additive_share(
            Sample.of(rows, keep), unit @ singles + (unit @ together * unit).sum(axis=1), 0.95
        )
        covered.append(low <= exact <= high)
    print(f"keep {keep}, share {exact:.2f}: covered {np.mean(covered):.1%}")
    assert 0.9 <= np.mean(covered) <= 0.99
