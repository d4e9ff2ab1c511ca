"""The commands and Python in the docs run as written, on small made-up data."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import torch

DOCS = Path(__file__).parents[1] / "docs"
SMALLER = {
    "attribute": ["--players", 5, "--limit", 4],
    "why": ["--grid", 4, "--budget", 64, "--cases", 1],
    "stability": ["--players", 3, "--limit", 2],
    "train": ["--model", "resnet8", "--epochs", 1, "--limit", 20],
}


@pytest.fixture
def workspace(checkpoint):
    rng = np.random.default_rng(0)
    ten = [f"cifar-10-batches-bin/{name}.bin" for name in ("test_batch", *(f"data_batch_{i}" for i in "12345"))]
    for file, label_bytes in (*((file, 1) for file in ten), ("cifar-100-binary/test.bin", 2)):
        Path("data", file).parent.mkdir(parents=True, exist_ok=True)
        records = np.c_[rng.integers(0, 10, (30, label_bytes)), rng.integers(0, 256, (30, 3072))]
        records.astype("u1").tofile(f"data/{file}")
    for name in ("textures", "outliers"):
        np.save(f"data/{name}.npy", rng.integers(0, 256, (6, 32, 32, 3), dtype="u1"))
    state = torch.load(checkpoint)
    torch.save(state, "ce.pt")
    torch.save(state | {"linear.weight": state["linear.weight"].flip(1)}, "oe.pt")
    matplotlib.use("agg")


@pytest.mark.parametrize(
    "pages",
    [
        ["attribute.md", "run-format.md"],
        ["analysis.md"],
        ["whole-image.md"],
        ["why.md"],
        ["training.md"],
        ["evaluation.md"],
        ["spectral.md"],
        ["clusters.md"],
    ],
    ids=lambda pages: pages[0],
)
def test_the_examples_run(pages, workspace, cli):
    text, names = "".join((DOCS / page).read_text() for page in pages), {}
    blocks = re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL)
    assert blocks
    for language, block in blocks:
        if language == "python":
            exec(block, names)
            continue
        for line in block.replace("\\\n", "").splitlines():
            program, command, *arguments = shlex.split(line, comments=True)
            assert program == "interact-ood"
            if command == "train" and "--model" in arguments:
                del arguments[(place := arguments.index("--model")) : place + 2]
            sampled = ["--grid", 4, *["--limit", 4] * ("--limit" in arguments)]
            cli(command, *arguments, *(sampled if "all" in arguments else SMALLER.get(command, [])))
            assert "--shard" in line or all(Path(file).is_file() for file in re.findall(r"--out (\S+\.\w+)", line))


def test_the_example_study_is_sound(workspace, cli):
    Path("mine.toml").write_text(re.search(r"```toml\n(.*?)```", (DOCS / "studies.md").read_text(), re.DOTALL)[1])
    assert "6 models" in cli("study", "mine.toml", "--dry-run").stdout


def test_the_readmes_comparison_runs(workspace, cli):
    methods, body, last = re.search(
        r"for method in (.*); do\n(.*)\ndone\n(.*)", (DOCS.parent / "README.md").read_text()
    ).groups()
    for method in methods.split():
        cli(*shlex.split(body.replace("$method", method))[1:], *SMALLER["attribute"])
    assert "against ce" in cli(*shlex.split(last)[1:]).stdout


def test_the_reference_names_every_option_and_argument():
    page, built = (DOCS / "reference.md").read_text(), runpy.run_path(str(DOCS / "build.py"))["reference"]()
    # Not word for word, since click's layout changes between its versions.
    names = r"^### .*|^`.*`$|^- `.*?`|^  --[\w-]+"
    assert re.findall(names, page, re.MULTILINE) == re.findall(names, built, re.MULTILINE), "run docs/build.py"


def test_the_findings_are_those_of_the_committed_results():
    script = runpy.run_path(str(DOCS.parent / "experiments" / "publish_study.py"))
    page = script["findings_page"](script["reports"]())
    assert (DOCS / "findings.md").read_text() == page, "run experiments/publish_study.py"


@pytest.mark.parametrize("page", [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_an_analysis_and_a_method_are_added_as_the_page_says(images):
    for name, folder in (("interact_ood", "interact_ood"), ("interact_ood_cli", "cli")):
        shutil.copytree(DOCS.parent / folder, name)
    blocks = re.findall(r"```python\n# (\S+)\n(.*?)```", (DOCS / "development.md").read_text(), re.DOTALL)
    for name, code in blocks:
        file = Path(name.replace("cli/", "interact_ood_cli/"))
        text = file.read_text() if file.exists() else ""
        file.write_text(
            text.replace("METHODS = {\n", f"METHODS = {{\n{code}") if "METHODS = {" in text else text + code
        )

    def command(line):
        arguments = [sys.executable, "-m", "interact_ood_cli", *line.split()]
        return subprocess.run(arguments, check=True, stdout=subprocess.PIPE, text=True).stdout

    command("train --method cosine --model resnet8 --dataset set.npz --epochs 1 --out trained")
    assert "unit features" in command("attribute --checkpoint trained --players 3 --out cosine.h5")
    assert "The rewards span" in command("reach cosine.h5 --out reach.svg")
    assert "range of the reward" in Path("reach.svg").read_text()
    command("plot cosine.h5 --out profile.svg")
    assert "#117733" in Path("profile.svg").read_text()
