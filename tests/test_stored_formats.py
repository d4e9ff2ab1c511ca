"""Files that an earlier version wrote, from synthetic images. They are never made again: only added to."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import sampled_run, small_run

import interact_ood

STORED = Path(__file__).parent / "stored" / "format-1"


@pytest.fixture(autouse=True)
def copies(scratch):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)


@pytest.fixture
def expected():
    return json.loads((STORED / "expected.json").read_text())


def test_an_interrupted_run_opens_whole(expected):
    run = interact_ood.open_run("run.h5")
    assert run.keys == expected["keys"]
    np.testing.assert_allclose([result.dividends for result in run], expected["dividends"], rtol=0, atol=1e-12)
    np.testing.assert_array_equal(run.column("image")[:, 0, 0], np.load("set.npz")["images"][:3, 0, 0])
    assert run.noise_floor()[0] > 0
    interact_ood.plot(run, "run.png")


def test_the_checkpoint_gives_the_runs_logits_and_carries_the_run_on():
    model, images = interact_ood.load_model(checkpoint="model", device="cpu"), interact_ood.load_dataset("set.npz")
    stored = interact_ood.open_run("run.h5").column("logits")
    fresh = small_run(model, images, "fresh.h5", players=5, indices=range(3))
    np.testing.assert_allclose(fresh.column("logits"), stored, rtol=0, atol=1e-4)
    assert small_run(model, images, players=5, indices=range(4)).computed == 1


def test_the_training_is_recognised_as_finished():
    before = Path("model/model.safetensors").read_bytes()
    interact_ood.train("ce", "resnet8", interact_ood.load_dataset("set.npz"), "model", epochs=2, progress=False)
    assert Path("model/model.safetensors").read_bytes() == before


def test_the_study_is_recorded_and_gives_its_figures(expected):
    assert interact_ood.study("study.toml", dry_run=True, device="cpu").facts["recorded"] == 2
    report = interact_ood.study("study.toml", report_only=True)
    assert [estimate.value for estimate in report["detection"]["auroc"]] == pytest.approx(expected["auroc"])


def test_an_interrupted_sampled_run_opens_whole_and_is_carried_on():
    shutil.copytree(STORED.with_name("format-2"), ".", dirs_exist_ok=True)
    run, expected = interact_ood.open_run("sampled.h5"), json.loads(Path("sampled.json").read_text())
    assert [result.budget for result in run] == [140, 64]
    for result, values in zip(run, expected, strict=True):
        np.testing.assert_allclose(result.values, values, rtol=0, atol=1e-12)
    model, images = interact_ood.load_model(checkpoint="model", device="cpu"), interact_ood.load_dataset("set.npz")
    old, new = (sampled_run(model, images, out, budget=140, indices=[0, 1]) for out in ("sampled.h5", "fresh.h5"))
    assert old.computed == 1 and np.array_equal(old.column("coalitions"), new.column("coalitions"))
    np.testing.assert_allclose(old.column("values"), new.column("values"), rtol=0, atol=1e-4)


def test_a_run_of_a_replaced_score_opens_whole_but_is_not_carried_on_or_compared():
    shutil.copytree(STORED.with_name("format-2"), ".", dirs_exist_ok=True)
    run, expected = interact_ood.open_run("scored.h5"), json.loads(Path("scored.json").read_text())
    np.testing.assert_allclose([result.values for result in run], expected, rtol=0, atol=1e-12)
    assert run.header.work.score["name"] == "gen"
    model, images = interact_ood.load_model(checkpoint="model", device="cpu"), interact_ood.load_dataset("set.npz")
    with pytest.raises(interact_ood.InputError, match="score method"):
        small_run(model, images, "scored.h5", players=4, reward="gen", indices=range(3))
    fresh = small_run(model, images, "fresh.h5", players=4, reward="gen", indices=range(len(run)))
    np.testing.assert_allclose(fresh.column("values"), expected, atol=1e-5)  # no probability here was ever clamped
    with pytest.raises(interact_ood.InputError, match="cannot be compared"):
        interact_ood.compare(run, fresh)
    assert ["earlier version" in " ".join(interact_ood.sparsity(one).notes) for one in (run, fresh)] == [True, False]


def test_a_run_of_cues_gives_its_split():
    shutil.copytree(STORED.with_name("format-3"), ".", dirs_exist_ok=True)
    report = interact_ood.open_cues("cues.h5")
    expected = json.loads(Path("cues.json").read_text())
    assert report["sets"]["auroc"][0].value == pytest.approx(expected["auroc"], abs=1e-12)
    assert {row["cue"]: row["effect"].value for row in report["cues"].rows} == pytest.approx(expected["effects"])
    report.save("cues.png")
