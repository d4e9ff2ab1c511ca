"""Whether a result agrees with the papers follows from what is tested, and not from its verdict or its words."""

from pathlib import Path

import pytest
from study_helpers import FILE, evidence_of, made_up

import interact_ood
from interact_ood.studies.parsing import read_study
from interact_ood.studies.report.conclusion import main_claims
from interact_ood.studies.report.primary import judge_hypotheses

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
RISES = {"tilt": 0.5, "auroc": 0.85}
FALLS = {"tilt": -0.5, "auroc": 0.75}


def judged(keys, **planted):
    methods = "oe = {}, dal = {}, again = {method = 'ce'}"
    hypothesis = f"hypotheses.h = {{says = 'This agrees with the papers', {keys}}}"
    Path("study.toml").write_text(FILE.replace("oe = {}", methods) + hypothesis)
    study = read_study(Path("study.toml"))
    results = [made_up(cell, **planted.get(cell.arm.label.replace("-", "_"), {})) for cell in study.cells]
    (row,) = judge_hypotheses(evidence_of(study, results))
    return row


@pytest.mark.parametrize("measure", ["high share", "low share", "AUROC"])
@pytest.mark.parametrize("direction", ["up", "down"])
@pytest.mark.parametrize("of", ["average", "every", "some"])
def test_agreement_follows_the_effect_whichever_way_the_hypothesis_points(measure, direction, of):
    keys = f"measure = '{measure}', direction = '{direction}', of = '{of}'"
    rising = judged(keys, oe=RISES, dal=RISES)
    falling = judged(keys, oe=FALLS, dal=FALLS)
    assert (rising["papers"], falling["papers"]) == ("agrees", "contradicts")
    assert {rising["verdict"], falling["verdict"]} == {"holds", "fails"}


@pytest.mark.parametrize(
    ("keys", "planted", "verdict", "stance"),
    [
        ("direction = 'up', of = 'some'", {"oe": RISES, "dal": FALLS}, "holds", "contradicts"),
        ("direction = 'up', of = 'some'", {"oe": RISES}, "holds", "agrees in part"),
        ("direction = 'up', of = 'every'", {"oe": RISES}, "inconclusive", "cannot tell"),
        ("direction = 'up', negligible = 0.1", {}, "negligible", "no support"),
        ("direction = 'down', methods = 'low-order'", {"low_order": FALLS}, "holds", "agrees"),
        ("direction = 'up', methods = ['oe', 'low-order']", {"oe": RISES, "low_order": RISES}, "holds", "no claim"),
        ("direction = 'up', methods = 'again'", {"again": RISES}, "holds", "no claim"),
        ("direction = 'up', methods = 'oe', against = 'dal'", {"oe": RISES}, "holds", "no claim"),
        ("direction = 'up', methods = 'spectral-labeled'", {"spectral_labeled": RISES}, "holds", "no claim"),
        ("direction = 'up', reading = 'centred logit'", {"oe": RISES, "dal": RISES}, "holds", "no claim"),
    ],
)
def test_the_papers_claim_one_thing_of_all_their_methods_and_nothing_else(keys, planted, verdict, stance):
    row = judged(f"measure = 'high share', {keys}", **planted)
    assert (row["verdict"], row["papers"]) == (verdict, stance)


def test_a_hypothesis_that_holds_is_said_to_contradict_the_papers(no_pages):
    report = interact_ood.study(EXPERIMENTS / "confirm.toml", "out", report_only=True)
    assert report["hypotheses"]["papers"] == ["contradicts", "no claim", "no claim", "no claim"]
    answer = " ".join(report.answer)
    assert "agree with the papers on detection. They partly contradict the papers on the shift" in answer
    assert 'some methods lower the high share", holds, but contradicts the papers' in answer
    assert "LogitNorm and DAL relied less on high orders" in answer
    assert "The papers did not try Outlier Exposure" in answer


def test_the_papers_claim_nothing_of_a_penalty_at_another_weight(no_pages):
    report = interact_ood.study(EXPERIMENTS / "penalties.toml", "out", report_only=True)
    assert {row["method"]: row["papers"] for row in main_claims(report["claims"])} == {
        "low-order 0.1": "contradicts",
        "high-order 0.1": "agrees",
        **dict.fromkeys(["low-order 1", "low-order 10", "high-order 1", "high-order 10"], "no claim"),
    }
    assert "accuracy of low-order 10 also fell, from 83% to 60%" in " ".join(report.answer)
