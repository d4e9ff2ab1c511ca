"""What `cues` finds, on sets and scores whose answer is known."""

from itertools import permutations

import h5py
import numpy as np
import pytest
import torch
from cue_helpers import (
    brightness_score,
    contrast_score,
    cues,
    effects,
    named,
    noise_score,
    photos,
    saturation_score,
    scenes,
    sharpness_score,
    tint_score,
)
from sklearn.metrics import roc_auc_score
from torch import nn

import interact_ood
from interact_ood import Cue, InputError
from interact_ood.attribution.cues import BUILT_IN

EVERYTHING = {"brightness": 0.4, "contrast": 0.6, "colour": 0.4, "cast": 0.04, "blur": 0.6}


def test_the_split_is_exact_and_is_that_of_the_stored_scores(model):
    inside = photos(45, 0, (32, 32))
    outside = photos(33, 1, (32, 32), **EVERYTHING)
    report = cues(model, inside, {"other": outside}, score="energy", limit=40, out="run.h5")
    (row,) = report["sets"].rows
    evaluated = interact_ood.evaluate(model, inside, outside, score="energy", limit=40, progress=False)
    assert vars(row["auroc"]) == pytest.approx(vars(evaluated["metrics"]["auroc"][0]), abs=1e-12)
    assert sum(effects(report).values()) == pytest.approx(row["auroc"].value - row["matched_auroc"].value, abs=1e-12)

    with h5py.File("run.h5") as file:
        game = [roc_auc_score(file["is_id"][:], scores) for scores in file["values"][:].T]
        assert file.attrs["format_version"] == 3 and file["values"].shape == (73, 64)
    shapley = np.zeros(6)
    for order in permutations(range(6)):
        coalitions = np.cumsum([0, *(1 << player for player in order)])
        shapley[list(order)] += np.diff(np.take(game, coalitions)) / 720
    assert effects(report) == pytest.approx(dict(zip(BUILT_IN, shapley, strict=True)), abs=1e-12)
    (pair,) = report["dividends"].where(cues="brightness and contrast")["dividend"]
    assert pair.value == pytest.approx(game[0b10100] - game[0b10000] - game[0b100] + game[0], abs=1e-12)
    assert np.ptp(game) > 0.02


@pytest.mark.parametrize(
    ("cue", "score"),
    [
        ("brightness", brightness_score),
        ("tint", tint_score),
        ("contrast", contrast_score),
        ("saturation", saturation_score),
        ("sharpness", sharpness_score),
    ],
)
def test_a_score_that_is_one_cue_gets_all_its_points_from_it_though_the_sets_differ_in_all(plain, cue, score):
    report = cues(plain, photos(60, 0), photos(60, 1, **EVERYTHING), score=score)
    (auroc,) = report["sets"]["auroc"]
    expected = dict.fromkeys(BUILT_IN, 0) | {cue: auroc.value - 0.5}
    assert auroc.value > 0.85 and named(report) == [cue]
    # The score of sharpness is not the cue's own formula.
    assert effects(report) == pytest.approx(expected, abs=0.07 if cue == "sharpness" else 0.005)
    assert f"come from {cue}" in report.answer[0] and "nothing is clearly left" in report.answer[0]


def test_noise_is_told_from_sharpness(plain):
    sets = {"noisy": photos(60, 1, noise=0.05), "sharp": photos(60, 2, blur=-0.25)}
    report = cues(plain, photos(60, 0), sets, score=noise_score)
    largest = {name: max(effects(report, set=name).items(), key=lambda item: item[1])[0] for name in sets}
    assert largest == {"noisy": "noise", "sharp": "sharpness"}
    assert "noise" in named(report, set="noisy") and "noise" not in named(report, set="sharp")


