from itertools import combinations

import numpy as np
import pytest
import shapiq

from interact_ood import InputError
from interact_ood.interactions import (
    coalition_orders,
    harsanyi_dividends,
    members,
    noise_floor,
    order_share,
    order_strength,
    summed_strength,
)


@pytest.mark.parametrize("n", [1, 2, 5, 8])
def test_dividends_equal_shapiqs(n):
    values = np.random.default_rng(n).normal(size=2**n)
    theirs = shapiq.ExactComputer(game=lambda rows: values[rows @ 2 ** np.arange(n)], n_players=n)("Moebius", n)
    expected = [theirs[members(coalition)] for coalition in range(2**n)]
    np.testing.assert_allclose(harsanyi_dividends(values), expected, atol=1e-11)


@pytest.mark.parametrize("n", range(9))
def test_the_dividends_within_a_coalition_sum_to_its_reward(n):
    values = np.random.default_rng(n).normal(size=2**n)
    dividends = harsanyi_dividends(values)
    everyone = np.arange(2**n)
    sums = [dividends[everyone & coalition == everyone].sum() for coalition in everyone]
    np.testing.assert_allclose(sums, values, atol=1e-11)


def test_a_unanimity_game_has_one_dividend():
    dividends = harsanyi_dividends(3.0 * (np.arange(32) & 0b10110 == 0b10110))
    assert np.flatnonzero(dividends).tolist() == [0b10110]
    assert dividends[0b10110] == 3
    assert members(0b10110) == (1, 2, 4)


def test_games_are_transformed_row_by_row_in_float64_and_left_unchanged():
    values = np.asfortranarray(np.random.default_rng(0).normal(size=(3, 16)).astype(np.float32))
    before = values.copy()
    dividends = harsanyi_dividends(values)
    assert dividends.dtype == np.float64
    np.testing.assert_array_equal(dividends, [harsanyi_dividends(row) for row in values])
    np.testing.assert_array_equal(values, before)


def test_a_game_needs_a_value_for_every_coalition():
    with pytest.raises(InputError, match="got 6"):
        harsanyi_dividends(np.zeros(6))


def test_strengths_follow_their_definitions():
    dividends = np.random.default_rng(0).normal(size=32)
    sizes = [[abs(dividends[sum(1 << i for i in s)]) for s in combinations(range(5), m)] for m in range(6)]
    strength = order_strength(dividends)
    np.testing.assert_allclose(strength, [np.mean(order) for order in sizes])
    np.testing.assert_allclose(summed_strength(strength), [np.sum(order) for order in sizes])


def test_order_zero_is_in_no_share():
    assert order_share(np.array([100.0, 3, 1])).tolist() == [0, 0.75, 0.25]
    assert order_share(np.array([100.0, 0, 0])).tolist() == [0, 0, 0]


def test_the_noise_floor_is_what_noise_gives():
    dividends = harsanyi_dividends(np.random.default_rng(0).normal(0, 0.1, size=(4000, 64)))
    measured = [np.sqrt(np.mean(dividends[:, coalition_orders(6) == order] ** 2)) for order in range(7)]
    np.testing.assert_allclose(noise_floor(0.1, 6), measured, rtol=0.05)
