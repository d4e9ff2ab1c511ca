import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from interact_ood.detection.scores import unit_rows
from interact_ood.spectral.probe_report import probe_report
from interact_ood.spectral.probes import Features, fit_probe, probe_logits


def cloud(seed, count, shift):
    return np.random.default_rng(seed).normal(size=(count, 6)) + shift * np.eye(6)[0] + 1


def test_the_probe_is_a_logistic_regression_on_unit_features():
    inside, outside = cloud(0, 3000, 0), cloud(1, 2000, 2)
    features, is_inside = np.r_[inside, outside], np.arange(5000) < 3000
    best = LogisticRegression(C=1e9).fit(unit_rows(features), is_inside).predict_proba(unit_rows(features))
    logits = probe_logits(fit_probe(inside, outside, 0), features)
    assert log_loss(is_inside, 1 / (1 + np.exp(-logits))) == pytest.approx(log_loss(is_inside, best), abs=0.005)


def test_better_features_with_labels_show_as_a_gain():
    def features(labels, shift):
        return Features(labels, cloud(0, 900, 0), cloud(1, 300, 0), {"a": cloud(2, 400, shift)}, cloud(3, 300, shift))

    report = probe_report({"with": features("+", -6), "without": features("-", -1)}, {"a": "near"}, 25, "id", 0, [])
    assert [(row["auroc"].sign, row["fpr95"].sign) for row in report["gains"].rows] == [(1, -1)] * 3
    assert report["same_set"].where(model="with")["error"][0].value < 0.05
    assert "has seen OOD data" in str(report)


def test_the_first_probe_is_not_tested_on_what_it_was_fitted_on():
    """With more dimensions than points, it separates its own OOD images perfectly, and held-out ones by chance."""
    training, test, outside = (np.random.default_rng(size).normal(size=(size, 500)) for size in (60, 200, 120))
    report = probe_report({"m": Features("+", training, test, {"a": outside}, None)}, {"a": "far"}, 5, "id", 0, [])
    (found,) = report["same_set"]["auroc"]
    assert found.low < 0.5 < found.high
