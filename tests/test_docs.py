"""The commands and Python in the manual run as written, on small made-up data."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import nbformat
import pytest
import torch
from example_helpers import all_commands, command_lines, run_example, write_checkpoints, write_sets
from helpers import small_run
from nbclient import NotebookClient
from zero_shot_helpers import save_tiny

import interact_ood

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
BLOCK = re.compile(r"^```(sh|console|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# These have tests of their own below. The one command of performance.md is a script, which .ci/run runs.
APART = ("extending.md", "commands.md", "performance.md")
MANUAL = [ROOT / "README.md", *sorted([*DOCS.rglob("*.md"), *ROOT.glob("experiments/**/*.md")])]


def read(page):
    return page.read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def example_files(tmp_path_factory, checkpoint):
    folder = tmp_path_factory.mktemp("examples")
    write_sets(folder)
    write_checkpoints(folder, checkpoint)
    return folder


@pytest.fixture(scope="module")
def example_results(tmp_path_factory, example_files):
    """The runs and the detector that the reference takes for granted."""
    folder = tmp_path_factory.mktemp("results")
    sets = {"": interact_ood.load_dataset("cifar10", data_root=example_files / "data", download=False)}
    sets |= {f"-{name}": interact_ood.load_dataset(example_files / f"{name}.npy") for name in ("near", "far")}
    for method in ("ce", "oe"):
        model = interact_ood.load_model(f"zoo:{method}")
        for ending, images in sets.items():
            run = small_run(model, images, folder / f"{method}{ending}.h5", players=5, limit=4)
            (folder / f"zoo{ending}").mkdir(exist_ok=True)
            shutil.copy(run.path, folder / f"zoo{ending}" / f"{method}.h5")
    for shard in ("first", "second"):
        (folder / shard).mkdir()
        shutil.copy(folder / "ce.h5", folder / shard)
    clean = interact_ood.load_dataset(example_files / "good-parts")
    interact_ood.fit_detector(model, clean, progress=False).save(folder / "parts.detector")
    return folder


@pytest.fixture
def workspace(example_files):
    shutil.copytree(example_files, ".", dirs_exist_ok=True)
    matplotlib.use("agg")


def prepare_for(page, text, request):
    if page.parent.name == "reference" or page.name == "formats.md":
        shutil.copytree(request.getfixturevalue("example_results"), ".", dirs_exist_ok=True)
    if "experiments/" in text:
        shutil.copytree(ROOT / "experiments", "experiments")
        shutil.copy("mine.toml", "experiments/paper.toml")
        for name in ("id.npz", "near.npy", "far.npy"):
            shutil.copy(name, "experiments")
    if "siglip" in text:
        save_tiny("siglip")
    if "--checkpoint models/ce" in text and "--out models/ce" not in text:
        interact_ood.train(
            "ce", "resnet8", interact_ood.load_dataset("id.npz", split="train"), "models/ce", epochs=1, progress=False
        )


def run_python(block, names, monkeypatch):
    exec(block, names)
    if block.startswith("# mine.py"):
        Path("mine.py").write_text(block)
        torch.save(names["network"]().state_dict(), "mine.pt")
        monkeypatch.syspath_prepend(Path.cwd())


@pytest.mark.parametrize(
    "page",
    [page for page in MANUAL if BLOCK.search(read(page)) and page.name not in APART],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_the_examples_of_a_page_run(page, workspace, cli, monkeypatch, request):
    text = read(page)
    prepare_for(page, text, request)
    names = {}
    for language, block in BLOCK.findall(text):
        if language == "python":
            run_python(block.replace('"resnet18"', '"zoo:ce"'), names, monkeypatch)
            continue
        lines = command_lines(block)
        assert lines, block
        for line in lines:
            run_example(cli, line)


@pytest.mark.parametrize("path", all_commands())
def test_the_example_of_a_command_runs(path, workspace, example_results, cli):
    shutil.copytree(example_results, ".", dirs_exist_ok=True)
    example = all_commands()[path].example
    assert example.startswith(path)
    for line in command_lines(example):
        run_example(cli, line)


def test_the_example_study_is_sound(workspace, cli):
    Path("mine.toml").write_text(re.search(r"```toml\n(.*?)```", read(DOCS / "studies.md"), re.DOTALL)[1])
    assert "6 models" in cli("study", "mine.toml", "--dry-run").stdout


def test_the_readmes_comparison_names_every_method(workspace, cli):
    attribute, compare = (line for line in command_lines(read(ROOT / "README.md")) if "zoo" in line.split())
    cli(*shlex.split(attribute), "--players", 5, "--limit", 20)
    answer = cli(*shlex.split(compare)).stdout.partition("\n\n")[0]
    assert set(re.findall(r"zoo:(\w+)", attribute)) <= set(re.findall(r"\w+", answer))


def test_the_tutorial_runs_as_a_notebook(workspace):
    notebook = nbformat.read(DOCS / "tutorial.ipynb", 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": "."}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    figures = ["why.png", "cues.png", "compare.png"]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == len(figures)
    assert all(Path(figure).is_file() for figure in figures)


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


def test_the_findings_are_those_of_the_committed_results():
    script = runpy.run_path(str(DOCS.parent / "experiments" / "publish_study.py"))
    page = script["findings_page"](script["study_reports"]())
    assert (DOCS / "findings.md").read_text() == page, "run experiments/publish_study.py"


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
