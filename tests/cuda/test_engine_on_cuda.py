from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch
from helpers import assert_same_logits, settled

from interact_ood import Game, Grid, InputError, explain, load_model
from interact_ood.engine.dense import dense_batches
from interact_ood.engine.running import executors, race
from interact_ood.engine.running.executor import Executor
from interact_ood.engine.tables import cost
from interact_ood.engine.tables.workspace import Workspace


@pytest.fixture
def image():
    return torch.randn(3, 32, 32)


@pytest.fixture
def plans(monkeypatch):
    """The plans that are run."""
    made = []
    init = Executor.__init__

    def watched(executor, program, plan, *arguments):
        made.append(plan)
        init(executor, program, plan, *arguments)

    monkeypatch.setattr(Executor, "__init__", watched)
    return made


@pytest.mark.parametrize(
    ("name", "size", "players"),
    [
        *(("resnet18", 32, 7), ("wrn40-2", 32, 5), ("densenet100", 32, 4)),
        *(("resnet18", 64, 4), ("efficientnet_b0", 64, 4), ("convnext_tiny", 64, 3)),
    ],
)
def test_cuda_equals_the_cpu(name, size, players, cuda, plans):
    model = settled(load_model(name, untrained=True, input_size=size, device="cpu"), size)
    image = torch.randn(3, size, size)
    expected = explain(model, image, players=players, engine="dense").logits
    for engine in ("fast", "dense"):
        result = explain(model.cuda(), image, players=players, engine=engine, noise_floor=True)
        assert (result.engine, result.fallback) == (engine, "")
        assert_same_logits(result.logits, expected)
        assert 0 < result.noise_floor()[0] < 1e-3
    assert len(plans[0].kernels) > 15


def test_a_mean_over_views_and_a_sampled_game_equal_the_cpu(cuda, image):
    on_cpu, on_gpu = (load_model("zoo:csi", device=device) for device in ("cpu", "cuda"))
    for options in ({"players": 4}, {"players": 4, "engine": "fast"}, {"players": "all", "budget": 64}):
        assert_same_logits(*(explain(model, image, **options).logits for model in (on_gpu, on_cpu)))
    with pytest.raises(InputError, match="only in float32 on the CPU"):
        explain(on_gpu, image, players="all", engine="fast")


@pytest.mark.parametrize("engine", ["fast", "dense"])
def test_an_image_costs_two_waits_and_few_uploads_however_many_chunks_there_are(engine, pretended, model, image, plans):
    for players, memory in ((6, 1), (9, 8 / 1024)):
        game = Game(model.cuda(), image, players=players, engine=engine, memory=memory)
        game.explain(noise_floor=True)
        pretended.counts.clear()
        assert game.explain(noise_floor=True).engine == engine
        assert pretended.counts == {"waits": 2, "uploads": 4 if engine == "fast" else 6}
    is_chunked = [len(set(plan.free)) > 1 for plan in plans]
    assert is_chunked == ([False, True] if engine == "fast" else [])


def test_the_budget_follows_the_free_memory(pretended, model, image, monkeypatch):
    table = Workspace.table
    sizes = {}
    totals = []

    def watched(workspace, name, rows, channels):
        sizes[name] = max(sizes.get(name, 0), rows * channels)
        return table(workspace, name, rows, channels)

    monkeypatch.setattr(Workspace, "table", watched)
    for pretended.free_bytes in (16 << 30, 6 << 20):
        sizes.clear()
        explain(model.cuda(), image, players=10, engine="fast")
        totals.append(4 * sum(sizes.values()))
    assert totals[1] <= 3 << 20 < totals[0]


def test_the_buffers_come_back_as_they_were(cuda, model, image):
    model.cuda().register_buffer("calls", torch.zeros(1, device="cuda"))
    model.register_forward_pre_hook(lambda module, _: module.calls.add_(1) is None or None)
    explain(model, image, players=3)
    assert model.calls.item() == 0


class Clock:
    """Each engine's batches, and planning, take as long as the test says."""

    def __init__(self, monkeypatch, fast, dense, planning):
        self.now = 0.0
        self.readings = count()
        batches = Executor.batches
        make_plan = executors.make_plan

        def taking(seconds, function):
            def timed(*arguments):
                for places, logits in function(*arguments):
                    self.now += seconds * len(logits) / 256
                    yield places, logits

            return timed

        def planned(*arguments):
            self.now += planning
            return make_plan(*arguments)

        monkeypatch.setattr(race, "perf_counter", lambda: next(self.readings) * 0 + self.now)
        monkeypatch.setattr(Executor, "batches", taking(fast, batches))
        monkeypatch.setattr("interact_ood.engine.fast.dense_batches", taking(dense, dense_batches))
        monkeypatch.setattr(executors, "make_plan", planned)
        monkeypatch.setattr(cost, "GPU", replace(cost.GPU, dense_move=1.0, block_floats=1 << 18))


@pytest.mark.parametrize(
    ("fast", "dense", "planning", "engines"),
    [
        (1, 4, 1, "fast fast fast"),
        (5, 4, 0, "dense dense dense"),
        (1, 4, 5, "dense fast dense"),  # the plan pays only where the players repeat
        (0.001, 0.004, 0.05, "dense fast dense"),  # and it is not even tried until they do
    ],
)
def test_auto_takes_the_engine_that_was_timed_as_quicker(
    fast, dense, planning, engines, pretended, model, image, monkeypatch
):
    clock = Clock(monkeypatch, fast, dense, planning)
    games = [Game(model.cuda(), image, players=Grid(count=8, seed=s)) for s in (0, 0, 1)]
    engine = games[0]._reward.engine
    solutions = []
    readings = []
    for game in games:
        solutions.append(engine.solve(game._perturbation.masking))
        readings.append(next(clock.readings))
    assert " ".join(solution.engine for solution in solutions) == engines
    assert readings[2] == readings[1] + 1  # the times are kept
    np.testing.assert_allclose(solutions[0].logits, solutions[1].logits, atol=1e-4)
