import copy
import pickle

import numpy as np
import pytest
import shapiq
import torch
from helpers import literal_logits, settled
from torch import nn

from interact_ood import Game, Grid, InputError, LabelMap, attribute, explain


def all_coalitions(n_players):
    return (np.arange(2**n_players)[:, None] >> np.arange(n_players) & 1).astype(bool)


def small_network():
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(), nn.Flatten(), nn.Linear(4 * 14 * 14, 3)
    return settled(nn.Sequential(*layers), 16)


def test_any_coalitions_have_the_rewards_of_literal_masking():
    network, image, players = small_network(), torch.randn(3, 16, 16), Grid(4, 5).player_map(16, 16)
    expected = torch.tensor(literal_logits(network, image, players, 0.5)).logsumexp(dim=1).numpy()
    game, chosen = Game(network, image, players=players, baseline=0.5, reward="energy"), [31, 3, 3, 0, 18]
    rows = all_coalitions(5)[chosen]
    for given in (rows, rows.astype(int).tolist(), torch.tensor(rows), rows.astype(float), np.asfortranarray(rows)):
        np.testing.assert_allclose(game(given), expected[chosen], atol=1e-5)
    assert (game(rows).dtype, game(rows[0]).shape, game(rows[:0]).shape) == (np.float64, (1,), (0,))


@pytest.mark.parametrize("side", [8, 14, 20])
def test_the_number_of_players_has_no_limit(side):
    """The sum of the shown pixels, plus the product of the first and the last."""
    image = torch.rand(1, side, side, dtype=torch.float64)
    rows = np.random.default_rng(0).random((5000, side**2)) < 0.5
    shown = rows * image.numpy().ravel()

    def model(x):
        return x.sum(dim=(1, 2, 3)) + x[:, 0, 0, 0] * x[:, 0, -1, -1]

    for players in (Grid(side, "all"), np.arange(side**2).reshape(side, side)):
        game = Game(model, image, players=players, reward="logit")
        np.testing.assert_allclose(game(rows), shown.sum(axis=1) + shown[:, 0] * shown[:, -1])
    with pytest.raises(InputError, match="The limit is 20"):
        game.explain()


def test_work_that_takes_every_coalition_refuses_too_many_players(model, images):
    for players in (Grid(8, 21), LabelMap(np.arange(1024).reshape(32, 32) // 4)):
        with pytest.raises(InputError, match="The limit is 20"):
            explain(model, torch.zeros(3, 32, 32), players=players)
        with pytest.raises(InputError, match="The limit is 20"):
            attribute(model, images, "run.h5", players=players)


@pytest.mark.parametrize("options", [{}, {"background": "mask", "baseline": "blur", "target": 4, "reward": "logit"}])
def test_explain_solves_the_same_game(options, model, tables_always_pay):
    image, players = torch.randn(3, 32, 32), Grid(count=6)
    game, result = Game(model, image, players=players, **options), explain(model, image, players=players, **options)
    assert (result.engine, result.target, result.predicted) == ("fast", game.target, game.predicted)
    np.testing.assert_allclose(game(all_coalitions(6)), result.values, atol=1e-4)


def test_the_model_is_left_as_it_was_also_after_an_error():
    network, image, rows = small_network(), torch.randn(3, 16, 16), all_coalitions(4)
    expected, state = Game(network, image, players=Grid(2))(rows), copy.deepcopy(network.state_dict())
    game = Game(network.train(), image, players=Grid(2))
    with torch.autocast("cpu"):
        np.testing.assert_array_equal(game(rows), expected)
    with network.register_forward_hook(lambda *_: 1 / 0), pytest.raises(ZeroDivisionError):
        game(rows)
    assert all(module.training for module in network.modules()) and torch.is_grad_enabled()
    assert all(torch.equal(state[key], tensor) for key, tensor in network.state_dict().items())


def test_a_later_change_to_the_image_does_not_reach_the_game():
    image = torch.ones(1, 2, 2, dtype=torch.float64)
    game = Game(lambda x: x.sum(dim=(1, 2, 3)), image, players=Grid(2), reward="logit")
    image += 1
    assert game([True] * 4).tolist() == game.explain().values[-1:].tolist() == [4]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda x: nn.functional.dropout(x.flatten(1), training=True), "different logits"),
        (lambda x: x.flatten(1) - x.flatten(1).mean(dim=0), "different logits"),
        (lambda x: x.flatten(1).log(), "NaN or infinite"),
    ],
)
def test_a_model_whose_rewards_would_mean_nothing_is_refused(model, message):
    with pytest.raises(InputError, match=message):
        Game(model, torch.rand(1, 4, 4) + 1, players=Grid(2))([[True] * 4])


@pytest.mark.parametrize(
    ("coalitions", "message"),
    [
        (np.ones((2, 3), bool), r"\(m, 4\).*shape \(2, 3\)"),
        (np.ones((2, 4, 1), bool), "have shape"),
        ([[0, 1, 2, 3]], "other values"),
        ([[0.5] * 4], "other values"),
        ([[True], [True, False]], "differ in length"),
    ],
)
def test_bad_coalitions_are_named(coalitions, message):
    with pytest.raises(InputError, match=message):
        Game(lambda x: x.flatten(1), torch.ones(1, 2, 2), players=Grid(2))(coalitions)


def test_shapiq_plays_it_and_indexes_alike():
    game = Game(small_network().double(), torch.randn(3, 16, 16), players=Grid(4, 5))
    theirs, ours = game.to_shapiq(), game.explain()
    assert isinstance(theirs, shapiq.Game)
    dividends = shapiq.ExactComputer(game=theirs, n_players=5)("Moebius", 5)
    for players in ((), (3,), (0, 2), (1, 2, 4)):
        assert ours[players] == pytest.approx(dividends[players], abs=1e-10)
    estimate = shapiq.KernelSHAP(n=5, random_state=0).approximate(32, theirs)
    np.testing.assert_allclose([estimate[(player,)] for player in range(5)], ours.shapley_values(), atol=1e-5)


def test_an_explanation_indexes_by_coalition():
    result = explain(small_network(), torch.randn(3, 16, 16), players=Grid(2))
    for players in ((0, 2), (2, 0), [0, 2], {0, 2}, np.array([0, 2], np.int8), np.array([True, False, True, False])):
        assert result[players] == result.dividends[0b101]
    assert (result[3], result[()]) == (result.dividends[0b1000], result.values[0])
    assert pickle.loads(pickle.dumps(result))[0, 2] == result[0, 2]
    for players in (4, -1, (1, 1), (0.0, 2.0), "0", slice(2), (True, False), (0, (1, 2))):
        with pytest.raises(InputError, match="distinct players from 0 to 3"):
            result[players]
    with pytest.raises(TypeError):
        list(result)
