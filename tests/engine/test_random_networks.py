"""Seeded random networks, players, kernels and chunkings, against one forward pass per coalition."""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import assert_same_logits, literal_logits, settled
from torch import nn
from torch.nn import functional as F

from interact_ood import Grid, explain
from interact_ood.engine import convolution, cost, solver
from interact_ood.engine.convolution import Convolution

WIDTH = 4


class Lambda(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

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


def hooked(rng):
    layer = same()
    if rng.random() < 0.5:
        layer.register_forward_hook(lambda module, inputs, output: output.flip(-1) * 2)
    else:
        layer.register_forward_pre_hook(lambda module, inputs: inputs[0].square())
    return layer


WITH_RULES = [
    conv,
    conv,
    lambda rng: nn.Sequential(conv(rng), nn.BatchNorm2d(WIDTH, affine=rng.random() < 0.7), nn.ReLU(True)),
    lambda rng: nn.Sequential(nn.ReLU(), nn.BatchNorm2d(WIDTH), nn.Dropout(), nn.Identity()),
    lambda rng: rng.choice([nn.GELU(), nn.SiLU(True), nn.PReLU(WIDTH), nn.Hardswish(True), nn.LeakyReLU(0.2, True)]),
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
    lambda rng: Lambda(squeeze_and_excite_by_view, nn.Linear(WIDTH, WIDTH)),
    lambda rng: Lambda(lambda x, a: a(x) + x, nn.GroupNorm(2, WIDTH)),
    lambda rng: Lambda(lambda x: F.pad(x, (1, 1, 1, 1), value=2.0)),
    lambda rng: Lambda(lambda x: x + x[:, :2].relu_().mean(1, keepdim=True)),
]


def random_network(rng, size, blocks):
    layers = [nn.Conv2d(3, WIDTH, 3, padding=1)]
    while len(layers) < 7:
        candidate = rng.choice(blocks)(rng)
        try:
            shape = nn.Sequential(*layers, candidate)(torch.zeros(2, 3, *size)).shape
        except RuntimeError:  # the map has become too small for this layer
            continue
        layers += [candidate] if min(shape[2:]) >= 2 else []
    return settled(nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(3)), size)


def random_players(rng, size):
    if rng.random() < 0.6:
        return Grid(rng.choice([3, 4, 8]), rng.randint(1, 5), seed=rng.randrange(99)).player_map(*size)
    return np.random.default_rng(rng.randrange(99)).choice(5, size, p=[0.8, 0.05, 0.05, 0.05, 0.05]) - 1


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("seed", range(120))
def test_the_fast_engine_equals_the_model(seed, monkeypatch):
    rng, all_rules = random.Random(seed), seed % 2 == 0
    torch.manual_seed(seed)
    size = rng.randint(13, 23), rng.randint(13, 23)
    with torch.no_grad():
        network = random_network(rng, size, WITH_RULES + ([] if all_rules else WITHOUT_RULES))
    image, players = torch.randn(3, *size), random_players(rng, size)

    kernels, make_plan, plans = Convolution.kernels, solver.make_plan, []

    def scrambled_plan(program, bits, n_players, machine):
        """Any kernels, any nested chunking and any hand-over point must give the same numbers."""
        plan = make_plan(program, bits, n_players, machine)
        plans.append((len(plan.kernels), program))
        usable = [steps for steps in range(1, len(plan.kernels) + 1) if program.cuts[steps].usable]
        n_steps = usable[-1] if all_rules else rng.choice(usable)
        order, levels = rng.sample(range(n_players), n_players), rng.choices(range(n_players + 1), k=n_steps + 1)
        free = [sum(1 << player for player in order[level:]) for level in sorted(levels)]
        return replace(plan, kernels=plan.kernels[:n_steps], free=free)

    monkeypatch.setattr(Convolution, "kernels", lambda *args: [rng.choice(kernels(*args))])
    if seed % 3 == 0:  # the kernels of GPUs and of float64
        monkeypatch.setattr(convolution, "suits_compiled_code", lambda weight: False)
    monkeypatch.setattr(solver, "make_plan", scrambled_plan)
    monkeypatch.setattr(cost, "CPU", replace(cost.CPU, block_floats=rng.choice([2000, 1 << 19])))
    result = explain(network, image, players=players, baseline=0.3)

    assert (result.engine, result.fallback) == ("fast", "")
    assert_same_logits(result.logits, literal_logits(network, image, players, 0.3))
    if all_rules:
        n_steps, program = plans[0]
        assert n_steps == len(program.steps)
        assert [node.op for node in program.tail(n_steps).graph.nodes].count("call_module") == 2
