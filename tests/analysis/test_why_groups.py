"""The groups of `why` and its page, on sets whose errors are planted."""

import json
import pickle
import re
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from torch import nn

from interact_ood import Grid, Score, load_dataset, load_model, why
from interact_ood.analysis.why import gallery
from interact_ood.analysis.why.grouping import candidate_groups
from interact_ood.analysis.why.rates import paired_difference
from interact_ood.analysis.why.resemblance import are_near_copies
from interact_ood.attribution.forecast import grid_hint
from interact_ood.detection.metrics import proportion
from interact_ood.detection.scores import unit_rows

HOSTILE = "<img src=x onerror=alert(1)> $a_{ & {{7*7}} <!--<script>"
COLOURS = {"red": (190, 60, 60), "green": (60, 190, 60), "blue": (60, 60, 190), HOSTILE: (190, 190, 40)}
SIZES = {"red": 130, "green": 130, "blue": 100, HOSTILE: 40}
QUICK = {"players": Grid(4, "all"), "budget": 64, "progress": False}
BROWSER_FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]

pytestmark = pytest.mark.filterwarnings("ignore")


def colour_model():
    """Return a model whose features are the mean colour, and whose classes are the channels."""
    network = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 3, bias=False))
    network[-1].weight.data = torch.diag(torch.tensor([2.0, 1.0, 1.0]))
    classes = ["red", "green", "blue"]
    return load_model(network, mean=[0.5] * 3, std=[0.5] * 3, input_size=16, classes=classes)


def pictures(colour, corners, generator):
    """Return noisy pictures of a colour, with the given bytes in their top left corners."""
    tints = generator.normal(colour, 8, (len(corners), 1, 1, 3))
    drawn = (tints + generator.normal(0, 15, (len(corners), 16, 16, 3))).clip(0, 255).astype("u1")
    drawn[:, 0, 0] = np.asarray(corners)[:, None]
    return drawn


def write(folder, drawn):
    folder.mkdir(parents=True)
    for number, picture in enumerate(drawn):
        Image.fromarray(picture).save(folder / f"{number}.png")


def corner(batch):
    return batch[:, 0, 0, 0]


def blue(batch):
    return batch[:, 2].mean(dim=(1, 2))


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """ID corners are bright. So are those of 90% of the yellow OOD images, and of 10% of the others."""
    root = tmp_path_factory.mktemp("sets")
    generator = np.random.default_rng(0)
    for name in ("red", "green", "blue"):
        write(root / "training" / name, pictures(COLOURS[name], [200] * 10, generator))
        write(root / "inside" / name, pictures(COLOURS[name], generator.integers(130, 240, 40), generator))
    for name, size in SIZES.items():
        is_missed = np.arange(size) % 10 < (9 if name == HOSTILE else 1)
        write(root / "outside" / name, pictures(COLOURS[name], np.where(is_missed, 250, 10), generator))
    return {name: load_dataset(root / name) for name in ("training", "inside", "outside")}


@pytest.fixture(scope="module")
def report(sets):
    with warnings.catch_warnings(action="ignore"):
        scores = [Score(corner, name=HOSTILE), blue]
        return why(colour_model(), sets["inside"], sets["outside"], score=scores, cases=2, **QUICK)


def test_the_planted_group_is_named(report):
    (group,) = report["groups"].rows
    assert (group["set"], group["labels"], group["predicted"]) == ("outside", HOSTILE, "red")
    assert group["error_rate"].low < 0.9 < group["error_rate"].high and group["rest_rate"].value < 0.2
    assert group["share_of_errors"].low < 0.5 < group["share_of_errors"].high
    members = report["scores"].where(group=group["group"])
    assert len(members.rows) == group["images"] > 25 and members["label_name"].count(HOSTILE) > 0.9 * group["images"]
    assert "taken for red" in report.findings[1] and "No group" in report.findings[2]


def test_a_case_stands_for_the_group(report):
    case = report["cases"].where(set="outside").rows[0]
    assert (case["group"], case["label"], case["predicted"], case["flagged"]) == (1, HOSTILE, "red", False)


def test_rates_by_label_and_by_predicted_class(report):
    by_label = report["labels"].where(set="outside")
    assert by_label["label"][0] == HOSTILE
    assert {row["label"]: (row["images"], row["error_rate"].value) for row in by_label.rows} == {
        name: (size, pytest.approx(0.9 if name == HOSTILE else 0.1)) for name, size in SIZES.items()
    }
    (red,) = report["predicted"].where(set="outside", predicted="red").rows
    assert red["error_rate"] == proportion(36 + 13, 170)


