"""Everything else that takes a device."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import assert_same_logits, sampled_run, small_run

import interact_ood
from interact_ood import load_dataset, load_model
from interact_ood.detection import SCORES
from interact_ood.training import METHODS

pytestmark = pytest.mark.usefixtures("cuda")


@pytest.fixture
def outside():
    np.save("outside.npy", np.random.default_rng(1).integers(0, 128, (40, 32, 32, 3), dtype="u1"))
    return load_dataset("outside.npy")


@pytest.fixture
def training():
    np.savez(
        "train.npz",
        images=np.random.default_rng(2).integers(0, 256, (90, 32, 32, 3), dtype="u1"),
        labels=np.arange(90) % 3,
    )
    return load_dataset("train.npz")


@pytest.fixture
def both(checkpoint):
    return [load_model(checkpoint=checkpoint, device=device) for device in ("cuda", "cpu")]


def train(method, images, outside, **options):
    options = {"epochs": 2, "batch_size": 6, "progress": False, "device": "cuda"} | options
    options |= {"outliers": outside} if method in ("oe", "dal") else {}
    options |= {"head_epochs": 1} if method == "csi" or "spectral" in method else {}
    return interact_ood.train(method, "resnet8", images, "out", **options)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains(method, images, outside):
    assert np.isfinite(train(method, images, outside)["epochs"]["loss"]).all()
    assert np.isfinite(interact_ood.explain(load_model(checkpoint="out"), images[0], players=2).values).all()


@pytest.mark.parametrize("method", ["ce", "csi"])
def test_a_card_without_bfloat16_scales_its_gradients(method, images, outside, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    assert np.isfinite(train(method, images, outside)["epochs"]["loss"]).all()


def test_images_that_do_not_fit_the_card_stay_on_the_host(images, outside, monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (1000, 1000))
    assert np.isfinite(train("oe", images, outside)["epochs"]["loss"]).all()


def test_an_interrupted_training_goes_on(images, outside, monkeypatch):
    step, steps = interact_ood.training.loop.Trainer._step, iter(range(3))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("interact_ood.training.loop.Trainer._step", lambda *a: 1 / (next(steps) < 2) and step(*a))
        train("dal", images, outside)
    assert train("dal", images, outside)["epochs"]["epoch"] == [1, 2]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("score", [name for name in SCORES if name not in ("own", "mcm")])
def test_every_score_equals_the_cpus(score, both, images, outside, training, monkeypatch, tmp_path):
    found = []
    for model in both:
        monkeypatch.setenv("INTERACT_OOD_CACHE", str(tmp_path / str(len(found))))
        options = {"training_images": training, "k": 2}
        report = interact_ood.evaluate(model, images, outside, score=score, progress=False, **options)
        game = interact_ood.explain(model, images[0], players=2, reward=score, **options)
        found.append(np.concatenate([*report.arrays.values(), game.values]))
    np.testing.assert_allclose(*found, rtol=2e-2, atol=1e-3)


@pytest.mark.parametrize("run", [small_run, sampled_run])
def test_a_run_equals_the_cpus_and_each_device_accepts_the_others(run, both, images):
    on_gpu, on_cpu = (run(model, images, f"{index}.h5", limit=3) for index, model in enumerate(both))
    assert_same_logits(on_gpu[2].logits, on_cpu[2].logits)
    assert [run(model, images, f"{1 - index}.h5", limit=3).computed for index, model in enumerate(both)] == [0, 0]


@pytest.mark.filterwarnings("ignore")
def test_the_commands_take_the_gpu_by_default(cli, checkpoint, images, outside, training):
    model, data = ("--checkpoint", checkpoint), ("--dataset", "set.npz")
    cli("attribute", *model, *data, "--players", 3, "--limit", 2, "--out", "run.h5")
    assert json.loads(interact_ood.open_run("run.h5").column("provenance")[0])["device"] == torch.cuda.get_device_name()
    cli("why", *model, *data, "--ood", "outside.npy", "--budget", 64, "--grid", 3, "--cases", 1)
    cli("stability", *model, *data, "--players", 3, "--limit", 4, "--draws", 2)


def test_the_captum_face_answers_on_the_device(both):
    inputs, mask = torch.randn(1, 3, 32, 32), torch.arange(4).repeat_interleave(8).expand(1, 1, 32, 32)
    found = [
        interact_ood.HarsanyiAttribution(model).attribute(inputs.to(device), target=1, feature_mask=mask.to(device))
        for model, device in zip(both, ("cuda", "cpu"), strict=True)
    ]
    assert found[0].is_cuda
    torch.testing.assert_close(found[0].cpu(), found[1], rtol=1e-3, atol=1e-4)


@pytest.mark.filterwarnings("ignore")
def test_a_study_and_the_spectral_probes_run(cli, images, outside, training):
    study = """
        models = ["resnet8"]
        data.own = {dataset = "id.npz", far = "outside.npy"}
        training = {epochs = 1, batch_size = 30}
        attribute = {players = 5, id_images = 4, ood_images = 2, stability_images = 2}
        methods = {ce = {}, logitnorm = {}}
    """
    np.savez("id.npz", x_train=training.array, y_train=training.labels, x_test=images.array, y_test=images.labels)
    Path("study.toml").write_text(study)
    cli("study", "study.toml", "--dry-run")
    cli("study", "study.toml", "--out", "results")
    pair = [f"spectral-{arm}" for arm in ("unlabeled", "labeled")]
    for arm in pair:
        interact_ood.train(arm, "resnet8", training, arm, epochs=1, head_epochs=1, progress=False)
    assert interact_ood.spectral_connectivity(*pair, training, far=outside)["connectivity"].rows
    models = [interact_ood.load_model(checkpoint=arm) for arm in pair]
    assert interact_ood.spectral_probe(models, training, images, far=outside, k=2).findings
