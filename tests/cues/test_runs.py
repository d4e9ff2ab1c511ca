"""Storing, carrying on, sharing out and drawing a run of cues."""

import json
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from cue_helpers import contrast_score, cues, effects, photos
from helpers import small_run, torchrun

import interact_ood
from interact_ood import Cue, InputError
from interact_ood.attribution.cues import job
from interact_ood.attribution.cues.job import CueJob

INSIDE = photos(30, 0)
DULL = photos(30, 1, contrast=0.5)
FEW = {"cue": ["brightness", "contrast"], "score": "energy"}


def tables(report):
    return report.to_dict()["tables"]


def test_an_interrupted_run_carries_on_and_a_finished_one_takes_another_set(plain, monkeypatch):
    whole = cues(plain, INSIDE, {"dull": DULL}, out="whole.h5", **FEW)
    solve = CueJob.solve

    def stopping(work, group):
        if group.number == 4:
            raise KeyboardInterrupt
        return solve(work, group)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CueJob, "solve", stopping)
        cues(plain, INSIDE, {"dull": DULL}, out="run.h5", **FEW)
    with pytest.raises(InputError, match="finished yet"):
        interact_ood.open_cues("run.h5")
    resumed = cues(plain, INSIDE, {"dull": DULL}, out="run.h5", **FEW)
    assert resumed.facts["computed"] == 20 and tables(resumed) == tables(whole) and not Path("run.h5.parts").exists()

    more = cues(plain, INSIDE, {"dark": photos(30, 2, brightness=0.3)}, shifted={"dull": DULL}, out="run.h5", **FEW)
    assert more.facts["computed"] == 60 and "flags" in more.answer[1]
    assert sorted(interact_ood.open_cues("run.h5").answer) == sorted(more.answer)
    assert cues(plain, INSIDE, {"dull": DULL}, out="run.h5", **FEW).answer == whole.answer


def test_shards_give_the_same_report_in_one_file_or_merged(plain):
    whole = cues(plain, INSIDE, DULL, out="whole.h5", **FEW)
    first = cues(plain, INSIDE, DULL, out="shared.h5", shard=(1, 2), **FEW)
    assert first.facts["pending"] == 30 and "left to others" in str(first)
    assert tables(cues(plain, INSIDE, DULL, out="shared.h5", shard=(0, 2), **FEW)) == tables(whole)
    for index in range(2):
        cues(plain, INSIDE, DULL, out=f"{index}.h5", shard=(index, 2), **FEW)
    assert tables(interact_ood.open_cues(interact_ood.merge(["0.h5", "1.h5"], "merged.h5"))) == tables(whole)


def test_other_work_is_never_taken_for_the_stored(plain):
    weight = [1.0]
    gain = [1.0]

    def score(images):
        is_made_up = images.amin(dim=(1, 2, 3)) < 0  # so only the real images show the change
        return contrast_score(images) * torch.where(is_made_up, 1.0, weight[0])

    red = Cue("red", lambda images: images[:, 0].mean(axis=(1, 2)), lambda images, _: images * gain[0] * 0.9)
    options = {"score": score, "cue": [red, "contrast"]}

    def require_new_work(second, message):
        with pytest.raises(InputError, match=message):
            cues(plain, INSIDE, {"second": second}, out="run.h5", **options)
        assert cues(plain, INSIDE, {"second": second}, **options).facts["computed"] == 60

    cues(plain, INSIDE, {"second": DULL}, out="run.h5", **options)
    before = Path("run.h5").read_bytes()
    assert [cues(plain, INSIDE, {"second": DULL}, **options).facts["computed"] for _ in range(2)] == [60, 0]
    require_new_work(photos(30, 3), "other images")
    gain[0] = 0.8
    require_new_work(DULL, "no longer edit")
    weight[0] = -1.0
    require_new_work(DULL, "score no longer")
    with pytest.raises(InputError, match=r"id.images"):
        cues(plain, photos(30, 4), {"second": DULL}, out="run.h5", **options)
    assert Path("run.h5").read_bytes() == before


