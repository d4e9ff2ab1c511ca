"""Checkpoints in other projects' layouts, each against a literal reading of its weights."""

import argparse
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import settled
from safetensors.torch import save_file
from torch.nn import functional as F

from interact_ood import Grid, InputError, explain, load_model
from interact_ood.models.networks import Network, build_trunk


def weights(name, n_classes=10, *, head="fc", shortcut="shortcut", projection=None):
    state = settled(Network(*build_trunk(name, projection), n_classes), 32).state_dict()
    keys = [key.removeprefix("trunk.").replace("head.", f"{head}.").replace("shortcut", shortcut) for key in state]
    if name.startswith("wrn"):
        keys = [re.sub(r"^layer(\d)", r"block\1.layer", key) for key in keys]
    return dict(zip(keys, state.values(), strict=True))


def prefixed(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def linear(name, inputs, outputs):
    return prefixed(f"{name}.", torch.nn.Linear(inputs, outputs).state_dict())


def load(content, name=None, **options):
    torch.save(content, "weights.pt")
    return load_model(name, "weights.pt", device="cpu", **options)


def conv(state, name, x, stride=1):
    return F.conv2d(x, state[f"{name}.weight"], stride=stride, padding=state[f"{name}.weight"].shape[-1] // 2)


def norm(state, name, x):
    return F.batch_norm(x, *(state[f"{name}.{key}"] for key in ("running_mean", "running_var", "weight", "bias")))


def apply(state, name, x):
    return F.linear(x, state[f"{name}.weight"], state[f"{name}.bias"])


def blocks(state):
    for key in state:
        if key.endswith(".conv1.weight"):
            block = key.removesuffix(".conv1.weight")
            yield block, 2 if block.endswith(".0") and block[5] != "1" else 1


def resnet_features(state, x):
    x = norm(state, "bn1", conv(state, "conv1", x)).relu()
    for block, stride in blocks(state):
        y = norm(state, f"{block}.bn1", conv(state, f"{block}.conv1", x, stride)).relu()
        y = norm(state, f"{block}.bn2", conv(state, f"{block}.conv2", y))
        for shortcut in (f"{block}.shortcut", f"{block}.downsample"):
            if f"{shortcut}.0.weight" in state:
                x = norm(state, f"{shortcut}.1", conv(state, f"{shortcut}.0", x, stride))
        x = (x + y).relu()
    return x.mean((2, 3))


def wide_features(state, x):
    x = conv(state, "conv1", x)
    for block, stride in blocks(state):
        active = norm(state, f"{block}.bn1", x).relu()
        y = norm(state, f"{block}.bn2", conv(state, f"{block}.conv1", active, stride)).relu()
        skipped = conv(state, f"{block}.convShortcut", active, stride) if block.endswith(".0") else x
        x = skipped + conv(state, f"{block}.conv2", y)
    return norm(state, "bn1", x).relu().mean((2, 3))


@pytest.fixture
def x():
    with torch.no_grad():
        yield torch.randn(2, 3, 32, 32)


@pytest.mark.parametrize(
    ("name", "count"),
    [("resnet18", 11_173_962), ("resnet34", 21_282_122), ("wrn40-2", 2_243_546), ("resnet20", 269_722)],
)
def test_architectures_have_their_published_sizes(name, count):
    assert sum(p.numel() for p in load_model(name, untrained=True, input_size=32).parameters()) == count


@pytest.mark.parametrize(
    ("name", "n_classes", "keys", "pack", "red_std"),
    [
        ("resnet18", 10, {}, dict, 0.2470),
        ("resnet18", 100, {}, dict, 0.2675),
        ("resnet34", 10, {"head": "linear"}, lambda s: {"net": prefixed("module.", s), "acc": 95.0}, 0.2023),
        ("resnet18", 10, {"shortcut": "downsample"}, dict, 0.2023),
        ("resnet14", 7, {"shortcut": "downsample", "projection": True}, dict, 0.2023),
        ("wrn40-2", 100, {"shortcut": "convShortcut"}, dict, 63 / 255),
    ],
    ids=["openood", "openood-100", "kuangliu", "timm", "small-projecting", "wrn"],
)
def test_the_variant_is_read_from_the_weights(name, n_classes, keys, pack, red_std, x):
    state = weights(name, n_classes, **keys)
    model = load(pack(state))
    features = (wide_features if name.startswith("wrn") else resnet_features)(state, x)
    torch.testing.assert_close(model.features(x), features)
    torch.testing.assert_close(model(x), apply(state, keys.get("head", "fc"), features))
    torch.testing.assert_close(model.head(features), model(x))
    assert (model.name, model.preprocessing.std[0]) == (name, red_std)
    assert f"{n_classes} classes" in model.variant
    assert "statistics" in model.assumptions


def test_t2fnorm_has_two_logit_functions(x, tables_always_pay):
    state = weights("resnet18")
    features = resnet_features(state, x)
    content = prefixed("backbone.", state) | {"tau": torch.tensor(0.1)}
    unit = features / features.norm(dim=1, keepdim=True)
    torch.testing.assert_close(load(content)(x), apply(state, "fc", unit / 0.1))
    scoring = load(content, logits="scoring")
    torch.testing.assert_close(scoring(x), apply(state, "fc", features / 0.1))
    assert explain(scoring, x[0], players=Grid(count=6)).engine == "fast"
    with pytest.raises(InputError, match="classifying, scoring"):
        load(content, logits="ensemble")


@pytest.mark.parametrize("port", [False, True])
def test_csi_has_its_class_head_and_its_ensemble(port, x):
    trunk = {key: value for key, value in weights("resnet18").items() if port or not key.startswith("fc.")}
    heads = linear("linear", 512, 10) | linear("shift_cls_layer", 512, 4) | linear("joint_distribution_layer", 512, 40)
    heads |= linear("simclr_layer.0", 512, 512) | linear("simclr_layer.2", 512, 128)
    content = prefixed("backbone." if port else "", trunk) | heads
    torch.testing.assert_close(load(content)(x), apply(heads, "linear", resnet_features(trunk, x)))
    joint = [apply(heads, "joint_distribution_layer", resnet_features(trunk, x.rot90(r, (2, 3)))) for r in range(4)]
    ensemble = load(content, logits="ensemble")
    torch.testing.assert_close(ensemble(x), sum(joint[r][:, 10 * r : 10 * r + 10] for r in range(4)) / 4)
    assert ensemble.preprocessing.mean == ((0.4914, 0.4822, 0.4465) if port else (0.5, 0.5, 0.5))


def test_an_id_label_encoder_gives_features_and_says_it_has_no_logits(x):
    trunk = {key: value for key, value in weights("resnet18", shortcut="downsample").items() if "fc." not in key}
    projector = linear("proj_resnet_layer1.0", 512, 2048) | linear("proj_resnet_layer2.0", 2048, 1000)
    model = load({"epoch": 200, "state_dict": prefixed("backbone.", trunk | projector)})
    torch.testing.assert_close(model.features(x), resnet_features(trunk, x))
    with pytest.raises(InputError, match="no classifier"):
        explain(model, x[0])


@pytest.mark.parametrize(
    "pack",
    [
        lambda s: prefixed("_orig_mod.module.", s),
        lambda s: {"state_dict": prefixed("model.", s), "best": np.float64(0.9), "args": argparse.Namespace(lr=0.1)},
        lambda s: {key: value for key, value in s.items() if "num_batches" not in key},
    ],
)
def test_packaging_does_not_change_what_the_weights_are(pack, checkpoint, model):
    assert load(pack(torch.load(checkpoint))).fingerprint() == model.fingerprint()


def test_safetensors_and_half_precision_load(checkpoint, model):
    save_file({key: value.half() for key, value in torch.load(checkpoint).items()}, "weights.bin")
    assert torch.equal(load_model(checkpoint="weights.bin", device="cpu").head.weight, model.head.weight.half().float())


@pytest.mark.parametrize(
    ("change", "name", "message"),
    [
        (lambda s: s.pop("layer2.0.bn1.bias"), None, "missing: .*layer2.0.bn1.bias"),
        (lambda s: s.pop("linear.weight"), None, "missing: head.weight"),
        (lambda s: s.update(extra=torch.zeros(1)), None, "unexpected: extra"),
        (lambda s: s.update({"bn1.bias": torch.zeros(3)}), None, "wrong shape"),
        (lambda s: None, "resnet20", "holds a resnet8, not a resnet20"),
        (lambda s: None, "squeezenet1_1", "does not fit torchvision's squeezenet1_1"),
    ],
)
def test_loading_is_strict(change, name, message, checkpoint):
    state = torch.load(checkpoint)
    change(state)
    with pytest.raises(InputError, match=message):
        load(state, name)


def test_a_file_that_would_run_code_is_refused():
    class Payload:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    with pytest.raises(InputError, match="would run code"):
        load({"state_dict": Payload()})
    assert not Path("ran").exists()


@pytest.mark.parametrize("length", [0, 40, 5000])
def test_a_file_cut_short_is_named(length, checkpoint):
    Path("short.pt").write_bytes(checkpoint.read_bytes()[:length])
    with pytest.raises(InputError, match=r"short\.pt is not .* or is cut short"):
        load_model(checkpoint="short.pt")
