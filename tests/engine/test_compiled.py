"""The compiled convolution at widths and numbers of players that reach its vector loops, units and tasks."""

import os
import random
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from helpers import assert_same_logits, settled
from torch import nn
from torch.nn import functional as F

from interact_ood import Grid, InputError, explain
from interact_ood.engine import jit
from interact_ood.engine.kernels.compiled import fused, sparse
from interact_ood.engine.kernels.layer import Layer
from interact_ood.engine.reference import Float64
from interact_ood.engine.solver import Engine
from interact_ood.engine.tables.workspace import Workspace


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride, activate_first):
        super().__init__()
        self.first = nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU()) if activate_first else nn.Identity()
        middle = nn.BatchNorm2d(outputs), nn.ReLU()
        self.body = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1), *middle, nn.Conv2d(outputs, outputs, 3, 1, 1)
        )
        self.shortcut = nn.Identity() if (inputs, 1) == (outputs, stride) else nn.Conv2d(inputs, outputs, 1, stride)

    def forward(self, x):
        return self.body(self.first(x)) + self.shortcut(x)


def random_case(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    size = (rng.randint(9, 17), rng.randint(9, 17))
    narrow, wide = rng.sample([16, 24, 32, 48, 70, 112], 2)
    shapes = (narrow, narrow, 1), (narrow, wide, rng.choice([1, 2])), (wide, wide, 1)
    blocks = [Block(*shape, rng.random() < 0.5) for shape in shapes]
    network = nn.Sequential(nn.Conv2d(3, narrow, 3, padding=1), *blocks, nn.ReLU(), nn.Flatten(), nn.LazyLinear(5))
    return settled(network, size), torch.randn(3, *size), Grid(4, 7, seed=seed, margin=0)


@pytest.mark.parametrize("seed", range(12))
def test_residual_networks_equal_the_model(seed, monkeypatch):
    network, image, players = random_case(seed)
    kernels = Layer.kernels
    make_schedule = fused.make_schedule
    schedules = []
    tile = [4, 4, 2, 0][seed % 4]

    def of_one_tile(*arguments):
        candidates = kernels(*arguments)
        return [kernel for kernel in candidates if getattr(kernel, "tile", 0) == tile] or candidates

    def watched_schedule(*arguments):
        schedules.append(make_schedule(*arguments))
        return schedules[-1]

    monkeypatch.setattr(Layer, "kernels", of_one_tile)
    monkeypatch.setattr(fused, "make_schedule", watched_schedule)
    fast, dense = (explain(network, image, players=players, engine=engine) for engine in ("auto", "dense"))
    assert (fast.engine, fast.fallback) == ("fast", "")
    assert_same_logits(fast.logits, dense.logits)
    if tile == 4:
        assert any(schedule.tiles["outer"].any() for schedule, _ in schedules)
        assert any(len(transforms.butterflies) for _, transforms in schedules)


@pytest.mark.parametrize("kind", [fused.Fused, sparse.Sparse])
def test_threads_change_no_bit_of_the_tables(kind, request, monkeypatch):
    network, image, players = random_case(0)
    kernels = Layer.kernels

    def of_one_kind(*arguments):
        candidates = kernels(*arguments)
        return [kernel for kernel in candidates if isinstance(kernel, kind)] or candidates

    monkeypatch.setattr(Layer, "kernels", of_one_kind)
    features = nn.Sequential(*network[:-1])
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    results = []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        results.append(explain(features, image, players=players))
    assert results[0].engine == "fast"
    np.testing.assert_array_equal(results[0].logits, results[1].logits)


@pytest.mark.parametrize(("live_channels", "kind"), [(8, sparse.Sparse), (128, fused.Fused)])
def test_a_plan_skips_zeros_where_they_are_many_whatever_the_image(live_channels, kind):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 128, 9, padding=4), nn.ReLU(), nn.Conv2d(128, 128, 3, padding=1), nn.Flatten())
    with torch.no_grad():
        network[0].bias[:] = torch.where(torch.arange(128) < live_channels, 10, -10)
    for image in (torch.zeros(3, 8, 8), 100 * torch.randn(3, 8, 8)):
        with patch.object(kind, "build", autospec=True, side_effect=kind.build) as build:
            explain(network, image, players=Grid(4, 8, margin=0), engine="fast")
        assert any(call.args[0].conv.in_channels == 128 for call in build.call_args_list)


