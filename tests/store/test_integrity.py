"""Runs that someone has added to, and runs that are damaged."""

import h5py
import numpy as np
import pytest
from helpers import fake_run, random_logits, small_run

import interact_ood
from interact_ood import InputError, open_run
from interact_ood.analysis import controls
from interact_ood.store.format import COLUMNS


def test_what_a_user_adds_opens_and_survives_a_rewrite(model, images):
    before = small_run(model, images, limit=2).column("values")
    with h5py.File("run.h5", "r+") as file:
        file.create_group("mine").create_dataset("notes", data=np.arange(7))
        file["scalar"] = 3.5
        file["alias"] = h5py.SoftLink("/values")
        file.attrs["owner"] = "me"
        file["values"].attrs["unit"] = "nats"
    np.testing.assert_array_equal([result.values for result in open_run("run.h5")], before)
    small_run(model, images, limit=3, reward="energy")
    with h5py.File("run.h5") as file:
        assert (file["mine/notes"][-1], file["scalar"][()], len(file["alias"])) == (6, 3.5, 3)
        assert (file.attrs["owner"], file["values"].attrs["unit"]) == ("me", "nats")


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("how", ["missing", "short"])
def test_a_dataset_that_is_missing_or_short_is_named(name, how):
    fake_run("run.h5", random_logits(0, images=3))
    with h5py.File("run.h5", "r+") as file:
        rows = file[name][:2]
        dtype = file[name].dtype
        del file[name]
        if how == "short":
            file.create_dataset(name, data=rows, dtype=dtype)
    with pytest.raises(InputError, match=r"run\.h5 is damaged"):
        open_run("run.h5")


@pytest.mark.parametrize(
    ("name", "part"),
    [("logits", ...), ("values", ...), ("order_strength", ...), ("players", ...), ("key", ...)]
    + [(name, np.s_[1, 2:4]) for name in ("logits", "values", "order_strength")],
)
def test_a_wiped_dataset_is_named(name, part):
    fake_run("run.h5", random_logits(0, images=3))
    with h5py.File("run.h5", "r+") as file:
        file[name][part] = "" if name == "key" else 0
    with pytest.raises(InputError, match=rf"run\.h5 is damaged.*{name}"):
        open_run("run.h5").column(name)


@pytest.mark.parametrize("attribute", ["settings", "view", "about", "format_version"])
def test_a_missing_attribute_is_named(attribute):
    fake_run("run.h5", random_logits(0, images=1))
    with h5py.File("run.h5", "r+") as file:
        del file.attrs[attribute]
    with pytest.raises(InputError, match=rf"damaged.*{attribute}"):
        open_run("run.h5")


def test_true_zeros_are_no_damage():
    assert not fake_run("run.h5", np.zeros((2, 16, 3)), reward="logit")[0].dividends.any()


def test_the_controls_do_not_depend_on_how_the_logits_are_cut_up(monkeypatch):
    runs = [fake_run(f"{seed}.h5", random_logits(seed, classes=7)) for seed in range(2)]
    whole = interact_ood.compare(*runs)["controls"]["high_change"]
    monkeypatch.setattr(controls, "_FLOATS_AT_ONCE", 50)
    pieces = interact_ood.compare(*runs)["controls"]["high_change"]
    assert [change.value for change in pieces] == pytest.approx([change.value for change in whole], abs=1e-12)


def test_wiped_classes_are_named():
    fake_run("run.h5", random_logits(0, images=3), target=2)
    with h5py.File("run.h5", "r+") as file:
        file["target"][:] = 0
    with pytest.raises(InputError, match="'target'"):
        open_run("run.h5")[1]
