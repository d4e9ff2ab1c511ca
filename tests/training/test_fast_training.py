"""The kernels that trained the CPU study's models, against torch in float64."""

import copy
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import interact_ood
from interact_ood.models.resnet import resnet_trunk

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")


@pytest.fixture
def fast(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")
    return import_module("fast_training")


def assert_close(found, expected, tolerance):
    assert (found - expected).norm() <= tolerance * expected.norm()


@pytest.mark.parametrize(("blocks", "training", "count"), [(1, True, 11), (1, False, 1), (3, True, 3), (3, False, 9)])
def test_features_gradients_and_statistics_are_torchs(blocks, training, count, fast):
    torch.manual_seed(0)
    trunk = resnet_trunk([blocks] * 3, 16, projection=False).train(training)
    for norm in (module for module in trunk.modules() if isinstance(module, nn.BatchNorm2d)):
        for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            tensor.data += 0.5 * torch.rand_like(tensor) - 0.25
    exact, images, weights = copy.deepcopy(trunk).double(), torch.randn(count, 3, 32, 32), torch.randn(count, 64)
    found, expected = fast.features(trunk, images), exact(images.double())
    (found * weights).sum().backward()
    (expected * weights).sum().backward()
    assert_close(found, expected, 1e-5)
    for ours, theirs in zip(trunk.buffers(), exact.buffers(), strict=True):
        assert_close(ours.double(), theirs.double(), 1e-5)
    for ours, theirs in zip(trunk.parameters(), exact.parameters(), strict=True):
        assert_close(ours.grad, theirs.grad, 5e-3)  # rounding can put an input on the other side of a ReLU


@pytest.mark.parametrize("method", ["csi", "low-order", "spectral-labeled"])
def test_training_takes_the_same_steps(method, fast, images):
    def losses(out):
        report = interact_ood.train(method, "resnet8", images, out, epochs=3, lr=0.02, device="cpu", progress=False)
        return np.array(report["epochs"]["loss"])

    with fast.faster():
        found = losses("fast")
    expected = losses("plain")
    assert found == pytest.approx(expected, rel=2e-3)
    assert not np.array_equal(found, expected)  # so the kernels did run


def test_other_networks_are_refused(fast):
    with pytest.raises(ValueError, match="resnet8"):
        fast.features(resnet_trunk([1, 1, 1], 16, projection=True), torch.zeros(2, 3, 32, 32))
