"""`why` on detectors whose reasons are known."""

import json
import shutil
import warnings
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import special
from torch import nn

from interact_ood import Grid, InputError, Score, why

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


@pytest.mark.filterwarnings("ignore:The baseline alone")
def test_the_threshold_and_the_worst_errors(net):
    report = why(net, INSIDE, {"far": OUTSIDE}, score=darkness, cases=2, baseline="grey", **SMALL)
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


def test_a_baseline_that_gets_the_same_decision_is_named(net):
    with pytest.warns(UserWarning, match="baseline alone gets the same decision as A"):
        report = why(net, INSIDE, score=darkness, image=with_patches({1: -2}), baseline="grey", **SMALL)
    (case,) = report.facts["cases"]
    assert case["flip"] is None and case["baseline_score"] == pytest.approx(0, abs=1e-5)
    assert "no flip was found" in str(report) and "baseline alone" in report.save("a.html")[0].read_text()
    slide = report.save("a.svg")[0].read_text()
    assert all(text in slide for text in ("still accepted", "Masked patches show mid-grey", "threshold -0.90"))


def test_a_share_that_the_masks_cannot_tell_is_not_quoted(net):
    options = SMALL | {"players": Grid(8, "all"), "budget": 128, "baseline": "grey"}
    with pytest.warns(UserWarning, match="single patches from interactions in A needs a larger"):
        report = why(net, INSIDE, score=darkness, image=with_patches({2: 3}), **options)
    assert "Single patches make" not in str(report)


@pytest.mark.filterwarnings("ignore:None of the model")
def test_the_typical_baseline_has_the_median_score(net):
    report = why(net, INSIDE - 0.25, score=darkness, cases=1, baseline="typical", **SMALL)
    assert report["cases"]["baseline_score"] == pytest.approx([4]) and "#50" in str(report)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"score": ["energy", "msp"]}, "one detector at a time"),
        ({"cases": 0}, "at least 1"),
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


@pytest.mark.skipif(not shutil.which("chromium"), reason="install chromium")
def test_the_page_in_a_browser(hostile):
    from playwright.sync_api import expect, sync_playwright

    (file,), trouble, requests = hostile.save("why.html"), [], []
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("request", lambda request: requests.append(request.url))
        for event in ("dialog", "pageerror"):
            page.on(event, lambda found: trouble.append(found))
        page.goto(address := Path(file).resolve().as_uri())
        shown = page.locator("section:visible")
        expect(page.locator("h1")).to_contain_text(HOSTILE)
        expect(shown).to_have_attribute("data-case", "A")
        page.click('nav a[href="#D"]')
        expect(shown.locator("h2")).to_contain_text(f"D: #3 of {HOSTILE}")
        page.keyboard.press("ArrowRight")
        expect(shown).to_have_attribute("data-case", "A")
        page.go_back()
        expect(page.locator('nav a[aria-current="true"]')).to_have_attribute("href", "#D")
        shown.locator("summary").click()
        expect(shown.locator("td").first).to_be_visible()
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert not trouble and {url for url in requests if not url.startswith("data:")} == {address}


@pytest.mark.filterwarnings("ignore")
def test_a_miss_rate_has_one_interval_which_allows_for_the_threshold(net):
    # These lie close to the threshold, so the miss rate hangs on which ID images set it.
    close = torch.stack([with_patches({0: value + 0.5, 1: -0.5}) for value in np.linspace(0.85, 0.95, 200)])
    options = {"score": darkness, "cases": 1, "players": Grid(2, "all"), "budget": 64, "progress": False}
    report = why(net, INSIDE, {"close": close}, **options)
    rate = report["decisions"]["accepted"][1]
    assert rate == report["metrics"]["fpr95"][0] and rate.value == 0.5 and rate.high - rate.low > 0.5
    assert f"[{rate.low:.1%}, {rate.high:.1%}] of close" in report.findings[0]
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
    with pytest.raises(InputError, match="cannot tell images or masks apart"):
        why(net, INSIDE, score="msp", **SMALL)
