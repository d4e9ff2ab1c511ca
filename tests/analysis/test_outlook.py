"""What an inconclusive result says, and one verdict on several methods."""

import numpy as np
import pytest
from scipy import stats

from interact_ood.analysis.shift.few_images import degrees_carried_by_few, strengths_carried_by_few
from interact_ood.analysis.statistics.averages import log_ratio
from interact_ood.analysis.statistics.outlook import data_needed, growth_needed, outlook
from interact_ood.analysis.statistics.statistic import Basis, Statistic
from interact_ood.analysis.statistics.verdicts import Effect, joint_verdict
from interact_ood.reports.intervals import t_interval


def effect(value, error=1.0, count=5, direction=1, level=0.95, unit="seeds"):
    estimate = t_interval(value, error, count - 1, level)
    return Effect("x", estimate, direction, spec="+.1f", basis=Basis({unit: count}, count - 1, level))


@pytest.mark.parametrize(("value", "count", "level"), [(1.5, 3, 0.95), (0.5, 5, 0.99), (-1, 200, 0.95), (2, 4, 0.99)])
def test_the_data_needed_give_the_power_of_the_noncentral_t(value, count, level):
    needed = round(count * growth_needed(effect(value, count=count, level=level)))

    def power(n):
        return stats.nct.sf(stats.t.ppf((1 + level) / 2, n - 1), n - 1, abs(value) * np.sqrt(n / count))

    assert power(needed - 1) - 0.01 < 0.8 < power(needed) + 0.01


def test_an_inconclusive_claim_says_what_it_rules_out_and_what_would_decide_it():
    assert "x above +3.8" in outlook([effect(1)])
    assert "about 42 seeds" in outlook([effect(1)])
    assert "x below -2.8" in outlook([effect(0, direction=-1)])
    assert "more than 5,000 images" in outlook([effect(0.01, count=50, unit="images")])
    opposed = outlook([effect(5), effect(1, direction=-1)])
    assert "opposite ways" in opposed and "seeds" not in opposed
    assert data_needed([effect(5), effect(1)]) == "about 42 seeds"
    assert data_needed([effect(5), effect(1, direction=-1)]) == data_needed([effect(5)]) == ""
    assert outlook([effect(5)]) == outlook([effect(-5)]) == outlook([effect(1, count=1)]) == ""


@pytest.mark.parametrize(
    ("values", "every", "some"),
    [
        ((3, 3, 3), "holds", "inconclusive"),  # each is clear for itself, and none after the correction
        ((9, 0, 0), "inconclusive", "holds"),
        ((9, 9, -9), "fails", "holds"),
        ((-3, -3, -3), "inconclusive", "fails"),
    ],
)
def test_claims_about_every_method_and_about_some(values, every, some):
    methods = {str(place): lambda level, one=one: [effect(one, level=level)] for place, one in enumerate(values)}
    assert (joint_verdict(methods, 0.95, True), joint_verdict(methods, 0.95, False)) == (every, some)


def test_the_log_ratio_counts_every_image_alike():
    strengths = np.ones((1, 3, 13))
    strengths[0, 0, 10:] = 1000
    assert log_ratio(strengths).value == pytest.approx(np.log(3 / 2) + np.log(1000) / 3)
    assert log_ratio(strengths * np.array([1, 50, 7])[:, None]).value == pytest.approx(log_ratio(strengths).value)
    assert np.isfinite(log_ratio(np.zeros((1, 3, 13))).draws).all()


def test_a_mean_that_a_few_images_carry_is_named():
    even, heavy = np.ones((2, 2, 40, 13))
    heavy[:, :2] = 19
    (note,) = strengths_carried_by_few({"plain": {"a": even, "b": even}, "control": {"a": even, "b": heavy}})
    assert "2 of 40 images hold 50% for b (control)." in note
    heavier = np.where(heavy > 1, 57, 1)
    (note,) = strengths_carried_by_few({"plain": {"a": heavy, "b": heavier, "c": heavy}})
    assert "2 of 40 images hold 50% to 75% for every method (plain)." in note
    assert strengths_carried_by_few({"plain": {"too few": heavy[:, :10]}}) == []


def test_a_change_that_a_few_images_carry_is_named():
    logs = np.full((1, 100), 0.1)
    logs[0, :5] = 2.1  # doubles the mean
    (note,) = degrees_carried_by_few({"grey": {"ce": np.ones((1, 100)), "oe": np.exp(logs)}})
    assert "mean degree" in note and "50% for oe (grey)" in note
    even, tilted = np.ones((2, 1, 100, 13))
    tilted[..., 1:3] = np.exp(-logs)[..., None]
    (note,) = strengths_carried_by_few({"plain": {"ce": even, "oe": tilted}})
    assert "log ratio" in note and "50% for oe (plain)" in note


@pytest.mark.parametrize("change", [0, 0.02, 0.1])
def test_normal_noise_is_seldom_taken_for_a_few_images(change):
    logs = np.random.default_rng(0).normal(1, 0.1, (200, 2, 1, 200))
    notes = [degrees_carried_by_few({"grey": {"ce": np.exp(old), "oe": np.exp(new + change)}}) for old, new in logs]
    assert sum(map(bool, notes)) <= 2


def test_an_average_of_methods_is_on_the_seeds_that_all_have():
    first, second = Statistic(np.array([[1.0, 2, 9]]), 5), Statistic(np.array([[3.0, 6]]), 5)
    assert Statistic.average([first, second]).draws.tolist() == [[2, 4]]
