"""What a file's keys cannot tell is printed, and has a switch."""

from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from helpers import settled
from PIL import Image
from torch import nn

import interact_ood
from interact_ood import InputError, load_model
from interact_ood.models.preprocessing import timm_preprocessing


def load(content, name=None, **options):
    torch.save(content, "weights.pt")
    return load_model(name, "weights.pt", device="cpu", **options)


def prefixed(prefix, state):
    return {prefix + key: value for key, value in state.items()}


@torch.no_grad()
def assert_same_network(model, network, size=32):
    x = torch.randn(2, 3, size, size)
    torch.testing.assert_close(model(x), network(x), rtol=1e-4, atol=1e-4)


def small_stem(name, pool, stride=1):
    network = torchvision.models.get_model(name, num_classes=10)
    network.conv1 = nn.Conv2d(3, 64, 3, stride, 1, bias=False)
    network.maxpool = network.maxpool if pool else nn.Identity()
    return settled(network, 32)


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_the_stem_is_an_assumption_with_a_switch(name, cli, images):
    plain = small_stem(name, False)
    pooled = small_stem(name, True, 2)
    assert_same_network(load(plain.state_dict()), plain)
    switched = load(pooled.state_dict(), assume={"stem_pool": True, "stem_stride": 2})
    assert_same_network(switched, pooled)
    assert switched.fingerprint() != load(pooled.state_dict()).fingerprint()
    command = "evaluate", "--checkpoint", "weights.pt", "--dataset", "set.npz"
    assert "no max-pool; change with --assume stem_pool=true" in " ".join(cli(*command).stdout.split())
    assert "max-pool" not in cli(*command, "--assume", "stem_pool=true").stdout


def test_a_trained_checkpoint_remembers_the_stem_of_its_start(images):
    torch.save(small_stem("resnet18", True).state_dict(), "start.pt")
    options = {"checkpoint": "start.pt", "assume": {"stem_pool": True}, "new_head": True, "progress": False}
    interact_ood.train("ce", None, images, "out", epochs=1, **options)
    assert any(isinstance(layer, nn.MaxPool2d) for layer in load_model(checkpoint="out").modules())


@pytest.mark.parametrize(
    ("assume", "message"),
    [({"stem_poll": True}, "Did you mean 'stem_pool'"), ({"resize": 0}, "resize"), ({"fine_tuned": True}, "No logit")],
)
def test_a_switch_that_cannot_apply_is_refused(assume, message, checkpoint):
    with pytest.raises(InputError, match=message):
        load_model(checkpoint=checkpoint, assume=assume)


def test_a_small_input_size_shows_the_whole_image(images):
    models = load_model("resnet18", untrained=True, input_size=32), load_model("alexnet", untrained=True, input_size=32)
    for model in models:
        np.testing.assert_array_equal(model.preprocessing.fit(images[0]), images[0])


@pytest.mark.parametrize(
    ("pack", "plain"),
    [
        (lambda own, ema: {"state_dict": own, "state_dict_ema": ema}, "state_dict"),
        (
            lambda own, ema: {"model": own, "model_ema": prefixed("module.", ema) | {"n_averaged": torch.tensor(3)}},
            "model",
        ),
        (lambda own, ema: {"state_dict": prefixed("model.", own) | prefixed("ema_model.", ema)}, "state_dict"),
    ],
    ids=["timm", "torchvision", "lightning"],
)
def test_averaged_weights_are_taken_aloud(pack, plain, checkpoint):
    own = torch.load(checkpoint)
    ema = own | {"linear.bias": own["linear.bias"] + 1}
    model = load(pack(own, ema))
    assert torch.equal(model.head.bias, ema["linear.bias"]) and "EMA" in model.assumptions["weights"]
    other = load(pack(own, ema), assume={"weights": plain})
    assert torch.equal(other.head.bias, own["linear.bias"]) and "weights" not in other.assumptions


@pytest.mark.parametrize("prefix", ["module.", "_orig_mod.", "net.", "model.module.", "backbone.", "_module."])
def test_wrappers_leave_the_same_network(prefix, checkpoint, model):
    assert load(prefixed(prefix, torch.load(checkpoint))).fingerprint() == model.fingerprint()


