import numpy as np
import pytest
import shapiq
from scipy.optimize import linprog

from interact_ood import InputError
from interact_ood.interactions import coalition_orders, harsanyi_dividends, indices, jaccard, members
from interact_ood.interactions.and_or import sparsest_and_or
from interact_ood.interactions.walsh import additive_basis, approximations_of_full, mean_degree


def game(n, seed=0):
    return np.random.default_rng(seed).normal(size=2**n)


def triggers(n):
    """Whether coalition T (rows) sets off the AND and the OR effect of S (columns)."""
    t = np.arange(2**n)[:, None]
    s = np.arange(2**n)
    return (t & s == s).astype(float), (t & s != 0).astype(float)


@pytest.mark.parametrize("n", [1, 3, 6])
def test_indices_equal_shapiqs(n):
    values = game(n)
    dividends = harsanyi_dividends(values)
    computer = shapiq.ExactComputer(game=lambda rows: values[rows @ 2 ** np.arange(n)], n_players=n)

    def theirs(index, order, coalitions):
        values_by_coalition = computer(index, order)
        return [values_by_coalition[members(int(coalition))] for coalition in coalitions]

    singles = 2 ** np.arange(n)
    everyone = range(1, 2**n)
    np.testing.assert_allclose(indices.shapley_values(dividends), theirs("SV", 1, singles), atol=1e-10)
    np.testing.assert_allclose(indices.banzhaf_values(dividends), theirs("BV", 1, singles), atol=1e-10)
    np.testing.assert_allclose(indices.shapley_interactions(dividends)[1:], theirs("SII", n, everyone), atol=1e-10)
    for order in range(1, n + 1):
        ours = indices.shapley_taylor(dividends, order)[1:]
        np.testing.assert_allclose(ours, theirs("STII", order, everyone), atol=1e-10)


def test_or_interactions_rebuild_the_game():
    values = game(5)
    effects = indices.or_interactions(values)
    np.testing.assert_allclose(effects[0] + triggers(5)[1] @ effects, values, atol=1e-12)


@pytest.mark.parametrize("tolerance", [0, 0.04, 0.5])
@pytest.mark.parametrize("n", range(1, 7))
def test_the_and_or_split_is_as_sparse_as_linprogs(n, tolerance):
    values = game(n, n) + coalition_orders(n)
    bound = tolerance * abs(values[-1] - values[0])
    (ands, ors) = triggers(n)
    size = 2**n - 1
    effects = np.c_[ands[1:, 1:], ors[1:, 1:]]
    best = linprog(
        np.r_[np.ones(4 * size), np.zeros(size)],
        A_eq=np.c_[effects, -effects, np.eye(size)],
        b_eq=values[1:] - values[0],
        bounds=[(0, None)] * 4 * size + [(-bound, bound)] * size,
    )
    split = sparsest_and_or(values, tolerance)
    assert np.abs(split.and_effects[1:]).sum() + np.abs(split.or_effects).sum() == pytest.approx(best.fun, rel=1e-6)
    np.testing.assert_allclose(ands @ split.and_effects + ors @ split.or_effects, values + split.residual, atol=1e-10)
    assert np.abs(split.residual).max() <= bound + 1e-12
    assert split.gap < 1e-6


def test_a_planted_and_and_or_are_recovered():
    ands, ors = triggers(8)
    split = sparsest_and_or(2 * ands[:, 0b111] - 3 * ors[:, 0b1111100])
    np.testing.assert_allclose(split.and_effects, 2 * np.eye(256)[0b111], atol=1e-5)
    np.testing.assert_allclose(split.or_effects, -3 * np.eye(256)[0b1111100], atol=1e-5)


def test_the_and_or_split_of_too_many_players_is_refused():
    with pytest.raises(InputError, match="at most 13"):
        sparsest_and_or(np.zeros(2**14))


def test_walsh_approximations_are_least_squares_fits():
    values = game(5)
    (monomials, _) = triggers(5)
    expected = []
    for degree in range(6):
        basis = monomials[:, coalition_orders(5) <= degree]
        expected.append(basis @ np.linalg.lstsq(basis, values)[0])
    np.testing.assert_allclose(approximations_of_full(values), [fit[-1] for fit in expected], atol=1e-12)
    basis = additive_basis(len(values).bit_length() - 1)
    np.testing.assert_allclose(values @ basis.T @ basis / len(values), expected[1], atol=1e-12)


def test_the_mean_degree_of_known_games():
    orders = coalition_orders(6)
    assert [mean_degree(v) for v in (np.ones(64), 3.0 * orders + 1, (-1.0) ** orders)] == pytest.approx([0, 1, 6])


def test_jaccard_is_minima_over_maxima():
    assert jaccard(np.array([[1.0, 4], [0, 0]]), np.array([[2.0, 2], [0, 0]])).tolist() == [0.5, 1]
