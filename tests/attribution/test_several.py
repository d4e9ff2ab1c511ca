import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import small_run

import interact_ood
from interact_ood import InputError


@pytest.fixture
def trained(images):
    interact_ood.train("ce", "resnet8", images, "ce", epochs=3, keep_every=1, batch_size=4, progress=False)


def test_each_of_several_models_gets_the_run_that_it_would_get_alone(images):
    models = [interact_ood.load_model(f"zoo:{name}") for name in ("oe", "ce")]
    runs = small_run(models, images, "both", 5, limit=3)
    assert {name: run.path for name, run in runs.items()} == {"oe": Path("both/oe.h5"), "ce": Path("both/ce.h5")}
    np.testing.assert_array_equal(
        runs["ce"].column("values"), small_run(models[1], images, players=5, limit=3).column("values")
    )
    assert [run.computed for run in small_run(models, images, "both", 5, limit=4).values()] == [1, 1]
    # In a folder, cross-entropy is the baseline unless another is named.
    assert [interact_ood.compare(*given).facts["baseline"] for given in ([runs], ["both"], ["both/oe.h5", "both"])] == [
        "oe",
        "ce",
        "oe",
    ]


def test_names_cannot_leave_the_folder_or_share_a_file(model, images):
    runs = small_run(dict.fromkeys(["../a", "a", "A", "/"], model), images, "out", 2, limit=1)
    assert sorted(run.path for run in runs.values()) == sorted(Path("out").glob("*.h5")) and len(runs) == 4
    assert len({str(run.path).lower() for run in runs.values()}) == 4


def test_what_cannot_serve_several_models_is_refused(model, images):
    with pytest.raises(InputError, match="names a folder"):
        small_run([model, model], images)
    with pytest.raises(InputError, match="brings its own model"):
        small_run([model, model], images, "out", reward=lambda batch: batch.mean((1, 2, 3)))
    with pytest.raises(InputError, match="at least one"):
        small_run({}, images, "out")


def test_the_command_takes_several_checkpoints_and_shards(cli, checkpoint, images):
    command = "attribute", "--checkpoint", checkpoint, "zoo:oe", "--dataset", "set.npz", "--players", 3, "--out", "both"
    first = json.loads(cli(*command, "--shard", "0/2", "--json").stdout)
    assert [run["pending"] for run in first["runs"]] == [6, 6]
    done = json.loads(cli(*command, "--json").stdout)
    assert [(run["name"], run["computed"]) for run in done["runs"]] == [("resnet8", 6), ("oe", 6)]
    assert Path(done["figure"]).is_file() and "compare both/resnet8.h5 both" in cli(*command).stdout
    cli("attribute", "--model", "zoo:dal", *command[4:])
    assert len(interact_ood.open_run("both/dal.h5")) == 12


@pytest.mark.parametrize("sampled", [False, True])
def test_kept_epochs_are_drawn_against_the_epoch(sampled, trained, cli):
    game = ["--players", "all", "--grid", 4, "--budget", 64] if sampled else ["--players", 5]
    game += ["--dataset", "set.npz", "--limit", 4, "--out", "by"]
    text = " ".join(cli("attribute", "--checkpoint", "ce", "--kept-epochs", *game).stdout.split())
    assert re.search(r"goes from \S+ at epoch 1 to \S+ at epoch 3\.", text)
    runs = [interact_ood.open_run(f"by/ce-epoch-000{epoch}.h5") for epoch in (3, 1, 2)]
    plain, free = (ax.lines[0].get_xydata() for ax in interact_ood.plot(runs).axes if ax.get_xlabel() == "epoch")
    for run, epoch in zip(runs, (3, 1, 2), strict=True):
        if sampled:
            expected = [np.exp(np.log(run.mean_degrees(logits)[:, 0]).mean()) for logits in (False, True)]
        else:
            centred = np.mean([one.with_reward("centred-logit").order_strength() for one in run], axis=0)
            expected = [run.order_share()[4:].sum(), centred[4:].sum() / centred[1:].sum()]
        assert [*plain[epoch - 1], *free[epoch - 1]] == pytest.approx([epoch, expected[0], epoch, expected[1]])
    assert [run["model"]["epoch"] for run in json.loads(cli("plot", "by", "--json").stdout)["runs"]] == [1, 2, 3]


def test_a_folder_without_kept_epochs_says_how_to_get_some(images):
    interact_ood.train("ce", "resnet8", images, "last", epochs=2, batch_size=4, progress=False)
    with pytest.raises(InputError, match="keep_every"):
        interact_ood.load_epochs("last")


def test_accuracy_and_auroc_come_from_the_evaluation_of_the_same_weights(model, images):
    models, outside = {"mine": model, "oe": interact_ood.load_model("zoo:oe")}, 255 - np.stack(list(images))
    runs = small_run(models, images, "both", 5, target="label")
    evaluation = interact_ood.evaluate(
        dict(reversed(models.items())), images, {"a": outside, "b": outside // 2}, score=["energy", "msp"]
    )
    for given in (evaluation, evaluation.save("scores.json")):
        for row in interact_ood.compare(runs, evaluation=given)["summary"].rows:
            aurocs = evaluation["metrics"].where(model=row["method"], score="energy")["auroc"]
            assert row["auroc"] == pytest.approx(np.mean([one.value for one in aurocs]))
            assert row["accuracy"] == evaluation.facts["models"][row["method"]]["accuracy"]
    alone = interact_ood.compare(runs)["summary"]
    assert alone["auroc"] == [None, pytest.approx(0.880, abs=1e-3)]
    assert alone["accuracy"] == [(run.column("label") == run.column("predicted")).mean() for run in runs.values()]
    with pytest.raises(InputError, match=r"model of both/oe\.h5"):
        interact_ood.compare(runs, evaluation=interact_ood.evaluate(model, images))
    with pytest.raises(InputError, match="not a result of evaluate"):
        interact_ood.compare(runs, evaluation=interact_ood.sparsity(runs["oe"]))


def test_a_shipped_models_figures_go_when_it_is_changed():
    model = interact_ood.load_model("zoo:ce")
    assert "measured" in model.about() and "measured" not in interact_ood.load_model("zoo:ce", input_size=16).about()
    with torch.no_grad():
        model.head.bias += 1
    assert "measured" not in model.about()
