"""Verdicts on made-up results with planted effects, and their statistics against SciPy's."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from study_helpers import FILE, evidence_of, made_up

from interact_ood.analysis.statistics.correlation import rank_correlation
from interact_ood.studies.migration import migrate
from interact_ood.studies.parsing import read_study
from interact_ood.studies.report.claims import judged_claims


def rows_of(study, methods):
    evidence = evidence_of(study, [result for seeds in methods.values() for result in seeds])
    return [claim.row() | {"controls": claim.control_rows()} for claim in judged_claims(evidence)]


def claims(seeds=3, **planted):
    Path("study.toml").write_text(FILE)
    study = read_study(Path("study.toml"))
    cells = [cell for cell in study.cells if cell.seed < seeds]
    methods = {
        arm.label: [made_up(cell, **planted.get(arm.label.replace("-", "_"), {})) for cell in cells if cell.arm is arm]
        for arm in study.arms
    }
    rows = rows_of(study, methods)
    return methods, lambda start, method: next(
        row for row in rows if row["claim"].startswith(start) and row["method"] == method
    )


@pytest.mark.parametrize("seeds", [1, 3])
@pytest.mark.parametrize(
    ("claim", "method", "holding", "failing"),
    [
        ("Detects", "oe", {"auroc": 0.85}, {"auroc": 0.75}),
        ("Shifts", "oe", {"tilt": 0.5}, {"tilt": -0.5}),
        ("Penalising high orders ruins", "low-order", {"auroc": 0.7}, {"auroc": 0.795}),
        ("Penalising low orders does not", "high-order", {"auroc": 0.795}, {"auroc": 0.7}),
        ("Penalising high orders lowers", "low-order", {"tilt": -0.5}, {"tilt": 0.5}),
        ("Penalising low orders lowers", "high-order", {"tilt": 0.5}, {"tilt": -0.5}),
        ("Near-OOD", "ce", {}, {"near": 5}),
        ("Lowers", "oe", {"near": 2, "far": 6}, {"near": 1, "far": 2}),
        ("The profile is stable over patch", "ce", {}, {"other_grid": 2}),
        ("Labels help a probe", "spectral-labeled", {"probes": (0.7, 0.95)}, {"probes": (0.5, 0.8)}),
        ("Labels help most", "spectral-labeled", {"probes": (0.7, 0.91)}, {"probes": (0.61, 0.99)}),
        ("Our question", "spectral-labeled", {"tilt": 0.5}, {"tilt": -0.5}),
    ],
)
def test_a_planted_effect_holds_and_its_opposite_fails(claim, method, holding, failing, seeds):
    for planted, verdict in ((holding, "holds"), (failing, "fails")):
        row = claims(seeds, **{method.replace("-", "_"): planted})[1](claim, method)
        # The OOD sets are planted to differ from ID in size alone, which the controls on shape must not confirm.
        assert (row["verdict"], row["survives"]) == (verdict, "no" if claim in ("Near-OOD", "Lowers") else "yes")
        assert not row["sets_disagree"]
        assert row["over"] == ("3 seeds and images" if seeds == 3 else "images (one seed)")


def test_no_effect_is_inconclusive_and_an_artefact_does_not_survive():
    assert claims(oe={"near": 1.2, "far": 6})[1]("Lowers", "oe")["verdict"] == "inconclusive"
    row = claims(oe={"tilt": 0.5, "control_tilt": 0})[1]("Shifts", "oe")
    assert (row["verdict"], row["survives"]) == ("holds", "no")


def test_a_mean_that_hides_a_set_on_the_other_side_says_so():
    row = claims(low_order={"auroc": 0.795, "gap": 0.05})[1]("Penalising high orders ruins", "low-order")
    assert (row["verdict"], row["sets_disagree"]) == ("fails", True)
    assert row["evidence"].endswith("the sets disagree: a -5.5%, b +4.5%")
    assert [control["sets_disagree"] for control in row["controls"]] == [False]


def test_a_claims_interval_holds_scipys_paired_one_over_seeds():
    methods, find = claims(oe={"auroc": 0.85})
    new, old = (
        [result.array("detection", "own", "auroc", "all")[0] for result in methods[name]] for name in ("oe", "ce")
    )
    row = find("Detects", "oe")
    low, high = stats.ttest_rel(new, old).confidence_interval(1 - 0.05 / 5)
    assert row["effect"].value == pytest.approx((low + high) / 2)
    assert 1 <= (row["effect"].high - row["effect"].low) / (high - low) < 1.2
    assert row["evidence"].endswith("saw outliers")


def test_the_rank_correlation_is_scipys_and_its_interval_keeps_its_level():
    samples = np.random.default_rng(0).normal(size=(1000, 2, 10))
    estimates = [rank_correlation(*sample) for sample in samples]
    assert estimates[0].value == pytest.approx(stats.spearmanr(*samples[0]).statistic)
    assert 0.01 < np.mean([estimate.sign != 0 for estimate in estimates]) < 0.06
    assert rank_correlation(np.arange(10), np.arange(10)).low < 0.99


def test_a_share_that_follows_detection_predicts_it():
    names = ("ce", "oe", "low_order", "high_order", "spectral_unlabeled", "spectral_labeled")
    _, find = claims(**{name: {"tilt": index / 5, "auroc": 0.6 + index / 20} for index, name in enumerate(names)})
    assert find("The high-order share", "all")["verdict"] == "holds"


def test_a_penalty_whose_training_cost_accuracy_by_itself_gets_no_verdict():
    methods, _ = claims(low_order={"auroc": 0.7})
    model = {"trained_as": {"constants": {"cancel_first_order": False, "running_statistics": True}}}
    caveats = migrate(methods["low-order"][0].cell, {"model": model}).caveats
    methods["low-order"] = [replace(seed, caveats=caveats) for seed in methods["low-order"]]
    rows = rows_of(read_study(Path("study.toml")), methods)
    assert {row["method"] for row in rows if row["claim"].startswith("Penalising")} == {"high-order"}