def test_another_score_is_compared_on_each_group_and_on_the_whole_set(report):
    scores = report["scores"].to_pandas()
    threshold = np.sort(scores[scores.set == "inside"].blue)[120 // 20]
    alternatives = report["alternatives"].where(set="outside")
    (whole,) = alternatives.where(of="all").rows
    assert whole["error_rate"].value == pytest.approx((scores[scores.set == "outside"].blue >= threshold).mean())
    (on_group,) = alternatives.where(group=1).rows
    assert (on_group["verdict"], whole["verdict"]) == ("better", "worse")
    assert on_group["difference"].value == pytest.approx(on_group["error_rate"].value - on_group["own_rate"])


def test_groups_take_one_pass_an_image_whatever_the_scores(sets):
    model = colour_model()
    passes = []
    model.network[0].register_forward_hook(lambda _, inputs, output: passes.append(len(output)))
    options = {"training_images": sets["training"], "k": 1, "cases": 0, "engine": "dense", "progress": False}
    report = why(model, sets["inside"], sets["outside"], score=["energy", "knn", "msp"], **options)
    assert not report.cases and 550 <= sum(passes) < 600  # the rest are probes of the model


def test_a_backbone_without_labels_has_groups_too(sets):
    network = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    network.num_classes = 0
    model = load_model(network, mean=[0.5] * 3, std=[0.5] * 3, input_size=16)
    inside, outside = (
        np.stack([images[n] for n in range(len(images))]) for images in (sets["inside"], sets["outside"])
    )
    report = why(model, inside, outside, score=corner, cases=0, progress=False)
    (group,) = report["groups"].rows
    assert (group["labels"], group["predicted"]) == (None, None) and group["error_rate"].value > 0.7
    assert "None" not in report.details() and "None" not in report.save("a.html")[0].read_text().split("<script")[0]


def test_near_copies_and_nearest_training_images_are_named(sets):
    training = sets["training"]
    outside = pictures(COLOURS["green"], [250] * 20, np.random.default_rng(1))
    outside[7] = training[3] + (np.random.default_rng(2).random((16, 16, 3)) < 0.5)
    options = {"score": corner, "training_images": training, "image": outside[7], **QUICK}
    report = why(colour_model(), sets["inside"], {"far": outside}, **options)
    assert report["copies"].rows == [{"set": "far", "name": "#7", "original": training.names[3]}]
    assert report.facts["cases"][0]["nearest"][0] == training.names[3] and "near-copy" in str(report)


def test_a_copy_survives_exposure_but_a_like_image_is_none():
    first, second = pictures((120, 120, 120), [0, 0], np.random.default_rng(0))
    assert are_near_copies(first, first // 2 + 40) and not are_near_copies(first, second)
    assert not are_near_copies(np.full_like(first, 10), np.full_like(first, 200))


def test_false_alarms_that_the_model_misclassifies_are_counted():
    inside = pictures(COLOURS["red"], np.arange(100, 200), np.random.default_rng(0))
    labels = np.isin(np.arange(100), [0, 3, 50]).astype(int)  # the first five are flagged
    report = why(colour_model(), (inside, labels), score=corner, cases=0, progress=False)
    assert "misclassifies 2 of the false alarms (40%), against 1%" in report.findings[1]


def test_random_errors_seldom_give_a_group_and_held_out_intervals_cover_their_rate():
    generator = np.random.default_rng(0)
    reported = []
    covered = []
    for trial in range(150):
        vectors = unit_rows(generator.normal(size=(400, 6)))
        wrong = generator.random(400) < 0.3
        candidates = [each for each in candidate_groups(vectors, wrong, trial) if len(each.measured)]
        reported.append(any(each.confirmed for each in candidates))
        rates = [proportion(int(wrong[each.measured].sum()), len(each.measured)) for each in candidates]
        covered += [rate.low <= 0.3 <= rate.high for rate in rates]
    assert sum(reported) <= stats.binom.ppf(0.95, 150, 0.05)
    assert len(covered) > 100 and np.mean(covered) > 0.92


def test_copies_of_one_error_do_not_confirm_each_other():
    generator = np.random.default_rng(0)
    vectors = unit_rows(generator.normal(size=(60, 6))).repeat(20, axis=0)
    wrong = (np.arange(60) < 6).repeat(20)
    assert not any(each.confirmed for each in candidate_groups(vectors, wrong))


@pytest.mark.parametrize(("count", "lost", "gained"), [(20, 0.5, 0.02), (100, 0.05, 0.05), (30, 0.01, 0)])
def test_the_paired_interval_covers_the_difference(count, lost, gained):
    draws = np.random.default_rng(0).random((1000, count))
    intervals = [paired_difference(draw < lost, draw > 1 - gained) for draw in draws]
    assert np.mean([interval.low <= gained - lost <= interval.high for interval in intervals]) > 0.93


@pytest.mark.parametrize(
    ("stem", "grid", "hint"), [((16, 16), 8, 7), ((16, 16), 7, None), ((14, 14), 7, 8), ((7, 2), 8, None)]
)
def test_the_hint_for_a_grid_follows_the_tokens(stem, grid, hint):
    network = nn.Sequential(nn.Conv2d(3, 2, *stem), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    text = grid_hint(load_model(network, mean=[0.5] * 3, std=[0.5] * 3, input_size=224), Grid(grid, "all"))
    assert f"grid of {hint} follows" in text if hint else not text


def test_a_report_can_be_pickled_with_its_page(report):
    assert pickle.loads(pickle.dumps(report)).save("a.html")[0].read_text() == report.save("b.html")[0].read_text()


def test_the_page_is_bounded_and_says_what_has_no_picture(monkeypatch):
    monkeypatch.setattr(gallery, "MOST_PIXELS", 1024 * 16**2)
    generator = np.random.default_rng(0)
    inside = pictures(COLOURS["red"], np.arange(100, 200), generator)
    noise = generator.integers(0, 256, (3000, 16, 16, 3), dtype="u1")
    noise[:, 0, 0] = 250
    text = why(colour_model(), inside, noise, score=corner, cases=0, progress=False).save("a.html")[0].read_text()
    assert "1,024 of the 3,005 errors have a picture" in text
    assert len(json.loads(re.search(r'id="data">(.*?)</script>', text)[1])["rows"]) == 3005
    assert len(text) < 0.75 * gallery.MOST_PIXELS + 40 * 3005 + 30_000


@pytest.fixture
def open_page(report):
    """Return a function that opens the page at a size. It may raise no error, and may load nothing."""
    if not shutil.which("chromium"):
        pytest.skip("install chromium")
    from playwright.sync_api import sync_playwright

    address = Path(report.save("why.html")[0]).resolve().as_uri()
    trouble = []
    requests = set()
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=BROWSER_FLAGS)

        def opened(width, height):
            page = browser.new_page(viewport={"width": width, "height": height})
            page.on("request", lambda request: requests.add(request.url))
            for event in ("dialog", "pageerror"):
                page.on(event, lambda problem: trouble.append(problem))
            page.goto(address)
            return page

        yield opened
    assert not trouble and {url for url in requests if not url.startswith("data:")} == {address}


def is_on_screen(page, selector):
    box = page.locator(selector).first.bounding_box()
    return box["y"] >= 0 and box["y"] + box["height"] <= page.viewport_size["height"]


def test_the_page_on_a_laptop(open_page):
    page = open_page(1366, 680)
    assert HOSTILE in page.inner_text("h1") and HOSTILE in page.inner_text(".group h3")
    assert is_on_screen(page, ".group") and page.evaluate("[...document.images].every(image => image.naturalWidth)")
    page.click(".group [data-show]")
    assert is_on_screen(page, '[data-case="C"] .views') and page.evaluate("scrollY") == 0

    history = page.evaluate("[history.length, location.hash]")
    page.click('nav [data-show="A"]')
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Shift+ArrowRight")
    page.keyboard.press("ArrowDown")
    assert page.locator("section:visible").get_attribute("data-case") == "B"
    assert page.evaluate("document.activeElement.dataset.show") == "B"
    page.focus("#order")
    page.keyboard.press("ArrowLeft")
    assert page.locator("section:visible").get_attribute("data-case") == "B"
    assert page.evaluate("[history.length, location.hash]") == history


def test_every_error_can_be_reached_with_its_own_picture(open_page, report):
    page = open_page(1366, 680)
    tiles = page.locator("#tiles button")
    assert tiles.count() == sum(survey.n_errors for survey in report.examination.surveys)
    page.click("[data-filter]")
    assert tiles.count() == report["groups"]["errors"][0]
    page.select_option("#group", "")
    page.select_option("#set", "outside")
    for name in ("green", "blue"):
        page.select_option("#predicted", name)
        assert tiles.count() == SIZES[name] // 10
        tiles.first.click()
        page.keyboard.press("ArrowRight")
        assert page.inner_text("#error p") == tiles.nth(1).get_attribute("title") and is_on_screen(page, "#error")
        page.locator("#error .tile").screenshot(path="tile.png")
        np.testing.assert_allclose(np.asarray(Image.open("tile.png"))[..., :3].mean((0, 1)), COLOURS[name], atol=30)
    page.select_option("#predicted", "")
    page.select_option("#order", "predicted")
    assert "taken for blue" in tiles.first.get_attribute("title") and "for red" in tiles.last.get_attribute("title")


def test_the_page_on_a_phone(open_page):
    page = open_page(400, 760)
    smallest_text = """Math.min(...[...document.querySelectorAll("body *")]
        .filter(element => element.checkVisibility() && element.innerText)
        .map(element => parseFloat(getComputedStyle(element).fontSize)))"""
    assert page.evaluate("document.documentElement.scrollWidth") <= 400 and not page.locator("section:visible").count()
    page.click(".group [data-show]")
    assert is_on_screen(page, '[data-case="C"] .view') and page.evaluate(smallest_text) >= 12
    assert page.evaluate("document.querySelector('aside').scrollWidth") <= 400
    assert "speaks for OOD" in page.inner_text('[data-case="C"]')
    page.keyboard.press("Escape")
    assert not page.locator("section:visible").count() and page.evaluate("document.activeElement.innerText") == "Case C"
