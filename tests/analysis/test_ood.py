import json
from pathlib import Path

import numpy as np
import pytest
from helpers import fake_run, random_logits
from scipy.special import logsumexp
from sklearn.metrics import roc_auc_score

from interact_ood import InputError, compare_ood
from interact_ood.analysis.ood.similarity import similarities
from interact_ood.reports import intervals


def runs_of(model, roughness, **options):
    sets = zip(("id", "near", "far"), roughness, strict=True)
    return [
        fake_run(f"{model}-{name}.h5", random_logits(seed, 60, rough=rough), weights=model, source=name, **options)
        for seed, (name, rough) in enumerate(sets)
    ]


def test_planted_similarities_and_their_change_are_found():
    base, method = runs_of("ce", (0.3, 0.5, 1.5)), runs_of("oe", (0.3, 1.2, 5))
    report = compare_ood([base[0], method[0]], near=[method[1], base[1]], far=[base[2], method[2]])
    ceiling, near, far = (found.value for found in report["similarity"].where(model="ce-id")["similarity"])
    assert ceiling > 0.8 > near > 0.5 > far
    assert report["claims"]["verdict"] == ["holds"] * 3
    assert compare_ood(base[0], near=base[2], far=base[1])["claims"]["verdict"] == ["fails"]


@pytest.fixture
def folders():
    """The folders id, near and far, whose files have names that do not tell their models."""
    for model, roughness, files in (("ce", (0.3, 0.5, 1.5), "aba"), ("oe", (0.3, 1.2, 5), "bab")):
        for seed, (name, rough, file) in enumerate(zip(("id", "near", "far"), roughness, files, strict=True)):
            Path(name).mkdir(exist_ok=True)
            fake_run(f"{name}/{file}.h5", random_logits(seed, 20, rough=rough), weights=model, source=name)


def test_folders_stand_for_their_runs_which_pair_up_by_model(folders, cli):
    by_file = compare_ood(["id/a.h5", "id/b.h5"], near=["near/b.h5", "near/a.h5"], far=["far/a.h5", "far/b.h5"])
    by_folder = compare_ood("id", near=Path("near"), far=["far"])
    assert by_folder.tables == by_file.tables and "folder's first run" in str(by_folder)
    printed = json.loads(cli("ood", "--id", "id", "--near", "near", "--far", "far", "--json").stdout)
    assert printed["tables"] == by_file.to_dict()["tables"] and printed["files"] == ["id/ood.png"]
    other_baseline = compare_ood(["id/b.h5", "id"], far="far")
    assert other_baseline["similarity"]["model"] == ["b", "b", "a", "a"] and "first run" not in str(other_baseline)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--id id --near near/b.h5", "set near has no run of b. Give one run of each model on it as --near"),
        ("--id id/a.h5 --far far", "Add that model's ID run to --id"),
        ("--id id --far far --far far", "has 2 runs of a"),
        ("--id id --id near --far far", "are of the same model. Give only one run of each model as --id"),
        ("--id id --far id", "another set as --far"),
        ("--id id --far .", "holds no run"),
        ("--id id", "--near or --far"),
    ],
)
def test_folders_that_do_not_match_are_refused_with_the_option_to_change(folders, cli, arguments, message):
    assert message in " ".join(cli("ood", *arguments.split(), code=1).stderr.split())


def test_figures_equal_their_definitions_for_the_predicted_class():
    inside, near, _ = runs_of("ce", (0.3, 0.5, 1))
    report = compare_ood(inside, near=near)
    ours, theirs = (
        np.array([one.with_reward("log-odds", one.predicted).order_strength()[1:] for one in run])
        for run in (inside, near)
    )
    shuffled = np.random.RandomState(0).permutation(60)
    reference = ours[shuffled][::2].mean(axis=0)
    samples = theirs[shuffled].reshape(2, 30, -1).mean(axis=1)
    expected = (np.minimum(reference, samples).sum(axis=1) / np.maximum(reference, samples).sum(axis=1)).mean()
    assert report["similarity"]["similarity"][1].value == pytest.approx(expected)

    top, is_id = report["orders"].where(order=6).rows[0], [1] * 60 + [0] * 60
    both, logits = np.r_[ours, theirs], np.r_[inside.column("logits"), near.column("logits")]
    assert top["share_auroc"].value == pytest.approx(roc_auc_score(is_id, both[:, -1] / both.sum(axis=1)))
    assert top["score_auroc"].value == pytest.approx(roc_auc_score(is_id, logsumexp(logits[:, -1], axis=1)))


def test_opposite_signs_differ_by_subset_but_not_by_order():
    logits = np.repeat(random_logits(0, 1, classes=1), 4, axis=0)
    inside, far = (fake_run(f"{s}.h5", sign * logits, weights="a", source=s) for s, sign in (("id", 1), ("far", -1)))
    for distribution, expected in (("strength", 1), ("share", 1), ("subsets", 0)):
        found = compare_ood(inside, far=far, distribution=distribution)["similarity"]["similarity"]
        assert [one.value for one in found] == pytest.approx([1, expected])


def test_runs_that_do_not_belong_together_are_refused():
    base, method = runs_of("ce", (1, 1, 1)), runs_of("oe", (1, 1, 1))
    compact = runs_of("small", (1, 1, 1), compact=True)
    drawn = runs_of("drawn", (1, 1, 1), players={"shared": False})
    for arguments, message in (
        ({"inside": base[0]}, "at least one"),
        ({"inside": base[0], "near": method[1]}, "no ID run"),
        ({"inside": base[0], "near": base[0]}, "shares 60 images"),
        ({"inside": [base[0], method[0]], "near": base[1]}, "one run of each model"),
        ({"inside": compact[0], "near": compact[1]}, "without `compact`"),
        ({"inside": drawn[0], "near": drawn[1], "distribution": "subsets"}, "`shared=True`"),
    ):
        with pytest.raises(InputError, match=message):
            compare_ood(**arguments)


def test_a_larger_set_does_not_look_closer(monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 100)
    rng, gaps = np.random.default_rng(0), []
    for _ in range(200):
        inside, near, far = (rng.lognormal(size=(count, 1, 12)) for count in (100, 200, 10))
        found = similarities(inside, {"near": near, "far": far}, ceiling=True)
        gaps.append((found["near"] - found["far"]).interval())
    assert abs(np.mean([gap.value for gap in gaps])) < 0.01
    assert np.mean([abs(gap.sign) for gap in gaps]) < 0.075
