"""Sampled games of models, and their runs."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from helpers import sampled_run

import interact_ood
from interact_ood import Game, Grid, InputError, LabelMap, Superpixels, explain, load_dataset, open_run
from interact_ood.attribution.job import Job
from interact_ood.attribution.regions import label_map_players
from interact_ood.engine.solver import Engine


def assert_same(run, fresh):
    assert sorted(run.keys) == sorted(fresh.keys)
    fresh = fresh.select(run.keys)
    for one, other in zip(run, fresh, strict=True):
        np.testing.assert_array_equal(one.coalitions, other.coalitions)
        np.testing.assert_allclose(one.values, other.values, atol=1e-4)
    np.testing.assert_allclose(run.mean_degrees(), fresh.mean_degrees(), rtol=1e-2)


@pytest.mark.parametrize(
    "players", [Grid(8, "all"), Grid(16, "all"), "all", LabelMap(np.arange(1024).reshape(32, 32) // 40, "all")]
)
def test_the_effects_of_a_linear_model_are_its_sums_over_the_players(players):
    image, weights = torch.randn(3, 32, 32, dtype=torch.float64), torch.randn(3, 32, 32, dtype=torch.float64)
    found = explain(lambda x: (x * weights).sum((1, 2, 3))[:, None], image, players=players, reward="logit", budget=640)
    expected = np.bincount(found.players.ravel(), (image * weights).sum(0).ravel())
    np.testing.assert_allclose(found.effects, expected, atol=0.02 * expected.std())
    assert (found.pairs == found.pairs.T).all() and not found.pairs.diagonal().any()


@pytest.mark.parametrize("options", [{"players": Grid(8, "all")}, {"players": Grid(8, 30), "background": "mask"}])
def test_the_budget_counts_every_pass(model, options):
    passes = []
    model.register_forward_pre_hook(lambda _, inputs: passes.append(len(inputs[0])))
    found = explain(model, torch.randn(3, 32, 32), budget=128, **options)
    assert found.mean_degree.value >= 1 and found.faithfulness < 1 and 127 <= sum(passes) <= found.budget == 128


def test_the_samples_are_the_games_rewards_and_depend_on_the_seed_and_the_image(model):
    image, options = torch.randn(3, 32, 32), {"players": Grid(4, "all"), "reward": "energy"}
    first, other = (explain(model, image, budget=64, seed=seed, **options) for seed in (0, 1))
    np.testing.assert_allclose(first.values, Game(model, image, **options)(first.coalitions), atol=1e-5)
    np.testing.assert_array_equal(first.coalitions, explain(model, image.clone(), budget=64, **options).coalitions)
    assert (first.coalitions != explain(model, -image, budget=64, **options).coalitions).any()
    assert (first.coalitions != other.coalitions).any()
    assert first.with_reward("msp").values.max() <= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"players": Grid(8, 30)}, "sample their game with a `budget`"),
        ({"budget": 10}, "`budget` is a whole number"),
        ({"budget": 100.5}, "`budget` is a whole number"),
        ({"keep": 1}, "`keep` is the chance"),
        ({"keep": float("nan")}, "`keep` is the chance"),
        ({"budget": 10**12}, "of memory"),
    ],
)
def test_bad_settings_are_named(model, options, message):
    with pytest.raises(InputError, match=message):
        explain(model, torch.randn(3, 32, 32), **options)


def test_a_budget_that_cannot_be_fitted_is_refused_before_any_pass(model, images, monkeypatch):
    image = torch.randn(3, 32, 32)
    game = Game(model, image, players="all")
    passes = []
    model.register_forward_pre_hook(lambda _, inputs: passes.append(len(inputs[0])))
    # The logits of 20,000 passes fit into this. The 20,000 x 20,000 matrix of their fit does not.
    monkeypatch.setattr("interact_ood.attribution.limits.available_memory", lambda: 1 << 30)
    asks = [
        lambda: game.sample(20_000),
        lambda: explain(model, image, players="all", budget=20_000),
        lambda: explain(model, image, players=Superpixels(16), budget=20_000),
        lambda: sampled_run(model, images, budget=20_000),
        lambda: interact_ood.why(model, images, {"other": images}, budget=20_000, progress=False),
    ]
    for ask in asks:
        with pytest.raises(InputError, match="of memory") as refusal:
            ask()
        assert refusal.value.setting == "budget"
    assert not passes


def test_what_needs_all_dividends_says_so(model, images):
    run = sampled_run(model, images, limit=1)
    asks = [run.order_strength, run.noise_floor, lambda: run[0].dividends, lambda: run[0][0, 1]]
    asks += [
        lambda ask=ask: ask(run) for ask in (interact_ood.sparsity, interact_ood.indices, interact_ood.plot_orders)
    ]
    for ask in (*asks, lambda: interact_ood.plot_coalitions(run[0])):
        with pytest.raises(InputError, match="needs the dividends of all coalitions"):
            ask()


@pytest.mark.parametrize("compact", [False, True])
def test_a_larger_budget_only_adds_passes_and_a_smaller_one_reads_the_first(model, images, compact, monkeypatch):
    small = sampled_run(model, images, limit=3, compact=compact)
    small_degrees, play, played = small.mean_degrees(), Engine.play, []
    monkeypatch.setattr(Engine, "play", lambda *given: played.append(len(given[2])) or play(*given))
    large = sampled_run(model, images, limit=2, budget=200, compact=compact)
    assert [count for count in played if count > 16] == [136, 136] and large.computed == 2
    assert_same(large, sampled_run(model, images, "fresh.h5", limit=2, budget=200))
    assert [one.budget for one in open_run("run.h5")] == [200, 200, 64]
    again = sampled_run(model, images, limit=3, compact=compact)
    assert again.computed == 0 and np.allclose(again.mean_degrees(), small_degrees)


def test_an_interrupted_larger_budget_loses_nothing(model, images, monkeypatch):
    sampled_run(model, images, limit=3)
    solve = Job.solve
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Job, "solve", lambda *given: 1 / 0 if given[3] == 1 else solve(*given))
        sampled_run(model, images, limit=3, budget=100)
    assert [one.budget for one in open_run("run.h5")] == [100, 64, 64]
    resumed = sampled_run(model, images, limit=3, budget=100)
    assert resumed.computed == 2
    assert_same(resumed, sampled_run(model, images, "fresh.h5", limit=3, budget=100))


def test_shards_and_merges_keep_the_most_passes(model, images):
    sampled_run(model, images, limit=4)
    assert sampled_run(model, images, limit=4, budget=90, shard=(0, 2)).pending == 2
    whole = sampled_run(model, images, limit=4, budget=90, shard=(1, 2))
    assert_same(whole, sampled_run(model, images, "fresh.h5", limit=4, budget=90))
    sampled_run(model, images, "other.h5", limit=5)
    merged = open_run(interact_ood.merge(["other.h5", "run.h5"]))
    assert [one.budget for one in merged] == [90] * 4 + [64]


def test_models_share_their_coalitions_and_images_do_not(model, images):
    first, second = (
        sampled_run(one, images, f"{one.weights[:3]}.h5", limit=2) for one in (model, interact_ood.load_model("zoo:ce"))
    )
    np.testing.assert_array_equal(first.column("coalitions"), second.column("coalitions"))
    assert (first[0].coalitions != first[1].coalitions).any()


def test_other_work_is_refused_and_another_reward_needs_no_pass(model, images):
    sampled_run(model, images, limit=2)
    energy = sampled_run(model, images, limit=2, reward="energy")
    assert energy.computed == 0
    assert_same(energy, sampled_run(model, images, "fresh.h5", limit=2, reward="energy"))
    with pytest.raises(InputError, match=r"keep 0\.9, not 0\.5"):
        sampled_run(model, images, keep=0.5)
    model.register_forward_hook(lambda _, __, logits: 2 * logits)
    with pytest.raises(InputError, match="no longer computes"):
        sampled_run(model, images, budget=100)


def test_images_may_differ_in_their_number_of_regions(model, images):
    Path("maps").mkdir()
    for index, size in enumerate((128, 4)):
        np.save(f"maps/{index}.npy", np.arange(1024).reshape(32, 32) // size)
    run = sampled_run(model, images, players=label_map_players(Path("maps"), "all", 0, False), indices=[0, 1])
    assert [one.n_players for one in run] == [8, 256] and run[0].effects.shape == (8,)


def test_superpixels_follow_an_edge(model):
    pixels = np.zeros((1, 32, 32, 3), "u1")
    pixels[0, np.tril(np.ones((32, 32), bool))] = 255, 200, 0
    np.save("edge.npy", pixels)
    found = sampled_run(model, load_dataset("edge.npy"), players=Superpixels(16))[0]
    assert 8 <= found.n_players <= 24 and found.players.min() == 0
    assert all(np.ptp(pixels[0, found.players == player, 0]) == 0 for player in range(found.n_players))
    np.testing.assert_array_equal(explain(model, pixels[0], players=Superpixels(16), budget=64).players, found.players)


@pytest.mark.parametrize("name", ["coalitions", "logits", "values", "passes", "players", "mean_degree", "logit_degree"])
def test_a_wiped_dataset_is_named(model, images, name):
    sampled_run(model, images, limit=2)
    with h5py.File("run.h5", "r+") as file:
        file[name][...] = 0
    with pytest.raises(InputError, match="damaged"):
        list(open_run("run.h5"))


def test_the_command_says_how_good_the_fit_is(cli, checkpoint, images):
    command = "attribute", "--checkpoint", checkpoint, "--dataset", "set.npz", "--limit", 2, "--out", "run.h5"
    command += "--players", "all", "--budget", 64, "--keep", 0.5
    text, data = " ".join(cli(*command).stdout.split()), json.loads(cli(*command, "--json").stdout)
    first = open_run("run.h5")[0]
    assert first.faithfulness < 0.5 and " is a poor fit: " in text and "Try a larger --budget, or --keep 0.9" in text
    assert (data["fit"], data["budget"], data["computed"]) == ("poor", 64, 0) and Path(data["figure"]).is_file()
    assert data["clear_pairs"] == [] and "No pair of patches" in text
    assert all(pair["low"] <= 0 <= pair["high"] for pair in data["strongest_pairs"])
    assert data["effects"] == pytest.approx(first.effects)
    assert "--budget" in cli("attribute", "--players", 30, code=1).stderr


def test_the_heat_map_has_the_effects_and_a_key(model, images):
    found = sampled_run(model, images, limit=1)[0]
    ax = interact_ood.plot(found, top=3).axes[1]
    colours = ax.images[0].get_array()
    for player in (found.effects.argmax(), found.effects.argmin()):
        red, _, blue = colours[found.players == player].mean(axis=0)
        assert np.sign(red - blue) == np.sign(found.effects[player])
    assert ax.child_axes[0].get_ylim()[1] == pytest.approx(np.abs(found.effects).max())


@pytest.mark.parametrize("strength", [0, 4])
def test_only_clear_pairs_are_drawn(strength):
    def reward(x):
        pixels = x.flatten(1)
        noise = 0.1 * torch.sin((pixels @ 2 ** torch.arange(16.0)).double() ** 2)
        return (pixels.sum(1) + noise + strength * pixels[:, 0] * pixels[:, 15])[:, None]

    result = explain(
        reward, torch.ones(1, 4, 4), players=np.arange(16).reshape(4, 4), budget=256, keep=0.5, reward="logit"
    )
    _, heat_map, strongest = interact_ood.plot(result).axes[:3]
    listed = [label.get_text() for label in strongest.get_yticklabels() if "with" in label.get_text()]
    assert listed == (["0 with 15"] if strength else [])
    assert len(heat_map.patches) == len(listed)