@pytest.fixture
def files():
    np.save("id.npy", photos(30, 0, (32, 32)))
    np.save("dull $x$.npy", photos(30, 1, (32, 32), contrast=0.5))
    return ["--dataset", "id.npy", "--ood", "dull $x$.npy", "--cue", "contrast", "--device", "cpu"]


def test_the_command_stores_each_model_and_plot_draws_them_without_torch(cli, files, model, images):
    shown = json.loads(
        cli("cues", "--model", "zoo:oe", "zoo:ce", *files, "--out", "both", "--out", "a.svg", "--json").stdout
    )
    assert [row["model"] for row in shown["tables"]["gains"]] == ["ce"] and "dull $x$" in Path("a.svg").read_text()
    script = (
        "import sys, interact_ood_cli; interact_ood_cli.main(standalone_mode=False); assert 'torch' not in sys.modules"
    )
    plotted = subprocess.run([sys.executable, "-c", script, "plot", "both", "--json"], check=True, capture_output=True)
    (gain,) = json.loads(plotted.stdout)["tables"]["gains"]
    assert (gain["model"], gain["gain"]) == ("oe", -shown["tables"]["gains"][0]["gain"])
    assert Path("both/overview.png").is_file()

    assert "run of cues" in cli("sparsity", shown["runs"]["ce"], code=None).stderr
    small_run(model, images, "both/patches.h5")
    assert "Drew 1 run" in cli("plot", "both").stdout


def test_the_command_takes_a_saved_detector_and_a_cue_from_a_file(cli, files):
    Path("mine.py").write_text(
        "from interact_ood import Cue\n"
        "mean = lambda images: images.mean(axis=(1, 2, 3))\n"
        "glow = Cue('glow', mean, lambda images, wanted: images + (wanted - mean(images))[:, None, None, None])\n"
    )
    np.save("clean.npy", photos(60, 5, (32, 32)))
    cli("fit", "--model", "zoo:ce", "--dataset", "clean.npy", "--score", "knn", "--out", "my.detector")
    files[2] = "--shifted"
    shown = json.loads(cli("cues", "--detector", "my.detector", *files, "--cue", "mine.py:glow", "--json").stdout)
    assert [row["cue"] for row in shown["tables"]["flagged_cues"]] == ["glow", "contrast"]
    assert shown["tables"]["flagged"][0]["threshold"] == interact_ood.load_detector("my.detector").threshold
    files[1] = "clean.npy"
    assert "fitted on them: 21 images" in " ".join(cli("cues", "--detector", "my.detector", *files).stdout.split())
    assert "The detector flags" in shown["answer"][0] and Path(shown["files"][0]).is_file()


def test_torchrun_shares_the_groups_and_answers_once(cli, files):
    arguments = ["cues", "--model", "zoo:ce", *files, "--json"]
    shared = json.loads(torchrun("-m", "interact_ood_cli", *arguments, "--out", "shared.h5"))
    alone = json.loads(cli(*arguments, "--out", "alone.h5").stdout)
    assert shared["computed"] == 60 and shared["answer"] == alone["answer"]


def test_groups_that_do_not_fit_in_memory_are_refused_before_any_work(plain, monkeypatch):
    monkeypatch.setattr(job, "available_memory", lambda: 100_000)
    with pytest.raises(InputError, match="smaller `limit`"):
        cues(plain, INSIDE, DULL, out="run.h5", **FEW)
    assert not Path("run.h5").exists()


def test_a_wiped_run_is_named_as_damaged(plain):
    report = cues(plain, INSIDE, DULL, out="run.h5", **FEW)
    assert effects(interact_ood.open_cues("run.h5")) == effects(report)
    with h5py.File("run.h5", "r+") as file:
        file["values"][3] = 0
    with pytest.raises(InputError, match="damaged"):
        interact_ood.open_cues("run.h5")
