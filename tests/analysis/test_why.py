"""`why` on detectors whose reasons are known."""

import json
import warnings
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import special
from torch import nn

from interact_ood import Grid, InputError, Score, fit_detector, load_detector, why
from interact_ood.reports.panels import figure_of

SMALL = {"players": Grid(4, "all"), "budget": 256, "progress": False}
HOSTILE = "<img src=x onerror=alert(1)> $a_{ & {{7*7}}"


@pytest.fixture
def net():
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2))


def patch_means(batch):
    return nn.functional.adaptive_avg_pool2d(batch.mean(dim=1), 4).flatten(1)


def darkness(batch):
    return -patch_means(batch).sum(dim=1)


def with_patches(values):
    patches = torch.zeros(16)
    patches[list(values)] = torch.tensor(list(values.values()), dtype=torch.float32)
    return patches.view(4, 4).repeat_interleave(4, 0).repeat_interleave(4, 1).expand(3, 16, 16)


# Their scores run from -1 to 0.99, so the sixth, -0.9, is the threshold.
INSIDE = torch.stack([with_patches({0: 1 - index / 50}) for index in range(100)])
OUTSIDE = torch.stack([with_patches({5: value, 9: value / 2}) for value in (4, -2, 0.2, -1, 2)])


def test_the_threshold_and_the_worst_errors(net):
    report = why(net, INSIDE, {"far": OUTSIDE}, score=darkness, cases=2, worst=True, baseline="grey", **SMALL)
    assert report.facts["threshold"] == pytest.approx(-0.9)
    found = [(case["kind"], case["set"], case["index"], case["flagged"]) for case in report.facts["cases"]]
    alarms, misses = (
        [("false alarm", "ID", index, True) for index in (0, 1)],
        [("miss", "far", index, False) for index in (1, 3)],
    )
    assert found == alarms + misses
    assert report["cases"]["score"] == pytest.approx([-1, -0.98, 3, 1.5])
    assert [share.value for share in report["decisions"]["accepted"]] == [0.95, 0.6]


def test_an_additive_score_is_all_single_patches_and_its_largest_flip_it(net):
    image = with_patches({2: 3, 7: 2, 11: 0.5, 12: 0.25})
    report = why(net, INSIDE, score=darkness, image=image, baseline="grey", **SMALL)
    (case,) = report.facts["cases"]
    assert case["flagged"] and case["flip"] == [2, 7] and case["flipped_score"] == pytest.approx(-0.75, abs=1e-5)
    assert case["single_share"] == pytest.approx(1) and case["faithfulness"] > 0.99 and not report.facts["warnings"]
    np.testing.assert_allclose(report.arrays["effects of A"], -patch_means(image[None])[0], atol=0.02)


def test_a_distant_pair_is_found_with_its_share_of_the_variance(net):
    def both(batch):
        return darkness(batch[..., :4, :4]) / 16 - 8 * patch_means(batch)[:, [3, 12]].prod(dim=1)

    options = SMALL | {"keep": 0.5, "budget": 512, "baseline": "grey"}
    report = why(net, INSIDE, score=both, image=with_patches({3: 1, 12: 1}), **options)
    (case,) = report.facts["cases"]
    assert report["strongest"].where(of="pair")["patches"][0] == "3 and 12" and case["flip"] in ([3], [12])
    # Of the variance 3/16 of a product of two fair bits, 2/16 is linear.
    assert case["single_share_low"] < 2 / 3 < case["single_share_high"] < 0.8


def test_a_case_that_cannot_be_flipped_says_so_without_a_warning(net):
    report = why(net, INSIDE, score=darkness, image=with_patches({1: -2}), baseline="grey", **SMALL)
    (case,) = report.facts["cases"]
    assert case["flip"] is None and case["baseline_score"] == pytest.approx(0, abs=1e-5)
    assert "No set of patches was found" in str(report) and not report.facts["warnings"]
    slide = report.save("a.svg")[0].read_text()
    assert all(text in slide for text in ("no flip found", "Masked patches show mid-grey", "threshold -0.90"))


