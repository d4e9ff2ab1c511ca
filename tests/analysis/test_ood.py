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
