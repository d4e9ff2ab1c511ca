import numpy as np
import pytest
import torch
from helpers import assert_same_logits, settled

import interact_ood
from interact_ood import Grid, explain
from interact_ood.interactions import order_strength
from interact_ood.models import CIFAR_MODELS


def assert_engines_agree(model, size, players):
    image = torch.randn(3, size, size)
    fast, dense = (explain(model, image, players=players, engine=engine) for engine in ("fast", "dense"))
    assert (fast.engine, dense.engine) == ("fast", "dense"), fast.fallback
    assert_same_logits(fast.logits, dense.logits)
    assert np.ptp(dense.logits, axis=0).max() > 1e-3 * np.abs(dense.logits).max()


@pytest.mark.parametrize("name", CIFAR_MODELS)
def test_every_32_px_architecture(name):
    model = interact_ood.load_model(name, untrained=True, input_size=32, device="cpu")
    assert_engines_agree(settled(model, 32), 32, Grid(count=5))


@pytest.mark.parametrize(
    "name",
    [
        *("resnet18", "resnet50", "resnext50_32x4d", "alexnet", "vgg11_bn", "densenet121", "squeezenet1_1"),
        *("mobilenet_v2", "mobilenet_v3_small", "efficientnet_b0", "regnet_y_400mf", "shufflenet_v2_x0_5"),
        *("mnasnet0_5", "convnext_tiny", "swin_t", "timm:resnet18"),
    ],
)
def test_every_family_of_imagenet_architectures(name):
    model = interact_ood.load_model(name, untrained=True, device="cpu")
    for layer in model.modules():
        if name in ("alexnet", "vgg11_bn") and isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    assert_engines_agree(settled(model, 96), 96, Grid(4, 3))


def test_on_a_trained_network_the_fast_engine_is_about_as_precise_as_the_dense(real_data, real_resnet20):
    """Errors are averaged over images: orders 0 and 12 are one number each, which can be tiny by chance."""
    single, double = (interact_ood.load_model(checkpoint=real_resnet20, device="cpu") for _ in range(2))
    images = interact_ood.load_dataset("cifar10", data_root=real_data)
    errors = []
    floors = []
    for index in range(6):
        image = torch.tensor(single.preprocessing.normalise(images[index])).float()
        players = Grid(seed=index)
        fast, dense = (explain(single, image, players=players, engine=engine) for engine in ("auto", "dense"))
        exact = explain(double.double(), image, players=players)
        assert fast.engine == "fast"
        assert exact.noise_floor()[0] < 1e-12  # against the unmodified model in float64
        errors.append([order_strength(result.dividends - exact.dividends) for result in (fast, dense)])
        floors.append(fast.noise_floor())
    fast_error, dense_error = np.mean(errors, axis=0)
    print("fast over dense error, by order:", (fast_error / dense_error).round(1))
    assert dense_error[0] < 1e-4
    assert (fast_error <= 10 * dense_error).all()
    np.testing.assert_array_less(np.abs(np.log(fast_error / np.mean(floors, axis=0))), np.log(4))
