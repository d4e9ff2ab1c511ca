"""A command imports only the slow libraries that its job needs."""

import subprocess
import sys

import numpy as np
import pytest
from helpers import sampled_run

FOR_LARGE_MODELS = {"torchvision", "torch._dynamo", "timm", "transformers", "huggingface_hub"}
FOR_OTHER_JOBS = {"sklearn", "skimage", "pandas", "scipy.stats", "scipy.optimize", "captum", "pytorch_ood"}


def imported_by(line):
    command = [sys.executable, "-X", "importtime", "-m", "interact_ood_cli", *line.split()]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.split("|")[-1].strip() for line in lines}


@pytest.mark.parametrize(
    ("line", "also_unneeded"),
    [
        ("evaluate --model zoo:ce --ood far.npy", {"h5py", "scipy.ndimage"}),
        ("attribute --checkpoint {checkpoint} --limit 1 --players all --grid 3 --budget 64", set()),
    ],
)
def test_a_model_for_32_px_needs_neither_torchvision_nor_the_compiler(line, also_unneeded, checkpoint):
    for seed, name in enumerate(["near.npy", "far.npy"]):
        np.save(name, np.random.default_rng(seed).integers(256, size=(8, 32, 32, 3), dtype=np.uint8))
    imported = imported_by(line.format(checkpoint=checkpoint) + " --dataset near.npy")
    assert "torch" in imported
    assert not imported & (FOR_LARGE_MODELS | FOR_OTHER_JOBS | also_unneeded)


def test_drawing_a_stored_fit_needs_no_solver(model, images):
    sampled_run(model, images, "run.h5")
    imported = imported_by("plot run.h5")
    assert "matplotlib" in imported
    assert not imported & {"torch", "numba", "scipy.linalg", "interact_ood.interactions.fitting", *FOR_OTHER_JOBS}
