"""An answer says no more than its own table, on runs whose truth is known by construction."""

import numpy as np
import pytest
import torch
from helpers import fake_run, random_logits, small_run
from torch import nn

import interact_ood
from interact_ood import Game, Grid, InputError, compare, compare_ood, decompose, indices, sparsity
from interact_ood.analysis.measures import STRENGTH
from interact_ood.analysis.stability.report import stability_report
from interact_ood.analysis.stability.variations import Variation
from interact_ood.attribution.blank_players import blank_counts
from interact_ood.interactions import coalition_orders, subset_sums


def answer(report):
    return " ".join(report.to_dict()["answer"])


def run_with_dividends(by_order):
    """Of six players, from each image's dividend at orders 1 and up."""
    dividends = np.pad(by_order, ((0, 0), (1, 6 - by_order.shape[1])))[:, coalition_orders(6)]
    return fake_run("run.h5", np.array([subset_sums(row) for row in dividends])[..., None], reward="logit")


@pytest.mark.parametrize(
    ("parts", "spreads", "expected"),
    [
        ([1, 8, 1], [0.1, 0.1, 0.1], "comes from sets of 2 players"),
        ([-8, -1, 1], [0.1, 0.1, 0.1], "comes from single players"),
        ([1, 8, -7], [0.1, 0.1, 0.1], "cancel"),
        ([1, 2, 0], [0.1, 20, 0], "unclear which order"),
        ([5, 5.1, 0], [1, 1, 0], "unclear which order"),
    ],
)
def test_decompose_names_an_order_only_if_it_leads_and_stands(parts, spreads, expected):
    noise = np.random.default_rng(0).normal(size=(20, 3))
    terms = parts + spreads * (noise - noise.mean(axis=0))
    report = decompose(run_with_dividends(terms / [6, 15, 20]), 0, 1)
    assert [term.value for term in report["orders"]["term"][1:4]] == pytest.approx(parts, abs=1e-4)
    assert expected in answer(report)
    assert ("comes from" in answer(report)) == ("comes from" in expected)


def test_an_interpolated_change_has_an_interval_that_holds_the_true_one():
    def step(images):
        return (images.sum((1, 2, 3)) > 46.5).float()[:, None]

    sample = Game(step, torch.ones(1, 8, 8), players="all", reward="logit").sample(300)
    facts = decompose(sample, 0, 0.75).facts  # 48 players, between the measured 44 and 51
    assert facts["measured_low"] <= facts["measured"] < 1 <= facts["measured_high"]


def test_pairs_get_a_peak_only_if_it_is_clear():
    noise = np.random.default_rng(0).normal(1, 0.1, (12, 1))
    assert "most beside 4 other" in answer(indices(run_with_dividends(noise * [1, 1, 1]), "multi-order"))
    assert "unclear" in answer(indices(run_with_dividends(noise * [1, 1]), "multi-order"))


@pytest.mark.parametrize(("second", "expected"), [(1, "Player 3 matters most"), (-5, "unclear which player")])
def test_a_player_matters_most_only_if_no_other_could(second, expected):
    weights = torch.zeros(16)
    weights[3], weights[9] = 5, second
    frequencies = torch.arange(16.0) ** 2 * (weights == 0)  # the roughness adds nothing to those two effects

    def reward(images):
        patches = images.flatten(1)
        return (patches @ weights + 0.3 * torch.sin(patches @ frequencies))[:, None]

    sample = Game(reward, torch.ones(1, 4, 4), players=Grid(4, "all"), reward="logit").sample(200)
    assert expected in answer(indices(sample, "effects"))


def test_stability_opens_with_the_changes_that_a_shape_survives_and_those_that_it_does_not():
    rng = np.random.default_rng(0)
    orders = np.arange(7)
    reference = np.exp(rng.normal(0, 0.3, (40, 1, 1)) * orders)
    strengths = {"reference": reference, "players": reference, "grid": reference * np.exp(-3 * orders)}
    strengths |= {"baseline": reference / 100, "untrained": reference / 1000}
    strengths["background"] = reference[np.arange(40) ^ 1]  # exactly as alike as another image
    changes = ("players", "grid", "baseline", "background")
    variations = {name: Variation(name.upper(), name.upper()) for name in changes}
    variations |= {name: Variation(name.upper()) for name in ("reference", "untrained")}
    report = stability_report(STRENGTH, strengths, variations, n_players=6)
    conclusion, _, size = report.findings
    assert conclusion.startswith(
        "The shape of an image's profile survives PLAYERS and BASELINE. It does not survive GRID. "
        "These images cannot tell whether it survives BACKGROUND."
    )
    assert "BASELINE" in size and "PLAYERS" not in size
    two_images = {name: rows[:2] for name, rows in strengths.items()}
    assert answer(stability_report(STRENGTH, two_images, variations, n_players=6)).startswith("These images cannot")
    (row,) = report["similarity"].where(variation="players").rows
    assert row["share_margin"].value == pytest.approx(1 - report["similarity"]["share"][-1].value)