def test_a_normalising_layer_gives_the_statistics(checkpoint):
    statistics = {"0.mean": torch.tensor([0.1, 0.2, 0.3]), "0.std": torch.tensor([0.4, 0.5, 0.6])}
    steps = load(prefixed("1.", torch.load(checkpoint)) | statistics).preprocessing
    assert (steps.mean, steps.std) == ((0.1, 0.2, 0.3), (0.4, 0.5, 0.6))


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_whole_pickled_module_gives_its_tensors_and_runs_nothing(zipped):
    network = small_stem("resnet18", True)
    network.note = Trap()
    torch.save(nn.DataParallel(network) if zipped else network, "whole.pt", _use_new_zipfile_serialization=zipped)
    if zipped:  # the stem of a wrapped module is read as well
        torch.save({"model": network, "epoch": 3}, "inside.pt")
        assert_same_network(load_model(checkpoint="inside.pt", device="cpu"), network)
    assert_same_network(load_model(checkpoint="whole.pt", device="cpu"), network)
    assert not Path("ran").exists()


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
@pytest.mark.parametrize("shape", [(90, 140), (133, 70)])
def test_timms_crop_modes_give_timms_input(mode, shape):
    config = {"input_size": (3, 48, 48), "crop_pct": 0.9, "interpolation": "bicubic", "crop_mode": mode}
    config |= {"mean": (0.5, 0.4, 0.3), "std": (0.2, 0.2, 0.3)}
    pixels = np.random.default_rng(0).integers(0, 256, (*shape, 3), dtype="u1")
    steps = timm_preprocessing(config)
    expected = timm.data.create_transform(**config)(Image.fromarray(pixels))
    np.testing.assert_allclose(steps.normalise(steps.fit(pixels)), expected, atol=1e-5)


def test_a_timm_model_without_a_classifier_has_no_logits():
    network = timm.create_model("resnet10t", num_classes=0).eval()
    for model in (network, load(network.state_dict(), "timm:resnet10t")):
        with pytest.raises(InputError, match="no classifier"):
            interact_ood.explain(model, torch.randn(3, 32, 32), players=interact_ood.Grid(count=2))


def test_published_weights_get_the_same_preprocessing_from_a_file(hub):
    named = load_model("resnet18", device="cpu")
    assert load(named.network.state_dict()).preprocessing == named.preprocessing


def test_an_accuracy_far_below_the_recorded_one_lists_the_assumptions(checkpoint, images):
    model = load({"net": torch.load(checkpoint), "acc": 95.3})
    with pytest.warns(UserWarning, match=r"far below the 95\.3% that its file records.*Assumed input statistics"):
        interact_ood.evaluate(model, images, progress=False)
    with pytest.warns(UserWarning, match="far below"):
        interact_ood.attribute(model, images, players=interact_ood.Grid(count=1), target="label", progress=False)


@pytest.mark.parametrize("shift", [0, 1])
def test_an_accuracy_near_chance_is_the_only_one_to_get_a_warning(shift, real_data, recwarn):
    images = interact_ood.load_dataset("cifar10", data_root=real_data)
    np.savez("some.npz", images=images.array[:100], labels=(images.labels[:100] + shift) % 10)
    interact_ood.evaluate(load_model("zoo:ce"), interact_ood.load_dataset("some.npz"), progress=False)
    assert any("may get the wrong input" in str(warning.message) for warning in recwarn) == bool(shift)


@pytest.mark.parametrize(("start", "factor"), [(None, 10), ("zoo:ce", 1)])
def test_t2fnorm_scores_without_its_factor_if_it_was_fine_tuned(start, factor, images):
    options = {"epochs": 1, "lr": 1e-3, "new_head": bool(start), "progress": False}
    interact_ood.train("t2fnorm", start or "resnet8", images, "out", **options)
    model = load_model(checkpoint="out", device="cpu")
    x = images.array
    np.save("far.npy", 255 - x)
    with torch.no_grad():
        logits = model.head(factor * model.features(torch.tensor(model.preprocessing.normalise(x)).float()))
    report = interact_ood.evaluate(model, images, interact_ood.load_dataset("far.npy"), score="energy", progress=False)
    np.testing.assert_allclose(report.arrays["energy on set"], logits.logsumexp(1), rtol=1e-4, atol=1e-4)
    result = interact_ood.explain(model, x[0], players=interact_ood.Grid(count=2), reward="energy")
    assert result.values[-1] == pytest.approx(logits[0].logsumexp(0).item(), rel=1e-4, abs=1e-4)


