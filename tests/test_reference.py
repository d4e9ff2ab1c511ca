"""The reference is complete and up to date, and every link in the manual leads somewhere."""

import re
import runpy
from collections import Counter
from importlib import import_module
from pathlib import Path
from typing import get_args
from urllib.parse import unquote

import click
import numpy as np
import pytest
import torch
from example_helpers import all_commands

import interact_ood
from interact_ood import models
from interact_ood.datasets import cifar, columns, files, loading, numpy_files
from interact_ood.detection import FITTED_SCORES, SCORES
from interact_ood.detection.detector.format import Description
from interact_ood.models import layouts, preprocessing, switches, trained, zoo
from interact_ood.models.checkpoints import Weights
from interact_ood.store.format import COLUMNS, CUE_COLUMNS, SAMPLED_ONLY_COLUMNS
from interact_ood.studies import study_file
from interact_ood.training import METHODS
from interact_ood.training.settings import find_method

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
REFERENCE = DOCS / "reference"
SUBJECTS = ("commands", "library", "scores", "models", "image-sets", "training-methods", "study-files")
MANUAL = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted([*DOCS.rglob("*.md"), *ROOT.glob("experiments/**/*.md")])]


def read(page):
    return page.read_text(encoding="utf-8")


def without_blocks(text):
    return re.sub(r"^ *```.*?^ *```|<!--.*?-->", "", text, flags=re.MULTILINE | re.DOTALL)


def section(page, heading):
    """The text under a heading, up to the next heading of any level."""
    return re.split(r"^#+ ", re.split(rf"^#+ {re.escape(heading)}\n", read(page), flags=re.M)[1], flags=re.M)[0]


def rows(text):
    """The other cells of each row of the tables, by the first cell without its markup."""
    lines = [line.strip("|").split("|") for line in text.splitlines() if line.startswith("| ")]
    return {re.sub(r"\(.*\)|[][`]", "", first).strip(): [cell.strip() for cell in rest] for first, *rest in lines}


def unnamed(names, text):
    return [name for name in names if f"`{name}`" not in text]


@pytest.fixture
def writers(monkeypatch):
    monkeypatch.syspath_prepend(DOCS)
    return lambda name: import_module(f"writers.{name}")


# Links


def anchors(text):
    """As GitHub makes them of the headings."""
    seen = Counter()
    for heading in re.findall(r"^#{1,6} +(.*)", without_blocks(text), re.MULTILINE):
        words = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", heading).strip().lower()
        anchor = re.sub(r"[^\w -]", "", words).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def broken_links(page):
    text = re.sub(r"`[^`]*`", "code", without_blocks(read(page)))
    targets = re.findall(r"\]\(([^)\s]*)[^)]*\)", text) + re.findall(r'<[^>]* (?:src|href)="([^"]*)"', text)
    broken = []
    for target in targets:
        if re.match(r"[a-z]+:", target):  # another site
            continue
        path, _, anchor = unquote(target).partition("#")
        file = page.parent / path if path else page
        if not file.exists() or (anchor and anchor not in anchors(read(file))):
            broken.append(target)
    return broken


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_leads_somewhere(page):
    assert broken_links(page) == []


def test_a_broken_link_is_noticed():
    Path("other.md").write_text("# Keys of `--assume`\n## Twice\n## Twice\n```sh\n# a comment\n```\n")
    sound = ["other.md", "other.md#keys-of---assume", "other.md#twice-1", "#here", "https://example.invalid/a#b"]
    broken = ["absent.md", "other.md#a-comment", "other.md#twice-2", "other.md#Twice", "#twice"]
    links = " ".join(f"[two\n`lines`]({target})" for target in sound + broken)
    Path("page.md").write_text(f'# Here\n{links} `x[0](y)` <img src="absent.png">')
    assert broken_links(Path("page.md")) == [*broken, "absent.png"]


# The form of the pages


def test_the_written_pages_are_up_to_date(writers):
    pages = runpy.run_path(str(DOCS / "build.py"))["PAGES"]
    assert [name for name, build in pages.items() if read(DOCS / name) != build()] == [], "run docs/build.py"


