import numpy as np
import pytest
from helpers import fake_run, random_logits

from interact_ood import InputError, decompose, indices, sparsity
from interact_ood.interactions import coalition_orders, subset_sums


def run_of(values):
    return fake_run("run.h5", np.array(values, dtype=float)[..., None], reward="logit")


@pytest.mark.parametrize("n", [1, 2, 5, 9, 12])
def test_theorem_two_holds_for_every_pair_of_counts(n):
    result = run_of([np.random.default_rng(n).normal(5, 30, 2**n)])[0]
    for k2 in range(n + 1):
        for k1 in range(k2 + 1):
            facts = decompose(result, k1 / n, k2 / n).facts
            assert (facts["k1"], facts["k2"]) == (k1, k2)
            assert abs(facts["sum"] - facts["measured"]) <= 1e-9 * np.abs(result.values).max()


def test_the_terms_of_a_known_game():
    """v = |T|^2 has dividends of 1 at order 1 and 2 at order 2."""
    squares = coalition_orders(6) ** 2
    report = decompose(run_of([squares, 3 * squares]), 0.4, 0.9)
    assert report["orders"]["weight"] == [0, 3, 9, 10, 5, 1, 0]
    assert [term.value for term in report["orders"]["term"]] == [0, 6, 36, 0, 0, 0, 0]
    assert report.facts["measured"] == 2 * (25 - 4)
    assert "From 2 to 5 of 6 players (0.4 and 0.9, rounded down)" in report.details()
    assert decompose("run.h5", 0.4, 0.9, image=0).facts["measured"] == 21


@pytest.mark.parametrize("fractions", [(0.8, 0.2), (-0.1, 0.5), (0, 3), (np.nan, 1)])
def test_bad_fractions_are_refused(fractions):
    with pytest.raises(InputError, match="0 <= m1 <= m2 <= 1"):
        decompose(run_of([[0, 1]]), *fractions)


def test_sparsity_of_a_planted_game():
    dividends = np.zeros(16)
    dividends[[0, 0b0001, 0b0110, 0b1111]] = 50, 10, -4, 0.25
    report = sparsity(run_of([subset_sums(dividends)]))
    found = {row["measure"]: row["mean"].value for row in report["measures"].rows}
    spread = subset_sums(dividends).std()
    expected = {"salient": 2, "salient_order": 1.5, "salient_error": 0.25 / 4 / spread, "high_mass": 0.25 / 14.25}
    # Player 0 always helps, and player 3 once; the mean reward peaks with all four players.
    assert found == pytest.approx(expected | {"monotone": 9 / 32, "range": 6.25})
    assert report["top_k"].where(k=4)["median"] == [0]
    assert report["curve"]["median"][:4] == [1, 0.4, 0.025, 0]


def test_index_tables_name_the_players_of_each_value():
    run = fake_run("run.h5", random_logits(0, n_players=4))
    assert indices(run, "banzhaf", image=2)["values"]["value"] == run[2].banzhaf_values().tolist()
    taylor = indices(run, "shapley-taylor", order=2)["values"]
    assert taylor.where(players="1 3")["value"] == [run[0].shapley_taylor(2)[0b1010]]
    assert sum(taylor["value"]) == pytest.approx(run[0].values[-1] - run[0].values[0])
    largest = indices(run, "and", top=1)["largest"].rows[0]
    assert largest["value"] == run[0].strongest(1)[0][1]
