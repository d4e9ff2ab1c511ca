"""A game takes players that are not patches."""

import numpy as np
import pytest
import torch
from torch import nn

from interact_ood import Grid, InputError
from interact_ood.attribution.game import game_of
from interact_ood.attribution.game_image import GameImage
from interact_ood.attribution.patches import Patches
from interact_ood.attribution.perturbation import Perturbation
from interact_ood.attribution.reward import Reward
from interact_ood.attribution.rows import rows_of_indices
from interact_ood.detection.score import BoundScore

IMAGE = GameImage(np.array([2.0, 3.0, 5.0]).reshape(3, 1, 1) * np.ones((3, 4, 4)), preprocessing=None)


class Channels(Perturbation):
    """Each channel is a player, and is zero when it is absent."""

    def __init__(self, image):
        self.image = image
        self.n_players = len(image.input)

    def inputs(self, coalitions):
        return self.image.input * coalitions[:, :, None, None]


def polynomial(images):
    red, green, blue = images.mean(dim=(2, 3)).T
    return torch.stack([red * blue + 10 * green, -red], dim=1)


def channel_game(model=polynomial, function="logit", **options):
    reward = Reward(model, function, torch.from_numpy(IMAGE.input), **options)
    return game_of(reward, Channels(IMAGE), IMAGE)


@pytest.mark.parametrize("max_batch", [2, 1024])
def test_the_dividends_of_channels_are_the_terms_of_the_model(max_batch):
    done = []
    result = channel_game(max_batch=max_batch).explain(noise_floor=True, progress=done.append)
    assert result.dividends.tolist() == [0, 0, 30, 0, 0, 10, 0, 0]
    assert result.shapley_values().tolist() == [5, 30, 5]
    assert result.with_reward("logit", 1).dividends.tolist() == [0, -2, 0, 0, 0, 0, 0, 0]
    assert (result.predicted, result.engine, sum(done)) == (0, "dense", 8)
    assert not result.noise_floor().any()


def test_channels_are_played_and_sampled():
    game = channel_game()
    assert game([[True, False, True], [False, True, False]]).tolist() == [10, 30]
    result = game.sample(256, keep=0.5)
    np.testing.assert_allclose(result.effects, [5, 30, 5], atol=0.1)
    assert result.pairs[0, 2] == pytest.approx(10, abs=0.1)


def test_a_score_is_the_reward_of_channels_too():
    score = BoundScore(lambda images: images.amax(dim=(1, 2, 3)), name="brightest")
    assert channel_game(function=score).explain().values.tolist() == [0, 2, 3, 3, 5, 5, 5, 5]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda images: images.flatten(1) - images.flatten(1).mean(dim=0), "different logits"),
        (lambda images: images.flatten(1).log(), "NaN or infinite"),
    ],
)
def test_a_model_whose_rewards_would_mean_nothing_is_refused(model, message):
    with pytest.raises(InputError, match=message):
        channel_game(model).explain()


def test_the_fast_path_of_patches_gives_the_rewards_of_their_inputs(model, tables_always_pay):
    image = GameImage(torch.randn(3, 32, 32).numpy(), model.preprocessing)
    reward = Reward(model, "log-odds", torch.from_numpy(image.input))
    masking = Patches(Grid(count=5), "blur").masking(image)
    result = game_of(reward, masking, image, 3).explain()
    assert result.engine == "fast"
    inputs = masking.inputs(rows_of_indices(np.arange(32), 5))
    np.testing.assert_allclose(result.values, reward(inputs, 3), atol=1e-4)


def test_a_reward_leaves_the_model_in_its_mode():
    network = nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(48, 2)).double().train()
    result = channel_game(network).explain()
    assert network.training
    assert result.values[-1] == pytest.approx(network.eval()(torch.from_numpy(IMAGE.input)[None]).max().item())