def test_the_index_lists_every_page():
    listed = re.findall(r"\]\(reference/(.*?)\.md\)", read(DOCS / "reference.md"))
    assert sorted(listed) == sorted(page.stem for page in REFERENCE.iterdir()) == sorted(SUBJECTS)


@pytest.mark.parametrize("subject", SUBJECTS)
def test_a_page_opens_with_a_table(subject):
    opening, table, _ = without_blocks(read(REFERENCE / f"{subject}.md")).partition("\n| ")
    title, _, introduction = opening.partition("\n")
    assert table and title.startswith("# ") and "\n#" not in introduction
    assert len(re.findall(r"[.?!](?:\s+[A-Z`\[]|\s*$)", introduction)) <= 2


def test_a_docstring_becomes_markdown_that_says_the_same(writers):
    docstring = (
        "Take '*.jpg' files, 2**n of a*b.\n\n"
        "Args:\n    a, b: Both\n        of `x*y`.\n    **rest: Others:\n        - one\n        - two\n\n"
        "Returns:\n    A <b>.\n\n*Afterwards*."
    )
    assert writers("docstrings").rendered(docstring) == (
        "Take `'*.jpg'` files, 2^n of a\\*b.\n\n"
        "**Arguments**\n\n- `a`, `b`: Both of `x*y`.\n- `**rest`: Others:\n\n  - one\n  - two\n\n"
        "**Returns**\n\nA \\<b>.\n\n*Afterwards*."
    )


def test_a_wrapped_line_never_starts_a_list(writers):
    markdown = writers("markdown")
    for start in ("-", "+", "1.", ">"):
        lines = markdown.wrapped(f"{'a' * 60} {'b' * 59} {start} c").splitlines()
        assert lines[1] == f"{'b' * 59} {start} c"


# What the pages must name


def test_every_command_lists_its_options():
    page = REFERENCE / "commands.md"
    shared = read(page).partition("\n## Shared options\n")[2]
    for path, command in all_commands().items():
        own, _, borrowed = section(page, path).partition("shared options:")
        explained = re.findall(r"^- `(?:-\w, )?(--[\w-]+)", own, re.MULTILINE)
        linked = re.findall(r"`(--[\w-]+)", borrowed)
        flags = [max(option.opts, key=len) for option in command.params if isinstance(option, click.Option)]
        assert sorted(explained + linked) == sorted(flags), path
        assert [flag for flag in linked if not re.search(rf"^- `(-\w, )?{flag}[ `,]", shared, re.MULTILINE)] == []


def test_every_public_name_has_a_section():
    headings = re.findall(r"^## (.*)", read(REFERENCE / "library.md"), re.MULTILINE)
    assert sorted(headings) == sorted(interact_ood.__all__)


def test_every_score_has_its_formula():
    assert set(rows(section(REFERENCE / "scores.md", "Scores"))) == {"score", *SCORES}


def test_the_guide_gives_what_each_score_needs_and_the_constants_that_it_uses():
    table = rows(section(DOCS / "evaluation.md", "Scores"))
    assert set(table) == {"--score", *SCORES}
    assert {name for name, (_, needs, _) in table.items() if "training images" in needs} == set(FITTED_SCORES)

    pixels = np.random.default_rng(0).integers(0, 256, (3, 60, 32, 32, 3), dtype="u1")
    names = ["gen", "odin", "ash", "scale", "react", "knn"]
    model = interact_ood.load_model("zoo:ce")
    report = interact_ood.evaluate(model, pixels[0, :4], pixels[1, :4], score=names, training_images=pixels[2])
    methods = {score["name"]: score["method"] for score in report.facts["scores"]}
    for name in names:
        stated = re.findall(r"\d[\d.]*", re.sub(r"(?<=\d),(?=\d)", "", table[name][2]))
        used = re.findall(r"\d[\d.]*", methods[name].replace("float64", ""))
        assert stated == used, name


def test_every_network_and_key_of_assume_is_named():
    page = REFERENCE / "models.md"
    assert unnamed([*models.CIFAR_MODELS, *models.BOTTLENECK_RESNETS], section(page, "Built-in networks")) == []
    assert unnamed(zoo.zoo_names(), section(page, "Shipped models")) == []
    keys = rows(section(page, "The keys of `--assume`"))
    assert set(keys) == {"key", *switches._TYPES}
    for key in ("crop_mode", "interpolation"):
        assert unnamed(get_args(switches._TYPES[key]), keys[key][0]) == []