def test_a_cue_that_works_against_the_detector_is_said_to(plain):
    def score(images):
        return 3 * contrast_score(images) + brightness_score(images)

    report = cues(plain, photos(60, 0), photos(60, 1, contrast=0.4, brightness=0.58), score=score)
    assert effects(report)["brightness"] < -0.1 < 0.1 < effects(report)["contrast"]
    assert "by brightness, which works against the detector" in report.answer[0]


def test_what_no_cue_captures_is_content(plain):
    def score(images):
        return images[:, :, :8].mean(dim=(1, 2, 3)) - images[:, :, 8:].mean(dim=(1, 2, 3))

    sky = np.linspace(30, -30, 16)[:, None, None]
    inside, outside = ((photos(60, seed) + sign * sky).astype(np.uint8) for seed, sign in ((0, 1), (1, -1)))
    report = cues(plain, inside, outside, score=score)
    assert not named(report) and report["sets"]["matched_auroc"][0].value > 0.97
    assert "none clearly comes from a cue" in report.answer[0] and "are left for content" in report.answer[0]
    assert all(effect.low < effect.high for effect in report["cues"].where(cue="contrast")["effect"])


@pytest.mark.parametrize("with_detector", [False, True])
def test_a_softer_camera_causes_false_alarms_through_sharpness(plain, with_detector):
    inside = photos(80, 0)
    new = {"new camera": photos(80, 1, blur=1, brightness=0.4)}
    if with_detector:
        detector = interact_ood.fit_detector(plain, photos(100, 2), sharpness_score, progress=False)
        report = cues(detector, inside, shifted=new)
        threshold = detector.threshold
    else:
        report = cues(plain, inside, shifted=new, score=sharpness_score)
        threshold = interact_ood.evaluate(plain, inside, new, score=sharpness_score)["thresholds"]["threshold"][0]
    scores = [sharpness_score(torch.tensor(images / 255).permute(0, 3, 1, 2)) for images in (inside, *new.values())]
    of_id, of_new = (float((side < threshold - 1e-6).double().mean()) for side in scores)
    (row,) = report["flagged"].rows
    assert (row["threshold"], row["flagged"].value, row["excess"].value) == pytest.approx(
        (threshold, of_new, of_new - of_id)
    )
    assert sum(effects(report, "flagged_cues").values()) == pytest.approx(
        row["excess"].value - row["matched_excess"].value
    )
    assert of_new > 0.7 and named(report, "flagged_cues") == ["sharpness"]
    assert row["matched_excess"].value == pytest.approx(row["matched_flagged"] - row["matched_flagged_id"])
    assert row["matched_flagged_id"] > 0.5 and "edits alone get most ID images flagged" in report.answer[0]
    assert "extra false alarms" in report.answer[0] and "come from sharpness" in report.answer[0]


class Reading(nn.Module):
    """Its first logit is a function of the pixels, whatever their normalisation."""

    def __init__(self, function, mean, std):
        super().__init__()
        self.function, self.mean, self.std = function, mean, std
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, inputs):
        first = self.scale * self.function(inputs * self.std + self.mean).float()
        return torch.stack([first, -first - 9], dim=1)


def reading(function, mean=0.0, std=1.0, channels=3):
    return interact_ood.load_model(
        Reading(function, mean, std), mean=(mean,) * channels, std=(std,) * channels, input_size=16
    )


def test_a_gain_is_split_on_the_same_edits_with_paired_intervals():
    models = {
        "dim": reading(brightness_score),
        "same": reading(brightness_score, 0.4, 0.2),
        "both": reading(lambda pixels: brightness_score(pixels) + 3 * contrast_score(pixels)),
    }
    report = cues(models, photos(60, 0), {"dull": photos(60, 1, brightness=0.47, contrast=0.4)}, score="max-logit")
    same, both = report["gains"].rows
    aurocs = [auroc.value for auroc in report["sets"]["auroc"]]
    assert both["gain"].value == pytest.approx(aurocs[2] - aurocs[0]) and both["gain"].sign == 1
    assert both["gain"].value == pytest.approx(both["from_cues"].value + both["from_content"].value)
    by_cue = {row["cue"]: row["gain"] for row in report["gain_cues"].where(model="both").rows}
    assert sum(gain.value for gain in by_cue.values()) == pytest.approx(both["from_cues"].value)
    assert by_cue["contrast"].sign == 1 and both["from_content"].sign == 0
    assert same["gain"].value == 0 and same["gain"].high < report["sets"]["auroc"][0].high - aurocs[0]
    pictures = [h5py.File(path)["matched_image"][:] for path in report.facts["runs"].values()]
    assert all(np.array_equal(pictures[0], other) for other in pictures)
    assert "both beats it by" in report.answer[0] and "does not clearly differ from same" in report.answer[0]


