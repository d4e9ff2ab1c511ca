"""No interval reaches beyond what its measure can be, however few the images and seeds."""

import numpy as np
import pytest
from helpers import fake_run, random_logits, sampled_run

from interact_ood import Grid, compare, compare_ood, indices, load_model, sparsity, stability
from interact_ood.analysis.statistics.outlook import growth_needed
from interact_ood.analysis.statistics.statistic import FRACTION, Statistic
from interact_ood.analysis.statistics.verdicts import Effect


def reach(report, table, *keys):
    """The lowest and the highest end of the intervals in some columns."""
    estimates = [estimate for key in keys for estimate in report[table][key] if estimate is not None]
    return min(estimate.low for estimate in estimates), max(estimate.high for estimate in estimates)


def test_a_margin_of_stability_lies_between_minus_one_and_one(model, images):
    report = stability(model, images, limit=5, draws=1, players=Grid(count=4), progress=False)
    assert np.abs(reach(report, "similarity", "share_margin", "strength_margin")).max() == 1


def test_a_change_in_share_is_at_most_all_of_it():
    groups = {
        name: [fake_run(f"{name}{seed}.h5", random_logits(seed, 2, rough=rough)) for seed, rough in enumerate(levels)]
        for name, levels in (("old", (0.001, 5)), ("new", (5, 0.001)))
    }
    report = compare(groups)
    for table in ("verdicts", "controls"):
        assert reach(report, table, "high_change", "low_change") == (-1, 1)
    assert reach(report, "orders", "change") == (-1, 1)
    assert reach(report, "summary", "high_points") == (-100, 100)
    assert reach(report, "walsh", "change") == (-6, 6)


def test_a_change_in_similarity_lies_between_minus_one_and_one():
    rough = np.array([0.01, 3])[:, None, None]
    runs = {
        name: [
            fake_run(f"{name}{seed}.h5", random_logits(seed + place, 2, rough=rough), weights=str(seed), source=name)
            for seed in (0, 10)
        ]
        for place, name in enumerate(("inside", "near", "far"))
    }
    report = compare_ood(**runs, ceiling=False)
    assert reach(report, "similarity", "change") == (-1, 1)
    assert reach(report, "claims", "near_minus_far", "near_change", "far_change") == (-1, 1)


def test_a_mean_degree_is_at_most_the_number_of_players(images):
    players = Grid(2, "all")
    runs = [sampled_run(load_model(f"zoo:{name}"), images, f"{name}.h5", players, limit=2) for name in ("ce", "oe")]
    report = compare({"old": runs, "new": runs[::-1]})
    lowest, highest = reach(report, "degrees", "mean_degree", "logit_degree")
    assert 1 <= lowest < highest <= 4
    assert reach(report, "verdicts", "change") == pytest.approx((1 / 4 - 1, 4 - 1))


def test_counts_orders_and_j_stay_in_their_range():
    run = fake_run("run.h5", random_logits(0, 2, rough=np.array([0.001, 3])[:, None, None]))
    counts = sparsity(run)["measures"]
    for measure, most in (("salient", 63), ("salient_order", 6)):
        (mean,) = counts.where(measure=measure)["mean"]
        assert (mean.low, mean.high) == (1, most)
    lowest, highest = reach(indices(run, "multi-order"), "values", "j")
    assert 0 <= lowest < highest <= 5


def test_cutting_an_interval_does_not_make_its_claim_look_easier_to_decide():
    def needed(**bounds):
        old = Statistic(np.full((3, 2), 0.4), 50, **bounds)
        new = Statistic(np.tile([0.2, 0.9], (3, 1)), 50, **bounds)
        return growth_needed(Effect("share", new.change(old), 1, basis=new.basis(baseline=old)))

    assert needed(bounds=FRACTION) == needed() > 10
