"""Every detector that pytorch-ood exports gives what it gives when it is called directly."""

import copy
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from pretended_cuda import pretended_cuda
from pytorch_ood import api
from pytorch_ood import detector as theirs
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from interact_ood import InputError, evaluate, explain, load_model

EXPORTED = [name for name in theirs.__all__ if isinstance(getattr(theirs, name), type)]
NEEDING_LABELS = ["Gram", "OpenMax", "RMD", "SHE", "TemperatureScaling"]


class DropInTurn(nn.Module):
    """Dropout without chance: any six passes in training mode drop each feature once."""

    turn = 0

    def forward(self, features):
        if not self.training:
            return features
        self.turn += 1
        return features * (torch.arange(6, device=features.device) != self.turn % 6)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.Softplus())
        self.second = nn.Sequential(nn.Conv2d(4, 6, 3, 2, 1), nn.Softplus(5))
        self.pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.drop = DropInTurn()
        self.fc = nn.Linear(6, 3)

    def maps(self, images):
        return self.second(self.first(images))

    def features(self, images):
        return self.pool(self.maps(images))

    def forward(self, images):
        return self.fc(self.drop(self.features(images)))


def draw(count, seed):
    labels = torch.arange(count) % 3
    noise = torch.randn(count, 3, 4, 4, generator=torch.Generator().manual_seed(seed))
    return 2 * noise + 2 * torch.eye(3)[labels][..., None, None], labels


IMAGES, LABELS = draw(120, 0)
TESTED = draw(12, 1)[0]
NAMES = ["cab"[label] for label in LABELS]  # the set numbers these in alphabetical order, and the model does not


@pytest.fixture(scope="module")
def trained():
    torch.manual_seed(0)
    network = Net()
    optimiser = torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(25):
        nn.functional.cross_entropy(network(IMAGES), LABELS).backward()
        optimiser.step()
        optimiser.zero_grad()
    return network.eval()


@pytest.fixture
def net(trained):
    return copy.deepcopy(trained)


def built(name, net):
    head, weight, bias = nn.Sequential(net.pool, net.fc), net.fc.weight, net.fc.bias
    arguments = {
        "DICE": (net.features, weight, bias, 0.5),
        "Gram": (head, [net.first, net.second], 3),
        "KNN": (net.features, 5),
        "MCD": (net, 6),
        "MCM": (net.features, weight.detach()),
        "MultiMahalanobis": ([net.first, net.second],),
        "NACUE": (net, [net.first, net.second]),
        "OpenMax": (net, 5, 2),
        "ViM": (net.features, 3, weight, bias),
        "WeightedEBO": (net, torch.tensor([1.0, 2, 3])),
    }
    arguments |= dict.fromkeys(["ASH", "RankFeat", "ReAct", "SCALE", "VRA"], (net.maps, head))
    arguments |= dict.fromkeys(["fDBD", "LTS", "NCI", "NNGuide", "PNML", "SHE"], (net.features, net.fc))
    arguments |= dict.fromkeys(["GMM", "Mahalanobis", "MahalanobisODIN", "RMD"], (net.features,))
    return getattr(theirs, name)(*arguments.get(name, (net,)))


def direct(detector, labels=LABELS):
    torch.manual_seed(0)
    if detector.requires_fit:
        detector.fit(DataLoader(TensorDataset(IMAGES, labels), 4096))
    return -detector(TESTED).detach().double().numpy()


def ours(net, detector, training=(IMAGES, NAMES), device="cpu"):
    model = load_model(net, classes=list("cab"), input_size=4, mean=[0] * 3, std=[1] * 3, device=device)
    report = evaluate(model, TESTED[:6], TESTED[6:], score=detector, training_images=training, progress=False)
    return np.concatenate(list(report.arrays.values()))


def assert_close(found, expected):
    assert np.ptp(expected) > 0
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-3 * np.ptp(expected))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("name", EXPORTED)
def test_a_detector_gives_what_a_direct_call_gives_and_is_left_as_it_was(name, device, net):
    expected = direct(built(name, copy.deepcopy(net)))
    with pretended_cuda() if device == "cuda" and not torch.cuda.is_available() else nullcontext():
        detector = built(name, net.to(device))
        found = ours(net, detector, device=device)
        assert all(parameter.device.type == device and parameter.grad is None for parameter in net.parameters())
        assert not any(module.training or module._forward_hooks for module in net.modules())
        if detector.requires_fit:
            with pytest.raises((api.RequiresFittingException, TypeError)):
                detector.to(device)(TESTED.to(device))
    assert_close(found, expected)


