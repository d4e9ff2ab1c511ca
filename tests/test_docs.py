"""The commands and Python in the docs run as written, on small made-up data."""

import re
import shlex
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import torch

DOCS = Path(__file__).parents[1] / "docs"
SMALLER = {
    "attribute": ["--players", 5, "--limit", 4],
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
    [["attribute.md", "run-format.md"], ["analysis.md"], ["training.md"], ["evaluation.md"], ["spectral.md"]],
    ids=lambda pages: pages[0],
)
def test_the_examples_run(pages, workspace, cli):
    text, names = "".join((DOCS / page).read_text() for page in pages), {}
    blocks = re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL)
    assert len(blocks) > 1
    for language, block in blocks:
        if language == "python":
            exec(block, names)
            continue
        for line in block.replace("\\\n", "").splitlines():
            program, command, *arguments = shlex.split(line, comments=True)
            assert program == "interact-ood"
            cli(command, *arguments, *SMALLER.get(command, []))
            assert all(Path(file).is_file() for file in re.findall(r"--out (\S+\.\w+)", line))
