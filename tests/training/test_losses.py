"""Each loss and its gradient against a slow, literal transcription of its formula."""

import copy

import pytest
import torch
from torch import nn

from interact_ood.training import METHODS
from interact_ood.training.batch import Batch
from interact_ood.training.loop import apply_lars
from interact_ood.training.methods.csi import supervised_contrastive_loss
from interact_ood.training.recipe import Recipe
from interact_ood.training.settings import configure, find_method

CLASSES = 3


def make_batch(count=4):
    """Each call gives the same images and the same draws."""
    generator = torch.Generator().manual_seed(0)
    images, outliers = (torch.rand(n, 3, 16, 16, generator=generator) for n in (count, 2 * count))
    return Batch(images, torch.arange(count) % CLASSES, outliers, 0, torch.tensor(0.5), torch.tensor(0.25), generator)


def make(name, **constants):
    method = find_method(name)(**constants)
    trunk = nn.Sequential(nn.Conv2d(3, 5, 5, 3), nn.BatchNorm2d(5), nn.Tanh(), nn.Flatten(), nn.Linear(80, 6))
    network = method.network_class(trunk, 6, CLASSES)
    method.setup(network)
    return method, network, copy.deepcopy(network)


def mean(terms):
    terms = list(terms)
    return sum(terms) / len(terms)


def cross_entropy(logits, labels):
    return mean(z.exp().sum().log() - z[y] for z, y in zip(logits.double(), labels, strict=True))


def to_uniform(logits):
    return mean(mean(z.exp().sum().log() - z_c for z_c in z) for z in logits.double())


def length(vector):
    return (vector**2).sum().sqrt()