# A network's name, and the keys by which the page says that its layout is recognised.
LAYOUT_KEYS = {
    "OpenOOD": ("resnet18", "layer2.0.shortcut.0.weight fc.weight"),
    "OpenOOD CSI": ("resnet18", "simclr_layer.0.weight"),
    "CSI": ("resnet18", "simclr_layer.0.weight"),
    "kuangliu": ("resnet18", "layer2.0.shortcut.0.weight linear.weight"),
    "timm": ("resnet18", "layer2.0.downsample.0.weight fc.weight"),
    "akamaster": ("resnet20", "linear.weight"),
    "id_label": ("resnet18", "proj_resnet_layer1.weight"),
    "Outlier Exposure and DAL": ("wrn40-2", "block1.layer.0.conv1.weight"),
    "ODIN and OECC": ("densenet100", "trans1.conv1.weight"),
    "DICE": ("densenet100", "trans1.conv1.weight"),
}


def test_every_layout_is_given_with_the_statistics_that_it_gets():
    text = section(REFERENCE / "models.md", "Known layouts")
    table = rows(text)
    assert set(re.findall(r'return "(.*)", ', read(Path(layouts.__file__)))) == set(LAYOUT_KEYS)
    for layout, (network, keys) in LAYOUT_KEYS.items():
        state = dict.fromkeys(keys.split(), torch.zeros(1))
        weights = Weights(
            path=Path(),
            state=state,
            whole=state,
            assumptions={},
            accuracy=None,
            module=None,
            entries={"epoch", "state_dict"} if layout == "DICE" else set(),
            trunk_prefix="backbone." if layout == "OpenOOD CSI" else "",
        )
        found, statistics = layouts._layout(weights, network, 10)
        stated = [[float(number) for number in cell.split(", ")] for cell in table[layout][1:]]
        assert found == layout
        np.testing.assert_allclose(stated, statistics, atol=5e-5)
    assert all(", ".join(map(str, numbers)) in text for numbers in preprocessing.CIFAR100)


def test_every_layout_of_a_set_is_named():
    page = REFERENCE / "image-sets.md"
    assert unnamed([*loading.NAMED_SETS, *loading.SET_SUFFIXES, ".txt"], section(page, "Image sets")) == []
    assert unnamed([f"{layout.folder}/" for layout in cifar.LAYOUTS], section(page, "Published sets")) == []
    assert unnamed(files.SUFFIXES, section(page, "Folders")) == []
    assert unnamed(columns._ROLES, section(page, "Tables")) == []
    keys = [*numpy_files._IMAGE_KEYS, *numpy_files._LABEL_KEYS, *numpy_files._NAME_KEYS]
    assert unnamed(keys, section(page, "Arrays")) == []


def test_every_method_is_named_and_its_constants_explained(writers):
    assert unnamed(METHODS, section(DOCS / "training.md", "Methods")) == []
    for name in METHODS:
        meanings = writers("training_methods").meanings(find_method(name))
        assert [constant for constant, meaning in meanings.items() if not meaning] == [], name


def test_every_key_of_a_study_file_is_named():
    page = read(REFERENCE / "study-files.md")
    keys = {name for table in study_file._Table.__subclasses__() for name in table.model_fields} - {"format_version"}
    assert [name for name in keys if not re.search(rf"`\[?{name}\b", page)] == []


def test_every_part_of_our_files_is_named(images):
    page = DOCS / "formats.md"
    assert unnamed(COLUMNS, section(page, "An exact run")) == []
    assert unnamed(SAMPLED_ONLY_COLUMNS, section(page, "A sampled run")) == []
    assert unnamed(CUE_COLUMNS, section(page, "A run of cues")) == []
    assert unnamed(Description.__dataclass_fields__, section(page, "Detectors")) == []
    interact_ood.train("ce", "resnet8", images, "trained", epochs=1, progress=False)
    for checkpoint in (Path("trained", trained.FILE_NAME), zoo.FOLDER / "ce.safetensors"):
        assert unnamed(trained.read_description(checkpoint), section(page, "Checkpoints")) == []