@pytest.mark.parametrize(
    "layer",
    [nn.SiLU(), nn.GELU(), nn.GELU("tanh"), nn.Sigmoid(), nn.Hardswish(), nn.Hardsigmoid(), nn.LeakyReLU(), nn.ReLU6()],
)
def test_activations_are_as_accurate_as_float32_allows(layer):
    large = torch.logspace(-20, 20, 500)
    x = torch.cat([torch.linspace(-12, 12, 20_000), large, -large]).view(1, -1, 1, 1)
    outputs = Engine(layer, x[0], "fast", raw=True).of_images(x, 1, 1).double()
    error = (outputs - layer(x.double()).flatten()).abs() / x.flatten().abs().clamp(min=1)
    assert error.max() < 3e-7


@pytest.mark.parametrize("seed", range(20))
def test_the_grouped_convolution_of_the_check_is_torchs(seed):
    rng = random.Random(seed)
    stride, padding, dilation, taps = ((rng.randint(low, 3), rng.randint(low, 3)) for low in (1, 0, 1, 1))
    inputs, outputs = rng.choice([(1, 1), (1, 2), (3, 2)])
    x, weight, bias = (
        torch.randn(shape).double() for shape in ((2, 5 * inputs, 9, 11), (5 * outputs, inputs, *taps), 5 * outputs)
    )
    arguments = x, weight, bias if seed % 2 else None, stride, padding, dilation, 5
    with torch.no_grad(), Float64():
        result = F.conv2d(*arguments)
    torch.testing.assert_close(result, F.conv2d(*arguments), rtol=0, atol=1e-13)


@pytest.mark.parametrize("processor", [{}, {"NUMBA_CPU_NAME": "generic"}])
def test_no_loop_leaves_its_arrays(processor):
    """Tests once more, compiled with bounds checks; and with too little memory, to show that those act.

    A generic processor has the narrow blocks of AVX2 and ARM, and no instruction for packing bits.
    """
    files = Path(__file__), Path(__file__).with_name("test_random_networks.py")
    chosen = "residual or threads or short or activations or [0-True or [2-True or [4-True or [6-True or images[1"
    chosen += " or (skipping and NaN)"
    command = sys.executable, "-m", "pytest", "-q", "-n0", "-p", "no:cacheprovider", *files, "-k", chosen
    result = subprocess.run(
        command, env=os.environ | processor | {"NUMBA_BOUNDSCHECK": "1"}, capture_output=True, text=True
    )
    assert "44 passed" in result.stdout and "failed" not in result.stdout, result.stdout


@pytest.mark.skipif(os.environ.get("NUMBA_BOUNDSCHECK") != "1", reason="runs within test_no_loop_leaves_its_arrays")
def test_scratch_memory_that_is_too_short_is_noticed(monkeypatch):
    monkeypatch.setattr(Workspace, "scratch", lambda self, thread, size: np.zeros(size, np.float32)[: -2 * 16 - 1])
    network, image, players = random_case(0)
    with pytest.raises(InputError, match="out of bounds"):
        explain(network, image, players=players, engine="fast")


def test_the_cache_follows_every_source_file_and_the_processor(monkeypatch):
    engine = shutil.copytree(Path(jit.__file__).parent, Path("engine"), ignore=shutil.ignore_patterns("__pycache__"))
    keys = [jit.cache_key(engine)]
    assert keys[0] in fused.run_tasks.__wrapped__._cache._impl.filename_base
    for file in ("kernels/compiled/values.py", "kernels/winograd.py", "tables/rows.py"):
        (engine / file).write_text((engine / file).read_text() + "\n")
        keys.append(jit.cache_key(engine))
    monkeypatch.setattr(jit, "get_host_cpu_features", lambda: "+another")
    assert len({*keys, jit.cache_key(engine)}) == 5
