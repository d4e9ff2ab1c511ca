import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import assert_same_logits, small_run, torchrun
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional as F

import interact_ood
from interact_ood import Grid, InputError, load_dataset, load_model
from interact_ood.training import METHODS
from interact_ood.training.loop import Trainer


def colours(file, count=48, classes=3, size=16):
    """Noisy images whose class is their strongest channel."""
    labels = np.arange(count) % classes
    pixels = (
        np.random.default_rng(count).integers(0, 100, (count, size, size, 3)) + 150 * np.eye(3)[labels % 3, None, None]
    )
    np.savez(file, images=pixels.astype("u1"), labels=labels)
    return load_dataset(file)


@pytest.fixture
def data():
    np.save("outliers.npy", np.random.default_rng(0).integers(0, 256, (20, 16, 16, 3), dtype="u1"))
    return colours("colours.npz")


def train(method, data, out="out", model="resnet8", **options):
    options = {"epochs": 2, "batch_size": 16, "input_size": 16, "progress": False, "device": "cpu"} | options
    options |= {"outliers": load_dataset("outliers.npy")} if method in ("oe", "dal") else {}
    return interact_ood.train(method, model, data, out, **options)


def weights(folder):
    return load_file(Path(folder, "model.safetensors"))


def assert_identical(first, second):
    torch.testing.assert_close(weights(first), weights(second), rtol=0, atol=0)


def accuracy(folder, data, model=None):
    return interact_ood.evaluate(load_model(model, folder), data, progress=False).facts["accuracy"]


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_an_easy_task(method, data):
    # Three classes want a far larger tau than ten, and one batch an epoch too few steps for a head.
    constants = {"logitnorm": {"tau": 0.3}, "csi": {"head_epochs": 12}}
    constants |= {name: {"head_epochs": 30} for name in METHODS if name.startswith("spectral")}
    train(method, data, epochs=12, preset="openood", lr=0.05, **constants.get(method, {}))
    assert accuracy("out", colours("fresh.npz", 30)) > 0.9


def test_real_cifar_is_learnt_far_above_chance(real_data):
    training, test = (load_dataset("cifar10", split, data_root=real_data) for split in ("train", "test"))
    interact_ood.train("ce", "resnet8", training, "out", limit=4000, epochs=3, batch_size=64, progress=False)
    assert interact_ood.evaluate(load_model(checkpoint="out"), test, limit=1000).facts["accuracy_low"] > 0.3


@pytest.mark.parametrize(
    ("method", "options", "stop"),
    [
        ("ce", {"model": "wrn40-2", "limit": 16}, 1),  # dropout
        ("dal", {"rho": 0.01}, 1),  # gamma carries over
        *(("csi", {"head_epochs": 2}, stop) for stop in (1, 2, 3)),  # within and between stages
        *(("spectral-labeled", {}, stop) for stop in (1, 3)),
        ("high-order", {"validation": 0.25}, 1),
    ],
)
def test_resuming_ends_with_the_same_weights(method, options, stop, data, monkeypatch):
    whole, step = train(method, data, "whole", **options), Trainer._step

    def interrupted(self, *args):
        loss = step(self, *args)
        if len(self.log) == stop:
            raise KeyboardInterrupt
        return loss

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_step", interrupted)
        train(method, data, **options)
    assert f"epoch {stop} of" in load_model(checkpoint="out").weights
    assert train(method, data, **options)["epochs"]["loss"] == whole["epochs"]["loss"]
    assert_identical("out", "whole")


def test_a_finished_training_is_left_as_it_is(data, cli):
    arguments = ["train", "--method", "ce", "--model", "resnet8", "--dataset", "colours.npz", "--epochs", "2"]
    arguments += ["--batch-size", "16", "--device", "cpu", "--out"]
    cli(*arguments, "out")
    before = Path("out/model.safetensors").read_bytes()
    assert len(json.loads(cli(*arguments, "out", "--json").stdout)["tables"]["epochs"]) == 2
    assert Path("out/model.safetensors").read_bytes() == before
    assert Path("out/log.png").exists() and len(Path("out/log.csv").read_text().splitlines()) == 3


def test_the_unlabeled_encoder_never_sees_a_label(data):
    shuffled = replace(data, labels=np.random.default_rng(0).permutation(data.labels))
    for method, same in (("spectral-unlabeled", True), ("spectral-labeled", False)):
        for name, images in (("true", data), ("shuffled", shuffled)):
            train(method, images, f"{method}-{name}", limit=40, validation=0.2)
        true, other = weights(f"{method}-true"), weights(f"{method}-shuffled")
        assert all(torch.equal(true[key], other[key]) for key in true if not key.startswith("head")) == same
        assert not torch.equal(true["head.weight"], other["head.weight"])


