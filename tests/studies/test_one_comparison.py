"""A study gives the numbers of `compare` and `ood`, and each of its effects has one interval."""

import json
from dataclasses import astuple
from pathlib import Path

import pytest
from study_helpers import SMALL, study

import interact_ood
from interact_ood.reports.table import cell_text

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
SAMPLED = SMALL.replace("players = 5", "players = 'all'\ngrid = 4\nbudget = 128")


def run_of(method, seed, name="ID"):
    stem = f"own_resnet8_{method}_seed{seed}"
    sections = json.loads(Path(f"out/results/{stem}.json").read_text())["sections"]
    return Path("out/runs", stem, sections[f"profile of {name}"]["run"])


def assert_same(ours, theirs):
    """Result files keep four digits."""
    assert astuple(ours) == pytest.approx(astuple(theirs), rel=5e-3, abs=2e-3)


def study_name(reading):
    return "log-odds" if reading == "the reward" else reading


def test_compare_gives_the_effects_and_verdicts_of_a_study_with_unequal_seeds(sets, no_pages):
    text = SMALL.replace("stability_images = 2", "stability_images = 0")
    report = study(f"seeds = [1, 0]\n{text}[methods.logitnorm]\nseeds = [1]")
    runs = {
        "ce": [run_of("ce", 0), run_of("ce", 1)],
        "t2fnorm": [run_of("t2fnorm", 1), run_of("t2fnorm", 0)],  # they pair up by their numbers
        "logitnorm": [run_of("logitnorm", 1)],
    }
    compared = interact_ood.compare(runs)
    assert [Path("out", run) for run in report["models"].where(method="ce")["run"]] == runs["ce"]

    shares = [row | {"control": "log-odds"} for row in compared["verdicts"].rows] + compared["controls"].rows
    assert len(shares) == 2 * 5
    for theirs in shares:
        (ours,) = report["shares"].where(method=theirs["method"], reading=theirs["control"]).rows
        assert_same(ours["high_change"], theirs["high_change"])
        assert_same(ours["low_change"], theirs["low_change"])
    for theirs in compared["ratios"].rows:
        (ours,) = report["ratios"].where(method=theirs["method"], reading=study_name(theirs["reading"])).rows
        assert ours["log_ratio"].value == pytest.approx(theirs["log_ratio"], abs=2e-3)
        if theirs["change"]:
            assert_same(ours["change"], theirs["change"])
    for ours, theirs in zip(report["walsh"]["change"][1:], compared["walsh"]["change"][1:], strict=True):
        assert_same(ours, theirs)

    *methods, average, every = report["claims"].where(claim="Shifts strength to high orders").rows
    together = compared["together"].rows[0]
    assert [row["verdict"] for row in methods] == compared["verdicts"]["verdict"]
    assert (average["verdict"], every["verdict"]) == (together["verdict"], together["every"])
    assert_same(average["effect"], together["effect"])


@pytest.mark.parametrize("text", [SMALL, SAMPLED], ids=["exact", "sampled"])
def test_ood_gives_the_similarities_and_verdicts_of_a_study(text, sets, no_pages):
    report = study(text.replace("id_images = 4", "id_images = 9").replace("ood_images = 2", "ood_images = 8"))
    inside, near, far = (
        [run_of(method, 0, name) for method in ("ce", "t2fnorm")] for name in ("ID", "near.npy", "far.npy")
    )
    compared = interact_ood.compare_ood(inside, near=near, far=far)

    similarities = [row[key] for row in report["similarity"].rows for key in ("other_id", "near", "far")]
    for ours, theirs in zip(similarities, compared["similarity"]["similarity"], strict=True):
        assert_same(ours, theirs)
    claims = [row for row in report["claims"].rows if row["claim"].startswith(("Near-OOD", "Lowers"))]
    for ours, theirs in zip(claims, compared["claims"].rows, strict=True):
        assert ours["verdict"] == theirs["verdict"]
        assert_same(ours["effect"], theirs["near_minus_far"] or theirs["near_change"])
    if text == SAMPLED:
        degrees = interact_ood.compare(*inside)["verdicts"]["change"]
        for ours, theirs in zip(report["degrees"].where(method="t2fnorm")["change"], degrees, strict=True):
            assert_same(ours, theirs)


def test_an_effect_has_the_interval_of_its_hypothesis_in_every_table(no_pages):
    report = interact_ood.study(EXPERIMENTS / "confirm.toml", "out", report_only=True)
    assert report["hypotheses"]["verdict"] == ["holds", "holds", "inconclusive", "holds"]

    (claim,) = report["claims"].where(claim="Shifts strength to high orders", method="oe").rows
    (shares,) = report["shares"].where(method="oe", reading="log-odds").rows
    assert astuple(claim["effect"]) == pytest.approx((-0.022, -0.048, 0.004), abs=5e-4)
    assert (shares["high_change"], shares["low_change"]) == (claim["effect"], claim["second_effect"])
    assert shares["level"] == claim["level"]
    assert cell_text(claim["effect"], "+.1%") in report["hypotheses"]["evidence"][0]

    for text in set(report["claims"].where(method="every method")["claim"]):
        *methods, _, every = report["claims"].where(claim=text)["verdict"]
        assert (every == "holds") == (set(methods) == {"holds"})
        assert (every == "fails") == ("fails" in methods)
