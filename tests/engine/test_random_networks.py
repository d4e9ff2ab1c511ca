"""Seeded random networks, players, kernels and chunkings, against one forward pass per coalition."""

import random
from dataclasses import replace
from functools import partial
from unittest.mock import Mock, patch

import numpy as np
import pytest
import torch
from helpers import assert_same_logits, literal_logits, settled
from torch import nn
from torch.nn import functional as F

from interact_ood import Game, Grid, explain
from interact_ood.engine import solver
from interact_ood.engine.kernels.compiled import sparse
from interact_ood.engine.kernels.layer import Layer
from interact_ood.engine.running import executors
from interact_ood.engine.solver import Engine
from interact_ood.engine.tables import cost, workspace
from interact_ood.games.masking import make_masking

WIDTH = 4


class Lambda(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function = function
        self.layers = nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def conv(rng, inputs=WIDTH):
    kernel = rng.choice([1, 2, 3, 3, 3, 5, (1, 3), (3, 2)])
    options = {
        "dilation": rng.choice([1, 1, 2, (1, 2)]),
        "groups": rng.choice([1, 1, 1, 2, 4]) if inputs == WIDTH else 1,
        "padding_mode": rng.choice(["zeros", "zeros", "reflect", "replicate", "circular"]),
        "bias": rng.random() < 0.5,
    }
    if rng.random() < 0.2:
        return nn.Conv2d(inputs, WIDTH, kernel, padding="same", **options)
    return nn.Conv2d(inputs, WIDTH, kernel, rng.choice([1, 1, 2, 3, (2, 1)]), rng.choice([0, 1, 2, (2, 0)]), **options)


def same(inputs=WIDTH, outputs=WIDTH):
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def residual_in_place(x, layer):
    out = layer(x)
    out += x
    return F.relu(out, inplace=True)


def written_then_reread(x, layer):
    alias = x
    x *= 0.5
    x.relu_()
    return layer(x) + alias


def squeeze_and_excite_by_view(x, layer):
    batch, channels, _, _ = x.size()
    return x * layer(F.adaptive_avg_pool2d(x, 1).view(batch, channels)).sigmoid().view(batch, channels, 1, 1)


def written_into_zeros(x):
    out = torch.zeros(x.shape)
    out[:, 1:] = x[:, :-1]
    out += x
    return out


def hooked(rng):
    layer = same()
    if rng.random() < 0.5:
        layer.register_forward_hook(lambda module, inputs, output: output.flip(-1) * 2)
    else:
        layer.register_forward_pre_hook(lambda module, inputs: inputs[0].square())
    return layer


def activation(rng):
    modules = nn.GELU(), nn.GELU("tanh"), nn.SiLU(True), nn.Hardswish(True), nn.Hardsigmoid(), nn.Sigmoid(), nn.ReLU6()
    return rng.choice([*modules, nn.PReLU(WIDTH), nn.LeakyReLU(0.2, True), nn.Hardtanh(-0.3, 0.4), nn.Mish()])


def inverted_residual(rng):
    wide = rng.choice([8, 20, 70])
    taps = rng.choice([3, 5])
    expand = nn.Conv2d(WIDTH, wide, 1), nn.BatchNorm2d(wide), nn.ReLU6(True)
    depthwise = nn.Conv2d(wide, wide, taps, padding=taps // 2, groups=wide), nn.BatchNorm2d(wide), nn.SiLU(True)
    squeeze = nn.Sequential(
        nn.AdaptiveAvgPool2d(1), nn.Conv2d(wide, 3, 1), nn.SiLU(), nn.Conv2d(3, wide, 1), nn.Sigmoid()
    )
    gate = Lambda(lambda x, a: a(x) * x, squeeze) if rng.random() < 0.5 else nn.Identity()
    return Lambda(residual_in_place, nn.Sequential(*expand, *depthwise, gate, nn.Conv2d(wide, WIDTH, 1)))


def grouped(rng):
    groups, inputs, outputs = rng.choice([(5, 8, 8), (3, 2, 24), (7, 3, 4), (2, 20, 16), (3, 1, 2)])
    middle = nn.Conv2d(groups * inputs, groups * outputs, rng.choice([1, 3]), padding="same", groups=groups)
    return nn.Sequential(nn.Conv2d(WIDTH, groups * inputs, 1), nn.ReLU(), middle, nn.Conv2d(groups * outputs, WIDTH, 1))


def dense_block(x, last, *layers):
    for layer in layers:
        x = torch.cat([x, layer(x)], 1)
    return last(x)


def densely_connected(rng):
    def reader(inputs, outputs, taps):
        return nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU(), nn.Conv2d(inputs, outputs, taps, padding=taps // 2))

    growth = rng.choice([3, 18, 40])
    layers = [nn.Sequential(reader(WIDTH + k * growth, 5, 1), reader(5, growth, 3)) for k in range(3)]
    return Lambda(dense_block, reader(WIDTH + 3 * growth, WIDTH, rng.choice([1, 1, 3])), *layers)


def channels_last(rng):
    def block(x, depthwise, norm, mlp):
        moved = mlp(norm(depthwise(x).permute(0, 2, 3, 1))) * norm.weight
        return x + norm.bias.view(-1, 1, 1) * torch.permute(moved, [0, 3, 1, 2]).contiguous()

    norm = nn.LayerNorm(WIDTH)
    mlp = nn.Sequential(nn.Linear(WIDTH, 50), nn.GELU(), nn.Linear(50, WIDTH))
    nn.init.normal_(norm.weight, 1, 0.2)
    nn.init.normal_(norm.bias, 1, 0.2)
    return Lambda(block, nn.Conv2d(WIDTH, WIDTH, 7, padding=3, groups=WIDTH), norm, mlp)


def layer_norm_by_hand(x):
    centred = x - x.mean(1, keepdim=True)
    return centred / torch.sqrt(centred.pow(2).mean(1, keepdim=True) + 0.1)


def cloned_then_written(x, layer):
    copy = x.clone().relu_()
    return layer(x) + copy


WITH_RULES = [
    activation,
    inverted_residual,
    densely_connected,
    channels_last,
    grouped,
    lambda rng: nn.Sequential(conv(rng), activation(rng)),
    lambda rng: Lambda(layer_norm_by_hand),
    lambda rng: Lambda(cloned_then_written, same()),
    lambda rng: Lambda(lambda x: (2 - x / 3).clamp(min=1.5) * torch.arange(1.0, WIDTH + 1)[:, None, None] - 1),
    lambda rng: Lambda(squeeze_and_excite_by_view, nn.Linear(WIDTH, WIDTH)),
    lambda rng: Lambda(lambda x, a: x * a(x.sum((2, 3)) / 99).tanh()[:, :, None, None], nn.Linear(WIDTH, WIDTH)),
    conv,
    conv,
    lambda rng: nn.Sequential(conv(rng), nn.BatchNorm2d(WIDTH, affine=rng.random() < 0.7), nn.ReLU(True)),
    lambda rng: nn.Sequential(nn.ReLU(), nn.BatchNorm2d(WIDTH), nn.Dropout(), nn.Identity()),
    lambda rng: nn.MaxPool2d(rng.choice([2, 3]), rng.choice([1, 2]), rng.choice([0, 1]), ceil_mode=rng.random() < 0.5),
    lambda rng: nn.AvgPool2d(3, rng.choice([1, 2]), rng.choice([0, 1]), rng.random() < 0.5, rng.random() < 0.5),
    lambda rng: nn.AdaptiveAvgPool2d((rng.randint(3, 9), rng.randint(3, 9))),
    lambda rng: nn.Upsample(scale_factor=1.5, mode=rng.choice(["nearest", "bilinear"])),
    lambda rng: Lambda(lambda x: F.pad(x, (1, 2, 0, 1), mode="reflect")[:, :, 1:, ::2]),
    lambda rng: Lambda(lambda x: F.pad(x[:, 1:3], (0, 0, 0, 0, 1, 1)) - F.max_pool2d(x, 3, 1, 1)),
    lambda rng: Lambda(lambda x, a: F.conv2d(x, a.weight * 2, None, 1, (1, 2)), same()),
    lambda rng: Lambda(residual_in_place, same()),
    lambda rng: nn.Sequential(nn.Tanh(), nn.BatchNorm2d(WIDTH), nn.ReLU(), conv(rng)),
    lambda rng: nn.Sequential(Lambda(lambda x, a: x + a(x), same()), nn.BatchNorm2d(WIDTH)),
    lambda rng: Lambda(lambda x, a, b: a(x) + b(x), same(), nn.Conv2d(WIDTH, WIDTH, 1)),
    lambda rng: Lambda(lambda x, a: torch.add(a(x), x, alpha=2) + x.tanh().add_(a(x)), same()),
    lambda rng: Lambda(written_then_reread, same()),
    lambda rng: Lambda(lambda x, a, b: (lambda y: b(y) * y)(a(x)), same(), nn.BatchNorm2d(WIDTH)),
    lambda rng: Lambda(lambda x, a, b: b(torch.cat([x, a(x), x], dim=1)), same(outputs=3), same(2 * WIDTH + 3)),
    lambda rng: Lambda(lambda x, a: x * a(x.mean((2, 3), keepdim=True)).sigmoid(), nn.Conv2d(WIDTH, WIDTH, 1)),
]
WITHOUT_RULES = [
    hooked,
    lambda rng: Lambda(written_into_zeros),
    lambda rng: Lambda(lambda x: x.reshape(x.shape[0] * 2, -1).softmax(1).view_as(x) * 99),
    lambda rng: Lambda(lambda x: torch.cat(x.chunk(2, dim=1)[::-1], 1) + torch.ones(len(x), 1, 1, 1)),
    lambda rng: Lambda(lambda x, a: a(x) + x, nn.GroupNorm(2, WIDTH)),
    lambda rng: Lambda(lambda x: F.pad(x, (1, 1, 1, 1), value=2.0)),
    lambda rng: Lambda(lambda x: x + x[:, :2].relu_().mean(1, keepdim=True)),
]


SEEDS = 2 * len(WITH_RULES + WITHOUT_RULES)


def random_network(rng, size, blocks, first):
    """Each block has its turn as the first."""
    layers = [nn.Conv2d(3, WIDTH, 3, padding=1), blocks[first % len(blocks)](rng)]
    while len(layers) < 7:
        candidate = rng.choice(blocks)(rng)
        try:
            shape = nn.Sequential(*layers, candidate)(torch.zeros(2, 3, *size)).shape
        except RuntimeError:  # the map has become too small for this layer
            continue
        if min(shape[2:]) >= 2:
            layers.append(candidate)
    return settled(nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(3)), size)


def random_players(rng, size):
    if rng.random() < 0.6:
        return Grid(rng.choice([3, 4, 8]), rng.randint(1, 5), seed=rng.randrange(99)).player_map(*size)
    return np.random.default_rng(rng.randrange(99)).choice(5, size, p=[0.8, 0.05, 0.05, 0.05, 0.05]) - 1


def random_case(seed, monkeypatch, blocks=None):
    """A network, an image and players; and any kernels, chunks and hand-over, which must all give the same numbers."""
    rng = random.Random(seed)
    all_rules = seed % 2 == 0
    blocks = blocks or WITH_RULES + ([] if all_rules else WITHOUT_RULES)
    torch.manual_seed(seed)
    size = rng.randint(13, 23), rng.randint(13, 23)
    with torch.no_grad():
        network = random_network(rng, size, blocks, seed // 2)
    kernels = Layer.kernels
    make_plan = executors.make_plan
    make_batch_plan = executors.make_batch_plan

    def scrambled(make, n_players, program, *arguments):
        if all_rules:  # nothing is left to the model but its flattening and its last layer
            assert len(program.tail(len(program.steps)).calls) == 3
        n_steps = len(program.steps) if all_rules else rng.choice([steps for steps in program.cuts if steps])
        with patch.dict(program.cuts, {n_steps: program.cuts[n_steps]}, clear=True):
            plan = make(program, *arguments)
        order = rng.sample(range(n_players), n_players)
        levels = rng.choices(range(n_players + 1), k=n_steps + 1)
        free = [sum(1 << player for player in order[level:]) for level in sorted(levels)]
        return replace(plan, free=free)

    monkeypatch.setattr(Layer, "kernels", lambda *args: [rng.choice(kernels(*args))])
    monkeypatch.setattr(executors, "make_plan", lambda *args: scrambled(make_plan, args[2], *args))
    monkeypatch.setattr(executors, "make_batch_plan", lambda *args: scrambled(make_batch_plan, 0, *args))
    monkeypatch.setattr(executors, "_MOST_SAMPLES", rng.choice([5, 16, 256]))
    monkeypatch.setattr(cost, "CPU", replace(cost.CPU, block_floats=rng.choice([2000, 1 << 19])))
    return network, torch.randn(3, *size), random_players(rng, size)


pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'", "ignore:None of the model")


@pytest.mark.parametrize("compiled", [True, False])  # the others are the kernels of GPUs and of float64
@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_fast_engine_equals_the_model(seed, compiled, monkeypatch):
    network, image, players = random_case(seed, monkeypatch)
    monkeypatch.setattr(workspace, "suits_compiled_code", lambda like: compiled)
    result = explain(network, image, players=players, baseline=0.3, engine="fast")
    assert (result.engine, result.fallback) == ("fast", "")
    assert_same_logits(result.logits, literal_logits(network, image, players, 0.3))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_so_it_does_on_a_list_of_coalitions_and_on_any_images(seed, monkeypatch):
    network, image, _ = random_case(seed, monkeypatch)
    random_numbers = np.random.default_rng(seed)
    size = image.shape[1:]
    scattered = random_numbers.permutation(size.numel()).reshape(size) % 150 - 1
    players = [Grid(4, 7).player_map(*size), Grid(12, "all").player_map(*size), scattered][seed % 3]
    keep = random_numbers.choice([0.5, 0.9, 0.98])
    result = Game(network, image, players=players, baseline=0.3, engine="fast").sample(64, keep)
    shown = torch.from_numpy(result.coalitions[:, None, players] | (players < 0))
    images = torch.where(shown, image, 0.3)
    with torch.no_grad():
        expected = network(images).numpy()
    assert (result.engine, result.fallback) == ("fast", "")
    assert_same_logits(result.logits, expected)
    assert_same_logits(Engine(network, image, "fast", raw=True).of_images(images[:23], 32, 1000).numpy(), expected[:23])


def after_relu(shift, rng):
    """Convolutions of every width of a block, whose inputs a ReLU has cut off after this shift."""

    def cut_off():
        return Lambda(lambda x: (x + shift).relu())

    first, second = rng.choices([3, 16, 40, 64, 75], k=2)
    taps = rng.choice([1, 3, (2, 3)])
    strided = nn.Conv2d(first, second, taps, rng.choice([1, 2]), rng.choice([0, 1, 2]), rng.choice([1, 2]))
    residual = Lambda(lambda x, a: (x + a(x)).clamp(max=3), nn.Sequential(cut_off(), same(second, second)))
    layers = nn.Conv2d(WIDTH, first, 1), cut_off(), strided, nn.BatchNorm2d(second), residual
    return nn.Sequential(*layers, nn.Conv2d(second, WIDTH, 1), nn.BatchNorm2d(WIDTH))


def skip_zeros_everywhere(monkeypatch):
    """Take the kernel that skips zeros wherever it can run, and let any logits pass the check. Return its spy."""
    kernels = Layer.kernels

    def skipping(*arguments):
        candidates = kernels(*arguments)
        first_links = [kernel.links[0].kernel if hasattr(kernel, "links") else kernel for kernel in candidates]
        chosen = [
            kernel for kernel, first in zip(candidates, first_links, strict=True) if isinstance(first, sparse.Sparse)
        ]
        return chosen or candidates

    monkeypatch.setattr(Layer, "kernels", skipping)
    monkeypatch.setattr(solver, "Check", Mock())
    monkeypatch.setattr(sparse, "run_sparse", Mock(wraps=sparse.run_sparse))
    return sparse.run_sparse


@pytest.mark.parametrize("inputs", ["some zero", "all zero", "never zero", "NaN"])
@pytest.mark.parametrize("seed", range(6))
def test_skipping_zeros_equals_the_model(seed, inputs, monkeypatch):
    spy = skip_zeros_everywhere(monkeypatch)
    shift = {"all zero": -1000, "never zero": 8}.get(inputs, -0.3)
    network, image, players = random_case(seed, monkeypatch, [partial(after_relu, shift), densely_connected, conv])
    if seed % 2:  # the paths of large filters
        monkeypatch.setattr(sparse, "STRETCH", 32)
        monkeypatch.setattr(sparse, "CACHED_FLOATS", 0)
    masking = make_masking(image.numpy(), np.full(image.shape, 0.3, np.float32), players, "keep")
    engine = Engine(network, image, "fast", raw=True)
    if inputs == "NaN":
        masking.present[0, players == 0] = np.nan
    present = np.arange(2**masking.n_players)[:, None] >> np.arange(masking.n_players) & 1 == 1
    images = torch.from_numpy(np.where(present[:, None, players], masking.present, masking.absent)).float()
    with torch.no_grad():
        expected = network(images).numpy()
    assert np.isnan(expected).any(axis=1).mean() == (0.5 if inputs == "NaN" else 0)

    for logits in (engine.solve(masking).logits, engine.play(masking, present).logits):
        np.testing.assert_array_equal(np.isnan(logits), np.isnan(expected))
        assert_same_logits(np.nan_to_num(logits), np.nan_to_num(expected))
    assert spy.called


@pytest.mark.parametrize("weight", [np.inf, np.nan])
def test_zero_times_a_weight_that_is_not_finite_is_not_skipped(weight, monkeypatch):
    skip_zeros_everywhere(monkeypatch)
    network = nn.Sequential(nn.ReLU(), nn.Conv2d(3, 2, 1), nn.Flatten())
    images = -torch.ones(9, 3, 2, 2)
    engine = Engine(network, images[0], "fast", raw=True)
    with torch.no_grad():
        network[1].weight[0, 0] = weight
        torch.testing.assert_close(engine.of_images(images, 9, 9), network(images), equal_nan=True)