STEP = """
import sys, torch, interact_ood
from interact_ood.training import METHODS
if len(sys.argv) > 2:
    torch.distributed.init_process_group("gloo")
for method in METHODS:
    outliers = interact_ood.load_dataset("outliers.npy") if method in ("oe", "dal") else None
    interact_ood.train(
        method, None, interact_ood.load_dataset("colours.npz"), f"{sys.argv[1]}/{method}", checkpoint="start",
        outliers=outliers, limit=8, epochs=1, preset="openood", lr=1.0, momentum=0, weight_decay=0,
        freeze_batch_norm=True, device="cpu", progress=False,
        **{"tau": 0.5} if method == "logitnorm" else {},  # at 0.04 this easy task leaves no gradient to compare
    )
if len(sys.argv) > 2:
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
"""


def test_two_processes_have_the_gradients_of_one(data, monkeypatch):
    """After one step of plain SGD at a rate of 1, the change in the weights is the gradient."""
    train("ce", data, "start")
    Path("step.py").write_text(STEP)
    torchrun("step.py", "two", "join")
    monkeypatch.setattr(sys, "argv", ["step.py", "one"])
    exec(STEP, {})
    for method in METHODS:
        one, two = weights(f"one/{method}"), weights(f"two/{method}")
        gradient = (one["trunk.conv1.weight"] - weights("start")["trunk.conv1.weight"]).abs().max()
        assert gradient > 1e-4, method
        torch.testing.assert_close(
            two, one, rtol=1e-4, atol=1e-3 * gradient.item(), msg=lambda text, m=method: f"{m}: {text}"
        )


def test_under_torchrun_one_process_speaks(data):
    options = "--model resnet8 --dataset colours.npz --epochs 1 --device cpu --out out --json"
    found = json.loads(torchrun("-m", "interact_ood_cli", "train", "--method", "ce", *options.split()))
    assert found["provenance"]["processes"] == 2


class Exploding(interact_ood.Method):
    after: int = 1

    def loss(self, network, batch):
        return F.cross_entropy(network(batch.augmented()), batch.labels) * (
            torch.inf if batch.epoch == self.after else 1
        )


def test_a_loss_that_is_not_finite_stops_and_spares_the_checkpoint(data):
    with pytest.raises(InputError, match=r"loss is not finite by step 1 of training epoch 2.*epoch 1 is kept"):
        train(Exploding, data)
    assert all(tensor.isfinite().all() for tensor in weights("out").values())
    assert load_model(checkpoint="out").trained_as["constants"]["after"] == 1


@pytest.mark.parametrize(("method", "other"), [("t2fnorm", "scoring"), ("csi", "ensemble")])
def test_either_logit_function_is_explained_on_the_fast_engine(method, other, data, tables_always_pay):
    train(method, data, input_size=32, epochs=1)
    found = []
    for logits in ("classifying", other):
        model = load_model(checkpoint="out", logits=logits, device="cpu")
        fast, dense = (small_run(model, data, f"{logits}-{e}.h5", 7, limit=1, engine=e) for e in ("auto", "dense"))
        assert (fast[0].engine, fast.header.work.logit_function) == ("fast", logits)
        assert_same_logits(fast[0].logits, dense[0].logits)
        found.append(fast[0].logits)
    assert not np.allclose(*found)


def test_runs_of_one_method_group_themselves_by_seed(data):
    runs = []
    for method, seed in (("ce", 1), ("logitnorm", 0), ("ce", 0), ("logitnorm", 1)):
        train(method, data, f"{method}{seed}", seed=seed, epochs=1)
        runs.append(small_run(load_model(checkpoint=f"{method}{seed}"), data, f"{method}{seed}.h5", limit=2))
    expected = {"ce": ["ce0.h5", "ce1.h5"], "logitnorm": ["logitnorm0.h5", "logitnorm1.h5"]}
    assert interact_ood.compare(*runs).facts["runs"] == expected


@pytest.mark.parametrize(
    ("name", "method"),
    [("resnet18", "ce"), ("mobilenet_v3_small", "t2fnorm"), ("squeezenet1_1", "ce"), ("timm:resnet10t", "oe")],
)
def test_other_architectures_train_and_describe_themselves(name, method, data):
    report = train(method, data, model=name, input_size=32, epochs=1, validation=0.5, lr=0.001)
    model, held = load_model(checkpoint="out", device="cpu"), data.select(24)
    assert (model.name, model.classes, model.assumptions) == (name, ("0", "1", "2"), {})
    images = torch.tensor(
        np.array([model.preprocessing.normalise(model.preprocessing.fit(data[i])) for i in held])
    ).float()
    assert (model(images).argmax(dim=1).numpy() == data.labels[held]).mean() == report["epochs"]["validation_accuracy"][
        0
    ]
    assert "traced" not in interact_ood.explain(model, images[0], players=Grid(count=2)).fallback


