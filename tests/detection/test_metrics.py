import numpy as np
import pytest
import torch
from pytorch_ood.metrics import OODMetrics
from scipy import special, stats
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve
from sklearn.neighbors import NearestNeighbors

from interact_ood.detection.metrics import Ranking, auroc, auroc_gain, detection_metrics, proportion
from interact_ood.detection.report import metric_rows
from interact_ood.detection.scores import knn_scores, logit_scores


def fpr95(is_positive, scores):
    false, true, _ = roc_curve(is_positive, scores, drop_intermediate=False)
    return false[np.argmax(true >= 0.95)]


@pytest.mark.parametrize("decimals", [0, 1, 4])
@pytest.mark.parametrize("sizes", [(1, 1), (20, 100), (333, 40)])
def test_metrics_equal_scikit_learns_and_pytorch_oods(decimals, sizes):
    rng = np.random.default_rng(sizes[0])
    inside, outside = rng.normal(1, 1, sizes[0]).round(decimals), rng.normal(0, 1, sizes[1]).round(decimals)
    scores, is_id = np.r_[inside, outside], np.repeat([True, False], sizes)
    as_id, as_ood = (detection_metrics(Ranking(inside, outside).counts(), positive) for positive in ("id", "ood"))
    expected = {
        "auroc": roc_auc_score(is_id, scores),
        "aupr_in": average_precision_score(is_id, scores),
        "aupr_out": average_precision_score(~is_id, -scores),
    }
    assert as_id == pytest.approx(expected | {"fpr95": fpr95(is_id, scores)})
    assert as_ood == pytest.approx(expected | {"fpr95": fpr95(~is_id, -scores)})
    metrics = OODMetrics()
    metrics.update(torch.tensor(-scores), torch.tensor(is_id).long() - 1)
    theirs = metrics.compute()
    assert (as_ood["auroc"], as_ood["fpr95"]) == pytest.approx((theirs["AUROC"], theirs["FPR95TPR"]), abs=1e-6)


def test_bootstrap_intervals_cover_the_truth():
    rng, covered = np.random.default_rng(0), []
    truth = stats.norm.sf(stats.norm.ppf(0.05, 2))
    for _ in range(100):
        (row,) = metric_rows(rng.normal(2, 1, 300), {"a": rng.normal(0, 1, 200)}, {"a": "other"}, "id")
        covered.append(row["fpr95"].low < truth < row["fpr95"].high)
    assert np.mean(covered) >= 0.88


def test_means_are_of_the_sets_metrics_and_perfection_keeps_an_interval():
    inside, sets = np.arange(100.0), {"a": np.arange(-50.0, 0), "b": np.arange(100.0), "c": np.zeros(5)}
    rows = {row["set"]: row for row in metric_rows(inside, sets, {"a": "far", "b": "far", "c": "other"}, "id")}
    assert list(rows) == ["a", "b", "c", "far mean"]
    assert rows["far mean"]["auroc"].value == 0.75
    assert rows["a"]["fpr95"].value == 0 < rows["a"]["fpr95"].high


def test_accuracy_has_wilsons_interval():
    found = proportion(17, 20)
    assert (found.low, found.high) == pytest.approx(stats.binomtest(17, 20).proportion_ci(method="wilson"))


def test_msp_ranks_like_the_probability_but_does_not_tie():
    logits = np.random.default_rng(0).normal(size=(50, 4))
    np.testing.assert_allclose(special.expit(logit_scores(logits, "msp")), special.softmax(logits, axis=1).max(axis=1))
    assert np.diff(logit_scores(np.array([[0, 100], [101, 0]], "f"), "msp")) == 1


def test_knn_equals_scikit_learns():
    features, bank = (np.random.default_rng(size).normal(size=(size, 8)) for size in (30, 200))
    units = [rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (features, bank)]
    distances, _ = NearestNeighbors(n_neighbors=25).fit(units[1]).kneighbors(units[0])
    np.testing.assert_allclose(knn_scores(features, bank, 25), -(distances[:, -1] ** 2))


def test_the_paired_gain_of_equal_detectors_covers_zero():
    rng = np.random.default_rng(0)
    signs = []
    for _ in range(600):
        shared = [rng.normal(centre, size=size) for centre, size in ((1, 80), (0, 50), (-1, 30))]
        first, second = ([scores + rng.normal(size=len(scores)) for scores in shared] for _ in range(2))
        gain = auroc_gain(first, second)
        signs.append(gain.sign)
    expected = np.mean([auroc(first[0], first[k]).value - auroc(second[0], second[k]).value for k in (1, 2)])
    assert gain.value == pytest.approx(expected)
    assert 0.02 < np.mean(np.abs(signs)) < 0.08
