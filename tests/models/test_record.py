"""A model is a network and one frozen record. Neither using it nor loading it again changes it."""

import copy
import pickle
from dataclasses import FrozenInstanceError, replace

import pytest
import torch
import torchvision
from torch import nn

from interact_ood import Grid, attribute, evaluate, explain, load_model


def test_a_model_cannot_be_described_anew_in_place(model):
    with pytest.raises(AttributeError):
        model.classes = ("cat", "dog")
    with pytest.raises(FrozenInstanceError):
        model.record.name = "another"
    model.assumptions.clear()
    model.about()["assumptions"].clear()
    assert "statistics" in model.assumptions


def test_a_new_record_makes_a_second_model_on_the_same_network(model):
    renamed = model.with_record(replace(model.record, name="another"))
    assert (model.name, renamed.name) == ("resnet8", "another")
    assert renamed.network is model.network


def test_using_a_model_leaves_its_record_as_it_was(model):
    before = copy.deepcopy(model.record)
    floats = torch.randn(6, 3, 16, 16)
    evaluate(model, floats, progress=False)
    attribute(model, floats[:1], players=Grid(count=1), progress=False)
    explain(model, floats[0], players=Grid(count=1), reward="knn", training_images=floats[1:], k=1)
    assert model.record == before
    assert model.input_shape == (3, 32, 32)


def test_loading_a_model_again_leaves_the_first_as_it_was():
    first = load_model("zoo:t2fnorm", device="cpu")
    record = copy.deepcopy(first.record)
    images = torch.randn(2, 3, 32, 32)
    logits = first(images, "scoring")

    second = load_model(first, classes="1-10", logits="scoring", assume={"fine_tuned": False, "stem_stride": 2})
    assert second.classes[0] == "1"
    assert not torch.allclose(second(images), logits)
    assert first.record == record
    assert torch.equal(first(images, "scoring"), logits)


def test_a_switch_leaves_a_users_module_as_it_was():
    network = torchvision.models.googlenet(transform_input=True, aux_logits=False, init_weights=False)
    assert not load_model(network, assume={"transform_input": False}).network.transform_input
    assert network.transform_input


def test_a_check_that_was_turned_off_stays_off_when_the_model_is_loaded_again(checkpoint):
    unchecked = load_model(checkpoint=checkpoint, assume={"check_statistics": False})
    assert load_model(unchecked, classes="1-10").checks_statistics is False


def test_a_model_survives_pickling():
    model = load_model("zoo:ce", device="cpu")
    assert pickle.loads(pickle.dumps(model)).about() == model.about()


def test_a_module_around_a_loaded_model_is_known_by_its_digest_of_the_first_release():
    inner = load_model("zoo:csi", device="cpu")
    assert load_model(nn.Sequential(inner)).has_weights("364ecf3cc4c5315b")
    by_ensemble = load_model(inner, logits="ensemble")
    assert load_model(nn.Sequential(by_ensemble)).fingerprint() != load_model(nn.Sequential(inner)).fingerprint()
