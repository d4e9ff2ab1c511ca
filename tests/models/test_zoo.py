import json
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

import interact_ood
from interact_ood import InputError, load_model
from interact_ood.models import zoo
from interact_ood.models.trained import read_description
from interact_ood.studies.definition import file_name

RESULTS = Path(__file__).parents[2] / "experiments" / "results"


def measured(name):
    return read_description(zoo.from_zoo(name, None)[1])["measured"]


def test_the_zoo_is_small_and_has_ten_methods():
    assert len(zoo.zoo_names()) == 10
    assert 0 < sum(file.stat().st_size for file in zoo.FOLDER.iterdir()) < 6 << 20


@pytest.mark.parametrize("name", zoo.zoo_names())
def test_each_model_carries_the_figures_of_its_result_file(name):
    model = load_model(name, device="cpu")
    method = name.removeprefix("zoo:")
    study, entry = ("penalties", file_name(f"{method} 0.1")) if method.endswith("order") else ("cpu", method)
    recorded = json.loads((RESULTS / study / f"cifar10_resnet8_{entry}_seed0.json").read_text())["sections"]
    assert (model.weights, model.trained_as["method"]) == (name, method)
    assert not hasattr(model.network, "projector")
    assert measured(name)["weights"] == recorded["model"]["weights"]
    kernels = read_description(zoo.from_zoo(name, None)[1])["provenance"].get("training_kernels")
    assert kernels == recorded["model"]["provenance"].get("training_kernels")
    assert (model.fingerprint() == measured(name)["weights"]) != method.startswith(("csi", "spectral"))
    assert measured(name)["cifar100"] == recorded["detection"]["own"]["sets"]["cifar100"]
    assert measured(name)["accuracy"] == recorded["detection"]["accuracy"]
    assert measured(name)["accuracy"] > (0.83 if method == "ce" else 0.4 if method.startswith("spectral") else 0.7)


@pytest.mark.parametrize("name", zoo.zoo_names())
def test_each_model_has_its_accuracy_on_real_images(name, real_data):
    images = interact_ood.load_dataset("cifar10", data_root=real_data)
    facts = interact_ood.evaluate(load_model(name, device="cpu"), images, limit=1000, progress=False).facts
    assert facts["accuracy"] == pytest.approx(measured(name)["accuracy"], abs=0.04)


def test_t2fnorms_recorded_figures_are_of_its_head_without_the_factor(real_data):
    model = load_model("zoo:t2fnorm", device="cpu")
    scores = []
    for name in ("cifar10", "mnist.npz"):
        pixels = interact_ood.load_dataset(name, data_root=real_data).array[:2000]
        with torch.no_grad():
            features = model.features(torch.tensor(model.preprocessing.normalise(pixels)).float())
            scores.append(model.head(features).double().softmax(1).amax(1))
    auroc = roc_auc_score([1] * 2000 + [0] * 2000, torch.cat(scores))
    assert auroc == pytest.approx(measured("zoo:t2fnorm")["mnist"]["auroc"], abs=0.01)


def test_a_shipped_model_can_be_fine_tuned(images):
    report = interact_ood.train("t2fnorm", "zoo:ce", images, "out", new_head=True, epochs=1, progress=False)
    assert report.facts["started_from"] == "zoo:ce"


def test_the_spectral_commands_take_shipped_models_as_checkpoints(cli):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 70, 32, 32, 3), dtype="u1")
    labels = np.arange(70) % 10
    np.savez("id.npz", x_train=pixels[0], y_train=labels, x_test=pixels[1], y_test=labels)
    np.save("far.npy", pixels[2])
    pair = ("zoo:spectral-unlabeled", "zoo:spectral-labeled")
    sets = ("--dataset", "id.npz", "--far", "far.npy")
    assert "labels change" in cli("spectral", "probe", "--checkpoint", *pair, *sets).stdout
    assert pair[1] in cli("spectral", "connectivity", "--unlabeled", pair[0], "--labeled", pair[1], *sets, "-v").stdout


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("zoo:t2fnrom", {}, "Did you mean 'zoo:t2fnorm'"),
        ("zoo:../ce", {}, "Unknown model"),
        ("zoo:ce", {"checkpoint": "other.pt"}, "its own weights"),
        ("zoo:ce", {"untrained": True}, "contradict"),
    ],
)
def test_mistakes_are_named(name, options, message):
    with pytest.raises(InputError, match=message):
        load_model(name, **options)