@pytest.mark.parametrize(
    ("by_order", "expected"),
    [
        ([[1, 0.001]] * 3, "The interactions are sparse"),
        ([[1, 1]] * 3, "The interactions are not sparse"),
        ([[1, 0.001], [1, 0.001], [1, 1]], "These images cannot tell"),
    ],
)
def test_sparsity_concludes_only_what_its_intervals_allow(by_order, expected):
    assert answer(sparsity(run_with_dividends(np.array(by_order)))).startswith(expected)


def test_few_strong_interactions_are_no_explanation_if_the_weak_ones_add_up():
    dividends = np.full(64, 0.04)
    dividends[63] = 1
    report = sparsity(fake_run("run.h5", subset_sums(dividends)[None, :, None], reward="logit"))
    assert answer(report).startswith("Few interactions are strong, but they do not explain")


def ood_runs(reward, *changes):
    """A set for each pair of a scale and a roughness."""
    return [
        fake_run(
            f"{seed}.h5", scale * random_logits(seed, 60, rough=rough), weights="w", source=f"s{seed}", reward=reward
        )
        for seed, (scale, rough) in enumerate(changes)
    ]


@pytest.mark.parametrize("reward", ["logit", "log-odds"])
def test_ood_does_not_take_a_difference_of_scale_for_one_of_shape(reward):
    inside, near, far = ood_runs(reward, (1, 0.02), (1, 0.02), (0.1, 0.02))
    report = compare_ood(inside, near=near, far=far)
    assert (report["claims"]["verdict"], report["claims"]["shape_verdict"]) == (["holds"], ["inconclusive"])
    row = report["similarity"].rows[-1]
    assert row["similarity"].value < 0.15 and row["logit_shape"].value > 0.9
    assert "Unclear for 0 by the shape" in answer(report)


def test_ood_quotes_each_similarity_under_the_words_of_its_column():
    inside, far = ood_runs("log-odds", (1, 0.02), (0.1, 0.3))
    report = compare_ood(inside, far=far)
    table = report["similarity"]
    row = table.rows[-1]
    assert abs(row["shape"].value - row["logit_shape"].value) > 0.02
    for key in ("shape", "logit_shape"):
        heading, _ = table.columns[key]
        assert f"{row[key].value:.2f} {heading}" in answer(report)


def test_ood_finds_a_difference_of_shape_and_says_if_one_set_disagrees():
    inside, near, far, alike = ood_runs("logit", (1, 0.02), (1, 0.03), (1, 1), (1, 0.02))
    assert answer(compare_ood(inside, near=near, far=far)).endswith("Yes for 0.")
    assert "the sets disagree" in answer(compare_ood(inside, near=near, far=[far, alike]))


def test_seeds_that_agree_give_no_verdict_that_their_images_do_not():
    rough = np.array([0.07, 0.06, 0.005, 0.005, 0.005, 0.02])[:, None, None]

    def seeds(name, roughness):
        games = [random_logits(0, 6, rough=roughness * (1 + seed / 100)) for seed in range(4)]
        return [fake_run(f"{name}{seed}.h5", logits) for seed, logits in enumerate(games)]

    groups = {"old": seeds("old", 0.02), "new": seeds("new", rough)}
    gains = [
        new.order_share()[5:].sum() - old.order_share()[5:].sum() for old, new in zip(*groups.values(), strict=True)
    ]
    assert min(gains) > 10 * np.std(gains)
    report = compare(groups)
    (row,) = report["verdicts"].rows
    assert row["high_change"].low < 0
    assert row["verdict"] == "inconclusive" and "it is unclear whether new relies" in report.answer[0]
    assert "seeds" in row["needed"] and "images" in row["needed"]


def linear(bias=0):
    network = nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 4))
    network[1].bias.data += bias
    return network