def test_an_early_t2fnorm_checkpoint_is_fine_tuned_by_its_recorded_start():
    assert load_model("zoo:t2fnorm").network.fine_tuned
    assert not load_model("zoo:t2fnorm", assume={"fine_tuned": False}).network.fine_tuned


def test_files_of_one_name_in_two_folders_are_two_models():
    for folder, classes in (("a", 3), ("b", 5)):
        Path(folder).mkdir()
        Path(folder, "sizes.py").write_text(f"CLASSES = {classes}")
        code = "from torch import nn\nfrom sizes import CLASSES\ndef make(): return nn.Linear(2, CLASSES)"
        Path(folder, "net.py").write_text(code)
    assert [load_model(f"{folder}/net.py:make").network.out_features for folder in "aba"] == [3, 5, 3]


@pytest.mark.parametrize("flag", ["--checkpoint", "--model", "--dataset"])
def test_a_repeated_option_is_refused(flag, cli):
    assert "takes one" in cli("stability", flag, "a", f"{flag}=b", code=2).stderr


def test_a_pickled_module_that_is_another_network_is_refused():
    smooth = small_stem("resnet18", False)
    smooth.layer2[0].relu = nn.SiLU()
    dilated = torchvision.models.resnet50(replace_stride_with_dilation=[False, True, True])
    for network, difference in ((smooth, "activation SiLU"), (dilated, "another stride")):
        with pytest.raises(InputError, match=difference):
            load(network)


def test_a_module_is_assumed_to_take_what_its_parts_say(model):
    assert load_model(nn.Sequential(model)).preprocessing == model.preprocessing
    assert load_model(timm.create_model("vit_tiny_patch16_224", depth=1)).preprocessing.mean == (0.5, 0.5, 0.5)


def test_a_torchvision_network_without_its_classifier_is_refused():
    network = torchvision.models.resnet18()
    network.fc = nn.Identity()
    with pytest.raises(InputError, match="no classifier"):
        interact_ood.explain(network, torch.zeros(3, 32, 32))


def test_the_earliest_format_loads_where_torchs_safe_loader_refuses_it(monkeypatch):
    network = small_stem("resnet18", False)
    read = torch.load
    torch.save({"state_dict": network.state_dict(), "acc": 0.9}, "old.pt", _use_new_zipfile_serialization=False)
    monkeypatch.setattr(
        torch, "load", lambda *arguments, **options: 1 / 0 if options["weights_only"] else read(*arguments, **options)
    )
    assert_same_network(load_model(checkpoint="old.pt", device="cpu"), network)


class OwnHead(nn.Module):
    def __init__(self, head):
        super().__init__()
        self.body = nn.Sequential(nn.Flatten(), nn.Linear(12, 8), nn.Tanh())
        self.last = nn.Linear(8, 6)
        self.give_logits = head

    def forward(self, images):
        return self.give_logits(self.last(self.body(images)))


def test_features_are_read_only_where_a_layer_gives_the_logits():
    images = torch.randn(9, 3, 2, 2)
    prototypes = torch.randn(6, 3)
    length = interact_ood.Score(lambda features: features.norm(dim=1), "features", name="length")
    some_classes = OwnHead(lambda outputs: outputs[:, [0, 2, 5]])
    scores = interact_ood.evaluate(some_classes, images, score=length)["scores"]["length"]
    np.testing.assert_allclose(scores, some_classes.body(images).norm(dim=1).detach(), rtol=1e-5)
    with pytest.raises(InputError, match="features are not known"):
        interact_ood.evaluate(OwnHead(lambda embedding: embedding @ prototypes), images, score=length)
