"""The analyses of sampled runs, on models whose mean degree is known."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import fake_run, random_logits, sampled_run, small_run
from torch import nn

import interact_ood
from interact_ood import Game, Grid, InputError, compare, compare_ood, decompose, indices, load_dataset, load_model
from interact_ood.interactions.indices import multi_order_interactions
from interact_ood.reports.table import cell_text


class Parities(nn.Module):
    """Its logit sums the parities of disjoint sets of `size` patches, so that this is its degree at keep 0.5."""

    def __init__(self, size):
        super().__init__()
        self.size, self.scale = size, nn.Parameter(torch.tensor(float(size)))

    def forward(self, x):
        signs = torch.where(x[:, 0, ::8, ::8].abs() > 0.01, 1.0, -1.0).flatten(1)
        by_size = [signs.view(len(x), -1, size).prod(2).sum(1) for size in (self.size, 2 * self.size)]
        dark = x[:, 1].flatten(1).min(1).values < -0.2  # in which case the sets are twice as large
        logit = self.scale * torch.where(dark, by_size[1], by_size[0]) + 20
        return torch.stack([logit, -logit], 1)


def parities(size):
    return load_model(Parities(size), input_size=32, mean=[128 / 255] * 3, std=[1] * 3)


def pictures(name, low, high):
    np.save(f"{name}.npy", np.random.default_rng(low).integers(low, high, (12, 32, 32, 3), dtype="u1"))
    return load_dataset(f"{name}.npy")


def run_of(size, images, budget=256, **options):
    return sampled_run(parities(size), images, f"{images.name}{size}.h5", budget=budget, keep=0.5, **options)


def assert_exports(report):
    json.dumps(report.to_dict(), allow_nan=False)
    assert "nan" not in str(report) and all(report.save(f"report.{suffix}") for suffix in ("png", "csv", "tex"))


def test_compare_finds_the_change_in_degree():
    bright = pictures("bright", 200, 256)
    report = compare({"two": run_of(2, bright), "four": run_of(4, bright, 300), "one": run_of(1, bright)})
    assert report.facts["budget"] == 256 and report["verdicts"]["verdict"] == ["holds"] * 2 + ["fails"] * 2
    assert [one.value for one in report["verdicts"]["change"]] == pytest.approx([1, 1, -0.5, -0.5], abs=0.25)
    assert [one.value for one in report["degrees"]["logit_degree"]] == pytest.approx([2, 4, 1], rel=0.1)
    assert "four relies on larger groups" in report.answer[0] and "one relies on smaller groups" in report.answer[0]
    for row in report["verdicts"].rows:
        assert f"{cell_text(row['change'], '+.1%')}  {row['verdict']}" in str(report)
    assert_exports(report)
    interact_ood.plot([interact_ood.open_run(f"bright{size}.h5") for size in (1, 2)], "both.png")


def test_exact_and_sampled_runs_together_each_print_their_numbers(images):
    models = {name: load_model(f"zoo:{name}") for name in ("ce", "oe")}
    exact = [small_run(model, images, f"{name}.h5", 5, limit=4) for name, model in models.items()]
    sampled = [sampled_run(model, images, f"{name}-whole.h5", limit=4) for name, model in models.items()]
    report = compare(*exact, *sampled)
    assert "large groups (4-5)" in str(report)
    assert all(cell_text(change, "+.1%") in str(report) for change in report["whole_image_verdicts"]["change"])


def test_runs_of_other_games_are_not_compared(model, images):
    sampled = sampled_run(model, images, limit=2, players=Grid(count=4))
    exact = interact_ood.attribute(model, images, "exact.h5", limit=2, players=Grid(count=4), progress=False)
    other = sampled_run(model, images, "other.h5", limit=2, players=Grid(count=4), keep=0.5)
    for second, why in ((exact, "one is sampled"), (other, "sampling")):
        with pytest.raises(InputError, match=f"cannot be compared.*{why}"):
            compare(sampled, second)
    with pytest.raises(InputError, match="each kind by itself"):
        interact_ood.plot([sampled, exact])


def test_ood_finds_the_set_whose_degree_differs():
    sets = pictures("id", 200, 256), pictures("near", 180, 256), pictures("far", 0, 50)
    inside, near, far = (run_of(2, images) for images in sets)
    report = compare_ood(inside, near=near, far=far)
    rows = report["degrees"].where(reading="the reward")
    assert [one.value for one in rows["change"][1:]] == pytest.approx([0, 1], abs=0.25)
    assert rows["auroc"][2].value < 0.05 and report["claims"]["verdict"] == ["holds"]
    assert report["similarity"]["similarity"][2].value == pytest.approx(0.5, abs=0.07)
    assert_exports(report)


def test_stability_varies_the_coalitions_the_grid_and_keep(model, images):
    report = interact_ood.stability(model, images, players=Grid(4, "all"), budget=64, limit=3, draws=1, progress=False)
    assert report["degrees"]["variation"] == ["reference", "players", "grid", "baseline", "keep", "untrained"]
    own = np.log(sampled_run(model, images, limit=3).mean_degrees()[:, 0]).mean()
    assert report["degrees"]["degree"][0].value == pytest.approx(np.exp(own))
    assert all(change.value for change in report["degrees"]["change"][1:])
    assert_exports(report)


def test_decompose_estimates_the_exact_change(model):
    game = Game(model, torch.randn(3, 32, 32), players=Grid(count=10))
    exact, sample = decompose(game.explain(), 0.3, 0.7).facts["measured"], game.sample(2048)
    for report in (decompose(game, 0.3, 0.7), decompose(sample, 0.3, 0.7)):
        assert report.facts["measured_low"] < exact < report.facts["measured_high"]
        assert (report.facts["k1"], report.facts["k2"]) == (3, 7)
        assert_exports(report)
    assert decompose(sample, 0, 1).facts["measured"] == pytest.approx(sample.values[1] - sample.values[0])
    with pytest.raises(InputError, match="A budget below 137"):
        decompose(game.sample(136), 0, 1)


def test_decompose_says_when_it_interpolates():
    game = Game(lambda x: x.sum((1, 2, 3))[:, None], torch.ones(1, 8, 8), players="all", reward="logit")
    report = decompose(game.sample(300), 0.25, 0.7)
    assert report.facts["interpolated"] and report.facts["measured"] == pytest.approx(44 - 16)
    assert not decompose(game.sample(300), 0.3, 0.7).facts["interpolated"]


def test_indices_lists_effects_and_pairs(model, images, cli):
    found = sampled_run(model, images, limit=2)[1]
    report = indices("run.h5", "effects", image=1)
    values = {row["players"]: row["value"].value for row in report["values"].rows}
    assert len(values) == 16 + 120 and (values["3"], values["2 9"]) == (found.effects[3], found.pairs[2, 9])
    assert "faithfulness" in report.findings[0] and "--index effects" in cli("indices", "run.h5", code=1).stderr
    assert_exports(report)


def test_j_is_the_mean_size_over_pairs_and_images_over_its_mean():
    run = fake_run("run.h5", random_logits(0, images=4))
    sizes = np.array([np.abs(multi_order_interactions(one.values)).mean(axis=0) for one in run])
    report = indices(run, "multi-order", image=2)
    assert [one.value for one in report["values"]["j"]] == pytest.approx(sizes.mean(axis=0) / sizes.mean())
    assert report["values"]["j_of_image"] == pytest.approx(sizes[2] / sizes[2].mean())
    assert_exports(report)


def test_a_study_of_sampled_games(images):
    np.savez("id.npz", images=images.array, labels=np.arange(12) % 10)
    pictures("near", 100, 256)
    pictures("far", 0, 50)
    methods = "".join(f'[methods.{name}]\ncheckpoint = "zoo:{name}"\n' for name in ("ce", "oe", "low-order"))
    Path("study.toml").write_text(
        f'models = "resnet8"\n{methods}[data.id]\ndataset = "id.npz"\nnear = "near.npy"\nfar = "far.npy"\n'
        '[attribute]\nplayers = "all"\ngrid = 4\nbudget = 64\nid_images = 5\nood_images = 3\nstability_images = 2\n'
    )
    report = interact_ood.study("study.toml", progress=False)
    assert not report.facts["failures"]
    runs = [
        sampled_run(load_model(f"zoo:{name}"), load_dataset("id.npz"), f"{name}.h5", limit=5) for name in ("ce", "oe")
    ]
    expected = [one.value for one in compare(*runs)["verdicts"]["change"]]
    assert [one.value for one in report["degrees"].where(method="oe")["change"]] == pytest.approx(expected, abs=2e-3)
    assert "Penalising high orders lowers the mean degree" in report["claims"]["claim"]
    assert interact_ood.study("study.toml", dry_run=True).facts["recorded"] == 3
    assert_exports(report)