def test_rounding_is_no_interaction():
    images = torch.randn(12, 3, 8, 8)
    runs = [small_run(linear(bias), images, f"{bias}.h5", 8, reward="logit", target=0) for bias in (0, 300)]
    assert runs[1].order_share()[-1] > 10 * runs[0].order_share()[-1]
    report = compare(*runs)
    verdicts = [*report["verdicts"]["verdict"], *report["ratios"].where(method="300")["verdict"][:2]]
    assert set(verdicts) == {"inconclusive"} and "rounding" in answer(report)
    assert "No pair interacts" in answer(indices(runs[1], "multi-order"))
    assert sparsity(runs[1], threshold=1e-9)["measures"].where(measure="salient_order")["mean"][0].value == 1


def test_an_image_that_was_relabelled_between_runs_is_refused():
    with pytest.raises(InputError, match="different labels for 1 image"):
        compare(fake_run("a.h5", random_logits(0)), fake_run("b.h5", random_logits(1), labels=[1] + [0] * 11))


def test_evaluations_of_a_model_are_joined_over_the_sets_that_all_have():
    models = {"a": linear(), "b": linear()}
    images = torch.randn(30, 3, 8, 8)
    runs = {name: small_run(model, images[:2], f"{name}.h5") for name, model in models.items()}

    def evaluation(name, scale, model=models, inside=images, **options):
        return interact_ood.evaluate(model, inside, {name: scale * images}, progress=False, **options)

    def aurocs(*reports):
        return compare(runs, evaluation=reports)["summary"]["auroc"]

    large, small = evaluation("large", 3), evaluation("small", 0.3)
    each = [[auroc.value for auroc in one["metrics"].where(kind="other")["auroc"]] for one in (large, small)]
    assert aurocs(large, small) == aurocs(small, large) == pytest.approx(np.mean(each, axis=0))
    assert aurocs(large, evaluation("small", 0.3, models["a"])) == pytest.approx(each[0])
    for other, message in (
        (evaluation("large", 0.3), "AUROC on large of both"),
        (evaluation("small", 0.3, score="energy"), "different scores"),
        (evaluation("small", 0.3, inside=images[:20]), "different ID images"),
    ):
        with pytest.raises(InputError, match=message):
            aurocs(large, other)


@pytest.fixture
def digits():
    """Four images whose left half is black."""
    pixels = np.random.default_rng(0).integers(1, 256, (4, 32, 32, 3), dtype=np.uint8)
    pixels[:, :, :16] = 0
    return pixels


def test_every_report_names_players_that_look_like_the_baseline(model, digits, images):
    players = Grid(4, patches=[(0, 0), (1, 1), (0, 2), (1, 3), (2, 2)])
    run = small_run(model, digits, players=players, baseline="black")
    assert blank_counts(run).tolist() == [2] * 4
    assert run.order_strength()[4:].max() < 1e-4 * run.order_strength()[1]
    other = small_run(interact_ood.load_model("zoo:ce"), digits, "other.h5", players, baseline="black")
    inside = small_run(model, images, "inside.h5", players, baseline="black", limit=4)
    reports = [compare(run, other), compare_ood(inside, far=run), decompose(run, 0, 1), sparsity(run), indices(run)]
    for report in (*reports, sparsity(run[0])):
        assert "Orders above 3 are zero there by construction" in answer(report)
        assert " ".join(report.details().split()).count("by construction") == 1
    assert any("by construction" in " ".join(text.get_text().split()) for text in interact_ood.plot(run).texts)
    assert "by construction" not in sparsity(small_run(model, digits, "grey.h5", players)).details()


def test_attribute_names_players_that_look_like_the_baseline(cli, digits):
    np.save("digits.npy", digits)
    options = "--model", "zoo:ce", "--dataset", "digits.npy", "--players", 8, "--baseline", "black"
    opening = cli("attribute", *options).stdout.partition("\n\n")[0]
    assert "by construction" in " ".join(opening.split())


def test_a_sampled_run_counts_its_blank_players(model, digits):
    run = small_run(model, digits[:2], players=Grid(4, "all"), budget=64, baseline="black")
    assert blank_counts(run).tolist() == [8, 8]
    assert "by construction" in answer(indices(run, "effects"))


def test_floats_that_are_only_drawn_as_black_are_not_blank():
    run = small_run(linear(), torch.full((2, 3, 8, 8), -50.0), baseline="black")
    assert not run[0].image.any() and not blank_counts(run).any()
