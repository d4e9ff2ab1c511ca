import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image

from interact_ood import InputError, load_images, load_model

FACTORY = """
from torch import nn

def build():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.LeakyReLU({slope}), nn.AdaptiveAvgPool2d(1), nn.Flatten())
"""


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("resnet20", {}, "no pretrained weights.*`checkpoint`"),
        ("resnet81", {}, "Did you mean 'resnet"),
        ("timm:nothing", {}, "timm has no model"),
        ("nowhere:build", {}, "No module named 'nowhere'"),
        ("os:getcwd", {}, "returned a str"),
        ("resnet8", {"checkpoint": "absent.pt"}, "does not exist"),
        ("resnet8", {"untrained": True, "mean": [0.5] * 3}, "together"),
        ("resnet8", {"untrained": True, "mean": [0.5] * 3, "std": [0] * 3}, "above 0"),
        ("resnet8", {"untrained": True, "device": "abacus"}, "`device='cpu'`"),
    ],
)
def test_models_that_cannot_be_had_are_explained(name, options, message):
    with pytest.raises(InputError, match=message):
        load_model(name, **options)


@pytest.mark.parametrize("name", ["resnet18", "squeezenet1_1"])
def test_a_failed_download_never_gives_random_weights(name, monkeypatch):
    def offline(*args, **kwargs):
        raise ConnectionError("offline")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *args: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr(torchvision.models._api, "load_state_dict_from_url", offline)
    with pytest.raises(InputError, match=r"Cannot get the weights.*offline.*`checkpoint`"):
        load_model(name)


def test_torchvisions_weights_are_loaded_safely_and_named_in_full(monkeypatch):
    original = torchvision.models.squeezenet1_1().eval()
    asked = {}

    def download(url, **options):
        asked.update(options)
        return original.state_dict()

    monkeypatch.setattr(torchvision.models._api, "load_state_dict_from_url", download)
    model = load_model("squeezenet1_1", device="cpu")
    x = torch.randn(1, 3, 64, 64)
    assert asked["weights_only"]
    assert model.weights == "torchvision SqueezeNet1_1_Weights.IMAGENET1K_V1"
    assert torch.equal(model(x), original(x))
    photo = load_images()[0]
    expected = torchvision.models.SqueezeNet1_1_Weights.DEFAULT.transforms()(Image.fromarray(photo))
    np.testing.assert_allclose(model.preprocessing.normalise(model.preprocessing.fit(photo)), expected, atol=1e-6)


def test_the_default_model_equals_timms_own_pipeline(hub):
    model = load_model(device="cpu")
    theirs = timm.create_model("resnet18.a1_in1k", True).eval()
    photo = load_images()[0]
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(theirs))
    ours = torch.tensor(model.preprocessing.normalise(model.preprocessing.fit(photo))).float()
    expected = theirs(transform(Image.fromarray(photo))[None])
    torch.testing.assert_close(model(ours[None]), expected, atol=1e-4, rtol=0)
    assert load_model("timm:resnet18.a1_in1k").preprocessing == model.preprocessing


@pytest.mark.parametrize("name", [None, "resnet18", "timm:resnet18"])
def test_an_imagenet_stem_and_the_class_count_are_read_from_the_weights(name):
    original = torchvision.models.resnet18(num_classes=7).eval()
    x = torch.randn(2, 3, 64, 64)
    torch.save(original.state_dict(), "weights.pt")
    model = load_model(name, "weights.pt", device="cpu")
    assert (model.preprocessing.size, model.classes) == (224, None)
    torch.testing.assert_close(model(x), original(x))
    torch.testing.assert_close(model.head(model.features(x)), original(x))


def test_a_users_model_is_another_model_once_its_code_changes():
    fingerprints = []
    for slope in (0.1, 0.1, 0.25):
        Path("mine.py").write_text(FACTORY.format(slope=slope))
        model = load_model("mine:build", data_size=32)
        del sys.modules["mine"]
        fingerprints.append(model.fingerprint())
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]
    assert (model.preprocessing.size, set(model.assumptions)) == (32, {"statistics", "size"})


def test_untrained_weights_follow_their_seed_and_leave_the_global_one_alone():
    before = torch.get_rng_state()
    first, again, other = (load_model("WRN-40-2", untrained=True, seed=seed).fingerprint() for seed in (0, 0, 1))
    assert first == again != other
    assert torch.equal(torch.get_rng_state(), before)