def assert_same(loss, network, expected, twin):
    torch.testing.assert_close(loss, expected.float(), rtol=1e-4, atol=1e-5)
    loss.backward()
    expected.backward()
    assert any(parameter.grad is not None and parameter.grad.any() for parameter in twin.parameters())
    for ours, theirs in zip(network.parameters(), twin.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize(
    ("name", "logits_of"),
    [
        ("ce", lambda head, h: head(h)),
        ("logitnorm", lambda head, h: head(h) / (0.04 * (length(head(h)) + 1e-7))),
        ("t2fnorm", lambda head, h: head.weight @ h / (0.1 * length(h)) + head.bias),
    ],
)
def test_cross_entropies(name, logits_of):
    method, network, twin = make(name)
    batch = make_batch()
    logits = torch.stack([logits_of(twin.head, h) for h in twin.trunk(batch.augmented())])
    assert_same(method.loss(network, make_batch()), network, cross_entropy(logits, batch.labels), twin)


def test_outlier_exposure():
    method, network, twin = make("oe")
    batch = make_batch()
    logits = twin(torch.cat([batch.augmented(), batch.augmented(batch.outliers)]))
    expected = cross_entropy(logits[:4], batch.labels) + 0.5 * to_uniform(logits[4:])
    assert_same(method.loss(network, make_batch()), network, expected, twin)


@pytest.mark.parametrize(
    "constants", [{}, {"rho": 0.01, "beta": 0.5, "gamma": 0.3, "strength": 0.1}, {"plain_epochs": 1}]
)
def test_dal(constants):
    method, network, twin = make("dal", **constants)
    batch = make_batch()
    features = twin.trunk(torch.cat([batch.augmented(), batch.augmented(batch.outliers)]))
    outside = features[4:].detach()
    delta = 1e-4 * batch.rand(8, 6)
    for _ in range(10):
        # The gradient in closed form: W^T (softmax - uniform) / rows - gamma sign(delta) / elements.
        radius = delta.abs().mean()
        probabilities = twin.head(outside + delta).softmax(dim=1)
        ascent = ((probabilities - 1 / CLASSES) @ twin.head.weight / 8 - method.gamma * delta.sign() / 48).detach()
        delta = delta + method.strength * torch.stack([row / length(row) for row in ascent])
    pushed = features[4:] + (0 if method.plain_epochs else delta)
    expected = cross_entropy(twin.head(features[:4]), batch.labels) + 0.5 * to_uniform(twin.head(pushed))
    assert_same(method.loss(network, make_batch()), network, expected, twin)
    gamma = min(max(method.gamma - method.beta * (method.rho - radius.item()), 0), 10)
    assert method.state.gamma.item() == pytest.approx(gamma, abs=1e-6)
    assert (gamma > 0) == ("rho" in constants)


def test_csi_contrasts_joint_labels():
    method, network, twin = make("csi")
    images, labels, turns = method.views(make_batch(), 2)
    units = [u / (length(u) + 1e-8) for u in twin.projector(twin.trunk(images)).double()]
    joint = (labels + CLASSES * turns).tolist()
    terms = []
    for i, anchor in enumerate(units):
        scores = {a: (anchor @ other / 0.07).exp() for a, other in enumerate(units) if a != i}
        terms.append(mean(-(scores[p] / sum(scores.values())).log() for p in scores if joint[p] == joint[i]))
    assert len(units) == 32
    assert_same(method.loss(network, make_batch()), network, mean(terms), twin)


def test_csi_heads():
    method, network, twin = make("csi")
    images, labels, turns = method.views(make_batch(), 1)
    features = twin.trunk(images)
    expected = cross_entropy(twin.head(features[turns == 0]), labels[turns == 0])
    expected += cross_entropy(twin.rotation_head(features), turns)
    expected += cross_entropy(twin.joint_head(features), labels + CLASSES * turns)
    assert_same(method.head_loss(network, make_batch()), network, expected, twin)


def test_csi_views_are_rotations_labelled_as_such(monkeypatch):
    for name in ("flip", "colour_jitter", "resized_crop"):
        monkeypatch.setattr(f"interact_ood.training.augment.{name}", lambda images, *_: images)
    batch = make_batch(3)
    for index, (view, label, turns) in enumerate(zip(*make("csi")[0].views(batch, 2), strict=True)):
        assert label == batch.labels[index % 3]
        torch.testing.assert_close(view, (batch.images[index % 3].rot90(int(turns), (1, 2)) - 0.5) / 0.25)


@pytest.mark.parametrize(
    ("name", "constants", "cells"),
    [
        ("low-order", {}, (179, 256)),
        ("high-order", {}, (0, 76)),
        ("order", {"m1": 0.25, "m2": 0.5, "cancel_first_order": True}, (64, 128)),
    ],
)
def test_order_losses(name, constants, cells):
    method, network, twin = make(name, **constants)
    batch = make_batch()
    images = batch.augmented()
    plain = cross_entropy(twin(images), batch.labels)
    ranks = batch.rand(4, 256).argsort(dim=1).view(4, 1, 16, 16)
    convolution, norm, *rest = twin.eval().trunk
    variance, centre = torch.var_mean(convolution(images), (0, 2, 3), correction=0, keepdim=True)

    def as_the_whole_images(x):
        x = (convolution(x) - centre) / (variance + norm.eps).sqrt()
        return twin.head(nn.Sequential(*rest)(x * norm.weight[:, None, None] + norm.bias[:, None, None]))

    fewer, more = (as_the_whole_images(images * (ranks < count)) for count in cells)
    if name == "order":
        expected = plain + 0.1 * cross_entropy(more - 2 * fewer, batch.labels)
    else:
        expected = plain - 0.1 * mean(-(p * p.log()).sum() for p in (more - fewer).softmax(dim=1))
    assert_same(method.loss(network, make_batch()), network, expected, twin)
    # The twin's statistics saw the whole images once, and nothing else.
    torch.testing.assert_close(network.trunk[1].state_dict(), twin.trunk[1].state_dict())
    assert network.trunk[1].training


@pytest.mark.parametrize("name", ["low-order", "high-order"])
def test_an_order_loss_does_not_pull_at_a_scale_that_batch_norm_undoes(name):
    def pull_along_the_weights(network, loss):
        weight = network.trunk[0].weight
        (gradient,) = torch.autograd.grad(loss, weight)
        return torch.cosine_similarity(gradient.flatten(1), weight.flatten(1)).abs().max()

    method, network, twin = make(name, weight=10)
    assert pull_along_the_weights(network, method.loss(network, make_batch())) < 1e-3
    # Running statistics have no gradient, so through them the same loss does pull.
    assert pull_along_the_weights(twin, method.loss(twin.eval(), make_batch())) > 1e-3


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize(("count", "zeroed"), [(1, False), (4, True)])
def test_edge_batches_stay_finite(name, count, zeroed):
    method, network, _ = make(name)
    for parameter in network.parameters() if zeroed else ():
        parameter.data.zero_()
    for stage in method.stages(network, Recipe()):
        loss = stage.loss(network, make_batch(count))
        loss.backward()
        assert all(
            value.isfinite().all() for value in (loss, *(p.grad for p in network.parameters() if p.grad is not None))
        )


@pytest.mark.parametrize("count", [1, 3])
def test_without_a_positive_pair_the_contrastive_loss_is_zero(count):
    projections = torch.randn(count, 4, requires_grad=True)
    loss = supervised_contrastive_loss(projections, torch.arange(count), 0.07)
    loss.backward()
    assert loss == 0 and not projections.grad.any()


def test_lars_scales_each_tensor_and_leaves_zero_ones_alone():
    weight = nn.Parameter(torch.tensor([3.0, 4.0]))
    bias = nn.Parameter(torch.zeros(1))
    weight.grad = torch.tensor([0.0, 2.0])
    bias.grad = torch.ones(1)
    apply_lars([weight, bias], 0.01, 0.1)
    torch.testing.assert_close(weight.grad, torch.tensor([0.3, 2.4]) * 0.01 * 5 / (2 + 0.5))
    assert bias.grad == 1


def test_presets_give_the_published_constants_and_overrides_win():
    def resolved(name, preset="official", n_classes=10, fine_tuning=False, **overrides):
        method, recipe = configure(find_method(name), preset, overrides, n_classes, fine_tuning)
        return vars(method) | vars(recipe), recipe

    constants, recipe = resolved("logitnorm")
    assert constants["tau"] == 0.01
    assert [recipe.rate(epoch / 200) for epoch in (79, 80, 140)] == pytest.approx([0.1, 0.01, 0.001])
    assert [resolved("csi")[1].rate(epoch / 700) for epoch in (0, 10, 355, 700)] == pytest.approx([0.1, 1, 0.5, 0])
    assert resolved("oe", fine_tuning=True)[0].items() >= {"epochs": 10, "lr": 0.001}.items()
    assert resolved("dal", "cheng", 100)[0].items() >= {"epochs": 100, "lr": 0.01, "beta": 0.005}.items()
    assert resolved("csi", "cheng")[0].items() >= {"lars_trust": 0, "warmup": 0, "weight_decay": 5e-4}.items()
    typed = resolved("logitnorm", "openood", epochs="3", nesterov="no", schedule="step", milestones="0.5,0.9")[0]
    assert typed.items() >= {"tau": 0.04, "epochs": 3, "nesterov": False, "milestones": (0.5, 0.9)}.items()
