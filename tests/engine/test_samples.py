"""Lists of coalitions and sets of images on the fast engine."""

import numpy as np
import pytest
import torch
from helpers import assert_same_logits, sampled_run

from interact_ood import Game, Grid, InputError, evaluate, load_model, why
from interact_ood.engine.kernels.compiled import fused
from interact_ood.engine.running.sample_executor import SampleExecutor
from interact_ood.engine.tables.samples import Bands, Samples, players_to_differ


@pytest.mark.parametrize("grid", [3, 9, 40])
def test_samples_share_a_row_just_where_they_agree_on_all_players_in_reach(grid):
    rng = np.random.default_rng(grid)
    players = np.arange(grid**2).reshape(grid, grid).repeat(2, 0).repeat(2, 1)
    present = rng.random((50, grid**2)) < 0.9
    bands = Bands(players, many=grid**2)
    for _ in range(20):
        window = tuple(slice(start, start + rng.integers(1, 5)) for start in rng.integers(0, 2 * grid, 2))
        (rows,) = Samples(present, bands).lookup(np.bitwise_or.reduce(bands.masks[window], axis=None).reshape(1, 1))
        seen = present[:, np.unique(players[window])]
        agree = (seen[:, None] == seen).all(axis=2)
        share = rows[:, None] == rows
        assert (share <= agree).all()
        assert (share == agree).all() or grid > 31  # there, a band is wider than a patch


def test_the_players_that_it_takes_to_differ():
    rng = np.random.default_rng(0)
    assert 9 <= players_to_differ(rng.random((256, 64)) < 0.5) <= 13  # 2^8 samples, and a few bits to spare
    assert players_to_differ(np.ones((9, 64), bool)) == 64


def test_masks_that_differ_in_one_patch_share_work(model, monkeypatch):
    run_tasks = fused.run_tasks
    units = []
    rng = np.random.default_rng(0)

    def watched(schedule, transforms, tasks, *arguments):
        units.append(len(tasks.units))
        run_tasks(schedule, transforms, tasks, *arguments)

    monkeypatch.setattr(fused, "SMALL_UNIT", 1)
    monkeypatch.setattr(fused, "run_tasks", watched)
    apart = rng.random((64, 256)) < 0.5
    totals = []
    pairs = apart[:32].repeat(2, axis=0)
    pairs[np.arange(1, 64, 2), rng.integers(0, 256, 32)] ^= True
    for rows in (apart, pairs):
        units.clear()
        Game(model, torch.randn(3, 32, 32), players=Grid(16, "all"), engine="fast")(rows)
        totals.append(units[1])
    assert totals[1] < 0.65 * totals[0]


def test_a_sampled_run_records_its_engine(model, images):
    fast, dense = (sampled_run(model, images, f"{name}.h5", limit=2, engine=name) for name in ("fast", "dense"))
    assert [(result.engine, result.fallback) for result in fast] == [("fast", "")] * 2
    assert_same_logits(fast[1].logits, dense[1].logits)


def test_a_mean_over_views_is_sampled_too():
    model = load_model("zoo:csi", device="cpu")
    image = torch.randn(3, 32, 32)
    games = (Game(model, image, players=Grid(5, "all"), engine=name).sample(64) for name in ("fast", "dense"))
    assert_same_logits(*(game.logits for game in games))


@pytest.fixture
def sets():
    return [np.random.default_rng(count).integers(0, 256, (count, 32, 32, 3), dtype="u1") for count in (300, 70, 90)]


@pytest.fixture
def on_tables(monkeypatch):
    """The size of each batch of images that runs on the fast engine."""
    sizes = []
    of_images = SampleExecutor.of_images

    def watched(executor, images):
        sizes.append(len(images))
        return of_images(executor, images)

    monkeypatch.setattr(SampleExecutor, "of_images", watched)
    return sizes


@pytest.mark.parametrize(("engine", "expected"), [("auto", 300), ("fast", 300 + 70 + 90)])
def test_evaluate_gives_the_same_scores_on_either_engine(engine, expected, model, sets, on_tables, monkeypatch):
    options = {"score": ["energy", "knn", lambda x: x.mean((1, 2, 3))], "training_images": sets[2], "progress": False}
    fast = evaluate(model, *sets[:2], engine=engine, **options).arrays
    assert sum(on_tables) == expected
    monkeypatch.setenv("INTERACT_OOD_CACHE", "other")
    for name, values in evaluate(model, *sets[:2], engine="dense", **options).arrays.items():
        np.testing.assert_allclose(fast[name], values, atol=1e-5)
    assert sum(on_tables) == expected


def test_every_batch_of_a_set_is_held_against_the_model(model, sets, on_tables):
    model.register_forward_hook(lambda module, inputs, output: output * (1.0 if len(on_tables) < 3 else 1.1))
    with pytest.raises(InputError, match="logits differed"):
        evaluate(model, *sets[:2], engine="fast", score="energy", progress=False)
    assert len(on_tables) == 3


@pytest.mark.filterwarnings("ignore")
def test_why_takes_the_engine(model, sets):
    options = {"score": "energy", "cases": 1, "budget": 64, "players": Grid(3, "all"), "progress": False}
    fast, dense = (why(model, sets[1], sets[2], engine=name, **options).arrays for name in ("fast", "dense"))
    np.testing.assert_allclose(fast["effects of A"], dense["effects of A"], atol=1e-3)
    with pytest.raises(InputError, match="only in float32 on the CPU"):
        why(model.double(), sets[1], sets[2], engine="fast", **options)
