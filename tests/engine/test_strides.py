"""A model gets batches with the strides of a new tensor, so that it may flatten with `view`."""

import numpy as np
import pytest
import torch
from helpers import assert_same_logits, literal_logits
from torch import nn

from interact_ood import Game, explain
from interact_ood.attribution.captum import HarsanyiAttribution
from interact_ood.engine.solver import Engine

SHAPES = [(1, 8, 8), (3, 8, 8), (1, 1, 8), (3, 1, 8), (1, 8, 2), (2, 8, 1)]


class Viewing(nn.Module):
    """The engine hands over at a map of `middle` channels, since it has no rule for a transposed convolution."""

    def __init__(self, shape, middle=4, pool=False):
        super().__init__()
        self.first = nn.Conv2d(shape[0], middle, 3, padding=1)
        self.pool = nn.AdaptiveAvgPool2d(1) if pool else nn.Identity()
        self.second = nn.ConvTranspose2d(middle, 4, 2)
        self.head = nn.Linear(16 if pool else 4 * (shape[1] + 1) * (shape[2] + 1), 3)
        self.odd_strides = []

    def forward(self, x):
        if x.stride() != torch.empty(x.shape).stride():
            self.odd_strides.append(x.stride())
        return self.head(self.second(self.pool(self.first(x).relu())).view(len(x), -1))


def from_a_picture(shape):
    """An image that lies in memory as (H, W, C)."""
    return torch.randn(*shape[1:], shape[0]).permute(2, 0, 1)


def stripes(shape):
    return np.arange(shape[1] * shape[2]).reshape(shape[1:]) % 3


@pytest.mark.parametrize("engine", ["dense", "fast"])
@pytest.mark.parametrize(
    ("shape", "options"), [*((shape, {}) for shape in SHAPES), (SHAPES[1], {"middle": 1}), (SHAPES[1], {"pool": True})]
)
def test_games_give_the_logits_of_a_network_that_flattens_with_view(shape, options, engine):
    model = Viewing(shape, **options)
    image = from_a_picture(shape)
    players = stripes(shape)
    exact = explain(model, image, players=players, engine=engine, reward="logit", noise_floor=True)
    sampled = Game(model, image, players=players, engine=engine, reward="logit").sample(64)
    assert not model.odd_strides
    expected = literal_logits(model, image.clone(memory_format=torch.contiguous_format), players)
    assert_same_logits(exact.logits, expected)
    assert_same_logits(sampled.logits, expected[sampled.coalitions @ [1, 2, 4]])
    assert np.isfinite(exact.check_logits).all()


@pytest.mark.parametrize("shape", SHAPES[:2])
def test_sets_single_images_and_captum_have_ordinary_strides_too(shape):
    model = Viewing(shape)
    images = torch.randn(6, *shape[1:], shape[0]).permute(0, 3, 1, 2)
    expected = model(images.clone(memory_format=torch.contiguous_format)).detach().numpy()
    engine = Engine(model, images[0], "fast")
    assert_same_logits(engine.of_images(images, 6, 6).numpy(), expected)
    assert_same_logits(engine.logits_of_one(images[1].numpy())[None], expected[1:2])
    HarsanyiAttribution(model).attribute(images[:1], target=0, feature_mask=torch.tensor(stripes(shape)))
    assert not model.odd_strides
