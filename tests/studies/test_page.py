"""A study's page, as a newcomer reads it: its opening, its terms, its links, its tables and its width."""

import re
import shutil
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from latex_helpers import compile_tables

import interact_ood
from interact_ood.studies.report.sections import SECTIONS

pytestmark = pytest.mark.filterwarnings("ignore:Glyph", "ignore:The accuracy")

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
AWKWARD = "my_loss 50% & Müller λ 猫 #1"
OWN = f"""
models = "resnet8"
data."my_set & co" = {{dataset = "id.npz", near = "near_1.npy", far = "far%.npy"}}
attribute = {{players = "all", grid = 4, budget = 64, id_images = 4, ood_images = 2, stability_images = 2}}
methods.plain.checkpoint = "zoo:ce"
methods."{AWKWARD}" = {{checkpoint = "zoo:oe", full_name = "Our <own> loss"}}
"""
# Each is defined by a term whose name has it.
JARGON = [
    *("ID", "OOD", "near-OOD", "baseline", "interaction", "patches", "seed", "null", "interval", "verdict", "control"),
    *("logits", "AUROC", "FPR95", "MSP", "kNN", "energy", "probe", "outliers", "mask", "players", "game", "reading"),
    *("log-odds", "centred logit", "common scale", "additive fit", "high share", "log ratio", "mean degree", "Walsh"),
    *("profile", "similarity", "cue", "matching", "negligible"),
]


@pytest.fixture(scope="module", params=["confirm", "published", "penalties", "own"])
def report(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    if request.param != "own":
        return interact_ood.study(EXPERIMENTS / f"{request.param}.toml", folder, report_only=True)
    pixels = np.random.default_rng(0).integers(0, 256, (3, 10, 32, 32, 3), dtype="u1")
    np.savez(folder / "id.npz", images=pixels[0], labels=np.arange(10))
    np.save(folder / "near_1.npy", pixels[1])
    np.save(folder / "far%.npy", pixels[2])
    (folder / "own.toml").write_text(OWN, encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INTERACT_OOD_CACHE", str(folder / "cache"))
        return interact_ood.study(folder / "own.toml", folder / "out", progress=False, device="cpu")


@pytest.fixture
def page(report):
    return Path(report.facts["report"]).read_text(encoding="utf-8")


def text_of(html):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())


def test_it_opens_with_the_question_the_methods_and_the_printed_conclusion(report, page):
    opening = page.partition("<nav>")[0]
    assert re.findall(r"<h2.*?>(.*?)</h2>", opening) == ["The question", "The methods", "The conclusion"]
    text = text_of(opening)
    is_own = report.facts["baseline"] == "plain"
    assert ("The baseline: plain" if is_own else "The baseline: Cross-entropy") in text
    assert ("Our <own> loss" in text) == is_own

    first, _, *findings = report.answer
    for paragraph in (first.partition("models). ")[2], *findings):
        assert paragraph and paragraph in text


def test_every_link_leads_somewhere_and_every_file_has_one(report, page):
    folder = Path(report.facts["report"]).parent
    links = set(re.findall(r'<a href="(.*?)"', page))
    anchors = {link[1:] for link in links if link.startswith("#")}
    assert anchors == set(re.findall(r'<h2 id="(.*?)"', page))
    files = {file.relative_to(folder).as_posix() for file in folder.glob("*/*") if file.stat().st_size}
    assert {link for link in links if not link.startswith("#")} == files

    for figure in re.findall(r"<figure>.*?</figure>", page, re.DOTALL):
        assert (folder / re.search(r'href="(.*?)"', figure)[1]).read_bytes().startswith(b"%PDF")
    for after_table in page.split("</table>")[1:]:
        csv, latex = re.findall(r'href="(.*?)"', after_table)[:2]
        assert (csv[-4:], latex) == (".csv", csv.replace(".csv", ".tex"))


def test_a_table_links_to_its_own_files(report, page):
    folder = Path(report.facts["report"]).parent
    titled = re.findall(r'<div class="passage">\s*<h3>([^<]*)</h3>.*?href="([^"]*\.tex)"', page, re.DOTALL)
    titles = {report[name].title for section in SECTIONS for name in section.tables}
    tables = [(unescape(title), link) for title, link in titled if unescape(title) in titles]
    assert len(tables) > 3
    for title, link in tables:
        assert (folder / link).read_text(encoding="utf-8").startswith(f"% {title}\n")


def test_each_term_is_defined_once_in_the_passage_that_first_uses_it(page):
    body = page.partition("</h1>")[2].partition('<h2 id="repeat">')[0]
    body = re.sub(r"<nav>.*?</nav>", "", body, flags=re.DOTALL)
    passages = body.split('<div class="passage">')
    for word in JARGON:
        pattern = re.compile(rf"(?<![\w/-]){word}(?![\w-]*\.\w)s?\b", re.IGNORECASE)
        first = next((passage for passage in passages if pattern.search(text_of(passage))), None)
        if first is not None:
            assert any(map(pattern.search, re.findall(r"<dfn>(.*?)</dfn>", first))), word
    names = re.findall(r"<dfn>(.*?)</dfn>", body)
    assert len(names) == len(set(names))


def test_nothing_needs_a_legend_or_is_left_unfilled(report, page):
    assert not re.search(r"[*†‡]|\b(nan|None)\b", text_of(page.partition("<body>")[2]) + str(report))


def test_all_latex_tables_compile(report):
    compile_tables(sorted(Path(report.facts["report"]).parent.glob("tables/*.tex")))


def test_a_phone_shows_the_verdicts_without_scrolling_sideways(report):
    if not shutil.which("chromium"):
        pytest.skip("install chromium")
    from playwright.sync_api import sync_playwright

    flags = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        tab = browser.new_page(viewport={"width": 400, "height": 800})
        tab.goto(Path(report.facts["report"]).resolve().as_uri())
        tab.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        assert tab.evaluate("document.documentElement.scrollWidth") <= 400
        cells = tab.locator("table.verdicts").first.locator("td").all()
        boxes = [cell.bounding_box() for cell in cells]
        assert boxes and all(box["width"] > 300 and box["x"] + box["width"] <= 400 for box in boxes)
