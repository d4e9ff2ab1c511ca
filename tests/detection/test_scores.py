"""Scores of every kind in `evaluate`, games and runs. test_formulas.py has their right values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import small_run
from pytorch_ood import detector as theirs
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import interact_ood
from interact_ood import Grid, InputError, Score, evaluate, explain
from interact_ood.detection import SCORES

NAMED = [name for name in SCORES if name not in ("own", "mcm")]


@pytest.fixture
def net():
    """Its last layer reads 16 features that are never negative."""
    stages = nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 16, 3, padding=1), nn.Softplus(5)
    network = nn.Sequential(nn.Sequential(*stages, nn.AdaptiveAvgPool2d(1)), nn.Flatten(), nn.Linear(16, 4))
    network[2].weight.data *= 8
    return network.eval()


def inputs(count, seed, scale=1.0):
    random = torch.Generator().manual_seed(seed)
    parts = (torch.randn(count, 3, side, side, generator=random) for side in (1, 16))
    return scale * sum(parts)


INSIDE, OUTSIDE, TRAINING = inputs(20, 0), inputs(15, 1, 2.0), (inputs(200, 2), torch.arange(200) % 4)


def scores_of(model, score, inside=INSIDE, outside=OUTSIDE, **options):
    options = {"training_images": TRAINING, "k": 5} | options
    report = evaluate(model, inside, outside, score=score, progress=False, **options)
    names = [record["name"] for record in report.facts["scores"]]
    return report["scores"].to_pandas()[names].squeeze(axis=1)


def built(name, net):
    maps, features, head, last = net[0], net[:2], net[1:], net[2]
    return {
        "msp": lambda: theirs.MaxSoftmax(net),
        "energy": lambda: theirs.EnergyBased(net),
        "max-logit": lambda: theirs.MaxLogit(net),
        "gen": lambda: theirs.GEN(net),
        "knn": lambda: theirs.KNN(features, k=5),
        "odin": lambda: theirs.ODIN(net, norm_std=[0.25] * 3),
        "mahalanobis": lambda: theirs.Mahalanobis(features),
        "vim": lambda: theirs.ViM(features, 8, last.weight, last.bias),
        "react": lambda: theirs.ReAct(maps, head),
        "ash": lambda: theirs.ASH(maps, head),
        "scale": lambda: theirs.SCALE(maps, head),
    }[name]()


def fitted(detector):
    return detector.fit(DataLoader(TensorDataset(*TRAINING), 64)) if detector.requires_fit else detector


def direct(detector):
    return -detector(torch.cat([INSIDE, OUTSIDE])).detach().double().numpy()


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-3 * np.ptp(expected))


@pytest.mark.parametrize("name", NAMED)
def test_a_named_score_has_pytorch_oods_constants_and_is_the_value_of_the_full_coalition(name, net):
    expected = scores_of(net, name).to_numpy()
    expected = 1 / (1 + np.exp(-expected)) if name == "msp" else expected  # evaluate gives the log-odds
    if name != "relative-mahalanobis":  # theirs is rounding error even here
        found = direct(fitted(built(name, net)))
        assert_close(-(found**2) if name == "knn" else found, expected)
    for options in ({"players": 3}, {"players": Grid(4, "all"), "budget": 64}):
        result = explain(net, INSIDE[0], reward=name, training_images=TRAINING, k=5, **options)
        whole = result.values[1 if "budget" in options else -1]
        assert whole == pytest.approx(expected[0], abs=2e-3 * np.ptp(expected))


def test_a_float64_model_gets_the_same_scores(net):
    single = scores_of(net, NAMED)
    for name, values in scores_of(net.double(), NAMED).items():
        assert np.corrcoef(values, single[name])[0, 1] > 0.99


@pytest.mark.parametrize("ready", [True, False], ids=["fitted", "unfitted"])
@pytest.mark.parametrize("name", ["energy", "odin", "knn", "mahalanobis", "vim", "react"])
def test_a_detector_of_the_users_gives_what_it_gives_by_itself(name, ready, net):
    expected, detector = direct(fitted(built(name, net))), built(name, net)
    before = dict(vars(fitted(detector) if ready else detector))
    assert_close(scores_of(net, detector), expected)
    whole = explain(net, INSIDE[0], players=2, reward=detector, training_images=TRAINING).values[-1]
    assert whole == pytest.approx(expected[0], abs=2e-3 * np.ptp(expected))
    assert all(value is before[key] for key, value in vars(detector).items())


def test_a_detector_without_a_model_reads_ours_and_one_with_another_model_reads_that(net):
    assert_close(scores_of(net, theirs.Mahalanobis(None)), direct(fitted(built("mahalanobis", net))))
    other = theirs.EnergyBased(nn.Sequential(net[:2], nn.Linear(16, 4)))
    assert_close(scores_of(net, other), direct(other))
    through_function = explain(lambda batch: net(batch), INSIDE[0], players=2, reward=other)
    assert through_function.values[-1] == pytest.approx(direct(other)[0])


def test_own_scores_get_what_they_ask_for_and_are_reported_higher_for_id(net):
    def brightness(batch):
        return batch.mean(dim=(1, 2, 3))

    def length(rows):
        return rows.norm(dim=1).numpy()

    scores = [brightness, Score(length, "features", "ood"), Score(length, "logits", name="energy")]
    found, batch = scores_of(net, scores), torch.cat([INSIDE, OUTSIDE])
    assert list(found) == ["brightness", "length", "energy (yours)"]
    with torch.no_grad():
        np.testing.assert_allclose(found, np.c_[brightness(batch), -length(net[:2](batch)), length(net(batch))])


@pytest.mark.parametrize("score", ["knn", "vim", "gen", "ash", "detector"])
def test_scores_of_features_and_logits_run_on_the_fast_engine(score, net, tables_always_pay):
    net[0][3] = nn.ReLU()
    reward = theirs.Mahalanobis(net[:2]) if score == "detector" else score
    options = {"players": 6, "reward": reward, "training_images": TRAINING}
    fast, dense = (explain(net, INSIDE[0], engine=one, **options) for one in ("auto", "dense"))
    assert (fast.engine, dense.engine) == ("fast", "dense")
    np.testing.assert_allclose(fast.values, dense.values, rtol=1e-3, atol=1e-2 * np.ptp(dense.values))


@pytest.mark.parametrize(
    ("score", "message"),
    [
        ("mahalonobis", "mahalanobis"),
        (3, "takes a name, a Score"),
        (theirs.ODIN, "the class ODIN"),
        (lambda batch: batch.mean(), "one number for each"),
        (lambda batch: batch.missing, "fails on images of shape"),
        (lambda batch: batch.mean(dim=(1, 2, 3)) * np.nan, "NaN"),
        ("vim", "needs the ID training images"),
    ],
)
def test_a_bad_score_is_named(score, message, net):
    with pytest.raises(InputError, match=message):
        scores_of(net, score, training_images=None)


@pytest.mark.parametrize("total", [torch.sum, torch.max])
def test_a_score_that_depends_on_its_batch_is_refused(total, net):
    with pytest.raises(InputError, match="depends on the rest of its batch"):
        scores_of(net, Score(lambda rows: rows[:, 0] / total(rows[:, 0]), "features"))


def test_a_random_score_is_taken_and_called_random(net):
    with pytest.warns(UserWarning, match="is random"):
        assert len(scores_of(net, Score(lambda rows: torch.rand(len(rows)), "features"))) == 35


def test_a_limit_on_the_training_images_is_recorded(net):
    report = evaluate(net, INSIDE, OUTSIDE, score="vim", training_images=TRAINING, train_limit=40)
    assert report.facts["scores"][0]["fitted_on"].startswith("40 images")


def test_corrected_training_labels_are_fitted_again(net):
    first = scores_of(net, "mahalanobis")
    labels = (TRAINING[0].mean(dim=(1, 2, 3)) > 0).long()
    detector = built("mahalanobis", net).fit(DataLoader(TensorDataset(TRAINING[0], labels), 64))
    assert_close(again := scores_of(net, "mahalanobis", training_images=(TRAINING[0], labels)), direct(detector))
    assert not np.allclose(first, again, rtol=0.01)


SOURCE = "from interact_ood import Score\nlength = Score(lambda rows: rows.norm(p={}, dim=1), of='features')\n"


def test_a_score_in_a_file_serves_every_command(checkpoint, images, cli):
    Path("mine.py").write_text(SOURCE.format(2))
    np.save("other.npy", np.stack([images[index] // 2 for index in range(6)]))
    common = ["--checkpoint", checkpoint, "--dataset", "set.npz"]
    cli("evaluate", *common, "--ood", "other.npy", "--score", "mine.py:length", "gen", "--out", "scores.csv")
    for name, file in (("in", "set.npz"), ("out", "other.npy")):
        cli("attribute", *common[:3], file, "--players", 3, "--reward", "mine.py:length", "--out", f"{name}.h5")
    run, table = interact_ood.open_run("in.h5"), pd.read_csv("scores-scores.csv")
    np.testing.assert_allclose(run.column("values")[:, -1], table["length"][:12], rtol=1e-4)
    assert run.header.work.score["name"] == "length" and len(run.to_pandas()) == 12
    assert "length" in cli("ood", "--id", "in.h5", "--far", "out.h5").stdout
    cli("plot", "in.h5", "--out", "in.svg")
    assert "length" in Path("in.svg").read_text()


@pytest.mark.parametrize("change", ["code", "state", "training", "k"])
def test_a_run_is_not_continued_with_another_score(change, model, images):
    state, pixels = {"power": 2}, np.stack([images[index][::-1] for index in range(12)])
    Path("mine.py").write_text(SOURCE.format(2))
    options = {
        "code": {"reward": "mine.py:length"},
        "state": {"reward": Score(lambda rows: rows.norm(p=state["power"], dim=1), "features")},
    }.get(change, {"reward": "knn", "training_images": pixels, "k": 2})
    before = small_run(model, images, limit=2, **options).path.read_bytes()
    assert small_run(model, images, limit=2, **options).computed == 0
    Path("mine.py").write_text(SOURCE.format(1.5))
    state["power"] = 1
    options |= {"training": {"training_images": pixels[:8]}, "k": {"k": 3}}.get(change, {})
    with pytest.raises(InputError, match="score"):
        small_run(model, images, limit=3, **options)
    assert Path("run.h5").read_bytes() == before


def test_several_models_give_one_table(net):
    models = {"first": net, "second": nn.Sequential(net[:2], nn.Linear(16, 4))}
    report = evaluate(models, INSIDE, {"wide": OUTSIDE}, score=["energy", "gen"], progress=False)
    table = report["metrics"].to_pandas().set_index(["model", "score"])
    assert len(table) == 4 and report.save("both.png")
    for name, one in models.items():
        alone = evaluate(one, INSIDE, OUTSIDE, score="gen", progress=False)["metrics"].rows[0]["auroc"]
        assert table.loc[(name, "gen"), ["auroc", "auroc_low"]].tolist() == [alone.value, alone.low]
    with pytest.raises(InputError, match="brings its own model"):
        evaluate(models, INSIDE, OUTSIDE, score=lambda batch: batch.sum(dim=(1, 2, 3)))


def test_the_table_of_scores_leads_to_the_right_pictures_under_a_limit(model, images):
    table = evaluate(model, images, {"same": np.stack([images[0]] * 3)}, score="energy", limit=5)["scores"].to_pandas()
    own = table[table["set"] == images.name]
    assert len(own) == 5 and own["index"].tolist() != list(range(5))
    for index, name, energy in own[["index", "name", "energy"]].itertuples(index=False):
        assert name == images.names[index]
        assert explain(model, images[index], players=1, reward="energy").values[-1] == pytest.approx(energy, abs=1e-4)


def test_ood_takes_a_score_of_logits_from_stored_runs(model, images):
    other = np.stack([images[index] // 2 for index in range(12)])

    def aurocs(score, **options):
        runs = [
            small_run(model, one, f"{len(options)}{place}.h5", 3, **options)
            for place, one in enumerate((images, other))
        ]
        return interact_ood.compare_ood(runs[0], far=runs[1], score=score)["orders"].to_pandas().filter(like="score")

    mine = Score(lambda logits: logits.logsumexp(dim=1), "logits", name="mine")
    assert aurocs(mine).size and aurocs(mine).equals(aurocs("energy"))
    assert aurocs("gen").equals(aurocs("energy", reward="gen"))
    with pytest.raises(InputError, match="cannot be had"):
        aurocs("ash")
