import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from pytorch_ood import detector
from pytorch_ood.model import WideResNet
from sklearn.metrics import roc_auc_score
from torch.utils.data import DataLoader, TensorDataset

import interact_ood
from interact_ood import InputError, evaluate, load_dataset, load_model
from interact_ood.detection.sets import known_kind


def noise(name, count, high=256):
    np.save(name, np.random.default_rng(high).integers(0, high, (count, 32, 32, 3), dtype="u1"))
    return load_dataset(f"{name}.npy")


def inputs(model, images):
    return torch.tensor(model.preprocessing.normalise(np.asarray(images.array))).float()


def auroc_of(score, model, inside, outside):
    with torch.no_grad():
        scores = torch.cat([score(inputs(model, images)) for images in (inside, outside)])
    return roc_auc_score([0] * len(inside) + [1] * len(outside), scores)


def test_the_published_resnet20(cli, real_data, real_resnet20):
    options = "--dataset", "cifar10", "--ood", "cifar100", "--data-root", real_data, "--json"
    found = json.loads(cli("evaluate", "--model", "resnet20", "--checkpoint", real_resnet20, *options).stdout)
    assert found["accuracy"] == 0.9173
    assert [row["set"] for row in found["tables"]["metrics"]] == ["cifar100 test", "near mean"]


def test_our_models_work_in_pytorch_oods_detectors_and_give_the_same_auroc(model, images):
    outside, bank = noise("outside", 15, 250), noise("bank", 20, 255)
    loader = DataLoader(TensorDataset(inputs(model, bank), torch.zeros(20, dtype=torch.long)), batch_size=10)
    detectors = {
        "msp": detector.MaxSoftmax(model),
        "energy": detector.EnergyBased(model),
        "max-logit": detector.MaxLogit(model),
        "knn": detector.KNN(lambda x: torch.nn.functional.normalize(model.features(x)), k=1).fit(loader),
    }
    report = evaluate(model, images, outside, score=list(detectors), training_images=bank, k=1)
    for name, theirs in detectors.items():
        (found,) = report["metrics"].where(score=name)["auroc"]
        assert found.value == pytest.approx(auroc_of(theirs, model, images, outside))
    assert report.facts["accuracy"] == (model(inputs(model, images)).argmax(dim=1).numpy() == images.labels).mean()


def test_pytorch_oods_network_runs_on_the_fast_engine():
    result = interact_ood.explain(WideResNet(10, depth=10), torch.randn(3, 32, 32), players=interact_ood.Grid(count=8))
    assert result.engine == "fast"


def test_t2fnorms_own_score_uses_its_scoring_logits(checkpoint, images):
    torch.save(torch.load(checkpoint) | {"tau": torch.tensor(0.1)}, "t2f.pt")
    model, outside = load_model(checkpoint="t2f.pt", device="cpu"), noise("outside", 15, 250)
    (row,) = evaluate(model, images, outside)["metrics"].rows
    expected = auroc_of(lambda x: -model(x, "scoring").double().softmax(1).amax(1), model, images, outside)
    assert (row["score"], row["auroc"].value) == ("own: msp of scoring logits", pytest.approx(expected))


@pytest.mark.parametrize("positive", ["id", "ood"])
def test_every_output_names_the_convention(positive, cli, checkpoint, images):
    for name in "abc":
        noise(name, 5, ord(name))
    sets = "--ood", "a.npy", "b.npy", "--far", "b.npy", "c.npy", "--positive", positive
    text = cli(
        "evaluate", "--checkpoint", checkpoint, "--dataset", "set.npz", *sets, "--out", "o.csv", "o.json", "o.svg"
    ).stdout
    assert "a (other, 5 images), b (far, 5 images), c (far, 5 images)" in Path("o.json").read_text()
    for output in (text, *(Path(f"o.{suffix}").read_text() for suffix in ("csv", "json", "svg"))):
        assert f"{positive}-positive" in output.lower()


def test_known_sets_know_their_kind_only_against_cifar():
    names = "cifar100 test", "test_tin", "svhn test", "dtd", "places365", "mine"
    assert [known_kind(name, "cifar10 test") for name in names] == ["near", "near", "far", "far", "far", "other"]
    assert known_kind("mnist", "svhn test") == "other"


def test_sets_that_do_not_fit_are_refused(model, images):
    for arguments, message in (
        ({"images": replace(images, classes=list("abc"))}, "10 classes, but set has 3"),
        ({"images": replace(images, classes=list("abcdefghij"))}, "none of that name"),
        ({"images": images, "ood": images}, "is the ID set"),
        ({"images": images, "ood": noise("a", 2), "score": "knn", "training_images": images}, "`training_images`"),
    ):
        with pytest.raises(InputError, match=message):
            evaluate(model, **arguments)


def test_a_detector_is_called_the_best_only_if_it_clearly_is():
    inside, outside = torch.randn(200, 3, 2, 2) + 0.5, torch.randn(200, 3, 2, 2)
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(12, 2))
    red, green = (
        interact_ood.Score(lambda x, c=c: x[:, c, 0, 0], name=name) for c, name in enumerate(("red", "green"))
    )
    mean = interact_ood.Score(lambda x: x.mean((1, 2, 3)), name="mean")
    level, clear = (str(evaluate(network, inside, outside, score=scores)) for scores in ([red, green], [red, mean]))
    assert "best" not in level and "do not show" in " ".join(level.split())
    assert "best of the 2 detectors, mean" in clear
