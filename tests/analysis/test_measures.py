"""Measures are all that a comparison needs, and a new one is made in one file."""

import numpy as np
import pytest
import torch
from helpers import fake_run, random_logits, sampled_run
from torch import nn

from interact_ood import compare, load_model
from interact_ood.analysis import measures
from interact_ood.analysis.comparison import DOWN, UP, Claim, compare_methods
from interact_ood.analysis.measures import Measure, Values
from interact_ood.analysis.shift.claims import BY_DEGREE, BY_RATIO, BY_SHARES
from interact_ood.analysis.statistics.verdicts import verdict
from interact_ood.store import reader

REACH = Measure("reach")


@pytest.fixture
def groups():
    return {
        name: [fake_run(f"{name}{seed}.h5", random_logits(seed, rough=rough)) for seed in range(3)]
        for name, rough in (("ce", 0.1), ("oe", 0.3), ("dal", 0.03))
    }


def estimates(comparison, part=0):
    return [comparison.effects[method][part].estimate for method in comparison.methods]


def test_stored_strengths_give_the_numbers_of_compare(groups):
    report = compare(groups, seed=5)
    stored = {
        name: Values(np.array([run.column("order_strength") for run in runs]), 6) for name, runs in groups.items()
    }
    shares = compare_methods(BY_SHARES, stored, seed=5)
    assert estimates(shares, 0) == report["verdicts"]["high_change"]
    assert estimates(shares, 1) == report["verdicts"]["low_change"]
    assert estimates(compare_methods(BY_RATIO, stored, seed=5)) == report["ratios"]["change"][1:3]


def test_a_geometric_measure_changes_relatively():
    degrees = np.random.default_rng(0).uniform(2, 3, (1, 30))
    by_method = {"old": Values(degrees, 16), "new": Values(1.5 * degrees, 16)}
    (change,) = estimates(compare_methods(BY_DEGREE, by_method))
    assert (change.low, change.value, change.high) == pytest.approx((0.5, 0.5, 0.5))


@pytest.mark.parametrize(("direction", "expected"), [(UP, "holds"), (DOWN, "fails")])
def test_a_claim_on_any_measure_is_judged_of_each_method_of_their_average_and_of_all(direction, expected):
    noise = np.random.default_rng(0).normal(size=(3, 5, 40))
    means = {"old": 0, "more": 2, "same": 0}
    by_method = {name: Values(mean + rows, 6) for (name, mean), rows in zip(means.items(), noise, strict=True)}
    comparison = compare_methods(Claim("reach", (REACH,), (direction,)), by_method)
    assert comparison.level == 0.975
    assert [verdict(comparison.effects[name]) for name in comparison.methods] == [expected, "inconclusive"]
    (average,) = comparison.average_effects()
    assert average.estimate.low < 1 < average.estimate.high and verdict([average]) == expected
    assert comparison.verdict_on_every_method() == ("inconclusive" if direction == UP else "fails")


def test_a_new_measure_gets_a_table_in_compare(groups, monkeypatch):
    of_exact = measures._of_exact

    def reach(run):
        return np.ptp(run.column("values"), axis=1)

    def with_reach(run, *options):
        return of_exact(run, *options) | {(REACH, measures.REWARD): reach(run)}

    monkeypatch.setattr(measures, "_of_exact", with_reach)
    table = compare(groups)["reach"]
    means = np.array([np.mean([reach(run) for run in runs]) for runs in groups.values()])
    assert table["mean"] == pytest.approx(means)
    assert [change.value for change in table["change"][1:]] == pytest.approx(means[1:] - means[0])


def test_each_image_keeps_its_common_scale_however_a_run_is_read(monkeypatch):
    sizes = np.arange(1, 21)[:, None, None]
    runs = [fake_run(f"{seed}.h5", sizes * random_logits(seed, 20)) for seed in range(2)]
    at_once = compare(*runs)["controls"]["high_change"]
    monkeypatch.setattr(reader, "_BLOCK_BYTES", 12_000)
    assert len(list(runs[0].blocks(["values", "logits"]))) > 1
    in_blocks = compare(*runs)["controls"]["high_change"]
    assert [change.value for change in in_blocks] == pytest.approx([change.value for change in at_once], abs=1e-12)


def test_a_constant_model_is_left_out_of_a_comparison_of_degrees(images):
    runs = {}
    for name in ("old", "constant", "new"):
        network = nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, 3))
        if name == "constant":
            network[1].weight.data = torch.zeros_like(network[1].weight)
        model = load_model(network, input_size=32, mean=[0.5] * 3, std=[0.25] * 3)
        runs[name] = sampled_run(model, images, f"{name}.h5", limit=3, target=0)
    report = compare(runs)
    assert "constant" in report.findings[-1]
    assert report["verdicts"] == compare({name: runs[name] for name in ("old", "new")})["verdicts"]