def test_a_users_module_is_copied_and_must_be_named_again(data):
    module = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 3))
    before = module[2].weight.clone()
    train("ce", data, model=module, epochs=10)
    assert torch.equal(module[2].weight, before)
    assert accuracy("out", data, module) == 1
    with pytest.raises(InputError, match="file holds no code"):
        load_model(checkpoint="out")


def test_fine_tuning_starts_from_the_checkpoint_and_keeps_its_statistics(data):
    train("ce", data, "start", epochs=4, keep_every=2)
    assert sorted(path.name for path in Path("start").glob("epoch*")) == [
        "epoch-0002.safetensors",
        "epoch-0004.safetensors",
    ]
    train("oe", data, model=None, checkpoint="start", lr=1e-9, final_lr=0, freeze_batch_norm=True)
    torch.testing.assert_close(weights("out"), weights("start"))
    steps = load_model(checkpoint="out").preprocessing
    assert steps.mean == pytest.approx(data.array.mean(axis=(0, 1, 2)) / 255, abs=1e-4)
    assert steps.std == pytest.approx(data.array.std(axis=(0, 1, 2)) / 255, abs=1e-4)


def test_mistakes_are_refused_before_any_training(data, checkpoint):
    train("ce", data, "taken")
    Path("notes").mkdir()
    Path("notes/log.csv").write_text("mine")
    before = {path: path.read_bytes() for path in Path().glob("[tn]*/[!.]*")}
    for call, message in (
        (lambda: interact_ood.train("dal", "resnet8", data, "out"), "needs outliers"),
        (lambda: train("ce", data, outliers=data), "uses no outliers"),
        (lambda: train("ce", data, checkpoint=checkpoint), "has 10 classes, but colours has 3.*`new_head=True`"),
        (lambda: train("ce", data, "taken", lr=0.2), "another training .constants lr 0.1, not 0.2"),
        (lambda: train("ce", colours("more.npz", 51), "taken"), "another training .*images 48"),
        (lambda: train("ce", data, "notes"), "holds other files"),
        (lambda: train("logitnrom", data), "Did you mean 'logitnorm'"),
        (lambda: train("logitnorm", data, tao=1), "Did you mean 'tau'"),
        (lambda: train("logitnorm", data, tau=0), "tau must be above 0"),
        (lambda: train("ce", data, epochs=1.5), "whole number"),
        (lambda: train("order", data, m1=0.9), "m1 < m2"),
        (lambda: train("ce", data, validation=10), "fraction"),
        (lambda: train("ce", load_dataset("outliers.npy")), "needs a label"),
        (lambda: train("csi", data, model="squeezenet1_1", input_size=32), "linear layer"),
    ):
        with pytest.raises(InputError, match=message):
            call()
    assert not Path("out/model.safetensors").exists()
    assert {path: path.read_bytes() for path in Path().glob("[tn]*/[!.]*")} == before
    train("ce", data, checkpoint=checkpoint, new_head=True, mean=[0.5] * 3, std=[0.2] * 3)
    assert load_model(checkpoint="out").n_classes == 3


class Viewing(nn.Module):
    def __init__(self, classes=3):
        super().__init__()
        self.conv, self.out = nn.Conv2d(3, 2, 3, 4), nn.Linear(32, classes)

    def forward(self, x):
        return self.out(self.conv(x).view(x.size(0), -1))


def test_a_model_that_cannot_take_channels_last_trains_and_its_class_count_is_checked(data):
    train("ce", data, model=Viewing(), epochs=5)
    assert accuracy("out", data, Viewing()) == 1
    with pytest.raises(InputError, match="has 10 classes"):
        train("ce", data, "other", model=Viewing(10))


def test_a_methods_constants_keep_their_declared_type_and_stay_apart_from_the_optimisers(data):
    class Weighted(Exploding):
        alpha: float

    class Clashing(Exploding):
        momentum: float = 0.999

    assert train(Weighted, data, alpha="0.5", after=9).facts["settings"]["constants"]["alpha"] == 0.5
    with pytest.raises(InputError, match="momentum, which is a constant of the optimiser"):
        train(Clashing, data, "other")
