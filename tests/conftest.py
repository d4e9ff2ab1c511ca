import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from helpers import settled
from interact_ood_cli import main

import interact_ood
from interact_ood.engine import fast
from interact_ood.engine.tables import cost
from interact_ood.models.networks import Network, build_trunk

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers share the cores
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


@pytest.fixture
def tables_always_pay(monkeypatch):
    """On small networks and games the planner would rightly choose the dense engine, and leave nothing to test."""
    monkeypatch.setattr(cost, "CPU", replace(cost.CPU, dense_move=1.0))
    monkeypatch.setattr(fast, "PASSES_IN_FLOAT64", 0)


@pytest.fixture(autouse=True)
def scratch(tmp_path, tmp_path_factory, monkeypatch):
    """Every test starts in an empty folder, with the same random state."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("INTERACT_OOD_DATA", raising=False)
    monkeypatch.setenv("INTERACT_OOD_CACHE", str(tmp_path_factory.mktemp("cache")))
    torch.manual_seed(0)


def _from_environment(variable, what):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to {what}")
    return Path(os.environ[variable]).resolve()


@pytest.fixture(scope="session")
def real_data():
    return _from_environment("INTERACT_OOD_TEST_DATA", "a data root with CIFAR-10 and CIFAR-100")


@pytest.fixture(scope="session")
def real_resnet20():
    return _from_environment("INTERACT_OOD_TEST_RESNET20", "akamaster's resnet20-12fca82f.th")


@pytest.fixture(scope="session")
def hub():
    _from_environment("INTERACT_OOD_TEST_HUB", "1 to let tests download weights from Hugging Face")


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """A random ResNet-8 in akamaster's layout."""
    torch.manual_seed(1)
    state = settled(Network(*build_trunk("resnet8"), 10), 32).state_dict()
    path = tmp_path_factory.mktemp("weights") / "resnet8.pt"
    torch.save({key.removeprefix("trunk.").replace("head.", "linear."): value for key, value in state.items()}, path)
    return path


@pytest.fixture
def model(checkpoint):
    return interact_ood.load_model(checkpoint=checkpoint, device="cpu")


@pytest.fixture
def images():
    """Twelve random images of three classes, also saved as set.npz."""
    pixels = np.random.default_rng(0).integers(0, 256, (12, 32, 32, 3), dtype=np.uint8)
    np.savez("set.npz", images=pixels, labels=np.arange(12) % 3)
    return interact_ood.load_dataset("set.npz")


@pytest.fixture
def cli():
    def invoke(*arguments, code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert code in (None, result.exit_code), result.output
        return result

    return invoke
