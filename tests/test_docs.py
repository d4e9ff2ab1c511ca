"""The commands and Python in the docs run as written, on small made-up data."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import nbformat
import numpy as np
import pytest
import torch
from nbclient import NotebookClient

import interact_ood
from interact_ood.detection import SCORES
from interact_ood.studies import study_file

DOCS = Path(__file__).parents[1] / "docs"
SMALLER = {
    "attribute": ["--players", 5, "--limit", 4],
    "why": ["--grid", 4, "--budget", 64, "--cases", 1],
    "cues": ["--cue", "contrast"],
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
    for name, count in (("textures", 30), ("outliers", 6), ("new-camera", 30)):
        np.save(f"data/{name}.npy", rng.integers(0, 256, (count, 32, 32, 3), dtype="u1"))
    state = torch.load(checkpoint)
    torch.save(state, "ce.pt")
    torch.save(state | {"linear.weight": state["linear.weight"].flip(1)}, "oe.pt")
    matplotlib.use("agg")


@pytest.mark.parametrize(
    "page", ["attribute", "analysis", "how-to", "why", "training", "evaluation", "spectral", "clusters", "cues"]
)
def test_the_examples_run(page, workspace, cli, monkeypatch):
    text, names = (DOCS / f"{page}.md").read_text(), {}
    blocks = re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL)
    assert blocks
    for language, block in blocks:
        if language == "python":
            exec(block, names)
            if block.startswith("# mine.py"):
                Path("mine.py").write_text(block)
                torch.save(names["network"]().state_dict(), "mine.pt")
                monkeypatch.syspath_prepend(Path.cwd())
            continue
        for line in block.replace("\\\n", "").splitlines():
            program, command, *arguments = shlex.split(line, comments=True)
            assert program == "interact-ood"
            if command == "train" and "--model" in arguments:
                del arguments[(place := arguments.index("--model")) : place + 2]
            if "--epochs" in arguments:
                cli(command, *arguments, "--model", "resnet8", "--limit", 20)
                continue
            sampled = ["--grid", 4, *["--limit", 4] * ("--limit" in arguments)]
            cli(command, *arguments, *(sampled if "all" in arguments else SMALLER.get(command, [])))
            assert "--shard" in line or all(Path(file).is_file() for file in re.findall(r"--out (\S+\.\w+)", line))


def test_the_example_study_is_sound(workspace, cli):
    Path("mine.toml").write_text(re.search(r"```toml\n(.*?)```", (DOCS / "studies.md").read_text(), re.DOTALL)[1])
    assert "6 models" in cli("study", "mine.toml", "--dry-run").stdout


def test_the_readmes_comparison_runs_and_fits_a_screen(workspace, cli):
    first, second, *_ = re.findall(r"^interact-ood (.*)", (DOCS.parent / "README.md").read_text(), re.MULTILINE)
    cli(*shlex.split(first), "--players", 5, "--limit", 20)
    lines = cli(*shlex.split(second)).stdout.splitlines()
    assert len(lines) <= 25 and "than ce on many patches" in " ".join(lines[:2]).replace("   ", " ")
    assert [line.split()[1:3] for line in lines if line.startswith("ce ")] == [["83.2%", "79.3%"]]


def test_the_tutorial_runs_as_a_notebook(workspace):
    notebook = nbformat.read(DOCS / "tutorial.ipynb", 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": "."}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
    assert "AUROC is of margin" in " ".join(" ".join(output.get("text", "") for output in outputs).split())
    assert Path("why.png").is_file() and Path("compare.png").is_file()


def test_the_worked_example_has_the_numbers_of_its_page():
    page, names = (DOCS / "concepts.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    result, rows = names["result"], re.findall(r"^\| ([a-z, ]+) \| (\d) \| (-?\d) \|$", page, re.MULTILINE)
    assert len(rows) == 8
    for shown, reward, dividend in rows:
        index = sum(1 << place for place, name in enumerate(("ear", "eye", "grass")) if name in shown)
        assert (result.values[index], result.dividends[index]) == (int(reward), int(dividend))
    assert result.order_share()[1:] == pytest.approx([0.25, 0.375, 0.375])
    assert [term.value for term in interact_ood.decompose(result, 0.67, 1)["orders"]["term"]] == pytest.approx(
        [0, 2 / 3, 2 / 3, 1]
    )


@pytest.fixture(scope="module")
def builders():
    return runpy.run_path(str(DOCS / "build.py"))["PAGES"]


def test_the_written_pages_are_up_to_date(builders):
    def wording(text):  # not click's layout of the commands, which changes between its versions
        commands = re.search(r"^## Commands.*?^## Library", text, re.MULTILINE | re.DOTALL)
        return (
            text.replace(commands[0], " ".join(re.findall(r"^### .*|^  --[\w-]+", commands[0], re.MULTILINE)))
            if commands
            else text
        )

    for name, build in builders.items():
        assert wording((DOCS / name).read_text(encoding="utf-8")) == wording(build()), "run docs/build.py"


def test_the_reference_names_every_score_and_every_key_of_a_study_file():
    page = (DOCS / "reference.md").read_text(encoding="utf-8")
    scores, keys = (page.partition(f"\n## {name}\n")[2].partition("\n## ")[0] for name in ("Scores", "Study files"))
    assert [name for name in SCORES if f"`{name}`" not in scores] == []
    fields = {name for table in study_file._Table.__subclasses__() for name in table.model_fields} - {"format_version"}
    assert [name for name in fields if not re.search(rf"`\[?{name}\b", keys)] == []


def test_the_findings_are_those_of_the_committed_results():
    script = runpy.run_path(str(DOCS.parent / "experiments" / "publish_study.py"))
    page = script["findings_page"](script["study_reports"]())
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
    blocks = re.findall(r"```python\n# (\S+)\n(.*?)```", (DOCS / "extending.md").read_text(), re.DOTALL)
    for name, code in blocks:
        file = Path(name.replace("cli/", "interact_ood_cli/"))
        text = file.read_text() if file.exists() else ""
        table = re.search(r"^(METHODS|TRAITS) = \{\n", text, re.MULTILINE)
        place = table.end() if table else len(text)
        file.write_text(text[:place] + code + text[place:])

    def command(line):
        arguments = [sys.executable, "-m", "interact_ood_cli", *line.split()]
        return subprocess.run(arguments, check=True, stdout=subprocess.PIPE, text=True).stdout

    command("train --method cosine --model resnet8 --dataset set.npz --epochs 1 --out trained")
    assert "unit features" in command("attribute --checkpoint trained --players 3 --out cosine.h5")
    assert "The rewards span" in command("reach cosine.h5 --out reach.svg")
    assert "range of the reward" in Path("reach.svg").read_text()
    command("plot cosine.h5 --out profile.svg")
    assert "#117733" in Path("profile.svg").read_text()
    script = (
        "import interact_ood; from interact_ood.attribution.channels import explain_channels\n"
        "result = explain_channels(interact_ood.load_model('zoo:ce'), interact_ood.load_images()[0])\n"
        "assert len(result.dividends) == 8 and result.dividends.all()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