@pytest.mark.parametrize(("budget", "is_quoted"), [(128, False), (256, True)])
def test_a_share_that_the_masks_cannot_tell_is_not_quoted(net, budget, is_quoted):
    options = SMALL | {"players": Grid(8, "all"), "budget": budget, "baseline": "grey"}
    report = why(net, INSIDE, score=darkness, image=with_patches({2: 3}), **options)
    assert ("Patches acting alone explain" in report.save("a.html")[0].read_text()) == is_quoted


def test_a_flip_comes_with_its_controls(net):
    # The case needs both of its patches masked. The rightly flagged image with the nearest score needs all three.
    outside = torch.stack([with_patches({4: 4}), with_patches({1: 1.5, 6: 1.5, 8: 1.5}), with_patches({3: -2})])
    report = why(
        net, INSIDE, {"far": outside}, score=darkness, image=with_patches({2: 3, 7: 1.6}), baseline="grey", **SMALL
    )
    (case,) = report.facts["cases"]
    assert (case["flip"], case["top_patch"]) == ([2, 7], 2)
    assert (case["control"], case["control_flip_size"]) == ("far #1", 3)
    assert case["random_flips"] < 0.1  # 1 of the 120 pairs of patches flips it


def test_random_masks_show_that_anything_flips_an_image_at_the_threshold(net):
    barely_flagged = with_patches(dict.fromkeys(range(16), 0.91 / 16))
    report = why(net, INSIDE, score=darkness, image=barely_flagged, baseline="grey", **SMALL)
    (case,) = report.facts["cases"]
    assert (case["flip_size"], case["random_flips"], case["control"]) == (1, 1, None)


def test_heat_maps_share_one_scale_and_a_calm_image_looks_calm(net):
    def tints(*strengths):
        images = torch.stack([with_patches({5: strength}) for strength in strengths])
        report = why(net, INSIDE, score=darkness, image=images, baseline="grey", **SMALL)
        maps = [
            ax.images[0].get_array()
            for ax in figure_of(report).axes
            if "fit" in "".join(t.get_text() for t in ax.texts)
        ]
        return [np.ptp(colours[5, 5]) / colours[5, 5].max() for colours in maps]

    wild, calm = tints(3, 0.02)
    (alone,) = tints(0.02)
    assert wild > 0.5 and calm < 0.05 and alone < 0.15


def test_the_patches_that_the_table_names_are_numbered_and_links_keep_off_their_middles(net):
    def both(batch):
        return darkness(batch[..., :4, :4]) / 16 - 8 * patch_means(batch)[:, [3, 12]].prod(dim=1)

    options = SMALL | {"keep": 0.5, "baseline": "grey"}
    report = why(net, INSIDE, score=both, image=with_patches({3: 1, 12: 1}), **options)
    heat_map = figure_of(report).axes[2]
    named = {number for text in report["strongest"]["patches"] for number in text.split(" and ")}
    assert named <= {text.get_text() for text in heat_map.texts}
    points = heat_map.patches[-1].get_path().vertices
    for end, middle in zip(points[[0, -1]], [(13.5, 1.5), (1.5, 13.5)], strict=True):
        assert np.hypot(*(points - middle).T).min() > 1.4 and np.abs(end - middle).max() < 2


def test_cases_cover_every_set_and_the_figure_says_what_it_leaves_out(net):
    sets = {"far": OUTSIDE, "near": OUTSIDE / 2, "other": OUTSIDE / 3}
    report = why(net, INSIDE, sets, score=darkness, cases=2, baseline="grey", **SMALL | {"budget": 64})
    assert report["cases"]["set"] == ["ID", "ID", "far", "far", "near", "near", "other", "other"]
    assert report["cases"].where(set="ID")["index"] == [1, 3]  # ordinary ones of the five false alarms
    figure = figure_of(report)
    assert [ax.get_title()[0] for ax in figure.axes if ax.get_title()] == list("ABCDEG")
    assert any("6 of the 8 cases" in text.get_text() for text in figure.texts)