@pytest.mark.parametrize("name", [name for name in EXPORTED if getattr(theirs, name).requires_fit])
def test_labels_are_needed_only_by_the_detectors_that_read_them(name, net):
    if name in NEEDING_LABELS:
        with pytest.raises(InputError, match="label"):
            ours(net, built(name, net), IMAGES)
    else:
        found = ours(net, built(name, net), IMAGES)
        one_class = "Mahalanobis" in name or name == "GMM"
        assert_close(found, direct(built(name, net), 0 * LABELS if one_class else LABELS))


def test_classes_that_the_model_lacks_serve_only_as_groups(net):
    training = IMAGES, ["xyz"[label] for label in LABELS]
    for name in ("KNN", "Mahalanobis"):
        assert_close(ours(net, built(name, net), training), direct(built(name, net)))
    with pytest.raises(InputError, match="SHE needs the model's own training set"):
        ours(net, built("SHE", net), training)


def test_a_detector_without_a_network_is_fitted_on_the_models(net):
    assert_close(ours(net, theirs.TemperatureScaling(None)), direct(built("TemperatureScaling", net)))
    assert_close(ours(net, theirs.SHE(None, net.fc)), direct(built("SHE", net)))


class NearMean(api.Detector):
    """The distance to the mean image, of all classes or of one."""

    requires_fit = True

    def __init__(self, label=None):
        self.label = label

    def fit(self, data_loader):
        assert len(data_loader.dataset) == 120 and len(data_loader) == len(list(data_loader))
        self.mean = torch.stack([x for x, y in data_loader.dataset if self.label in (None, y)]).mean(0)
        return self

    def predict(self, x):
        return (x - self.mean).flatten(1).norm(dim=1)


def test_a_detector_of_the_users_own_gets_a_whole_loader_and_the_labels_that_it_needs(net):
    assert_close(ours(net, NearMean(0)), direct(NearMean(0)))
    assert_close(ours(net, NearMean(), IMAGES), direct(NearMean()))
    with pytest.raises(InputError, match="needs a label"):
        ours(net, NearMean(0), IMAGES)


@pytest.mark.parametrize("own", [False, True])
def test_dropout_that_a_score_turns_on_stays_on_and_its_network_comes_back(own, net):
    other = copy.deepcopy(net)

    def minus_variance(images):
        other.train()
        draws = torch.stack([other(images).softmax(1) for _ in range(6)])
        other.eval()
        return -draws.var(0).mean(1)

    found = ours(net, minus_variance if own else built("MCD", other))
    assert not any(module.training for module in other.modules())
    assert_close(found, direct(built("MCD", other)))


@pytest.mark.parametrize("name", ["Gram", "MahalanobisODIN", "NACUE", "SHE", "TemperatureScaling"])
def test_a_detector_is_a_reward_and_keeps_the_users_gradients(name, net):
    expected = direct(built(name, copy.deepcopy(net)))
    net.first[0].weight.grad = torch.ones_like(net.first[0].weight)
    players = np.arange(16).reshape(4, 4) // 8
    result = explain(net, TESTED[0], players=players, reward=built(name, net), training_images=(IMAGES, LABELS))
    assert result.values[-1] == pytest.approx(expected[0], abs=2e-3 * np.ptp(expected))
    assert (net.first[0].weight.grad == 1).all()


def scores_and_input(net, detector):
    model = load_model(net, input_size=4, mean=[0] * 3, std=[1] * 3)
    report = evaluate(model, 20 * TESTED[:6], 20 * TESTED[6:], score=detector, progress=False)
    return np.concatenate(list(report.arrays.values())), report.facts["scores"][0]["of"]


def fitted_knn(encoder):
    return theirs.KNN(encoder, 3).fit(DataLoader(TensorDataset(IMAGES, LABELS), 4096))


class ClampedEnergy(theirs.EnergyBased):
    def predict(self, x):
        return super().predict(x.clamp(-10, 10))


CHANGED_ON_BRIGHT_IMAGES = {
    "logits": lambda net: theirs.EnergyBased(lambda images: net(images.clamp(-10, 10))),
    "features": lambda net: fitted_knn(lambda images: net.features(images).clamp(max=10)),
    "subclass": ClampedEnergy,
}


@pytest.mark.parametrize("kind", CHANGED_ON_BRIGHT_IMAGES)
def test_a_detector_that_agrees_with_the_model_only_on_ordinary_images_is_called_itself(kind, net):
    detector = CHANGED_ON_BRIGHT_IMAGES[kind](net)
    scores, read = scores_and_input(net, detector)
    assert read == "images"
    assert_close(scores, -detector(20 * TESTED).detach().numpy())


def test_a_detector_that_makes_the_models_calls_shares_its_pass(net):
    assert scores_and_input(net, theirs.EnergyBased(net))[1] == "logits"
    assert scores_and_input(net, theirs.EnergyBased(copy.deepcopy(net)))[1] == "logits"
    assert scores_and_input(net, fitted_knn(net.features))[1] == "features"
