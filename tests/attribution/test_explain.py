import numpy as np
import pytest
import shapiq
import torch
from helpers import literal_logits
from torch import nn

from interact_ood import Grid, InputError, explain
from interact_ood.attribution import limits
from interact_ood.interactions import coalition_orders, members

PLAYERS = np.array([[0, 1], [2, -1]])
IMAGE = torch.tensor([[[2.0, 3.0], [5.0, 7.0]]], dtype=torch.float64)


def polynomial(x):
    a, b, c, rest = x.flatten(1).T
    return torch.stack([a * c + 10 * b + rest, -a], dim=1)


def test_a_polynomial_has_its_terms_as_dividends():
    result = explain(polynomial, IMAGE, players=PLAYERS, reward="logit")
    assert result.dividends.tolist() == [7, 0, 30, 0, 0, 10, 0, 0]
    assert result.values[-1] == 47
    assert result.strongest(3) == [((1,), 30), ((0, 2), 10)]
    assert result.order_strength().tolist() == pytest.approx([7, 10, 10 / 3, 0])
    assert result.order_share().tolist() == pytest.approx([0, 0.75, 0.25, 0])
    assert result.with_reward("logit", 1).dividends.tolist() == [0, -2, 0, 0, 0, 0, 0, 0]


def test_baseline_and_background_decide_the_empty_coalition():
    options = {"players": PLAYERS, "reward": "logit", "baseline": 1.0}
    assert explain(polynomial, IMAGE, **options).values[[0, -1]].tolist() == [18, 47]
    assert explain(polynomial, IMAGE, background="mask", **options).values[[0, -1]].tolist() == [12, 41]


def test_the_default_class_is_predicted_on_the_whole_image_even_if_the_background_is_masked():
    def model(x):
        return torch.stack([x[:, 0, 0, 0], x[:, 0, 1, 1]], dim=1)

    assert explain(model, IMAGE, players=PLAYERS, background="mask").target == 1


def test_an_additive_model_has_nothing_above_order_one():
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(8 * 15 * 15, 4)).double()
    result = explain(model, torch.randn(3, 32, 32), reward="logit")
    assert (result.engine, result.n_players) == ("fast", 12)
    assert np.abs(result.dividends[coalition_orders(12) > 1]).max() < 1e-12
    assert result.order_strength()[1] > 1e-3


def test_a_network_game_equals_shapiqs(model):
    image, players = torch.randn(3, 32, 32, dtype=torch.float64), Grid(count=6).player_map(32, 32)
    probability = torch.tensor(literal_logits(model.double(), image, players)).softmax(dim=1)[:, 3].numpy()
    values = np.log(probability / (1 - probability))
    theirs = shapiq.ExactComputer(game=lambda rows: values[rows @ 2 ** np.arange(6)], n_players=6)("Moebius", 6)
    result = explain(model, image, players=torch.tensor(players), target=3, baseline=0.0)
    np.testing.assert_allclose(result.dividends, [theirs[members(s)] for s in range(64)], atol=1e-10)


def test_a_loaded_model_gets_the_mid_grey_baseline(model):
    grey = torch.tensor(model.preprocessing.normalise(np.full((32, 32, 3), 128))).float()
    assert explain(model, grey, players=Grid(count=3)).order_strength()[1:].max() < 1e-6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": 2}, "no class 2"),
        ({"engine": "quick"}, "auto, fast, dense"),
        ({"baseline": [1, 2]}, "broadcasts to"),
        ({"baseline": (0.5, 0.5, 0.5)}, r"shape \(3, 1, 1\)"),
        ({"baseline": "black"}, "preprocessing is not known"),
        ({"target": "cat"}, "Unknown class"),
        ({"target": "label"}, "needs a label"),
        ({"baseline": np.nan}, "finite"),
        ({"background": "masked"}, "'mask'"),
        ({"image": IMAGE.byte()}, "tensor of floats"),
        ({"image": IMAGE * np.inf}, "NaN or infinite"),
        ({"model": nn.Conv2d(3, 1, 1)}, r"fails on an image of shape \(1, 2, 2\)"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(InputError, match=message):
        explain(**{"model": polynomial, "image": IMAGE, "players": PLAYERS} | options)


def test_logits_that_would_not_fit_in_memory_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "available_memory", lambda: 8 << 30)
    with pytest.raises(InputError, match=r"need 11\.8 GiB of memory, and 8\.0 GiB is free"):
        explain(lambda x: x.flatten(1)[:, :1000], torch.zeros(3, 32, 32), players=Grid(count=20))