def test_a_detector_brings_its_threshold_and_needs_no_set(net):
    detector = fit_detector(net, INSIDE, score=darkness, false_alarms=0.2, progress=False)
    assert detector.threshold == pytest.approx(-0.62, abs=0.03)
    report = why(detector, INSIDE, {"far": OUTSIDE}, cases=0, progress=False)
    assert report.facts["threshold"] == detector.threshold
    expected = [(darkness(images) >= detector.threshold).double().mean().item() for images in (INSIDE, OUTSIDE)]
    assert [share.value for share in report["decisions"]["accepted"]] == pytest.approx(expected)

    alone = why(detector, image=with_patches({2: 0.7, 7: 0.1}), baseline="grey", **SMALL)
    (case,) = alone.facts["cases"]
    assert case["flagged"] and case["flip"] == [2] and not alone["groups"].rows
    assert all(file.stat().st_size for name in ("a.html", "a.png", "a.json", "a.csv") for file in alone.save(name))
    assert "Strongest" in alone.details()
    for arguments in ({}, {"ood": OUTSIDE, "image": INSIDE[0]}):
        with pytest.raises(InputError, match="ID images"):
            why(detector, **arguments)
    with pytest.raises(InputError, match="fitted already"):
        why(detector, INSIDE, score="energy")


@pytest.mark.filterwarnings("ignore")
def test_the_command_explains_an_image_with_only_a_saved_detector(cli, model, images):
    pictures = np.random.default_rng(0).integers(0, 256, (40, 32, 32, 3), dtype="u1")
    fit_detector(model, pictures, score="energy", progress=False).save("a.detector")
    Image.fromarray(images[0]).save("mine.png")
    options = ["why", "--detector", "a.detector", "--image", "mine.png", "--grid", 2, "--budget", 64]
    result = cli(*options, "--json")
    (case,) = json.loads(result.stdout)["cases"]
    (checked,) = load_detector("a.detector").check("mine.png", progress=False).rows
    assert (case["score"], case["flagged"]) == (pytest.approx(checked["score"], abs=1e-4), checked["flagged"])
    assert "Expected time" in result.stderr
    with pytest.raises(InputError, match="no typical image"):
        why(load_detector("a.detector"), image="mine.png", baseline="typical")


@pytest.mark.filterwarnings("ignore:None of the model")
def test_the_typical_baseline_has_the_median_score(net):
    report = why(net, INSIDE - 0.25, score=darkness, cases=1, baseline="typical", **SMALL)
    assert report["cases"]["baseline_score"] == pytest.approx([4]) and "#50" in str(report)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"score": []}, "at least one"),
        ({"cases": -1}, "at least 0"),
        ({"cases": 0, "image": INSIDE[0]}, "explained as cases"),
        ({"players": "some"}, "Grid"),
        ({"baseline": "plaid"}, "plaid"),
        ({"image": "absent.png"}, "absent.png"),
    ],
)
def test_bad_settings_are_named(net, options, text):
    with pytest.raises(InputError, match=text):
        why(net, INSIDE, **SMALL | options)


