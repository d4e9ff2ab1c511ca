from fractions import Fraction

import numpy as np
import pytest
import torch
from scipy import stats

from interact_ood import InputError, Score, evaluate, fit_detector, load_dataset, load_model
from interact_ood.detection.detector.calibration import Calibration, count_for, rank_for


@pytest.mark.parametrize("rate", ["0.05", "0.01", "0.1", "0.29", "0.003", "0.07", "0.5", "0.99"])
def test_the_rank_is_that_of_exact_arithmetic(rate):
    for count in range(1, 700):
        assert rank_for(count, float(rate)) == int(Fraction(rate) * (count + 1))
    for rank in range(1, 30):
        count = count_for(rank, float(rate))
        assert rank_for(count - 1, float(rate)) < rank <= rank_for(count, float(rate))


@pytest.mark.parametrize(("count", "rate"), [(19, 0.05), (79, 0.05), (50, 0.1), (500, 0.01)])
def test_the_false_alarms_follow_the_beta_law(count, rate):
    rng = np.random.default_rng(0)
    calibrations = [Calibration(np.sort(rng.random(count)), rate) for _ in range(2000)]
    rates = np.array([calibration.threshold for calibration in calibrations])  # of uniform scores, so much is below it
    rank = int(rate * (count + 1))
    assert stats.kstest(rates, stats.beta(rank, count + 1 - rank).cdf).pvalue > 0.001
    stated = calibrations[0].rate()
    assert stated.value <= rate and rates.mean() == pytest.approx(stated.value, rel=0.08)
    assert np.mean((stated.low <= rates) & (rates <= stated.high)) == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize("levels", [1, 3, 40, 400])
def test_ties_only_lower_the_false_alarms(levels):
    rng = np.random.default_rng(0)
    rates = []
    for _ in range(1000):
        calibration = Calibration(np.sort(rng.integers(levels, size=59)).astype(float), 0.05)
        flagged = np.arange(levels) < calibration.threshold
        assert np.array_equal(flagged, calibration.p_values(np.arange(levels)) <= 0.05)
        rates.append(flagged.mean())
    assert stats.kstest(rates, stats.beta(3, 57).cdf, alternative="less").pvalue > 0.001


def test_the_batch_test_is_the_beta_binomial_tail():
    calibration = Calibration(np.arange(79.0), 0.05)
    for flagged, count in [(0, 0), (0, 10), (1, 1), (3, 20), (9, 9), (9000, 100_000)]:
        expected = stats.betabinom(count, 4, 76).sf(flagged - 1)
        assert calibration.chance_of(flagged, count) == pytest.approx(expected, rel=1e-6)


