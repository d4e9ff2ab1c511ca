"""Checkpoints of an order loss that used running statistics still load, and say so. Their training has ended."""

import json
from pathlib import Path

import pytest
from safetensors import safe_open
from safetensors.torch import load, save_file

import interact_ood
from interact_ood import InputError, load_model

CHECKPOINT = Path("out/model.safetensors")


def train(images, out="out", **options):
    return interact_ood.train("low-order", "resnet8", images, out, epochs=1, progress=False, **options)


def store_running_statistics(value):
    """Rewrite the checkpoint as an earlier version did. With None it says nothing."""
    with safe_open(CHECKPOINT, "pt") as file:
        description = json.loads(file.metadata()["interact-ood"])
    constants = description["settings"]["constants"]
    del constants["running_statistics"]
    if value is not None:
        constants["running_statistics"] = value
    save_file(load(CHECKPOINT.read_bytes()), CHECKPOINT, {"interact-ood": json.dumps(description)})


def test_a_new_checkpoint_says_that_it_had_none_and_is_carried_on(images):
    losses = train(images)["epochs"]["loss"]
    assert load_model(checkpoint="out").trained_as["constants"]["running_statistics"] is False
    before = CHECKPOINT.read_bytes()
    assert train(images)["epochs"]["loss"] == losses
    assert CHECKPOINT.read_bytes() == before


@pytest.mark.parametrize("stored", [True, None])
def test_an_earlier_checkpoint_loads_and_serves_as_a_start_but_is_not_carried_on(stored, images):
    train(images)
    fingerprint = load_model(checkpoint="out").fingerprint()
    store_running_statistics(stored)
    before = CHECKPOINT.read_bytes()

    model = load_model(checkpoint="out")
    assert model.fingerprint() == fingerprint
    assert model.trained_as["constants"]["running_statistics"] is True
    with pytest.raises(InputError, match=r"running statistics.*another `out`"):
        train(images)
    assert CHECKPOINT.read_bytes() == before
    train(images, "tuned", checkpoint="out")
    assert load_model(checkpoint="tuned").trained_as["constants"]["running_statistics"] is False


def test_running_statistics_are_no_option(images):
    with pytest.raises(InputError, match="Unknown constant"):
        train(images, running_statistics=True)