@pytest.mark.filterwarnings("ignore")
def test_the_command_agrees_with_the_model(cli, checkpoint, model, images):
    Image.fromarray(picture := np.kron(images[0][:4, :4], np.ones((8, 8, 1), "u1"))).save("mine.png")
    options = ["--checkpoint", checkpoint, "--dataset", "set.npz", "--score", "energy", "--grid", 4, "--budget", 64]
    found = json.loads(cli("why", *options, "--image", "mine.png", "--baseline", "black", "--json").stdout)

    def energy(pixels):
        batch = torch.from_numpy(model.preprocessing.normalise(pixels)).float()[None]
        return model(batch).logsumexp(dim=1).item()

    (case,) = found["cases"]
    assert found["threshold"] == pytest.approx(min(energy(images[index]) for index in range(12)), abs=1e-4)
    assert (case["set"], case["index"], case["flagged"]) == ("given", 0, energy(picture) < found["threshold"])
    assert [case["score"], case["baseline_score"]] == pytest.approx([energy(picture), energy(0 * picture)], abs=1e-4)
    assert "only 12 ID images" in found["warnings"][-1]


@pytest.fixture
def hostile(net):
    with warnings.catch_warnings(action="ignore"):
        return why(net, INSIDE, {HOSTILE: OUTSIDE}, score=Score(darkness, name=HOSTILE), cases=2, **SMALL)


def test_names_stay_text_in_the_figure(hostile):
    hostile.save("why.svg")
    comments = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    text = "".join(node.text or "" for node in ElementTree.parse("why.svg", comments).iter())
    assert "onerror=alert(1)" in text and "{{7*7}}" in text


@pytest.mark.filterwarnings("ignore")
def test_a_miss_rate_has_one_interval_which_allows_for_the_threshold(net):
    # These lie close to the threshold, so the miss rate hangs on which ID images set it.
    close = torch.stack([with_patches({0: value + 0.5, 1: -0.5}) for value in np.linspace(0.85, 0.95, 200)])
    close[:, :, 8:] += torch.tensor([1.0, -1.0]).repeat(8)  # which gives them the ID range, and changes no patch's mean
    options = {"score": darkness, "cases": 0, "progress": False}
    report = why(net, INSIDE, {"close": close}, **options)
    rate = report["decisions"]["accepted"][1]
    assert rate == report["metrics"]["fpr95"][0] and rate.value == 0.5 and rate.high - rate.low > 0.5
    assert f"[{rate.low:.1%}, {rate.high:.1%}] of close" in str(report)
    other = why(net, INSIDE, {"close": close}, positive="ood", **options)
    assert other["decisions"]["accepted"][1] == rate
    # Flagging 95% of the close images takes a threshold near -0.855, and eight ID images lie below that.
    assert other["metrics"]["fpr95"][0].value == pytest.approx(0.08)


def test_a_budget_that_cannot_fit_is_refused_before_any_image_is_scored(net):
    scored = []
    with pytest.raises(InputError, match="budget"):
        why(net, INSIDE, score=lambda batch: scored.append(batch) or darkness(batch), budget=10**12, progress=False)
    assert not scored


@pytest.mark.filterwarnings("ignore")
def test_msp_is_the_top_probability_throughout_and_own_is_its_log_odds(net):
    options = SMALL | {"cases": 1, "baseline": "grey"}
    report = why(net, INSIDE, {"far": OUTSIDE}, score="msp", **options)
    expected = net(torch.cat([INSIDE, OUTSIDE])).softmax(1).amax(1).detach().numpy()
    np.testing.assert_allclose(report["scores"]["msp"], expected, atol=1e-6)
    assert report.facts["threshold"] == pytest.approx(np.sort(expected[:100])[5], abs=1e-6)
    for case in report.cases:
        assert case.score == pytest.approx(case.result.values[1], abs=1e-6)

    own = why(net, INSIDE, {"far": OUTSIDE}, score="own", **options)
    assert own["cases"]["index"] == report["cases"]["index"]
    assert own["metrics"]["auroc"] == report["metrics"]["auroc"]
    np.testing.assert_allclose(special.expit(own["cases"]["score"]), report["cases"]["score"])


def test_a_probability_that_rounds_to_one_is_refused(net):
    net[-1].bias.data = torch.tensor([60.0, -60.0])
    with pytest.raises(InputError, match="cannot tell images apart"):
        why(net, INSIDE, score="msp", **SMALL)
