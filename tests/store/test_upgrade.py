"""Early runs of a model with one logit, which call its class 0."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from helpers import small_run

import interact_ood
from interact_ood import InputError, open_run

CLASS_COLUMNS = ("target", "predicted", "label")


@pytest.fixture
def lone_logit():
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3072, 1))
    return interact_ood.load_model(network, input_size=32, classes=["cat"])


def make_early(path):
    """Rewrite a run of class 1 as the first release stored it, with every second image labelled."""
    with h5py.File(path, "r+") as file:
        file.attrs["about"] = json.dumps(json.loads(file.attrs["about"]) | {"n_classes": 1, "classes": ["cat"]})
        file.attrs["view"] = json.dumps({"reward": "log-odds", "class": "predicted"})
        file["target"][:] = 0
        file["predicted"][:] = 0
        file["label"][:] = np.resize([0, -1], len(file["key"]))


@pytest.fixture
def today(lone_logit, images):
    """A run of this version, beside early.h5 with the same rewards."""
    small_run(lone_logit, images, "early.h5", target=1)
    make_early("early.h5")
    return small_run(lone_logit, images, "today.h5", target=1)


def test_an_early_run_reads_like_todays_and_its_file_is_left_alone(today):
    before = Path("early.h5").read_bytes()
    early = open_run("early.h5")
    assert set(today.column("predicted")) == {0, 1}
    assert early.header == today.header
    for name in ("target", "predicted", "values"):
        np.testing.assert_array_equal(early.column(name), today.column(name))
    assert early.column("label").tolist() == [1, -1] * 6
    assert early.class_name(1) == "cat"
    assert Path("early.h5").read_bytes() == before


def test_columns_and_explanations_agree_in_any_order(today):
    picked = [7, 0, 3, 7]
    early = open_run("early.h5").select([today.keys[place] for place in picked])
    expected = today.column("predicted")[picked].tolist()
    assert early.column("predicted").tolist() == expected
    assert [explanation.predicted for explanation in early] == expected


def test_a_compact_early_run_has_class_one_throughout(lone_logit, images):
    small_run(lone_logit, images, "early.h5", target=1, compact=True)
    make_early("early.h5")
    assert {(explanation.target, explanation.predicted) for explanation in open_run("early.h5")} == {(1, 1)}


def test_what_is_written_from_an_early_run_needs_no_upgrade(today):
    early = open_run("early.h5")
    interact_ood.merge(["early.h5"], "merged.h5")
    with h5py.File("merged.h5") as file:
        assert json.loads(file.attrs["about"])["n_classes"] == 2
        for name in CLASS_COLUMNS:
            np.testing.assert_array_equal(file[name], early.column(name))


def test_an_early_run_is_not_merged_with_rewards_of_the_predicted_class(today, lone_logit, images):
    small_run(lone_logit, images, "predicted.h5", target="predicted")
    with pytest.raises(InputError, match="class predicted, not 1"):
        interact_ood.merge(["early.h5", "predicted.h5"], "merged.h5")