def test_a_grey_model_has_no_colour_to_react_to():
    report = cues(reading(contrast_score, channels=1), photos(30, 0), photos(30, 1, **EVERYTHING), score="max-logit")
    assert named(report) == ["contrast"]
    assert report["cues"].where(cue="tint")["effect"] == [interact_ood.Estimate(0, 0, 0)]
    report.save("grey.png")


def test_floats_of_any_shape_give_what_their_pixels_give():
    sets = [
        torch.tensor(scenes(30, seed, (12, 20), contrast=1 - seed / 2)).permute(0, 3, 1, 2).float() for seed in (0, 1)
    ]
    as_pixels = cues(Reading(contrast_score, 0, 1), *sets, score="max-logit")
    normalised = cues(
        reading(contrast_score, 0.5, 0.25), *((images - 0.5) / 0.25 for images in sets), score="max-logit"
    )
    assert named(as_pixels) == ["contrast"] and effects(normalised) == pytest.approx(effects(as_pixels), abs=0.003)
    with pytest.raises(InputError, match="nothing tells how the floats"):
        cues(Reading(contrast_score, 0.5, 0.02), *((images - 0.5) / 0.02 for images in sets), score="max-logit")


def test_flat_images_have_no_sharpness_and_the_rest_still_adds_up(plain):
    flat = np.broadcast_to(np.arange(100, 160, dtype=np.uint8)[:, None, None, None], (60, 16, 16, 3))
    report = cues(plain, photos(60, 0), flat, score=contrast_score)
    found = effects(report)
    assert found.pop("sharpness") is None and "no figure for sharpness" in report.answer[0]
    assert found["contrast"] == pytest.approx(0.5, abs=0.02)
    assert sum(found.values()) == pytest.approx(1 - report["sets"]["matched_auroc"][0].value)
    report.save("flat.png")


def slope(images):
    return (images[:, :, :, 8:] - images[:, :, :, :8]).mean(axis=(1, 2, 3))


def set_slope(images, wanted):
    return images + (wanted - slope(images))[:, None, None, None] * np.repeat([-0.5, 0.5], 8)


def lit_from_the_left(count, seed):
    return (photos(count, seed) + np.repeat([15, -15], 8)[:, None]).astype(np.uint8)


def test_a_cue_of_ones_own_is_added_to_the_others(plain):
    report = cues(plain, photos(40, 0), lit_from_the_left(40, 1), score=slope, cue=Cue("side light", slope, set_slope))
    assert list(effects(report)) == ["side light", *BUILT_IN] and named(report)[0] == "side light"
    # The light is also coarse contrast, so sharpness and contrast take a small part.
    assert effects(report)["side light"] == pytest.approx(report["sets"]["auroc"][0].value - 0.5, abs=0.07)
    assert report["sets"]["matched_auroc"][0].value == pytest.approx(0.5, abs=0.02)


def test_a_cue_in_small_units_is_matched_all_the_same(plain):
    small = Cue("small", lambda images: slope(images) / 1e4, lambda images, wanted: set_slope(images, 1e4 * wanted))
    assert named(cues(plain, photos(30, 0), lit_from_the_left(30, 1), score=slope, cue=[small, "tint"])) == ["small"]