class Pixels(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.head = torch.nn.Linear(4, 3)

    def forward(self, images):
        return self.head(images.flatten(1))


COARSE = Score(lambda features: features[:, 0].mul(4).round(), "features")


@pytest.mark.parametrize("score", ["knn", "mahalanobis", COARSE], ids=["knn", "mahalanobis", "ties"])
def test_fresh_images_are_flagged_as_promised_over_random_splits(score):
    """Scored on its own training images, the nearest neighbour would flag every new image."""
    model = Pixels()
    fresh = torch.randn(1000, 1, 2, 2)
    rates = []
    for seed in range(60):
        detector = fit_detector(model, torch.randn(38, 1, 2, 2), score, false_alarms=0.1, seed=seed, progress=False)
        rates.append(np.mean(detector.score(fresh.flatten(1)) < detector.threshold))
    count = len(detector.calibration.scores)
    rank = (count + 1) // 10
    law = stats.beta(rank, count + 1 - rank)
    assert stats.kstest(rates, law.cdf, alternative="less" if score is COARSE else "two-sided").pvalue > 0.001
    assert np.mean(rates) <= 0.1 + 3 * law.std() / np.sqrt(len(rates))


def test_copies_stay_on_one_side_and_count_once(model, pictures):
    once = fit_detector(model, pictures(40))
    thrice = fit_detector(model, np.random.default_rng(0).permutation(np.repeat(pictures(40), 3, axis=0)))
    np.testing.assert_allclose(thrice.calibration.scores, once.calibration.scores, atol=1e-6)
    assert len(once.calibration.scores) + len(once.training_keys) == 40
    assert "80 images" in str(thrice)


@pytest.mark.parametrize(
    ("calibration", "training", "sizes"),
    [(slice(0, 30), slice(25, 50), (25, 25)), (slice(0, 20), slice(0, 50), (20, 30)), (slice(50), slice(50), (19, 31))],
)
def test_images_that_are_given_for_both_sides_serve_one(model, pictures, calibration, training, sizes):
    pixels = pictures(50)
    detector = fit_detector(model, pixels[calibration], "knn", pixels[training])
    assert (len(detector.calibration.scores), len(detector.score.state["features"])) == sizes
    assert detector.calibration.scores.max() < -1e-7


def test_too_few_images_are_refused_with_a_rate_that_works(model, pictures):
    with pytest.raises(InputError, match=r"19 different images.*false_alarms=0\.053"):
        fit_detector(model, pictures(18), "energy")
    assert fit_detector(model, pictures(18), "energy", false_alarms=0.053).calibration.rank == 1
    assert fit_detector(model, pictures(19), "energy").calibration.rank == 1
    with pytest.raises(InputError, match="more to fit"):
        fit_detector(model, pictures(20))
    for rate in (0, 1, 5, float("nan")):
        with pytest.raises(InputError, match="between 0 and 1"):
            fit_detector(model, pictures(20), false_alarms=rate)


def test_the_default_score_suits_the_labels(model, pictures, folder_of):
    assert fit_detector(model, (pictures(30), np.arange(30) % 10)).score.name == "own: msp"
    assert fit_detector(model, (pictures(30), np.arange(30) % 2)).score.name == "knn"
    folder_of("parts/good", pictures(30))
    detector = fit_detector(model, load_dataset("parts"))
    assert (detector.score.name, detector.score.method) == ("knn", "neighbour 1")


def test_defects_in_a_test_folder_do_not_set_the_threshold(cli, checkpoint, pictures, folder_of):
    for seed, name in enumerate(["set/train/good", "set/test/good", "set/test/crack"]):
        folder_of(name, pictures(25, seed))
    arguments = ["fit", "--checkpoint", checkpoint, "--dataset", "set", "--out", "d"]
    assert "crack" in cli(*arguments, code=1).stderr
    assert "25 images" in " ".join(cli(*arguments, "--files", "good/*").stdout.split())


def test_all_of_an_image_is_in_view_unless_a_crop_was_chosen(model, checkpoint, pictures):
    wide = pictures(30, size=(96, 32))
    marked = wide[:1].copy()
    marked[:, :, :20] = 0

    def sees_the_edge(detector):
        return detector.check(marked)["score"] != detector.check(wide[:1])["score"]

    whole = fit_detector(model, wide)
    assert sees_the_edge(whole) and "hides" not in str(whole)
    assert model.preprocessing.crop_mode == "center"
    cropped = fit_detector(load_model(checkpoint=checkpoint, assume={"crop_mode": "center"}), wide)
    assert not sees_the_edge(cropped)
    for output in (cropped, cropped.check(wide).title, evaluate(model, wide[:9], wide[9:])):
        assert "about 67%" in " ".join(str(output).split())


def test_evaluate_uses_a_detectors_threshold_and_only_unseen_images(model, pictures, folder_of):
    folder_of("parts/good", pictures(60))
    inside = load_dataset("parts")
    outside = pictures(20, 1) // 3
    detector = fit_detector(model, inside, false_alarms=0.1)
    report = evaluate(detector, inside, {"dark": outside})
    np.testing.assert_allclose(np.sort(report.arrays["knn on parts"]), detector.calibration.scores, atol=1e-6)
    dark = report["thresholds"].where(set="dark").rows[0]
    assert dark["threshold"] == report.facts["threshold"] == detector.threshold
    assert dark["flagged"].value == np.mean(detector.check(outside)["flagged"])
    with pytest.raises(InputError, match="leave out `k`"):
        evaluate(detector, inside, outside, k=3)


def test_evaluate_gives_the_threshold_of_its_fpr95(model, pictures):
    report = evaluate(model, pictures(50), pictures(30, 1) // 2, score="energy")
    inside, outside = report["thresholds"].rows
    assert inside["flagged"].value == 0.04
    assert 1 - outside["flagged"].value == pytest.approx(report["metrics"]["fpr95"][0].value)
    assert f"{inside['threshold']:.4g}" in str(report)


@pytest.mark.filterwarnings("ignore")
def test_images_that_the_detector_was_fitted_on_do_not_count_towards_a_limit(model, pictures):
    inside = pictures(100)
    detector = fit_detector(model, inside, score="knn")

    def scored(limit):
        return set(
            evaluate(detector, inside, {"dark": pictures(5, 1) // 2}, limit=limit)["scores"].where(set="ID")["index"]
        )

    n_unseen = len(detector.calibration.scores)
    assert [len(scored(limit)) for limit in (2, 30, 80, None)] == [2, 30, n_unseen, n_unseen]
    assert scored(2) < scored(30) < scored(None)
    for limit in (0, -1):
        with pytest.raises(InputError, match="`limit` must be at least 1"):
            evaluate(detector, inside, limit=limit)
