"""The first BatchNorm layer remembers the inputs of training, and so shows a gross slip in the input statistics."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from interact_ood import Game, Grid, InputError, attribute, evaluate, explain, load_images, load_model
from interact_ood.models.input_spread import input_spread

RIGHT = 0.47, 0.25  # near the mean and standard deviation that zoo:ce was trained with
OFF_CENTRE = 0.0, 0.25
TOO_NARROW = 0.47, 0.5
TOO_WIDE = 0.47, 0.1
GREY_LEVELS = 0.0, 1 / 255


@pytest.fixture(scope="module")
def crops():
    photo = Image.fromarray(load_images()[0])
    return np.stack([photo.crop((left, left, left + 400, left + 400)).resize((32, 32)) for left in range(0, 96, 8)])


def loaded_with(statistics, **options):
    mean, std = statistics
    return load_model("zoo:ce", mean=[mean] * 3, std=[std] * 3, device="cpu", **options)


def normalised(pictures, statistics):
    mean, std = statistics
    return (torch.tensor(pictures).permute(0, 3, 1, 2) / 255 - mean) / std


def test_the_spread_is_in_units_of_the_remembered_standard_deviation():
    layer = nn.BatchNorm2d(2)
    layer.running_mean.fill_(1)
    layer.running_var.fill_(4)
    inputs = np.random.default_rng(0).normal(size=(8, 2, 16, 16))
    standard = (inputs - inputs.mean((0, 2, 3), keepdims=True)) / inputs.std((0, 2, 3), keepdims=True, ddof=1)
    spread = input_spread(layer, 6 + 3 * standard)
    assert (spread.ratio, spread.offset) == pytest.approx((3 / 2, (6 - 1) / 2), rel=1e-5)


def test_a_wrong_mean_is_refused_although_the_spread_is_right(crops):
    with pytest.raises(InputError, match="standard deviations from the mean"):
        evaluate(loaded_with(OFF_CENTRE), crops, progress=False)
    unchecked = loaded_with(OFF_CENTRE, assume={"check_statistics": False})
    assert evaluate(unchecked, crops, progress=False).facts["n_images"] == 12


def test_bright_images_pass_under_the_right_statistics(crops):
    model = loaded_with(RIGHT)
    bright = 255 - crops // 4
    assert input_spread(model, model.preprocessing.normalise(bright)).is_off_centre
    assert evaluate(model, bright, progress=False).facts["n_images"] == 12


@pytest.mark.parametrize("statistics", [OFF_CENTRE, TOO_WIDE])
def test_images_that_need_not_be_like_those_of_training_may_be_off_centre_or_vary_more(statistics, crops):
    model = loaded_with(statistics)
    with pytest.raises(InputError, match="first BatchNorm"):
        evaluate(model, crops, progress=False)
    assert len(attribute(model, crops[:1], players=Grid(count=1), progress=False)) == 1
    assert len(explain(model, crops[0], players=Grid(count=1)).values) == 2


@pytest.mark.parametrize("statistics", [TOO_NARROW, GREY_LEVELS])
@pytest.mark.parametrize("play", [explain, Game])
def test_a_game_refuses_a_gross_slip(play, statistics, crops):
    model = loaded_with(statistics)
    for image in (crops[0], normalised(crops, statistics)[0]):
        with pytest.raises(InputError, match="first BatchNorm"):
            play(model, image, players=Grid(count=1))
    play(loaded_with(statistics, assume={"check_statistics": False}), crops[0], players=Grid(count=1))


def test_a_game_takes_a_foggy_image_under_the_right_statistics(crops):
    model = loaded_with(RIGHT)
    foggy = 112 + crops[0] // 8
    assert input_spread(model, model.preprocessing.normalise(foggy[None])).direction(in_distribution=False) == -1
    assert len(explain(model, foggy, players=Grid(count=1)).values) == 2


@pytest.mark.parametrize("statistics", [TOO_NARROW, OFF_CENTRE])
def test_a_users_floats_are_checked_although_the_statistics_came_with_the_weights(statistics, crops):
    model = load_model("zoo:ce", device="cpu")
    with pytest.raises(InputError, match="first BatchNorm"):
        evaluate(model, normalised(crops, statistics), progress=False)
    assert evaluate(model, normalised(crops, RIGHT), progress=False).facts["n_images"] == 12
    unchecked = load_model("zoo:ce", device="cpu", assume={"check_statistics": False})
    assert evaluate(unchecked, normalised(crops, statistics), progress=False).facts["n_images"] == 12