def test_darkening_that_clips_leaves_nothing_for_content(plain):
    inside = photos(40, 0, brightness=0.12)
    outside = photos(40, 1, contrast=3)
    report = cues(plain, inside, outside, score=lambda images: -brightness_score(images), cue="brightness")
    assert report["sets"]["matched_auroc"][0].value == pytest.approx(0.5, abs=1 / 40)
    assert "nothing is clearly left" in report.answer[0]


def test_copies_of_an_image_share_a_group(plain):
    cues(plain, photos(30, 0), np.repeat(photos(30, 1), 3, axis=0), cue="contrast", out="run.h5")
    with h5py.File("run.h5") as file:
        is_second = ~file["is_id"][:]
        places = {
            (picture.tobytes(), group)
            for picture, group in zip(file["image"][is_second], file["group"][is_second], strict=True)
        }
    assert is_second.sum() == 90 and len(places) == 30


def test_a_cue_whose_edit_falls_short_gets_no_figure_and_stays_in_the_content(plain):
    def a_third_of_the_way(images, wanted):
        return set_slope(images, (wanted + 2 * slope(images)) / 3)

    weak = Cue("side light", slope, a_third_of_the_way)
    sets = photos(40, 0), lit_from_the_left(40, 1)
    report = cues(plain, *sets, score=slope, cue=[weak, "tint"])
    (row,) = report["cues"].where(cue="side light").rows
    assert row["effect"] is None and row["gap_after"] == pytest.approx(2 / 3 * row["gap_before"], rel=0.05)
    assert report["sets"]["matched_auroc"] == cues(plain, *sets, score=slope, cue="tint")["sets"]["matched_auroc"]
    alone = cues(plain, *sets, score=slope, cue=[Cue("lazy", slope, lambda images, _: images), "noise"])
    assert "no figure for lazy" in alone.answer[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limit": 29}, "at least 30 different"),
        ({"outside": photos(29, 1)}, "has 29 that"),
        ({"outside": np.repeat(photos(2, 1), 18, axis=0)}, "has 2 that"),
        ({"cue": Cue("mine", slope, lambda images, _: "text")}, "mine fails to edit"),
        ({"outside": ()}, "Give a second set"),
        ({"cue": "sharpnes"}, "sharpness"),
        ({"cue": slope}, "names and Cues"),
        ({"cue": Cue("tint", slope, set_slope)}, "is taken"),
        ({"cue": [Cue(name, slope, set_slope) for name in "abcd"]}, "at most 9"),
        ({"cue": Cue("mine", lambda images: 1.0, set_slope)}, "one finite number"),
        ({"cue": Cue("mine", slope, lambda images, _: images[:, 0])}, "into the same"),
        ({"cue": Cue("mine", slope, lambda images, _: images * np.nan)}, "NaN"),
        ({"cue": Cue("mine", slope, lambda images: images)}, "mine fails to edit"),
        ({"score": ["msp", "energy"]}, "one score"),
        ({"score": lambda images: brightness_score(images) - brightness_score(images).mean()}, "rest of its batch"),
    ],
)
def test_what_cannot_be_done_is_refused_with_its_cause(plain, options, message):
    with pytest.raises(InputError, match=message):
        cues(plain, photos(30, 0), **{"outside": photos(30, 1), **options})


def test_the_fast_engine_gives_the_dense_scores(model, tables_always_pay):
    sets = photos(30, 0, (32, 32)), photos(30, 1, (32, 32), contrast=0.5)
    for engine in ("fast", "dense"):
        cues(model, *sets, score="energy", cue=["tint", "contrast"], engine=engine, out=f"{engine}.h5")
    fast, dense = (h5py.File(f"{engine}.h5")["values"][:] for engine in ("fast", "dense"))
    np.testing.assert_allclose(fast, dense, atol=1e-4 * np.ptp(dense) + 1e-5)
    assert not np.array_equal(fast, dense)
